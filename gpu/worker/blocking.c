/* A lane's caller: the thread on which its blocking operations run, while the worker serves the
 * other lanes. */
#include <stdio.h>
#include <stdlib.h>

#include "base/event_count.h"
#include "base/thread.h"
#include "gpu/backend/crash.h"
#include "gpu/worker/launch.h"

/* The rest of a caller is its thread's while it is CALLING, and otherwise the worker's. */
enum caller_state { CALLER_IDLE, CALLER_CALLING, CALLER_CLOSING };

struct caller {
    struct filled_launch filled;
    const struct server *server;
    struct execution run;
    int raw;

    _Atomic enum caller_state state;
    struct event_count wakeup;
    pthread_t thread;
};

static void on_crash(void *context, int error) {
    const struct caller *caller = context;
    const struct wire_job *job = caller->run.job;
    caller->server->channel->lanes[job->lane].calling = job->number;
    server_report_crash(caller->server, error, CRASHED_BLOCKING, job->lane);
}

static void make_calls(void *context) {
    struct caller *caller = context;
    for (;;) {
        uint32_t seen = event_count_read(&caller->wakeup);
        enum caller_state state = caller->state;
        if (state == CALLER_CLOSING)
            return;
        if (state == CALLER_IDLE) {
            event_count_wait(&caller->wakeup, seen, UST_FOREVER);
            continue;
        }
        caller->raw = native_call(caller->server, &caller->run, &caller->filled.launch);
        atomic_compare_exchange_strong(&caller->state, &state, CALLER_IDLE);
        channel_ring(caller->server->channel);
    }
}

static void *run_caller(void *caller) {
    crash_guard_run(make_calls, on_crash, caller);
    return NULL;
}

static struct caller *open_caller(const struct server *server) {
    struct caller *caller = aligned_alloc(_Alignof(struct caller), sizeof *caller);
    if (!caller)
        return NULL;
    caller->server = server;
    caller->wakeup = (struct event_count){0};
    atomic_init(&caller->state, CALLER_IDLE);
    if (!thread_start(&caller->thread, "ust-caller", 0, run_caller, caller))
        return caller;
    free(caller);
    return NULL;
}

int blocking_begin(struct server *server, const struct execution *run,
                   const struct wire_step *step) {
    struct server_lane *lane = &server->lanes[run->job->lane];
    if (!lane->caller && !(lane->caller = open_caller(server))) {
        run->cell->error.status = UST_E_OS;
        snprintf(run->cell->reason, REASON_SIZE, "no thread can be started for it");
        return DESCRIBED;
    }
    struct caller *caller = lane->caller;
    int raw = launch_fill(server, run, step, &caller->filled);
    if (raw)
        return raw;
    caller->run = *run;
    caller->state = CALLER_CALLING;
    event_count_signal(&caller->wakeup);
    return PAUSED;
}

int blocking_end(struct caller *caller) {
    return caller->state == CALLER_CALLING ? PAUSED : caller->raw;
}

void blocking_close(struct server_lane *lane) {
    if (!lane->caller)
        return;
    lane->caller->state = CALLER_CLOSING;
    event_count_signal(&lane->caller->wakeup);
    pthread_join(lane->caller->thread, NULL);
    free(lane->caller);
    lane->caller = NULL;
}
