/* A completion's strings lie behind it in its envelope. */
#include "gpu/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "actor/lifecycle/life.h"

void failure_set(struct failure *failure, ust_status status) {
    failure_say(failure, status, "%s", status_text(status));
}

void failure_say(struct failure *failure, ust_status status, const char *format, ...) {
    failure->status = status;
    failure->raw = 0;
    failure->blame = BLAME_KERNEL;
    failure->name[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->cause, sizeof failure->cause, format, arguments);
    va_end(arguments);
}

void text_from_worker(char *into, size_t size, const char *from, size_t from_size) {
    size_t length = strnlen(from, MIN(size - 1, from_size));
    memcpy(into, from, length);
    into[length] = '\0';
}

static ust_status status_from_worker(uint32_t status) {
    static const ust_status allowed[] = {
        UST_E_NO_MEMORY,     UST_E_OS,         UST_E_NOT_FOUND,     UST_E_NO_DEVICE,
        UST_E_DEVICE_MEMORY, UST_E_BAD_MODULE, UST_E_BAD_ARGUMENTS, UST_E_BAD_SHAPE,
        UST_E_FAULT,         UST_E_OPERATION};
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        if (status == allowed[i])
            return allowed[i];
    return UST_E_DRIVER;
}

void failure_from_worker(struct failure *failure, const struct wire_error *error,
                         const char *reason, size_t reason_size) {
    char name[NAME_SIZE];
    char words[CAUSE_SIZE / 2];
    text_from_worker(name, sizeof name, error->name, sizeof error->name);
    text_from_worker(words, sizeof words, reason, reason_size);
    words[strcspn(words, "\n")] = '\0';
    ust_status status = status_from_worker(error->status);
    failure_say(failure, status, "%s%s%s%s%s%s", status_text(status), *name ? " (" : "", name,
                *name ? ")" : "", *words ? ": " : "", words);
    failure->raw = error->raw;
    failure->blame = MIN(error->blame, BLAME_MEMORY);
    memcpy(failure->name, name, sizeof name);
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
    struct envelope *envelope = envelope_create(system, address.actor.id, UST_MSG_COMPLETION,
                                                sizeof(ust_completion) + NAME_SIZE + room);
    if (!envelope)
        return UST_E_NO_MEMORY;
    envelope->tag = address.tag;
    envelope->incarnation = incarnation_for(system, address.actor);
    *completion = envelope;
    return UST_OK;
}

ust_status address_check(ust_system *system, ust_address address) {
    uint64_t word = 0;
    ust_status status = actor_check(system, address.actor, &word);
    if (!status && receiver_is_overloaded(system, address.actor.id))
        return refuse(UST_E_OVERLOADED, "unread completions and notices pass max_queued_bytes");
    return status;
}

/* Appends as much of `text` as fits. */
static const char *append(char **cursor, const char *end, const char *text) {
    char *start = *cursor;
    if (!text || !*text || start == end)
        return "";
    text_from_worker(start, (size_t)(end - start), text, SIZE_MAX);
    *cursor += strlen(start) + 1;
    return start;
}

void completion_post(ust_system *system, struct envelope **completion,
                     const struct verdict *verdict) {
    struct envelope *envelope = *completion;
    if (!envelope)
        return;
    *completion = NULL;
    const struct failure *failure = verdict->failure;
    ust_completion *done = envelope->data;
    char *cursor = (char *)(done + 1);
    const char *end = (char *)done + envelope->size;
    *done = (ust_completion)UST_INIT(
        ust_completion, .outcome = verdict->outcome, .status = failure ? failure->status : UST_OK,
        .generation = verdict->generation, .attempts = verdict->attempts,
        .driver_error = failure ? failure->raw : 0);
    done->driver_name = append(&cursor, end, failure ? failure->name : NULL);
    done->kernel = append(&cursor, end, verdict->kernel);
    done->detail = append(&cursor, end, verdict->detail);
    envelope->status = done->status;
    envelope->size = sizeof *done;
    envelope_post_counted(system, envelope);
}
