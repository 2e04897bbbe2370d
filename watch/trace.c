/* Starting and stopping a trace, and writing its trace buffers in the Trace Event Format. The
 * handlers are one process there, with a track for each thread, and each device is another. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <understudy/trace.h>

#include "actor/core/registry.h"
#include "gpu/api/device.h"
#include "gpu/core/trace.h"
#include "watch/labels.h"
#include "watch/text.h"

enum { DEFAULT_EVENTS = 1 << 16, FLUSH_AT = 1 << 16, HANDLERS = 1, FIRST_DEVICE };

/* A device's actors, which have no names of their own. */
struct cast {
    struct device_actors actors;
    uint64_t tracks; /* a bit for each that has been named */
    ust_duration ends[TRACKS];
};

struct writer {
    ust_system *system;
    int fd;
    ust_status status;
    struct text text;
    struct cast *casts;
    size_t device_count;
    uint64_t dropped;
};

/* Waits for room even if the descriptor would not. */
static ssize_t write_some(int fd, const char *bytes, size_t size) {
    ssize_t written = 0;
    while ((written = TEMP_FAILURE_RETRY(write(fd, bytes, size))) < 0 && errno == EAGAIN)
        (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    return written;
}

static void flush(struct writer *writer) {
    struct text *text = &writer->text;
    if (text->failed)
        writer->status = UST_E_NO_MEMORY;
    for (size_t done = 0; !writer->status && done < text->size;) {
        ssize_t more = write_some(writer->fd, text->bytes + done, text->size - done);
        if (more <= 0)
            writer->status = refuse(UST_E_OS, strerror(more ? errno : EIO));
        done += (size_t)more;
    }
    text->size = 0;
}

/* Up to the name's value. */
static void begin_naming(struct text *text, const char *what, size_t process, uint32_t track) {
    text_add(text,
             ",\n{\"ph\":\"M\",\"pid\":%zu,\"tid\":%u,\"name\":\"%s_name\",\"args\":{\"name\":",
             process, track, what);
}

/* Tracks of different processes must differ too, and none may be taken for a main thread. */
static uint32_t track_id(size_t process, uint32_t track) {
    enum { SPACING = 10000 };
    return (uint32_t)process * SPACING + track;
}

/* Up to the name's value. Times are in microseconds from the trace's start. */
static void begin_event(struct writer *writer, size_t process, uint32_t track, ust_duration start,
                        ust_duration end) {
    ust_duration from = MAX(start - writer->system->trace_began_at, 0);
    ust_duration length = MAX(end - writer->system->trace_began_at, from) - from;
    if (writer->text.size >= FLUSH_AT)
        flush(writer);
    text_add(&writer->text, ",\n{\"pid\":%zu,\"tid\":%u,\"ts\":%" PRId64 ".%03" PRId64, process,
             track_id(process, track), from / 1000, from % 1000);
    if (start == end)
        text_add(&writer->text, ",\"ph\":\"i\",\"name\":");
    else
        text_add(&writer->text,
                 ",\"ph\":\"X\",\"dur\":%" PRId64 ".%03" PRId64 ",\"name\":", length / 1000,
                 length % 1000);
}

static void add_actor_name(struct writer *writer, const struct event *event) {
    const char *role = NULL;
    for (const struct cast *cast = writer->casts; cast < writer->casts + writer->device_count;
         cast++) {
        role = event->actor == cast->actors.device ? "DeviceActor" : role;
        role = event->actor == cast->actors.supervisor ? "context supervisor" : role;
        role = event->actor == cast->actors.context ? "ContextActor" : role;
        for (size_t i = 0; i < LANES; i++)
            role = event->actor == cast->actors.streams[i] ? "KernelActor" : role;
    }
    if (event->name || role)
        text_quote(&writer->text, UST_FORMAT_JSON, event->name ? event->name : role);
    else
        text_add(&writer->text, "\"actor " ID_FORMAT "\"", ID_PARTS(event->actor));
}

static const char *label_of_type(uint32_t type) {
    static const char *const reserved[] = {"reply", "timer", "down",       "link down",
                                           "room",  "fd",    "completion", "device"};
    if (type - UST_MSG_REPLY < COUNT_OF(reserved))
        return reserved[type - UST_MSG_REPLY];
    if (type == MSG_START || type == MSG_STOP)
        return type == MSG_START ? "start" : "stop";
    return "runtime";
}

static void add_handler(struct writer *writer, const struct event *event, uint32_t track,
                        bool finished) {
    struct text *text = &writer->text;
    begin_event(writer, HANDLERS, track, event->start, MAX(event->end, event->start + 1));
    add_actor_name(writer, event);
    text_add(text, ",\"args\":{\"actor\":\"" ID_FORMAT "\",\"messages\":%u,%s",
             ID_PARTS(event->actor), event->count, finished ? "" : "\"unfinished\":true,");
    if (event->type < UST_MSG_RESERVED)
        text_add(text, "\"type\":%u}}", event->type);
    else
        text_add(text, "\"type\":\"%s\"}}", label_of_type(event->type));
}

static void name_track(struct text *text, size_t process, uint32_t track) {
    static const char *const others[] = {"context", "fence", "verdicts"};
    begin_naming(text, "thread", process, track_id(process, track));
    if (track < LANES)
        text_add(text, "\"stream %u\"}}", track);
    else
        text_add(text, "\"%s\"}}", others[track - LANES]);
}

static void add_device_event(struct writer *writer, const struct event *event) {
    struct text *text = &writer->text;
    struct cast *cast = writer->casts;
    while (cast < writer->casts + writer->device_count && cast->actors.device != event->actor)
        cast++;
    if (cast == writer->casts + writer->device_count)
        return;
    size_t process = FIRST_DEVICE + (size_t)(cast - writer->casts);
    if (!(cast->tracks >> event->type & 1))
        name_track(text, process, event->type);
    cast->tracks |= (uint64_t)1 << event->type;
    /* Spans of one track may not cross, as those on two clocks, or two fences, could. */
    ust_duration *latest = &cast->ends[event->type];
    bool instant = event->start == event->end && !event->count;
    ust_duration start = instant ? event->start : MAX(event->start, *latest);
    *latest = instant ? *latest : MAX(event->end, start + 1);
    begin_event(writer, process, event->type, start, instant ? start : *latest);
    text_quote(text, UST_FORMAT_JSON, event->name ? event->name : "unnamed");
    text_add(text, ",\"args\":{\"jobs\":%u,\"detail\":", event->count);
    text_quote(text, UST_FORMAT_JSON, event->detail ? event->detail : "");
    text_add(text, "}}");
}

/* The place of its oldest event. Once this has had the lock, nothing more is recorded. */
static uint64_t settle(struct writer *writer, struct trace_buffer *buffer) {
    pthread_mutex_lock(&buffer->lock);
    uint64_t oldest = buffer->written - MIN(buffer->written, buffer->length);
    writer->dropped += oldest + buffer->lost;
    pthread_mutex_unlock(&buffer->lock);
    return oldest;
}

static const struct event *event_at(const struct trace_buffer *buffer, uint64_t place) {
    return place < buffer->written ? &buffer->events[place % buffer->length] : NULL;
}

static void add_thread(struct writer *writer, struct scheduler_thread *thread, uint32_t track) {
    uint64_t place = settle(writer, &thread->trace);
    struct event latest;
    bool unfinished = trace_find_unfinished(thread, &latest);
    if (!thread->trace.written && !unfinished)
        return;
    begin_naming(&writer->text, "thread", HANDLERS, track_id(HANDLERS, track));
    text_add(&writer->text, "\"%s %u\"}}", thread->pinned ? "pinned" : "pool", thread->index);
    for (const struct event *event; !writer->status && (event = event_at(&thread->trace, place));
         place++)
        add_handler(writer, event, track, true);
    if (unfinished) {
        char name[UST_MAX_NAME + 1];
        latest.name = registry_copy_name(writer->system, latest.actor, name) ? name : NULL;
        add_handler(writer, &latest, track, false);
    }
}

/* The two trace buffers share the streams' tracks, so they are merged. */
static void add_devices(struct writer *writer) {
    const ust_system *system = writer->system;
    uint64_t work_place = settle(writer, &writer->system->work_trace);
    uint64_t fault_place = settle(writer, &writer->system->fault_trace);
    while (!writer->status) {
        const struct event *work = event_at(&system->work_trace, work_place);
        const struct event *fault = event_at(&system->fault_trace, fault_place);
        if (!work && !fault)
            return;
        bool works = work && (!fault || work->start <= fault->end);
        add_device_event(writer, works ? work : fault);
        work_place += works;
        fault_place += !works;
    }
}

static void add_cast(struct writer *writer, ust_device *device, size_t place) {
    struct cast *cast = &writer->casts[place];
    ust_device_info info = health_info(&device->health);
    char name[sizeof info.name + 32];
    snprintf(name, sizeof name, "device %zu: %s", device->attachment.number, info.name);
    cast->actors = device_actors(device);
    begin_naming(&writer->text, "process", FIRST_DEVICE + place, 0);
    text_quote(&writer->text, UST_FORMAT_JSON, name);
    text_add(&writer->text, "}}");
}

static bool add_casts(struct writer *writer) {
    ust_system *system = writer->system;
    pthread_mutex_lock(&system->walk_lock);
    writer->device_count = device_count(system);
    writer->casts = heap_zalloc(&system->heap, writer->device_count * sizeof *writer->casts);
    ust_device *device = NULL;
    for (size_t i = 0; writer->casts && i < writer->device_count; i++)
        add_cast(writer, device = device_next(system, device), i);
    pthread_mutex_unlock(&system->walk_lock);
    return writer->casts != NULL;
}

static ust_status write_trace(ust_system *system, int fd) {
    struct writer writer = {.system = system, .fd = fd, .text.heap = &system->heap};
    text_add(&writer.text,
             "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\","
             "\"args\":{\"name\":\"handlers\"}}",
             HANDLERS);
    if (!add_casts(&writer)) {
        heap_free(&system->heap, writer.text.bytes);
        return UST_E_NO_MEMORY;
    }
    struct scheduler_thread *thread = NULL;
    for (uint32_t i = 0; (thread = system_thread(system, i)); i++)
        add_thread(&writer, thread, i);
    add_devices(&writer);
    text_add(&writer.text,
             "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"dropped\":%" PRIu64 "}}\n",
             writer.dropped);
    flush(&writer);
    heap_free(&system->heap, writer.text.bytes);
    heap_free(&system->heap, writer.casts);
    return writer.status;
}

/* A reader that has gone is an error, and must not end the program. */
static ust_status write_without_sigpipe(ust_system *system, int fd) {
    sigset_t sigpipe;
    sigset_t mask;
    sigset_t pending;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe, &mask);
    sigpending(&pending);
    ust_status status = write_trace(system, fd);
    if (status && !sigismember(&pending, SIGPIPE))
        (void)TEMP_FAILURE_RETRY(sigtimedwait(&sigpipe, NULL, &(struct timespec){0}));
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return status;
}

ust_status ust_trace_start(ust_system *system, const ust_trace_options *options) {
    ust_trace_options given;
    ust_status status = system ? options_read(&given, sizeof given, options) : refuse_null_system();
    if (status)
        return status;
    if (given.events > UST_MAX_TRACE_EVENTS)
        return refuse(UST_E_LIMIT, "events is above UST_MAX_TRACE_EVENTS");
    pthread_mutex_lock(&system->trace_lock);
    if (system->has_trace) {
        status = refuse(UST_E_INVALID, "the system already has a trace");
    } else {
        system->has_trace = true;
        system->trace_began_at = clock_now();
        atomic_store(&system->trace_length, given.events ? (uint32_t)given.events : DEFAULT_EVENTS);
        system_each_thread(system, thread_alert); /* a turn under way would not look again */
    }
    pthread_mutex_unlock(&system->trace_lock);
    return status;
}

/* With no `fd` it is not written. */
static ust_status end_trace(ust_system *system, const int *fd) {
    if (!system)
        return refuse_null_system();
    pthread_mutex_lock(&system->trace_lock);
    atomic_store(&system->trace_length, 0);
    ust_status status =
        system->has_trace ? UST_OK : refuse(UST_E_INVALID, "the system has no trace");
    if (!status && fd)
        status = write_without_sigpipe(system, *fd);
    if (!status) {
        trace_clear_all(system);
        system->has_trace = false;
    }
    pthread_mutex_unlock(&system->trace_lock);
    return status;
}

ust_status ust_trace_stop(ust_system *system, int fd) {
    return end_trace(system, &fd);
}

ust_status ust_trace_discard(ust_system *system) {
    return end_trace(system, NULL);
}
