/* The blocking calls. Each waits in an inbox of its own, so a late answer has nowhere to go. */
#include <string.h>

#include "actor/api/ask.h"
#include "actor/api/inbox.h"
#include "actor/lifecycle/life.h"
#include "actor/ticket/monitor.h"
#include "base/clock.h"

static ust_status begin(ust_system *system, ust_duration timeout, ust_inbox *inbox) {
    ust_status status = check_blocking(system, timeout);
    return status ? status : inbox_init(system, inbox);
}

/* The receiver of a request knows the asker's handle, and might send it something else. */
static ust_status await(ust_inbox *inbox, uint32_t type, ust_duration deadline) {
    for (;;) {
        ust_status status = inbox_receive(inbox, deadline);
        if (status || inbox->view.type == type)
            return status;
        dead_letter(inbox->owner.system, inbox->current);
        inbox->current = NULL;
    }
}

static ust_status copy_answer(const ust_message *answer, void *reply, size_t *reply_size) {
    if (answer->status)
        (void)refuse_plainly(answer->status);
    if (!reply_size)
        return answer->status;
    size_t copied = MIN(*reply_size, answer->size);
    if (copied)
        memcpy(reply, answer->data, copied);
    *reply_size = answer->size;
    if (!answer->status && copied < answer->size)
        return refuse(UST_E_LIMIT, "the answer is larger than the room for it");
    return answer->status;
}

ust_status ust_ask_wait(ust_system *system, ust_actor to, uint32_t type, const void *data,
                        size_t size, ust_duration timeout, void *reply, size_t *reply_size) {
    if (!reply && reply_size && *reply_size)
        return refuse(UST_E_INVALID, "reply is NULL but has a size");
    ust_inbox inbox;
    ust_status status = begin(system, timeout, &inbox);
    if (status)
        return status;
    ust_duration deadline = system_deadline(system, timeout);
    status = request_send_untimed(&inbox.owner, to, type, data, size, deadline);
    if (!status)
        status = await(&inbox, UST_MSG_REPLY, deadline);
    if (!status)
        status = copy_answer(&inbox.view, reply, reply_size);
    inbox_finish(&inbox);
    return status;
}

ust_status ust_join(ust_system *system, ust_actor actor, ust_duration timeout, ust_status *reason) {
    ust_inbox inbox;
    ust_status status = begin(system, timeout, &inbox);
    if (status)
        return status;
    status = watch_death(&inbox.owner, actor, 0, NULL);
    if (!status)
        status = await(&inbox, UST_MSG_DOWN, system_deadline(system, timeout));
    if (!status && reason)
        *reason = inbox.view.status;
    inbox_finish(&inbox);
    return status;
}

ust_status ust_send_wait(ust_system *system, ust_actor to, uint32_t type, const void *data,
                         size_t size, ust_duration timeout) {
    ust_status status = check_blocking(system, timeout);
    if (!status)
        status = ust_send(system, to, type, data, size);
    if (status != UST_E_FULL)
        return status;
    ust_duration deadline = system_deadline(system, timeout);
    ust_inbox inbox;
    if ((status = inbox_init(system, &inbox)))
        return status;
    do {
        status = watch_room(&inbox.owner, to, 0, NULL);
        if (!status)
            status = await(&inbox, UST_MSG_ROOM, deadline);
        if (!status)
            status = ust_send(system, to, type, data, size);
    } while (status == UST_E_FULL && system_now(system) < deadline);
    inbox_finish(&inbox);
    return status == UST_E_FULL ? UST_E_TIMEOUT : status;
}
