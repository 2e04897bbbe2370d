/* Recording events. A text's owner may be gone when the trace is written, so the trace buffer keeps
 * one copy of it for as long as some event has it. */
#include "actor/core/trace.h"

#include <string.h>

#include "actor/core/registry.h"
#include "base/clock.h"

#define SAME_RUN UST_US(50)

enum { MOST_TEXT_BYTES = 4 << 20 };

struct text {
    struct hash_entry entry;
    size_t uses;
    char bytes[];
};

/* NULL if there is no room for it. */
static const char *keep_text(const ust_system *system, struct trace_buffer *buffer,
                             const char *bytes) {
    if (!bytes)
        return NULL;
    uint64_t hash = hash_text(system->id, bytes);
    for (struct hash_entry *entry = hash_chain(&buffer->texts, hash); entry; entry = entry->next) {
        struct text *text = OWNER(entry, struct text, entry);
        if (entry->hash == hash && strcmp(text->bytes, bytes) == 0) {
            text->uses++;
            return text->bytes;
        }
    }
    size_t size = sizeof(struct text) + strlen(bytes) + 1;
    struct text *text =
        buffer->text_bytes + size > MOST_TEXT_BYTES ? NULL : heap_alloc(&system->heap, size);
    if (!text)
        return NULL;
    *text = (struct text){.entry.hash = hash, .uses = 1};
    if (!hash_insert(&buffer->texts, &system->heap, &text->entry)) {
        heap_free(&system->heap, text);
        return NULL;
    }
    buffer->text_bytes += size;
    return memcpy(text->bytes, bytes, size - sizeof *text);
}

static void drop_text(const ust_system *system, struct trace_buffer *buffer, const char *bytes) {
    struct text *text = bytes ? (struct text *)(bytes - offsetof(struct text, bytes)) : NULL;
    if (!text || --text->uses)
        return;
    buffer->text_bytes -= sizeof *text + strlen(bytes) + 1;
    hash_remove(&buffer->texts, &text->entry);
    heap_free(&system->heap, text);
}

static void drop_event(const ust_system *system, struct trace_buffer *buffer,
                       const struct event *event) {
    drop_text(system, buffer, event->name);
    drop_text(system, buffer, event->detail);
}

/* A run of the runtime's own polls is one event, or they would fill the trace buffer. */
static bool extends_latest(struct trace_buffer *buffer, const struct event *event) {
    struct event *latest = &buffer->events[(buffer->written - 1) % buffer->length];
    if (!buffer->written || event->type != MSG_PRIVATE || latest->type != event->type ||
        latest->actor != event->actor || event->start - latest->end > SAME_RUN)
        return false;
    latest->end = event->end;
    latest->count++;
    return true;
}

void trace_record(ust_system *system, struct trace_buffer *buffer, struct event event) {
    pthread_mutex_lock(&buffer->lock);
    uint32_t length =
        atomic_load(&system->trace_length); /* under the lock, which a stop waits for */
    if (length && !buffer->events) {
        buffer->length = length;
        buffer->events = heap_alloc(&system->heap, length * sizeof event);
        buffer->lost += !buffer->events;
    }
    if (length && buffer->events && !extends_latest(buffer, &event)) {
        event.name = keep_text(system, buffer, event.name);
        event.detail = keep_text(system, buffer, event.detail);
        struct event *place = &buffer->events[buffer->written % buffer->length];
        if (buffer->written++ >= buffer->length)
            drop_event(system, buffer, place);
        *place = event;
    }
    pthread_mutex_unlock(&buffer->lock);
}

ust_duration trace_begin_handler(struct scheduler_thread *thread, uint32_t type) {
    ust_duration now = clock_now();
    /* Both release to trace_find_unfinished. */
    atomic_store_explicit(&thread->call.type, type, memory_order_release);
    atomic_store_explicit(&thread->call.began_at, now, memory_order_release);
    return now;
}

/* The type and the actor change only between calls, and no two calls begin at one time. */
bool trace_find_unfinished(const struct scheduler_thread *thread, struct event *event) {
    *event = (struct event){.start = atomic_load(&thread->call.began_at), .count = 1};
    event->actor = atomic_load(&thread->running);
    event->type = atomic_load(&thread->call.type);
    event->end = clock_now();
    return event->start && event->actor && event->start == atomic_load(&thread->call.began_at);
}

void trace_record_handler(struct scheduler_thread *thread, ust_duration began_at) {
    uint32_t type = atomic_load_explicit(&thread->call.type, memory_order_relaxed);
    atomic_store_explicit(&thread->call.began_at, 0, memory_order_relaxed);
    trace_record(thread->system, &thread->trace,
                 (struct event){.start = began_at,
                                .end = clock_now(),
                                .actor = thread->self,
                                .name = registry_own_name(thread),
                                .type = type,
                                .count = 1});
}

static void clear(const ust_system *system, struct trace_buffer *buffer) {
    pthread_mutex_lock(&buffer->lock);
    for (size_t i = 0; i < MIN(buffer->written, buffer->length); i++)
        drop_event(system, buffer, &buffer->events[i]);
    hash_destroy(&buffer->texts, &system->heap);
    heap_free(&system->heap, buffer->events);
    memset(&buffer->events, 0, sizeof *buffer - offsetof(struct trace_buffer, events));
    pthread_mutex_unlock(&buffer->lock);
}

static void clear_thread(struct scheduler_thread *thread) {
    clear(thread->system, &thread->trace);
}

void trace_clear_all(ust_system *system) {
    system_each_thread(system, clear_thread);
    clear(system, &system->work_trace);
    clear(system, &system->fault_trace);
}
