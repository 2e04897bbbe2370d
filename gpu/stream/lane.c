#include "gpu/stream/lane.h"

#include <string.h>

#include "base/assert.h"
#include "gpu/stream/contain.h"

#define MOST_SKEW UST_SECONDS(10) /* between the device's clock and ours */
#define HOLDS_CARD UST_US(200)    /* a shorter batch takes nothing from another's deadline */

/* ---- Sending ---- */

/* What a batch queues in the driver, at most. A graph is one step. For operations it is a guess. */
static uint32_t operations(const struct core *core, struct job *first, bool timed) {
    uint32_t steps = first->wire->step_count;
    uint32_t count = steps * (1U + first->wire->counts_steps) + (timed ? steps + 1 : 0) +
                     (first->wire->scratch_size ? 2 : 0) +
                     (core->options.notify == UST_NOTIFY_COUNTER ? 1 : 2);
    if (first->prepared)
        return MIN(count + first->prepared->prepared.operations, LANE_STEPS);
    EACH_USE (use, first)
        if (use->resource->kind == RESOURCE_VARIABLE ||
            (use->resource->kind == RESOURCE_KERNEL && use->resource->kernel.native))
            return MIN(count + steps * LONG_STEP, LANE_STEPS);
    return count;
}

/* A prepared job takes about as long as it did last time. If that is only a few spins, it is waited
 * out, since going to sleep and waking would add a tenth to it. */
static void poll_through(struct core *core, struct channel *channel, ust_duration run,
                         ust_duration now) {
    enum { MOST_SPINS = 10 };
    if (!run || run > ALERT_TIME / 2 || run / MOST_SPINS > core->options.spin)
        return;
    ust_duration end = now + 2 * run;
    core_poll_until(core, end);
    if (end > channel->alert_until)
        channel->alert_until = end;
}

static void start_head(struct stream *stream, struct lanes *lanes, ust_duration now) {
    struct lane *lane = &lanes->at[stream->lane];
    const struct job *head = job_of(lane->jobs.first);
    if (head->prepared)
        poll_through(stream->streams->core, lanes->channel, head->prepared->prepared.latest_run,
                     now);
    atomic_store_explicit(&lane->head_since, now, memory_order_relaxed);
    atomic_store_explicit(&lane->clock_from, now, memory_order_relaxed);
    if (core_alarm_by(stream->streams->core,
                      head->cancelled ? now : now + MIN(head->deadline, BUSY_TICK)))
        stream->wakes |= WAKE_DEVICE;
}

static uint32_t timing_stamp(const struct streams *streams, const struct lanes *lanes,
                             const struct job *first) {
    uint32_t stamp = streams->overlap.stamp;
    if (lanes == streams->active && (stamp || system_traces(streams->core->system)))
        return stamp ? stamp : STAMP_OF_TRACE;
    return first->timed ? STAMP_OF_JOB : 0;
}

static size_t batch_size(const struct job *job, uint32_t count) {
    size_t size = 0;
    for (; count--; job = job_of(job->node.next))
        size += job->wire->size;
    return size;
}

/* This side sets its bit and then reads whose turn it is. The ContextActor writes that, and the job
 * whose turn it is then reads the bits. The internal lane never runs beside another. */
static bool enter(struct stream *stream, struct lanes *lanes, const struct job *first, bool alone) {
    uint64_t own = (uint64_t)1 << stream->lane;
    uint64_t busy = lanes->busy & own ? lanes->busy : atomic_fetch_or(&lanes->busy, own);
    bool may = !(alone && busy);
    if (stream->lane != INTERNAL_LANE)
        may &=
            !(busy & 1 << INTERNAL_LANE) && stream->streams->alone == (alone ? first->serial : 0);
    if (!may && !(busy & own)) {
        lanes->busy &= ~own;
        stream->wakes |= WAKE_CONTEXT;
    }
    return may;
}

/* Returns whether the job's record is to be told which forms to use. */
static bool note_users(struct lanes *lanes, struct job *job) {
    bool guards = job->prepared;
    EACH_USE (use, job) {
        struct resource *module =
            use->resource->kind == RESOURCE_KERNEL ? use->resource->parent : NULL;
        if (module && job->origin != JOB_OF_WARM_UP && !(module->module.users & lanes->bit))
            module->module.users |= lanes->bit;
        guards |= module ? kernel_is_in_guarded_form(use->resource)
                         : use->resource->kind == RESOURCE_VARIABLE;
    }
    if (job->exposes_host && !lanes->has_exposed_host)
        lanes->has_exposed_host = true;
    return guards;
}

static void write_record(struct stream *stream, struct lanes *lanes, struct job *job) {
    struct lane *lane = &lanes->at[stream->lane];
    job->wire->lane = stream->lane;
    job->wire->number = ++lane->sent;
    if (note_users(lanes, job))
        contain_choose_forms(stream->streams->resources, job);
    lane->has_guarded |= job->wire->guarded;
    memcpy(&lanes->channel->rings[stream->lane][lane->ring_written % JOB_RING], job->wire,
           job->wire->size);
    job->ring_end = lane->ring_written += job->wire->size;
    job_unlist(job);
    job_move(job, job->state == JOB_SUSPECT ? JOB_ISOLATED : JOB_SENT);
    list_append(&lane->jobs, &job->node);
}

bool lane_send(struct stream *stream, struct lanes *lanes, struct job *first, uint32_t count,
               bool alone) {
    struct core *core = stream->streams->core;
    struct channel *channel = lanes->channel;
    struct lane *lane = &lanes->at[stream->lane];
    uint32_t timed = timing_stamp(stream->streams, lanes, first);
    size_t size = batch_size(first, count);
    size_t to_end = JOB_RING - lane->ring_written % JOB_RING;
    size_t padding = to_end < size ? to_end : 0; /* a batch does not wrap */
    first->wire->counts_steps = alone && first->kernel && !first->timed && !first->prepared;
    first->operations = operations(core, first, timed);
    if (lane->alone || lane->sent - lane->finished + count > LANE_DEPTH ||
        lane->operations + first->operations > LANE_STEPS ||
        lane->ring_written + padding + size - lane->ring_free_to > JOB_RING ||
        !enter(stream, lanes, first, alone))
        return false;
    if (padding) {
        uint32_t filler[] = {(uint32_t)padding, LANE_PADDING}; /* how a wire_job begins */
        memcpy(&channel->rings[stream->lane][JOB_RING - padding], filler, sizeof filler);
        lane->ring_written += padding;
    }
    struct job *job = first;
    for (uint32_t i = 0; i < count; i++) {
        struct job *next = job_of(job->node.next);
        job->wire->batch = i ? 0 : (uint16_t)count;
        job->wire->timed = i ? 0 : timed;
        job->sent_in = stream->streams->resources->epoch;
        write_record(stream, lanes, job);
        job = next;
    }
    /* Releases the records to the worker. */
    atomic_store_explicit(&channel->lanes[stream->lane].ring_written, lane->ring_written,
                          memory_order_release);
    if (channel_ring_quietly(channel))
        stream->doorbell = &channel->doorbell;

    ust_duration now = clock_now();
    atomic_store_explicit(&core->moved_at, now, memory_order_relaxed);
    lane->batches++;
    lane->operations += first->operations;
    lane->alone = alone;
    if (timed)
        lane->timed++;
    if (count > 1)
        core->jobs_coalesced += count;
    if (lane->jobs.first == &first->node)
        start_head(stream, lanes, now);
    if (!core->polling)
        stream->wakes |= WAKE_CONTEXT;
    return true;
}

/* ---- Collecting ---- */

struct job *lane_remove(struct lanes *lanes, size_t index, struct node *node) {
    struct lane *lane = &lanes->at[index];
    struct job *job = job_of(node);
    INVARIANT(node == lane->jobs.first || node == lane->jobs.last);
    if (node == lane->jobs.first) {
        atomic_store_explicit(&lane->finished, lane->finished + 1, memory_order_release);
        lane->ring_free_to = job->ring_end; /* the worker has read it before it is counted */
    } else {
        lane->sent--;
    }
    list_remove(&lane->jobs, node);
    const struct streams *streams = job->stream->streams;
    struct lanes *active = context_exists(streams->core->context) ? streams->active : NULL;
    if (active && active != lanes) /* it may have set a variable */
        active->channel->left_others++;
    if (job->wire->batch) {
        lane->batches--;
        lane->operations -= job->operations;
    }
    if (job->wire->timed)
        lane->timed--;
    if (list_empty(&lane->jobs)) {
        INVARIANT(lane->sent == lane->finished && !lane->batches && !lane->operations);
        lane->alone = false;
        lanes->busy &= ~((uint64_t)1 << index);
    }
    return job;
}

/* A job that has been waiting for the card behind this lane's gets its whole time from now. */
static void restart_younger_clocks(struct lanes *lanes, const struct lane *done, ust_duration now) {
    EACH_BIT (index, now - done->head_since < HOLDS_CARD ? 0 : lanes->busy)
        if (&lanes->at[index] != done && lanes->at[index].head_since >= done->head_since)
            atomic_store_explicit(&lanes->at[index].clock_from, now, memory_order_relaxed);
}

/* Streams that share a kernel share these too, so they are written only when they change. */
static void estimate(_Atomic ust_duration *estimate, ust_duration before, ust_duration after) {
    if (after != before)
        atomic_store_explicit(estimate, after, memory_order_relaxed);
}

static void note_run(struct job *job, ust_duration run) {
    enum { MEMORY = 8 }; /* each job takes this fraction off a longer run before it */
    if (job->prepared)
        job->prepared->prepared.latest_run = run;
    EACH_USE (use, job) {
        struct kernel *kernel = &use->resource->kernel;
        if (use->resource->kind != RESOURCE_KERNEL)
            continue;
        ust_duration usual = kernel->usual_run;
        ust_duration least = kernel->least_run;
        estimate(&kernel->usual_run, usual, MAX(run + 1, usual - usual / MEMORY));
        estimate(&kernel->least_run, least,
                 least ? MIN(run + 1, least + least / MEMORY + 1) : run + 1);
    }
}

static void remember(const struct resources *all, struct lane *lane, const struct wire_job *job) {
    const struct wire_step *step = wire_first_step(job);
    for (uint32_t i = 0; i < job->step_count; i++) {
        step = i ? wire_next_step(step) : step;
        lane->past[lane->steps_finished++ % REMEMBERED_STEPS] =
            (struct past_step){*step, handle_current(&all->table, step->kernel)};
    }
}

/* Of jobs that are seen to finish together, each is taken to have run as long as the others. */
struct pace {
    ust_duration began, run; /* the next job's */
};

/* `left` is how many jobs the cell still covers, with this one. */
static void finish_job(struct stream *stream, struct lanes *lanes, const struct cell *cell,
                       uint32_t left, struct pace *pace) {
    struct lane *lane = &lanes->at[stream->lane];
    struct job *job = lane_remove(lanes, stream->lane, lane->jobs.first);
    attempt_count(&job->attempts);
    tally_times(job_tally(job), pace->began - job->accepted_at, pace->run);
    pace->began += pace->run;
    if (job->origin == JOB_OF_USER && !lanes->has_worked)
        lanes->has_worked = true;
    if ((job->wire->guarded || stream->streams->resources->has_doubted) &&
        contain_end(lanes->channel, job))
        return;
    if (!*(const volatile uint32_t *)&cell->error.status) {
        if (job->state != JOB_FENCED)
            note_run(job, pace->run);
        if (left <= REMEMBERED_STEPS)
            remember(stream->streams->resources, lane, job->wire);
        if (job->wire->timed)
            overlap_expect(&stream->streams->overlap, job->wire);
        ust_duration card_time = job->timed ? cell->card_time : 0;
        job->card_time = MAX(card_time, 0);
        job_end(job, UST_DONE, NULL, ANY_STEP);
        return;
    }
    struct cell copy;
    struct failure failure;
    memcpy(&copy.step, &cell->step, sizeof copy - offsetof(struct cell, step));
    failure_from_worker(&failure, &copy.error, copy.reason, sizeof copy.reason);
    job_end(job, UST_FAILED, &failure, copy.step);
}

/* Here and below, false means that the worker's word is not to be believed. */
static bool finish_batch(struct stream *stream, struct lanes *lanes, struct pace *pace) {
    const struct lane *lane = &lanes->at[stream->lane];
    uint32_t length = lane_running(lane);
    for (uint32_t done = 0; done < length;) {
        const struct cell *cell =
            &lanes->channel->lanes[stream->lane].cells[(lane->finished + 1) % LANE_DEPTH];
        if (atomic_load_explicit(&cell->number, memory_order_acquire) != lane->finished + 1)
            return false;
        uint32_t covers = *(const volatile uint32_t *)&cell->covers;
        if (covers != 1 && covers != length - done)
            return false;
        for (done += covers; covers; covers--)
            finish_job(stream, lanes, cell, covers, pace);
    }
    return true;
}

/* The worker wrote it, so it may be nonsense. One far ahead would hide all the later ones. */
static void trace_span(struct resources *all, const struct wire_span *span) {
    ust_system *system = all->core->system;
    struct kernel_name kernel;
    if (!system_traces(system) || span->lane >= LANES || span->end >= clock_now() + MOST_SKEW)
        return;
    const char *name = step_kind_name(span->kind);
    if (span->kind == UST_STEP_LAUNCH)
        name = resource_name_kernel(all, handle_current(&all->table, span->kernel), &kernel)
                   ? kernel.text
                   : NULL;
    trace_record(system, &system->work_trace,
                 (struct event){.start = span->start,
                                .end = span->end,
                                .actor = all->core->actor.id,
                                .name = name,
                                .type = span->lane,
                                .count = span->jobs});
}

static bool read_spans(struct streams *streams, struct lanes *lanes) {
    pthread_mutex_lock(&streams->overlap.lock);
    /* Acquires the spans from the worker's store. */
    uint64_t written = atomic_load_explicit(&lanes->channel->spans_written, memory_order_acquire);
    bool sound = written - lanes->spans_read <= SPAN_RING;
    for (; sound && lanes->spans_read != written; lanes->spans_read++) {
        struct wire_span span;
        memcpy(&span, &lanes->channel->spans[lanes->spans_read % SPAN_RING], sizeof span);
        if (lanes == streams->active && span.start >= 0 && span.end >= span.start) {
            overlap_add(&streams->overlap, lanes->origin, &span);
            trace_span(streams->resources, &span);
        }
    }
    pthread_mutex_unlock(&streams->overlap.lock);
    return sound;
}

/* Then the lane goes by the worker's report, which comes after the explanation. */
static bool awaits_explanation(struct stream *stream, struct lanes *lanes, bool by_counter) {
    struct lane *lane = &lanes->at[stream->lane];
    const struct job *first = job_of(lane->jobs.first);
    bool awaited = lane->awaits_explanation;
    bool awaits =
        lane->has_guarded && !contain_is_ready(lanes->channel, first, by_counter || awaited);
    if (awaits != awaited)
        lane->awaits_explanation = awaits;
    if (awaits && channel_ring_quietly(lanes->channel))
        stream->doorbell = &lanes->channel->doorbell;
    return awaits;
}

static bool finish_up_to(struct stream *stream, struct lanes *lanes, uint64_t last,
                         bool by_counter) {
    struct lane *lane = &lanes->at[stream->lane];
    uint64_t count = last - lane->finished;
    if (count > lane->sent - lane->finished || (lane->timed && !read_spans(stream->streams, lanes)))
        return false;
    ust_duration now = clock_now();
    atomic_store_explicit(&stream->streams->core->moved_at, now, memory_order_relaxed);
    atomic_store_explicit(&lane->finished_at, now, memory_order_relaxed);
    restart_younger_clocks(lanes, lane, now); /* while this lane still shows as the older */
    /* Not counting its wait for the worker, or many busy streams would make each kernel seem long.
     */
    ust_duration began = lane_head_began(lanes, stream->lane, now);
    struct pace pace = {began, (now - began) / (int64_t)count};
    while (lane->finished != last && !awaits_explanation(stream, lanes, by_counter))
        if (lane_running(lane) > last - lane->finished || !finish_batch(stream, lanes, &pace))
            return false;
    if (!list_empty(&lane->jobs))
        start_head(stream, lanes, now);
    return true;
}

/* The worker's report can be behind what has been collected by the counter. */
static uint64_t last_finished(const struct core *core, const struct lanes *lanes, size_t index,
                              bool by_counter) {
    const struct lane *lane = &lanes->at[index];
    if (by_counter ||
        (core->options.notify == UST_NOTIFY_COUNTER && !lane->timed && !lane->awaits_explanation))
        return lanes->channel->counters[index].finished;
    uint64_t reported = lanes->channel->lanes[index].reported;
    uint64_t finished = lane->finished;
    return reported < lanes->origin ? reported : MAX(reported, finished);
}

bool lane_has_news(const struct core *core, const struct lanes *lanes, size_t index) {
    return last_finished(core, lanes, index, false) != lanes->at[index].finished;
}

bool lane_collect(struct stream *stream, struct lanes *lanes, bool by_counter) {
    const struct lane *lane = &lanes->at[stream->lane];
    if (list_empty(&lane->jobs) || lanes->corrupt)
        return false;
    uint64_t last = last_finished(stream->streams->core, lanes, stream->lane, by_counter);
    if (last == lane->finished)
        return false;
    if (!finish_up_to(stream, lanes, last, by_counter)) {
        lanes->corrupt = true;
        stream->wakes |= WAKE_DEVICE;
    } else if (stream->lane == INTERNAL_LANE && list_empty(&lane->jobs)) {
        stream->wakes |= WAKE_STREAMS;
    }
    return true;
}
