/* The answer to UST_ASK_CHILDREN. */
#include "actor/api/ask.h"
#include "supervision/supervisor.h"

ust_child_state child_state(const struct supervisor *supervisor, const struct child_record *child) {
    if (child_is_stopping(supervisor, child))
        return UST_CHILD_STOPPING;
    if (child->status.stopped)
        return UST_CHILD_STOPPED;
    bool starting = child->status.busy && child->status.command == COMMAND_BEGIN;
    return starting || child->status.state == CHILD_DOWN ? UST_CHILD_STARTING : UST_CHILD_RUNNING;
}

void children_list(const struct supervisor *supervisor, const ust_message *message) {
    ust_system *system = supervisor->system;
    ust_request request = message->request;
    size_t room = options_room_asked(message->data, message->size);
    if (!room) {
        ust_reply(system, request, UST_E_INVALID, NULL, 0);
        return;
    }
    size_t count = 0;
    LIST_EACH (child, &supervisor->children, struct child_record, status.sibling)
        count++;
    struct envelope *answer = envelope_create(system, 0, UST_MSG_REPLY, count * room);
    if (!answer) {
        ust_reply(system, request, UST_E_NO_MEMORY, NULL, 0);
        return;
    }
    char *entry = answer->data;
    LIST_EACH (child, &supervisor->children, struct child_record, status.sibling) {
        ust_child_info info = UST_INIT(
            ust_child_info, .actor = actor_handle(system, child->id),
            .state = child_state(supervisor, child), .restart_policy = child->status.policy,
            .last_reason = child->status.last_reason, .is_supervisor = child->is_supervisor,
            .restarts = shared_at(system, child->id)->restarts);
        /* Its monitors hear of a death before its parent does. Last, since the slot may be
         * reused. */
        if (actor_is_gone(system, child->id))
            continue;
        options_fit(entry, room, &info, sizeof info);
        entry += room;
    }
    answer->size = (size_t)(entry - (char *)answer->data);
    request_answer(system, request.id, UST_OK, answer);
}
