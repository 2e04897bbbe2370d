/* The worker's loop. It spins for a while after anything has happened. After that it naps while
 * work is outstanding, longer the longer that takes, and otherwise sleeps until the doorbell. */
#include "gpu/worker/server.h"

#include <ck_pr.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/machine.h"
#include "gpu/backend/crash.h"

#define QUERY_WHEN_STILL \
    UST_US(50) /* a query costs microseconds, which a short kernel would feel */
#define QUERY_AT_LEAST UST_MS(1)
#define FLUSH_WHEN_STILL UST_MS(1) /* at the latest */
#define SHORTEST_NAP UST_US(20)
#define LONGEST_NAP UST_US(500)

enum { NAP_FRACTION = 64, IN_A_ROW = 8 };

static void on_crash(void *server, int error) {
    server_report_crash(server, error, CRASHED_OWN, 0);
}

static void on_stray_crash(void *server, int error) {
    server_report_crash(server, error, CRASHED_STRAY, crash_label());
}

/* Whether it is the `place`th of the batch that is due. */
static bool is_next(const struct server *server, size_t index, const struct wire_job *job,
                    uint32_t place, uint64_t available) {
    if (!job->size || job->size > available)
        return false;
    return (job->lane == LANE_PADDING && !place) ||
           (job->lane == index && job->number == server->lanes[index].issued + 1 + place);
}

static bool is_batch_length(uint32_t count) {
    return count == 1 ||
           (count >= SHORTEST_GRAPH && count <= LONGEST_GRAPH && !(count & (count - 1)));
}

/* ThreadSanitizer cannot see that the parent read a counter before it sent what follows. */
static void show_order_to_sanitizer(const struct server *server) {
    for (uint64_t left = UNDER_TSAN ? server->busy_lanes : 0; left; left &= left - 1)
        (void)atomic_load(&server->channel->counters[__builtin_ctzll(left)].finished);
}

enum taken { TOOK_NOTHING, TOOK_ONE_KERNEL, TOOK_MORE };

static bool is_one_kernel(const struct server *server, const struct wire_job *job) {
    const struct wire_step *step = wire_first_step(job);
    return job->batch == 1 && job->step_count == 1 && step->kind == UST_STEP_LAUNCH &&
           !kernel_of(server, step)->native;
}

static enum taken take_batch(struct server *server, size_t index) {
    struct channel *channel = server->channel;
    uint64_t *read = &server->lanes[index].ring_read;
    /* Acquires the records from the parent's store. */
    uint64_t written =
        atomic_load_explicit(&channel->lanes[index].ring_written, memory_order_acquire);
    if (written == *read)
        return TOOK_NOTHING;
    show_order_to_sanitizer(server);
    const struct wire_job *jobs[LONGEST_GRAPH];
    uint32_t count = 1;
    for (uint32_t i = 0; i < count; i++) {
        jobs[i] = (const struct wire_job *)&channel->rings[index][*read % JOB_RING];
        if (written - *read > JOB_RING || !is_next(server, index, jobs[i], i, written - *read) ||
            (!i && jobs[0]->lane != LANE_PADDING && !is_batch_length(count = jobs[0]->batch))) {
            server_report_corruption(server);
            return TOOK_NOTHING;
        }
        *read += jobs[i]->size;
    }
    if (jobs[0]->lane == LANE_PADDING)
        return TOOK_MORE;
    enum taken taken = is_one_kernel(server, jobs[0]) ? TOOK_ONE_KERNEL : TOOK_MORE;
    execute_batch(server, jobs, count);
    return taken;
}

/* One of each lane, so that none keeps the others waiting. The rest of a pass costs a twentieth of
 * a launch, so a lane that had the last one to itself gets a few kernels in a row. */
static bool take_batches(struct server *server) {
    uint64_t took = 0;
    for (uint64_t left = server->open_lanes; left && !server->lost; left &= left - 1) {
        size_t index = (size_t)__builtin_ctzll(left);
        struct server_lane *lane = &server->lanes[index];
        uint64_t own = left & -left;
        if (lane->paused.job) {
            took |= execute_resume(server, lane) ? own : 0;
            continue;
        }
        enum taken taken = TOOK_ONE_KERNEL;
        for (int turns = server->taken_lanes == own ? IN_A_ROW : 1;
             turns && taken == TOOK_ONE_KERNEL && !server->lost; turns--)
            took |= (taken = take_batch(server, index)) ? own : 0;
    }
    return (server->taken_lanes = took);
}

static bool take_request(struct server *server) {
    if (!server->asked.exists &&
        atomic_load(&server->channel->requests_sent) != server->requests_served) {
        server->requests_served++;
        objects_receive_request(server);
    }
    return objects_serve_request(server);
}

/* This side sees a job finish, reports it and then reads `parent_asleep`; the parent writes that
 * and then reads the counters and the reports. */
static bool follow_counters(struct server *server) {
    struct channel *channel = server->channel;
    bool moved = false;
    for (uint64_t left = server->busy_lanes; left; left &= left - 1) {
        size_t index = (size_t)__builtin_ctzll(left);
        struct server_lane *lane = &server->lanes[index];
        uint64_t finished = notify_poll(server, index);
        if (finished == lane->seen)
            continue;
        moved = true;
        if (lane->guard)
            guard_explain(server, index, finished);
        lane->seen = finished;
        stopwatch_read(server, index);
        atomic_store(&channel->lanes[index].reported, finished);
        if (finished != lane->issued)
            continue;
        server->busy_lanes &= ~((uint64_t)1 << index);
        if (lane->holds_scratch && !server->ops->query(server->backend, lane->stream))
            server->ops->synchronize(server->backend, lane->stream);
        lane->holds_scratch = false;
    }
    if (moved && atomic_load(&channel->parent_asleep) &&
        atomic_exchange(&channel->parent_asleep, 0))
        server_wake_parent(server);
    return moved;
}

/* A stream that is lent to an operation may be capturing a graph, which a query would spoil. */
static void look_for_fault(struct server *server) {
    const struct server_lane *lane = &server->lanes[__builtin_ctzll(server->busy_lanes)];
    int raw = server->ops->query(server->backend,
                                 lane->paused.is_calling ? server->allocations : lane->stream);
    if (raw)
        server_report_fault(server, raw);
}

static void doze(struct channel *channel, uint32_t doorbell, ust_duration until) {
    atomic_store(&channel->worker_asleep, 1);
    futex_wait(&channel->doorbell, doorbell, until, FUTEX_SHARED);
    atomic_store(&channel->worker_asleep, 0);
}

static bool is_alerted(const struct channel *channel, ust_duration now) {
    ust_duration until = atomic_load_explicit(&channel->alert_until, memory_order_relaxed);
    return until > now && until <= now + ALERT_TIME;
}

/* Nothing has happened for `still`. */
static void rest(struct server *server, uint32_t doorbell, ust_duration now, ust_duration still,
                 bool crowded) {
    if (still >= MIN(server->greeting.spin, FLUSH_WHEN_STILL))
        server_flush_lanes(server, server->busy_lanes);
    if (still >= server->greeting.spin && !is_alerted(server->channel, now)) {
        ust_duration nap = MAX(MIN(still / NAP_FRACTION, LONGEST_NAP), SHORTEST_NAP);
        doze(server->channel, doorbell, server->busy_lanes ? now + nap : UST_FOREVER);
    } else if (crowded) {
        sched_yield();
    } else {
        ck_pr_stall();
    }
}

static void serve(void *context) {
    struct server *server = context;
    struct channel *channel = server->channel;
    bool crowded = machine_is_crowded();
    ust_duration active_at = 0;
    ust_duration queried_at = 0;
    for (;;) {
        uint32_t doorbell = atomic_load(&channel->doorbell);
        if (atomic_load(&channel->dismissed))
            return;
        if (server->lost) { /* the parent ends it, once it has read what it needs */
            doze(channel, doorbell, UST_FOREVER);
            continue;
        }
        bool was_busy = server->busy_lanes;
        bool active = take_request(server);
        active |= take_batches(server);
        active |= follow_counters(server);
        ust_duration now = clock_now();
        atomic_store_explicit(&channel->looped_at, now, memory_order_relaxed);
        active_at = active ? now : active_at;
        queried_at = was_busy ? queried_at : now;
        ust_duration still = now - active_at;
        if (server->busy_lanes &&
            (still >= QUERY_WHEN_STILL || now - queried_at >= QUERY_AT_LEAST)) {
            queried_at = now;
            look_for_fault(server);
        }
        deferred_tend(server, now);
        if (!active && !server->lost)
            rest(server, doorbell, now, still, crowded);
    }
}

int server_run(int socket, struct channel *channel, const struct backend_ops *cuda,
               const struct backend_ops *host) {
    struct server server = {.socket = socket, .channel = channel};
    if (!channel) /* the process ends by SIGKILL, which would lose a buffer */
        setvbuf(stdout, NULL, _IONBF, 0);
    bool opened = server_open(&server, cuda, host);
    if (opened) {
        crashes_report_strays(on_stray_crash, &server);
        crash_guard_run(serve, on_crash, &server);
    }
    if (channel) /* a process just ends */
        server_close(&server);
    return opened ? 0 : 1;
}

void *server_run_thread(void *channel) {
    int socket = ((struct channel *)channel)->thread_socket;
    server_run(socket, channel, &cuda_backend, &host_backend);
    close(socket);
    return NULL;
}
