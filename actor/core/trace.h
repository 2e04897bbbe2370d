/* A trace buffer keeps a trace's latest events from one source. A zeroed one is empty. */
#ifndef ACTOR_CORE_TRACE_H
#define ACTOR_CORE_TRACE_H

#include <pthread.h>

#include <understudy/system.h>

#include "base/hash.h"

struct scheduler_thread;

struct event {
    ust_duration start, end;
    uint64_t actor;     /* who ran; or the DeviceActor */
    const char *name;   /* the actor's, or what the device did; may be NULL */
    const char *detail; /* may be NULL */
    uint32_t type;      /* of the message; or the device's track */
    uint32_t count;     /* of the messages or jobs that it stands for */
};

struct trace_buffer {
    pthread_mutex_t lock; /* for the rest; nothing but the allocator is called under it */
    struct event *events;
    uint32_t length;
    uint64_t written;
    uint64_t lost; /* for want of memory */
    struct hash texts;
    size_t text_bytes;
};

/* Does nothing unless a trace runs. It keeps copies of the event's texts. */
void trace_record(ust_system *system, struct trace_buffer *buffer, struct event event);
/* Returns the time, for trace_record_handler. */
ust_duration trace_begin_handler(struct scheduler_thread *thread, uint32_t type);
void trace_record_handler(struct scheduler_thread *thread, ust_duration began_at);
/* The handler that the thread began under a trace and is still in, with no name. Any thread. */
bool trace_find_unfinished(const struct scheduler_thread *thread, struct event *event);
/* Empties every trace buffer of the system, whose trace has been stopped. */
void trace_clear_all(ust_system *system);

#endif
