/* A log gives lines to the user's hook, or else to stderr. Either may block, so a thread that must
 * not leaves its line in a queue, for a writer thread that starts with the first such line. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>

#include <understudy/system.h>

#include "base/compiler.h"
#include "base/event_count.h"
#include "base/heap.h"
#include "base/list.h"

enum { LOG_QUEUE_LINES = 1024 };

/* Queued lines keep their order. A line that is written now may pass them. */
enum log_time { LOG_NOW, LOG_LATER };

struct log {
    /* Constant. */
    void (*hook)(void *context, ust_log_level level, const char *line); /* NULL for stderr */
    void *context;
    ust_log_level level;
    const struct heap *heap;

    struct event_count wakeup;
    pthread_mutex_t lock; /* for the rest */
    struct list lines;
    size_t count;
    size_t dropped; /* since the queue was last empty; no line is queued until that has been said */
    enum { WRITER_NONE, WRITER_BUSY, WRITER_IDLE, WRITER_STOPPING } state;
    pthread_t writer;
    ust_duration writing_since;
    /* During a write, a flag on the writer's stack. Whoever sets it first decides whether the
     * writer comes back: the writer as the write ends, or log_stop to leave it behind. */
    atomic_flag *decided;
};

void log_init(struct log *log, const ust_system_options *options, const struct heap *heap);

static inline bool log_wants(const struct log *log, ust_log_level level) {
    return level >= log->level && level < UST_LOG_OFF;
}

/* Any thread. LOG_LATER calls the allocator, and waits for nothing else. */
PRINTF(4, 0)
void log_vprintf(struct log *log, enum log_time time, ust_log_level level, const char *format,
                 va_list arguments);
PRINTF(4, 5)
void log_printf(struct log *log, enum log_time time, ust_log_level level, const char *format, ...);

/* Whether log_stop would not wait: all is written, or stderr has taken nothing for a second. */
bool log_is_flushed(struct log *log);
/* Waits for that, and ends the writer. A later line starts another. One caller at a time. */
void log_stop(struct log *log);

#endif
