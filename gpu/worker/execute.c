/* Claiming a batch, and queueing it on its stream. A job that fails without harming the context
 * says so in its cell, and is counted like any other. */
#include <stdio.h>

#include "gpu/worker/range.h"
#include "gpu/worker/server.h"

struct execution {
    struct server *server;
    struct backend_stream *stream;
    struct cell *cell;
    uint64_t scratch;
};

/* All of it before any step runs, so that a mistake in a later step leaves nothing half done. */
static bool check(const struct server *server, const struct wire_job *job, struct cell *cell) {
    const struct wire_step *step = wire_first_step(job);
    for (cell->step = 0; cell->step < job->step_count; cell->step++, step = wire_next_step(step))
        if (step->kind == UST_STEP_LAUNCH &&
            (cell->error.status = launch_check(server, step, cell->reason)))
            return false;
    return true;
}

static uint64_t place_of(const struct execution *run, const struct wire_arg *arg) {
    return address_of(run->server, arg, run->scratch);
}

static bool is_host(const struct execution *run, const struct wire_arg *arg) {
    return arg->slot != SLOT_SCRATCH && run->server->objects[arg->slot].kind == RESOURCE_HOST;
}

static int allocate(const struct execution *run, size_t size, uint64_t *address) {
    struct server *server = run->server;
    int raw = server->ops->alloc(server->backend, run->stream, size, address);
    return raw && deferred_release(server)
               ? server->ops->alloc(server->backend, run->stream, size, address)
               : raw;
}

/* The driver would make a copy between host buffers on this thread, after waiting for the stream.
 */
static int copy_by_way_of_card(const struct execution *run, uint64_t to, uint64_t from,
                               size_t size) {
    const struct backend_ops *ops = run->server->ops;
    struct backend *backend = run->server->backend;
    uint64_t staging = 0;
    int raw = allocate(run, size, &staging);
    if (raw)
        return raw;
    if (!(raw = ops->copy(backend, run->stream, staging, from, size)))
        raw = ops->copy(backend, run->stream, to, staging, size);
    (void)ops->free(backend, run->stream, staging);
    return raw;
}

static int transfer(const struct execution *run, const struct wire_step *step) {
    const struct server *server = run->server;
    const struct wire_arg *to = wire_first_arg(step);
    if (!step->size)
        return 0;
    if (step->kind == UST_STEP_ZERO)
        return server->ops->zero(server->backend, run->stream, place_of(run, to), step->size);
    const struct wire_arg *from = wire_next_arg(to);
    if (is_host(run, to) && is_host(run, from))
        return copy_by_way_of_card(run, place_of(run, to), place_of(run, from), step->size);
    return server->ops->copy(server->backend, run->stream, place_of(run, to), place_of(run, from),
                             step->size);
}

/* A slab that cannot be sealed again must not meet another kernel, so that ends the context. */
static int fill_sealed(const struct execution *run, const struct wire_step *step,
                       const struct object *slab) {
    struct server *server = run->server;
    uint64_t offset = wire_first_arg(step)->offset;
    uint64_t start = offset / SLAB_GRAIN * SLAB_GRAIN;
    struct span whole = {slab->address, slab->size};
    struct span part = {slab->address + start, round_up(offset + step->size, SLAB_GRAIN) - start};
    int raw = server->ops->slab_protect(server->backend, whole, part, true);
    if (!raw)
        raw = transfer(run, step);
    int fatal = server->ops->synchronize(server->backend, run->stream);
    if (fatal || (fatal = server->ops->slab_protect(server->backend, whole, part, false)))
        server_report_fault(server, fatal);
    return fatal ? fatal : raw;
}

static const char *name_of(const struct server *server, const struct wire_step *step) {
    if (step->kind == UST_STEP_LAUNCH)
        return server->objects[step->kernel].name;
    return step->kind == UST_STEP_COPY ? "copy" : "zero";
}

static int count_steps(const struct execution *run, const struct wire_job *job, uint32_t finished) {
    const struct server *server = run->server;
    uint64_t counter = server->counters + job->lane * sizeof(struct counter);
    return server->ops->write_counter(server->backend, run->stream,
                                      counter + offsetof(struct counter, progress),
                                      progress_of(job->number, finished));
}

static int queue_steps(const struct execution *run, const struct wire_job *job) {
    const struct wire_step *step = wire_first_step(job);
    bool timed = job->timed && job->batch == 1;
    if (timed)
        stopwatch_start(run->server, job);
    for (uint32_t i = 0; i < job->step_count; i++, step = wire_next_step(step)) {
        uint32_t to = job->fills_sealed ? wire_first_arg(step)->slot : SLOT_SCRATCH;
        const struct object *slab = to == SLOT_SCRATCH ? NULL : &run->server->objects[to];
        run->cell->step = i;
        int raw = i && job->counts_steps ? count_steps(run, job, i) : 0;
        if (raw)
            return raw;
        range_begin(name_of(run->server, step));
        if (step->kind == UST_STEP_LAUNCH)
            raw = launch_step(run->server, job, step, i, run->scratch, run->cell);
        else
            raw = slab && slab->sealed ? fill_sealed(run, step, slab) : transfer(run, step);
        range_end();
        if (raw)
            return raw;
        if (timed && (job->timed != STAMP_OF_JOB || i + 1 == job->step_count))
            stopwatch_lap(run->server, job, step);
    }
    return 0;
}

static int queue_job(struct execution *run, const struct wire_job *job) {
    const struct backend_ops *ops = run->server->ops;
    struct backend *backend = run->server->backend;
    int raw = job->scratch_size ? allocate(run, job->scratch_size, &run->scratch) : 0;
    if (raw) {
        snprintf(run->cell->reason, REASON_SIZE, "for %zu bytes of scratch",
                 (size_t)job->scratch_size);
        return raw;
    }
    raw = queue_steps(run, job);
    if (job->scratch_size) /* if this fails, the job has not, and the next query finds any fault */
        (void)ops->free(backend, run->stream, run->scratch);
    return raw;
}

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

static void execute_job(struct server *server, const struct wire_job *job) {
    struct server_lane *lane = &server->lanes[job->lane];
    struct execution run = {server, lane->stream, open_cell(server, job, 1), 0};
    run.cell->error.raw = 0;
    run.cell->error.name[0] = run.cell->reason[0] = '\0';
    lane->holds_scratch |= job->scratch_size > LARGE_SCRATCH;

    int raw = check(server, job, run.cell) ? queue_job(&run, job) : 0;
    int fatal = 0;
    if (raw) {
        server_describe(server, raw, &run.cell->error);
        fatal = run.cell->error.status == UST_E_FAULT
                    ? raw
                    : server->ops->query(server->backend, run.stream);
    }
    close_cell(run.cell, job);
    if (fatal)
        server_report_fault(server, fatal);
}

/* If that cannot be, they go one by one, and each meets its own error. */
static void execute_graph(struct server *server, const struct wire_job *const *jobs,
                          uint32_t count) {
    stopwatch_start(server, jobs[0]);
    range_begin("graph");
    bool launched = launch_as_graph(server, &server->lanes[jobs[0]->lane], jobs, count);
    range_end();
    if (launched)
        close_cell(open_cell(server, jobs[0], count), jobs[0]);
    else
        for (uint32_t i = 0; i < count && !server->lost; i++)
            execute_job(server, jobs[i]);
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

void execute_batch(struct server *server, const struct wire_job *const *jobs, uint32_t count) {
    size_t index = jobs[0]->lane;
    const struct server_lane *lane = &server->lanes[index];
    if (!claim(server, jobs[0], count))
        return;
    if (count > 1)
        execute_graph(server, jobs, count);
    else
        execute_job(server, jobs[0]);
    if (server->lost)
        return;
    int fatal = server->ops->write_counter(server->backend, lane->stream,
                                           server->counters + index * CACHE_LINE, lane->issued);
    if (fatal || (fatal = notify_arm(server, index)))
        server_report_fault(server, fatal);
}
