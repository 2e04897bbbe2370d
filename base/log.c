/* Making a line safe to print, and the writer thread. */
#include "base/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/utf8.h"

#define PREFIX "understudy: "
#define STALLED_AFTER UST_SECONDS(1)

enum { LINE_SIZE = 1024 };

struct line {
    struct node node;
    ust_log_level level;
    char text[];
};

void log_init(struct log *log, const ust_system_options *options, const struct heap *heap) {
    *log = (struct log){.hook = options->log,
                        .context = options->context,
                        .level = options->log_level,
                        .heap = heap,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* A name must not be able to forge a line, nor to make it other than UTF-8. Returns the end. */
static char *make_printable(char *into, const char *line) {
    for (const unsigned char *at = (const unsigned char *)line; *at;) {
        int length = utf8_printable(at);
        if (length)
            into = mempcpy(into, at, (size_t)length);
        else if (*at < ' ')
            *into++ = ' ';
        else
            into += snprintf(into, sizeof "\\xff", "\\x%02x", *at);
        at += MAX(length, 1);
    }
    *into = '\0';
    return into;
}

/* Not through stdio: a thread that blocked there would hold a lock that exit() waits for. */
static void write_line(void (*hook)(void *, ust_log_level, const char *), void *context,
                       ust_log_level level, const char *line) {
    char text[sizeof PREFIX + LINE_SIZE * sizeof "xff"];
    char *start = stpcpy(text, PREFIX);
    char *end = make_printable(start, line);
    if (hook) {
        hook(context, level, start);
        return;
    }
    *end++ = '\n';
    while (write(STDERR_FILENO, text, (size_t)(end - text)) < 0 && errno == EINTR)
        ;
}

/* Writes the first line, or else how many were dropped. It is called with the lock, and returns
 * with it, unless it returns false: then log_stop has left it behind, and the log may be gone. */
static bool write_next(struct log *log) {
    struct line *line = OWNER(list_shift(&log->lines), struct line, node);
    ust_log_level level = line ? line->level : MAX(log->level, UST_LOG_WARNING);
    char text[LINE_SIZE];
    if (line) {
        snprintf(text, sizeof text, "%s", line->text);
        log->count--;
    } else {
        snprintf(text, sizeof text, "the log fell behind; lines lost: %zu", log->dropped);
        log->dropped = 0;
    }
    pthread_mutex_unlock(&log->lock);
    heap_free(log->heap, line);

    atomic_flag decided = ATOMIC_FLAG_INIT;
    pthread_mutex_lock(&log->lock);
    void (*hook)(void *, ust_log_level, const char *) = log->hook;
    void *context = log->context;
    log->decided = &decided;
    log->writing_since = clock_now();
    pthread_mutex_unlock(&log->lock);
    write_line(hook, context, level, text);
    if (atomic_flag_test_and_set(&decided))
        return false;
    pthread_mutex_lock(&log->lock);
    log->decided = NULL;
    return true;
}

static bool has_work(const struct log *log) {
    return log->count || log->dropped;
}

static void *run_writer(void *argument) {
    struct log *log = argument;
    pthread_mutex_lock(&log->lock);
    log->writer = pthread_self();
    while (log->state != WRITER_STOPPING) {
        log->state = has_work(log) ? WRITER_BUSY : WRITER_IDLE;
        if (log->state == WRITER_IDLE) {
            uint32_t seen = event_count_read(&log->wakeup);
            pthread_mutex_unlock(&log->lock);
            event_count_wait(&log->wakeup, seen, UST_FOREVER);
            pthread_mutex_lock(&log->lock);
        } else if (!write_next(log)) {
            return NULL;
        }
    }
    pthread_mutex_unlock(&log->lock);
    return NULL;
}

/* If no thread can be had, the lines wait for the next try. */
static void unlock_and_wake(struct log *log) {
    bool starts = log->state == WRITER_NONE && has_work(log);
    if (starts)
        log->state = WRITER_BUSY;
    pthread_mutex_unlock(&log->lock);
    event_count_signal(&log->wakeup);
    pthread_t writer;
    if (starts && thread_start(&writer, "ust-log", 0, run_writer, log) != UST_OK) {
        pthread_mutex_lock(&log->lock);
        log->state = WRITER_NONE;
        pthread_mutex_unlock(&log->lock);
    }
}

static void enqueue(struct log *log, ust_log_level level, const char *text) {
    size_t size = strlen(text) + 1;
    struct line *line = heap_alloc(log->heap, sizeof *line + size);
    if (line) {
        line->level = level;
        memcpy(line->text, text, size);
    }
    pthread_mutex_lock(&log->lock);
    if (line && !log->dropped && log->count < LOG_QUEUE_LINES) {
        list_append(&log->lines, &line->node);
        log->count++;
        line = NULL;
    } else {
        log->dropped++;
    }
    unlock_and_wake(log);
    heap_free(log->heap, line);
}

void log_vprintf(struct log *log, enum log_time time, ust_log_level level, const char *format,
                 va_list arguments) {
    if (!log_wants(log, level))
        return;
    char text[LINE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    if (time == LOG_LATER)
        enqueue(log, level, text);
    else
        write_line(log->hook, log->context, level, text);
}

void log_printf(struct log *log, enum log_time time, ust_log_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    log_vprintf(log, time, level, format, arguments);
    va_end(arguments);
}

/* A hook is waited for however long it takes, since the program may free its context next. */
static bool is_flushed(const struct log *log) {
    if (log->decided)
        return !log->hook && clock_now() - log->writing_since >= STALLED_AFTER;
    return log->state != WRITER_BUSY && !(log->state == WRITER_IDLE && has_work(log));
}

bool log_is_flushed(struct log *log) {
    pthread_mutex_lock(&log->lock);
    bool flushed = is_flushed(log);
    pthread_mutex_unlock(&log->lock);
    return flushed;
}

void log_stop(struct log *log) {
    pthread_mutex_lock(&log->lock);
    unlock_and_wake(log);
    for (pthread_mutex_lock(&log->lock); !is_flushed(log); pthread_mutex_lock(&log->lock)) {
        pthread_mutex_unlock(&log->lock);
        clock_sleep(UST_US(100));
    }
    bool has_writer = log->state != WRITER_NONE;
    bool left_behind = log->decided && !atomic_flag_test_and_set(log->decided);
    pthread_t writer = log->writer;
    struct list unwritten = log->lines;
    log->lines = (struct list){0};
    log->count = log->dropped = 0;
    log->decided = NULL;
    log->state = WRITER_STOPPING;
    unlock_and_wake(log);
    if (left_behind)
        pthread_detach(writer);
    else if (has_writer)
        pthread_join(writer, NULL);
    LIST_EACH (line, &unwritten, struct line, node)
        heap_free(log->heap, line);
    pthread_mutex_lock(&log->lock);
    log->state = WRITER_NONE;
    pthread_mutex_unlock(&log->lock);
}
