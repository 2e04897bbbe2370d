/* What becomes of a message that will never be handled. */
#include "actor/lifecycle/child.h"
#include "actor/lifecycle/life.h"
#include "actor/ticket/monitor.h"

void dead_letter_report(ust_system *system, ust_actor to, const ust_message *message) {
    if (!system->options.dead_letter)
        return;
    struct scheduler_thread *thread = thread_of(system);
    uint64_t self = thread ? thread->self : 0;
    if (thread) /* the hook is no part of the actor whose turn this is */
        thread->self = 0;
    system->options.dead_letter(system->options.context, to, message);
    if (thread)
        thread->self = self;
}

static void call_hook(ust_system *system, struct message *message) {
    ust_message view = message_view(system, message);
    dead_letter_report(system, actor_handle(system, message->to), &view);
}

void dead_letter(ust_system *system, struct message *message) {
    room_make(system, message);
    if (message->type == MSG_ADOPT) {
        child_orphan(system, envelope_of(message)->data);
        return;
    }
    if (system->options.dead_letter && !(message->flags & MESSAGE_CONTROL))
        call_hook(system, message);
    struct envelope *envelope = envelope_of(message);
    if (envelope && envelope->request)
        ticket_fire(system, envelope->request, UST_E_DEAD);
    message_free(system, message);
}
