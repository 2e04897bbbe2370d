/* A request ends with its reply, its timer, its trip to dead letters, or the end of the incarnation
 * that had it: whichever fires the ticket first. */
#include "actor/api/ask.h"

#include <string.h>

#include "actor/api/send.h"
#include "base/clock.h"

ust_status request_post(const struct ticket_owner *owner, ust_actor to, struct message *message,
                        ust_duration deadline, bool timed, uint64_t tag, ust_ticket *handle) {
    ust_system *system = owner->system;
    struct ticket *ticket = NULL;
    ust_status status = ticket_create(owner, UST_MSG_REPLY, tag, to.id, 0, &ticket);
    if (!status) {
        if (timed)
            status = timer_set(system, ticket, deadline);
        status = ticket_issue(owner, ticket, status, handle);
    }
    if (status) {
        send_abandon(system, message);
        return status;
    }
    struct envelope *envelope = OWNER(message, struct envelope, header);
    envelope->request = ticket_id(system, ticket);
    envelope->from = owner->id;
    envelope->tag = (uint64_t)deadline;
    route_send(system, message, ticket);
    return UST_OK;
}

static ust_status post(const struct ticket_owner *owner, ust_actor to, uint32_t type,
                       const void *data, size_t size, ust_duration deadline, bool timed,
                       uint64_t tag, ust_ticket *handle) {
    struct message *message = NULL;
    ust_status status =
        send_prepare(owner->system, to, type, data, size, MESSAGE_ENVELOPE, &message);
    return status ? status : request_post(owner, to, message, deadline, timed, tag, handle);
}

ust_status request_send(const struct ticket_owner *owner, ust_actor to, uint32_t type,
                        const void *data, size_t size, ust_duration timeout, uint64_t tag,
                        ust_ticket *handle) {
    if (timeout < 0)
        return refuse(UST_E_INVALID, "the timeout is negative");
    return post(owner, to, type, data, size, system_deadline(owner->system, timeout),
                timeout != UST_FOREVER, tag, handle);
}

ust_status request_send_untimed(const struct ticket_owner *owner, ust_actor to, uint32_t type,
                                const void *data, size_t size, ust_duration deadline) {
    return post(owner, to, type, data, size, deadline, false, 0, NULL);
}

ust_status ust_ask(ust_system *system, ust_actor to, uint32_t type, const void *data, size_t size,
                   ust_duration timeout, uint64_t tag, ust_ticket *ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    return status ? status : request_send(&owner, to, type, data, size, timeout, tag, ticket);
}

ust_status request_answer(ust_system *system, uint64_t request, ust_status status,
                          struct envelope *answer) {
    if (answer && !ticket_try_answer(system, request, answer)) {
        message_abandon(system, &answer->header);
        return UST_E_STALE;
    }
    struct envelope *envelope = answer ? answer : ticket_try_fire(system, request);
    if (!envelope)
        return UST_E_STALE;
    envelope->status = status;
    route_send(system, &envelope->header, ticket_at(system, request));
    return UST_OK;
}

ust_status ust_reply(ust_system *system, ust_request request, ust_status status, const void *data,
                     size_t size) {
    if (!system)
        return refuse_null_system();
    struct message *message = NULL;
    ust_status problem = handle_check(system, &system->tickets, request.system, request.id);
    if (!problem)
        problem = payload_check(data, size);
    if (!problem && size)
        problem =
            message_create(system, UST_MSG_REPLY, MESSAGE_ENVELOPE, size, POOL_LIMITED, &message);
    if (problem == UST_E_OVERLOADED && request_answer(system, request.id, problem, NULL))
        return UST_E_STALE;
    if (problem)
        return problem;
    struct envelope *answer = OWNER(message, struct envelope, header);
    if (answer)
        memcpy(answer->data, data, size);
    return request_answer(system, request.id, status, answer);
}
