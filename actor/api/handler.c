/* The calls with which a handler acts on its own actor and the current message. */
#include "actor/api/handler.h"

#include "actor/api/send.h"
#include "actor/lifecycle/deferral.h"
#include "actor/ticket/monitor.h"

ust_actor ust_self(ust_system *system) {
    struct scheduler_thread *thread = thread_in_actor(system);
    return thread ? actor_handle(system, thread->self) : (ust_actor){0};
}

ust_status ust_become(ust_system *system, ust_receive_fn receive) {
    struct scheduler_thread *thread = thread_in_actor(system);
    if (!thread)
        return refuse_plainly(UST_E_NOT_IN_ACTOR);
    if (!receive)
        return refuse(UST_E_INVALID, "receive is NULL");
    thread->actor->receive = receive;
    thread_alert(thread);
    return UST_OK;
}

static ust_status current_message(ust_system *system, struct scheduler_thread **thread) {
    if (!(*thread = thread_in_actor(system)))
        return refuse_plainly(UST_E_NOT_IN_ACTOR);
    if (!(*thread)->message || (*thread)->stashed)
        return refuse(UST_E_INVALID, "there is no current message, or it has been stashed");
    return UST_OK;
}

ust_status payload_take(struct message *message, void **data) {
    struct envelope *envelope = envelope_of(message);
    if (!data || !envelope || !envelope->release)
        return refuse(UST_E_INVALID, "the result is NULL, or there is no moved payload to take");
    envelope->release = NULL;
    *data = envelope->data;
    return UST_OK;
}

ust_status ust_take(ust_system *system, void **data) {
    struct scheduler_thread *thread = NULL;
    ust_status status = current_message(system, &thread);
    return status ? status : payload_take(thread->message, data);
}

ust_status ust_forward(ust_system *system, ust_actor to, uint32_t type, const void *data,
                       size_t size) {
    struct scheduler_thread *thread = NULL;
    ust_status status = current_message(system, &thread);
    if (status)
        return status;
    struct envelope *old = envelope_of(thread->message);
    bool moves = old && old->release && data == old->data && size == old->size;
    if (!old || (!moves && !old->request))
        return ust_send(system, to, type, data, size);
    struct message *message = NULL;
    status = send_prepare(system, to, type, data, moves ? 0 : size, MESSAGE_ENVELOPE, &message);
    if (status)
        return status;
    struct envelope *next = OWNER(message, struct envelope, header);
    if (moves)
        payload_hand_over(old, next);
    if (old->request) {
        request_retarget(system, old->request, thread->self, to.id);
        next->request = old->request;
        next->from = old->from;
        next->tag = old->tag;
        old->request = old->tag = 0;
    }
    route_send(system, message, NULL);
    return UST_OK;
}

ust_status ust_stash(ust_system *system) {
    struct scheduler_thread *thread = NULL;
    ust_status status = current_message(system, &thread);
    if (status)
        return status;
    if (!actor_private(system, thread->actor))
        return UST_E_NO_MEMORY;
    thread->message->flags |= MESSAGE_SET_ASIDE;
    message_set_aside(system, &thread->actor->priv->stash, thread->message);
    thread->stashed = true;
    thread_alert(thread);
    return UST_OK;
}

ust_status ust_unstash(ust_system *system) {
    struct scheduler_thread *thread = thread_in_actor(system);
    if (!thread)
        return refuse_plainly(UST_E_NOT_IN_ACTOR);
    struct actor_private *priv = thread->actor->priv;
    if (priv)
        message_queue_prepend_all(&priv->replay, &priv->stash);
    thread_alert(thread);
    return UST_OK;
}
