/* A completion's fault and strings lie behind it in its envelope. */
#include "gpu/job/completion.h"

#include <string.h>

#include "actor/lifecycle/life.h"

ust_status address_check(ust_system *system, ust_address address) {
    ust_status status = actor_check(system, address.actor, &(uint64_t){0});
    if (!status && receiver_is_overloaded(system, address.actor.id))
        return refuse(UST_E_OVERLOADED, "unread completions and notices pass max_queued_bytes");
    return status;
}

uint32_t incarnation_for(ust_system *system, ust_actor actor) {
    struct scheduler_thread *thread = thread_in_actor(system);
    return thread && thread->self == actor.id ? actor_incarnation(thread->actor) : 0;
}

ust_status completion_create(ust_system *system, ust_address address, size_t room,
                             struct envelope **completion) {
    *completion = NULL;
    if (!address.actor.system)
        return UST_OK;
    size_t size = sizeof(ust_completion) + sizeof(ust_fault) + NAME_SIZE + room;
    struct envelope *envelope = envelope_create(system, address.actor.id, UST_MSG_COMPLETION, size);
    if (!envelope)
        return UST_E_NO_MEMORY;
    envelope->tag = address.tag;
    envelope->incarnation = incarnation_for(system, address.actor);
    *completion = envelope;
    return UST_OK;
}

static const char *append(char **cursor, const char *end, const char *text) {
    char *start = *cursor;
    if (!text || !*text || start >= end)
        return "";
    text_from_worker(start, (size_t)(end - start), text, SIZE_MAX);
    *cursor += strlen(start) + 1;
    return start;
}

void completion_fill(struct envelope *completion, ust_completion result,
                     const struct failure *failure) {
    if (!completion)
        return;
    if (failure) {
        result.status = failure->status;
        result.fault = failure->fault;
        result.driver_error = failure->raw;
        result.driver_name = failure->name;
    }
    char *cursor = (char *)completion->data + sizeof result;
    const char *end = (char *)completion->data + completion->size;
    result.struct_size = sizeof result;
    ust_fault *fault = result.fault ? memcpy(cursor, result.fault, sizeof *fault) : NULL;
    if ((result.fault = fault)) {
        cursor += sizeof *fault;
        fault->file = append(&cursor, end, fault->file);
        fault->text = append(&cursor, end, fault->text);
    }
    result.driver_name = append(&cursor, end, result.driver_name);
    result.kernel = append(&cursor, end, result.kernel);
    result.detail = append(&cursor, end, result.detail);
    *(ust_completion *)completion->data = result;
    completion->status = result.status;
}

void completion_post(ust_system *system, struct envelope *completion) {
    if (completion) {
        completion->size = sizeof(ust_completion);
        envelope_post_counted(system, completion);
    }
}
