/* Claiming a batch, and queueing it on its stream. A job that fails without harming the context
 * says so in its cell, and is counted like any other. One that must wait part of the way is paused,
 * and its lane takes nothing else meanwhile. */
#include <stdio.h>

#include "gpu/worker/launch.h"
#include "gpu/worker/plan.h"
#include "gpu/worker/range.h"

/* A prepared job has a mark after so many operations, and is at most two marks ahead of the card.
 */
enum { STRETCH = LANE_STEPS / 4 };

/* ---- Steps ---- */

static int mark(const struct server *server, const struct execution *run) {
    uint64_t counter = server->counters + run->job->lane * sizeof(struct counter);
    return server->ops->write_counter(server->backend, stream_of(server, run),
                                      counter + offsetof(struct counter, progress),
                                      progress_of(run->job->number, run->index));
}

static int keep_pace(const struct server *server, struct execution *run) {
    if (!run->plan)
        return run->index && run->job->counts_steps ? mark(server, run) : 0;
    if (run->unmarked < STRETCH)
        return 0;
    if (steps_finished(&server->channel->counters[run->job->lane], run->job->number) < run->marked)
        return PAUSED;
    run->marked = run->index;
    run->unmarked = 0;
    return mark(server, run);
}

static int queue_step(struct server *server, struct execution *run) {
    const struct wire_step *step =
        run->plan ? plan_bind(server, run->plan, run->index, run->job) : run->step;
    bool launches = step->kind == UST_STEP_LAUNCH;
    const struct backend_kernel *kernel = launches ? kernel_of(server, step) : NULL;
    int raw = 0;
    run->unmarked += kernel && !kernel->native ? 1 : LONG_STEP;
    range_begin(launches ? server->objects[step->kernel].name : step_kind_name(step->kind));
    if (!kernel)
        raw = transfer_step(server, run, step);
    else
        raw = kernel->blocks ? blocking_begin(server, run, step) : launch_step(server, run, step);
    range_end();
    run->is_calling = raw == PAUSED;
    return raw;
}

static uint32_t graph_length(const struct execution *run) {
    return run->plan ? run->plan->steps[run->index].length : 0;
}

/* A step, or a graph of them. */
static int queue_next(struct server *server, struct execution *run) {
    if (run->is_calling) {
        int raw = blocking_end(server->lanes[run->job->lane].caller);
        run->is_calling = raw == PAUSED;
        return raw;
    }
    int raw = run->plan ? plan_follow_forms(server, run) : 0;
    if (raw)
        return raw;
    run->cell->step = run->index;
    if ((raw = keep_pace(server, run)))
        return raw;
    if (!graph_length(run))
        return queue_step(server, run);
    run->unmarked += graph_operations(graph_length(run));
    range_begin(step_kind_name(STEP_PLAN));
    raw = plan_launch_graph(server, run);
    range_end();
    return raw;
}

static int queue_rest(struct server *server, struct execution *run) {
    const struct wire_job *job = run->job;
    bool timed = job->timed && job->batch == 1;
    while (run->index < run->count) {
        int raw = queue_next(server, run);
        if (raw)
            return raw;
        run->index += MAX(graph_length(run), 1);
        if (timed && (run->index == run->count || (job->timed != STAMP_OF_JOB && !run->plan)))
            stopwatch_lap(server, job, run->step);
        if (!run->plan)
            run->step = wire_next_step(run->step);
    }
    return 0;
}

/* ---- Jobs ---- */

static struct cell *cell_of(const struct server *server, const struct wire_job *job) {
    return &server->channel->lanes[job->lane].cells[job->number % LANE_DEPTH];
}

static struct cell *open_cell(const struct server *server, const struct wire_job *job,
                              uint32_t covers) {
    struct cell *cell = cell_of(server, job);
    cell->covers = covers;
    atomic_store_explicit(&cell->card_time, 0, memory_order_relaxed);
    cell->error.status = UST_OK;
    return cell;
}

/* Releases the cell to the parent, which reads it once the counter has reached the job. */
static void close_cell(struct cell *cell, const struct wire_job *job) {
    atomic_store_explicit(&cell->number, job->number, memory_order_release);
}

/* All of it before any step runs, so that a mistake in a later step leaves nothing half done. */
static int check(struct server *server, const struct execution *run) {
    struct cell *cell = run->cell;
    const struct wire_step *step = run->step;
    if (run->plan)
        return plan_follow_forms(server, run);
    for (cell->step = 0; cell->step < run->count; cell->step++, step = wire_next_step(step))
        if (step->kind == UST_STEP_LAUNCH &&
            (cell->error.status = launch_check(server, step, cell->reason)))
            return DESCRIBED;
    return 0;
}

static int begin_job(struct server *server, const struct wire_job *job, struct execution *run) {
    struct plan *plan = plan_of(server, job);
    *run = (struct execution){.job = job,
                              .cell = open_cell(server, job, 1),
                              .plan = plan,
                              .step = wire_first_step(job),
                              .count = plan ? plan->wire->step_count : job->step_count};
    run->cell->error.raw = 0;
    run->cell->error.name[0] = run->cell->reason[0] = '\0';
    server->lanes[job->lane].holds_scratch |= job->scratch_size > LARGE_SCRATCH;
    int raw = check(server, run);
    if (raw)
        return raw;
    run->cell->step = run->count;
    if (job->scratch_size && (raw = transfer_allocate(server, stream_of(server, run),
                                                      job->scratch_size, &run->scratch))) {
        snprintf(run->cell->reason, REASON_SIZE, "for %zu bytes of scratch",
                 (size_t)job->scratch_size);
        run->scratch = 0;
        return raw;
    }
    if (job->batch == 1)
        stopwatch_start(server, job);
    return queue_rest(server, run);
}

static void end_job(struct server *server, const struct execution *run, int raw) {
    int fatal = 0;
    if (run->scratch) /* if this fails, the job has not, and the next query finds any fault */
        (void)server->ops->free(server->backend, stream_of(server, run), run->scratch);
    if (raw) {
        server_describe(server, raw, &run->cell->error);
        fatal = run->cell->error.status == UST_E_FAULT
                    ? raw
                    : server->ops->query(server->backend, stream_of(server, run));
    }
    close_cell(run->cell, run->job);
    if (fatal)
        server_report_fault(server, fatal);
}

/* ---- Batches ---- */

/* If that cannot be, they go one by one, and each meets its own error. None of them can pause. */
static void execute_graph(struct server *server, const struct wire_job *const *jobs,
                          uint32_t count) {
    stopwatch_start(server, jobs[0]);
    range_begin("graph");
    bool launched = launch_as_graph(server, &server->lanes[jobs[0]->lane], jobs, count);
    range_end();
    if (launched)
        close_cell(open_cell(server, jobs[0], count), jobs[0]);
    for (uint32_t i = 0; !launched && i < count && !server->lost; i++) {
        struct execution run;
        end_job(server, &run, begin_job(server, jobs[i], &run));
    }
    stopwatch_lap(server, jobs[0], wire_first_step(jobs[0]));
}

static bool claim(struct server *server, const struct wire_job *first, uint32_t count) {
    struct server_lane *lane = &server->lanes[first->lane];
    uint64_t previous = lane->issued;
    atomic_store_explicit(&cell_of(server, first)->claimed_at, clock_now(), memory_order_relaxed);
    if (!atomic_compare_exchange_strong(&server->channel->lanes[first->lane].claimed, &previous,
                                        previous + count)) {
        server->lost = true;
        if (previous != (lane->issued | CLAIM_REVOKED))
            server_report_corruption(server);
        return false;
    }
    lane->issued += count;
    server->busy_lanes |= (uint64_t)1 << first->lane;
    if (!server->unflushed_lanes)
        atomic_store(&server->channel->holds_output, 1);
    server->unflushed_lanes |= (uint64_t)1 << first->lane;
    return true;
}

static void count_batch(struct server *server, size_t index) {
    const struct server_lane *lane = &server->lanes[index];
    if (server->lost)
        return;
    int fatal =
        server->ops->write_counter(server->backend, lane->stream,
                                   server->counters + index * sizeof(struct counter), lane->issued);
    if (fatal || (fatal = notify_arm(server, index)))
        server_report_fault(server, fatal);
}

static void settle(struct server *server, struct server_lane *lane, int raw) {
    if (raw == PAUSED)
        return;
    end_job(server, &lane->paused, raw);
    lane->paused.job = NULL;
    count_batch(server, (size_t)(lane - server->lanes));
}

void execute_batch(struct server *server, const struct wire_job *const *jobs, uint32_t count) {
    struct server_lane *lane = &server->lanes[jobs[0]->lane];
    int fatal = server->variable_count ? variables_refresh(server, jobs[0]->lane) : 0;
    if (fatal)
        server_report_fault(server, fatal);
    if (fatal || !claim(server, jobs[0], count))
        return;
    if (count == 1) {
        settle(server, lane, begin_job(server, jobs[0], &lane->paused));
        return;
    }
    execute_graph(server, jobs, count);
    count_batch(server, jobs[0]->lane);
}

bool execute_resume(struct server *server, struct server_lane *lane) {
    uint32_t before = lane->paused.index;
    settle(server, lane, queue_rest(server, &lane->paused));
    return !lane->paused.job || lane->paused.index != before;
}
