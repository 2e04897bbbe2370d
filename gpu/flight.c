/* Jobs on their way into a worker's ring, and out by its counters. */
#include <string.h>

#include "gpu/job.h"

/* Returns where the record goes, or NULL if the ring is full. Records do not wrap. */
static void *ring_reserve(ust_device *device, struct worker *worker, size_t size) {
    struct channel *channel = worker->channel;
    size_t to_end = JOB_RING - worker->ring_written % JOB_RING;
    size_t padding = to_end < size ? to_end : 0;
    uint64_t needed = worker->ring_written + padding + size;
    if (needed - worker->ring_read > JOB_RING) {
        /* Acquires the place from the worker's store, after its last read of it. */
        uint64_t read = atomic_load_explicit(&channel->ring_read, memory_order_acquire);
        if (read < worker->ring_read || read > worker->ring_written) {
            worker_lose_corrupt(device, worker);
            return NULL;
        }
        worker->ring_read = read;
        if (needed - read > JOB_RING) {
            worker->ring_was_full = true;
            return NULL;
        }
    }
    if (padding) {
        uint32_t filler[] = {(uint32_t)padding, LANE_PADDING}; /* how a wire_job begins */
        memcpy(&channel->ring[worker->ring_written % JOB_RING], filler, sizeof filler);
        worker->ring_written += padding;
    }
    return &channel->ring[worker->ring_written % JOB_RING];
}

/* What a batch queues in the driver, at most. A graph is one step. For operations it is a guess. */
static uint32_t operations(const ust_device *device, const struct job *first, bool timed) {
    enum { PER_OPERATION = 8 };
    uint32_t steps = first->wire->step_count;
    uint32_t count = steps + (timed ? steps + 1 : 0) + (first->wire->scratch_size ? 2 : 0) +
                     (device->options.notify == UST_NOTIFY_COUNTER ? 1 : 2);
    for (uint32_t i = 0; i < first->use_count; i++)
        if (first->uses[i].resource->native)
            return MIN(count + steps * PER_OPERATION, LANE_STEPS);
    return count;
}

static void start_head(ust_device *device, struct flight *flight, ust_duration now) {
    const struct job *head = job_of(flight->jobs.first);
    flight->head_since = flight->clock_from = now;
    device_alarm_by(device, head->cancelled ? now : now + MIN(head->deadline, BUSY_TICK));
}

static uint32_t timing_stamp(const ust_device *device) {
    uint32_t stamp = overlap_stamp(&device->overlap);
    return !stamp && system_traces(device->system) ? STAMP_OF_TRACE : stamp;
}

static size_t batch_size(const struct job *job, uint32_t count) {
    size_t size = 0;
    for (; count--; job = job_of(job->node.next))
        size += job->wire->size;
    return size;
}

/* Returns the end of its record. */
static char *board(ust_device *device, struct flight *flight, uint32_t lane, struct job *job,
                   char *record) {
    job->wire->lane = lane;
    job->wire->number = ++flight->sent;
    memcpy(record, job->wire, job->wire->size);
    list_append(&flight->jobs, &job->node);
    job->state = device->probe == job ? JOB_SUSPECT : JOB_SENT;
    for (uint32_t i = 0; i < job->use_count; i++)
        job->uses[i].sent_epoch = job->uses[i].resource->epoch;
    return record + job->wire->size;
}

bool flight_send(ust_device *device, struct worker *worker, uint32_t lane, struct list *list,
                 struct job *first, uint32_t count, bool alone) {
    struct flight *flight = &worker->flights[lane];
    const struct resource *stream = device->lanes[lane].stream;
    uint32_t timed = worker == device->active ? timing_stamp(device) : 0;
    first->operations = operations(device, first, timed);
    if (worker->alone || (alone && worker->busy_lanes) ||
        flight->sent - flight->finished + count > LANE_DEPTH ||
        flight->operations + first->operations > LANE_STEPS ||
        !(stream->holders & worker_bit(device, worker)) || worker->making == stream)
        return false;
    size_t size = batch_size(first, count);
    char *record = ring_reserve(device, worker, size);
    if (!record)
        return false;
    struct job *job = first;
    for (uint32_t i = 0; i < count; i++) {
        struct job *next = job_of(job->node.next);
        job->wire->batch = i ? 0 : (uint16_t)count;
        job->wire->timed = i ? 0 : timed;
        worker->has_exposed_host |= job->exposes_host;
        for (uint32_t k = 0; k < job->use_count && job->origin != JOB_OF_WARM_UP; k++)
            if (job->uses[k].resource->kind == RESOURCE_KERNEL)
                job->uses[k].resource->parent->users |= worker_bit(device, worker);
        list_remove(list, &job->node);
        record = board(device, flight, lane, job, record);
        job = next;
    }
    worker->ring_written += size;
    /* Releases the records to the worker. */
    atomic_store_explicit(&worker->channel->ring_written, worker->ring_written,
                          memory_order_release);
    channel_ring(worker->channel);

    flight->batches++;
    flight->timed += timed != 0;
    flight->operations += first->operations;
    worker->busy_lanes |= (uint64_t)1 << lane;
    worker->alone = alone ? first : NULL;
    if (device->wants_quiet == first)
        device->wants_quiet = NULL;
    device->info.jobs_coalesced += count > 1 ? count : 0;
    device->moved_at = clock_now();
    if (flight->jobs.first == &first->node)
        start_head(device, flight, device->moved_at);
    device_nudge(device, &device->context_nudge);
    return true;
}

struct job *flight_remove(struct worker *worker, uint32_t lane, struct node *node) {
    struct flight *flight = &worker->flights[lane];
    struct job *job = job_of(node);
    if (node == flight->jobs.first)
        flight->finished++;
    else
        flight->sent--;
    list_remove(&flight->jobs, node);
    if (job->wire->batch) {
        flight->batches--;
        flight->timed -= job->wire->timed != 0;
        flight->operations -= job->operations;
    }
    if (list_empty(&flight->jobs))
        worker->busy_lanes &= ~((uint64_t)1 << lane);
    if (worker->alone == job)
        worker->alone = NULL;
    if (worker->overdue == job)
        worker->overdue = NULL;
    return job;
}

/* A job that has been waiting for the card behind this one gets its whole time from now. */
static void restart_younger_clocks(struct worker *worker, const struct flight *done,
                                   ust_duration now) {
    for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
        struct flight *flight = &worker->flights[__builtin_ctzll(left)];
        if (flight != done && flight->head_since >= done->head_since)
            flight->clock_from = now;
    }
}

static void note_run(const struct job *job, ust_duration run) {
    enum { MEMORY = 8 }; /* each job takes this fraction off a longer run before it */
    for (uint32_t i = 0; i < job->use_count; i++) {
        struct resource *kernel = job->uses[i].resource;
        if (kernel->kind == RESOURCE_KERNEL)
            kernel->usual_run = MAX(run + 1, kernel->usual_run - kernel->usual_run / MEMORY);
    }
}

/* `left` is how many jobs the cell still covers, with this one. */
static void finish_job(ust_device *device, struct worker *worker, uint32_t lane,
                       const struct cell *cell, uint32_t left, ust_duration run) {
    struct job *job = flight_remove(worker, lane, worker->flights[lane].jobs.first);
    job->attempts++;
    worker->has_worked |= job->origin == JOB_OF_USER;
    if (!*(const volatile uint32_t *)&cell->error.status) {
        if (worker->state != WORKER_LOST)
            note_run(job, run);
        if (left <= REMEMBERED_STEPS)
            journal_finished(device, &worker->flights[lane].history, job->wire);
        overlap_expect(&device->overlap, job->wire);
        job_end(device, job, UST_DONE, NULL, ANY_STEP);
        return;
    }
    struct cell copy;
    struct failure failure;
    memcpy(&copy.step, &cell->step, sizeof copy - offsetof(struct cell, step));
    failure_from_worker(&failure, &copy.error, copy.reason, sizeof copy.reason);
    job_end(device, job, UST_FAILED, &failure, copy.step);
}

static bool finish_batch(ust_device *device, struct worker *worker, uint32_t lane,
                         ust_duration run) {
    struct flight *flight = &worker->flights[lane];
    uint32_t length = flight_running(flight);
    for (uint32_t done = 0; done < length;) {
        const struct cell *cell =
            &worker->channel->lanes[lane].cells[(flight->finished + 1) % LANE_DEPTH];
        if (atomic_load_explicit(&cell->number, memory_order_acquire) != flight->finished + 1)
            return false;
        uint32_t covers = *(const volatile uint32_t *)&cell->covers;
        if (covers != 1 && covers != length - done)
            return false;
        for (done += covers; covers; covers--)
            finish_job(device, worker, lane, cell, covers, run);
    }
    return true;
}

/* Returns false if they are corrupt. */
static bool read_spans(ust_device *device, struct worker *worker) {
    /* Acquires the spans from the worker's store. */
    uint64_t written = atomic_load_explicit(&worker->channel->spans_written, memory_order_acquire);
    if (written - worker->spans_read > SPAN_RING)
        return false;
    for (; worker->spans_read != written; worker->spans_read++) {
        struct wire_span span;
        memcpy(&span, &worker->channel->spans[worker->spans_read % SPAN_RING], sizeof span);
        if (worker == device->active && span.start >= 0 && span.end >= span.start) {
            overlap_add(&device->overlap, worker->origin, &span);
            journal_span(device, &span);
        }
    }
    return true;
}

static bool finish_up_to(ust_device *device, struct worker *worker, uint32_t lane, uint64_t last) {
    struct flight *flight = &worker->flights[lane];
    uint64_t count = last - flight->finished;
    if (!count)
        return true;
    if (count > flight->sent - flight->finished || (flight->timed && !read_spans(device, worker)))
        return false;
    ust_duration now = device->moved_at = flight->finished_at = clock_now();
    ust_duration run = (now - flight->head_since) / (int64_t)count;
    while (flight->finished != last)
        if (flight_running(flight) > last - flight->finished ||
            !finish_batch(device, worker, lane, run))
            return false;
    restart_younger_clocks(worker, flight, now);
    if (!list_empty(&flight->jobs))
        start_head(device, flight, now);
    return true;
}

bool flight_collect(ust_device *device, struct worker *worker, uint32_t lane) {
    return finish_up_to(device, worker, lane,
                        atomic_load(&worker->channel->counters[lane].finished));
}

/* The worker's report can be behind what has been collected by the counter. */
static bool collect_lane(ust_device *device, struct worker *worker, uint32_t lane) {
    const struct flight *flight = &worker->flights[lane];
    if (device->options.notify == UST_NOTIFY_COUNTER && !flight->timed)
        return flight_collect(device, worker, lane);
    uint64_t reported = atomic_load(&worker->channel->lanes[lane].reported);
    return reported >= worker->origin &&
           finish_up_to(device, worker, lane, MAX(reported, flight->finished));
}

static bool collect_worker(ust_device *device, struct worker *worker) {
    bool changed = false;
    for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
        uint32_t lane = (uint32_t)__builtin_ctzll(left);
        uint64_t before = worker->flights[lane].finished;
        if (!collect_lane(device, worker, lane)) {
            worker_lose_corrupt(device, worker);
            return true;
        }
        changed |= worker->flights[lane].finished != before;
    }
    if (worker->ring_was_full && atomic_load(&worker->channel->ring_read) != worker->ring_read) {
        worker->ring_was_full = false;
        changed = true;
    }
    return !worker_check(device, worker) || changed;
}

bool flights_collect(ust_device *device) {
    bool changed = false;
    EACH_WORKER (worker, device)
        if (worker_is_flying(worker))
            changed |= collect_worker(device, worker);
    return changed;
}
