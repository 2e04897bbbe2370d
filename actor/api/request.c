/* Requests and replies that move their payload, and what else a request's holder can do with it. */
#include <stdio.h>

#include "actor/api/ask.h"
#include "actor/api/handler.h"
#include "actor/api/inbox.h"
#include "actor/api/send.h"
#include "actor/core/registry.h"
#include "base/clock.h"

bool ust_request_is_pending(ust_system *system, ust_request request) {
    return system && request.system == system->id && id_index(request.id) < system->tickets.end &&
           ticket_is(system, request.id, TICKET_ARMED);
}

static ust_status ask_owned(const struct ticket_owner *owner, ust_actor to, uint32_t type,
                            void *data, size_t size, void (*release)(void *data),
                            ust_duration timeout, uint64_t tag, ust_ticket *ticket) {
    ust_system *system = owner->system;
    if (timeout < 0)
        return refuse(UST_E_INVALID, "the timeout is negative");
    struct message *message = NULL;
    ust_status status = send_prepare(system, to, type, NULL, 0, MESSAGE_ENVELOPE, &message);
    if (status)
        return status;
    if ((status = payload_move(system, message, data, size, release))) {
        send_abandon(system, message);
        return status;
    }
    return request_post(owner, to, message, system_deadline(system, timeout),
                        timeout != UST_FOREVER, tag, ticket);
}

ust_status ust_ask_owned(ust_system *system, ust_actor to, uint32_t type, void *data, size_t size,
                         void (*release)(void *data), ust_duration timeout, uint64_t tag,
                         ust_ticket *ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    return status ? status : ask_owned(&owner, to, type, data, size, release, timeout, tag, ticket);
}

ust_status ust_inbox_ask_owned(ust_inbox *inbox, ust_actor to, uint32_t type, void *data,
                               size_t size, void (*release)(void *data), ust_duration timeout,
                               uint64_t tag, ust_ticket *ticket) {
    if (!inbox)
        return refuse(UST_E_INVALID, "the inbox is NULL");
    return ask_owned(&inbox->owner, to, type, data, size, release, timeout, tag, ticket);
}

ust_status ust_inbox_take(ust_inbox *inbox, void **data) {
    if (!inbox || !inbox->current)
        return refuse(UST_E_INVALID, "the inbox is NULL, or has no current message");
    return payload_take(inbox->current, data);
}

ust_status ust_reply_owned(ust_system *system, ust_request request, ust_status status, void *data,
                           size_t size, void (*release)(void *data)) {
    if (!system)
        return refuse_null_system();
    struct message *message = NULL;
    ust_status problem = handle_check(system, &system->tickets, request.system, request.id);
    if (!problem)
        problem =
            message_create(system, UST_MSG_REPLY, MESSAGE_ENVELOPE, 0, POOL_LIMITED, &message);
    if (!problem && (problem = payload_move(system, message, data, size, release)))
        message_free(system, message);
    if (problem == UST_E_OVERLOADED && request_answer(system, request.id, problem, NULL))
        return UST_E_STALE;
    return problem ? problem : request_answer(system, request.id, status, envelope_of(message));
}

const void *ust_payload(ust_system *system, const ust_message *message, size_t size) {
    if (!system || !message)
        return NULL;
    if (message->size == size)
        return message->data;
    if (message->request.system) {
        ust_reply(system, message->request, UST_E_INVALID, NULL, 0);
    } else if (!message->status) {
        char what[128];
        (void)snprintf(what, sizeof what, "got a message of type %u with %zu bytes, not %zu",
                       message->type, message->size, size);
        uint64_t self = ust_self(system).id;
        if (self)
            registry_log(system, LOG_NOW, UST_LOG_WARNING, self, what, UST_OK);
        else
            ust_log(system, UST_LOG_WARNING, "an inbox %s", what);
    }
    (void)refuse(UST_E_INVALID, "the payload has the wrong size");
    return NULL;
}
