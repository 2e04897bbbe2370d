#include "gpu/stream/job.h"

#include <string.h>

#include "base/assert.h"
#include "gpu/stream/doubt.h"

#define TO(state) (1U << (state))

static const unsigned transitions[] = {
    [JOB_NEW] = TO(JOB_QUEUED),
    [JOB_QUEUED] = TO(JOB_HELD) | TO(JOB_SENT) | TO(JOB_DONE),
    [JOB_HELD] = TO(JOB_QUEUED) | TO(JOB_DONE),
    [JOB_SENT] = TO(JOB_QUEUED) | TO(JOB_FENCED) | TO(JOB_DONE),
    [JOB_FENCED] = TO(JOB_QUEUED) | TO(JOB_SUSPECT) | TO(JOB_DONE),
    [JOB_SUSPECT] = TO(JOB_QUEUED) | TO(JOB_ISOLATED) | TO(JOB_DONE),
    [JOB_ISOLATED] = TO(JOB_SUSPECT) | TO(JOB_FENCED) | TO(JOB_DONE),
    [JOB_DONE] = 0};

/* Later jobs that conflict with one in these states are held. */
enum { HOLDING = TO(JOB_HELD) | TO(JOB_FENCED) | TO(JOB_SUSPECT) | TO(JOB_ISOLATED) };

/* A job that is done holds the others until it leaves its buffers' queues. */
void job_move(struct job *job, enum job_state to) {
    INVARIANT(transitions[job->state] & TO(to));
    int fenced = (to == JOB_FENCED) - (job->state == JOB_FENCED);
    bool holds = to == JOB_DONE ? job->was_held : HOLDING & TO(to);
    job->state = to;
    if (!fenced && holds == job->was_held)
        return;
    job->was_held = holds;
    EACH_USE (use, job) {
        if (!use->ordered)
            continue;
        struct buffer *buffer = &use->resource->buffer;
        buffer->fenced_writers += (uint32_t)(fenced * use->access.writes);
        lock_take(&buffer->lock);
        access_set_held(&buffer->accesses, &use->access, holds);
        buffer->has_held = buffer->accesses.held.count;
        lock_release(&buffer->lock);
    }
}

struct job *job_allocate(struct resources *all, uint32_t use_count, size_t wire_size) {
    struct job *job =
        heap_alloc(core_heap(all->core), sizeof *job + use_count * sizeof(struct use) + wire_size);
    if (job) {
        uint64_t epoch = all->epoch;
        *job = (struct job){.accepted_in = epoch,
                            .sent_in = epoch,
                            .wire = (struct wire_job *)&job->uses[use_count]};
    }
    return job;
}

struct use *job_use_at(struct job *job, uint64_t id) {
    uint32_t low = 0;
    for (uint32_t high = job->use_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (job->uses[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return &job->uses[low];
}

struct use *job_add_use(struct resources *all, struct job *job, struct resource *resource) {
    struct use *use = job_use_at(job, resource->id);
    struct use *end = job->uses + job->use_count;
    if (use < end && use->resource == resource) {
        resource_release(all, resource);
        return use;
    }
    memmove(use + 1, use, (size_t)(end - use) * sizeof *use);
    *use = (struct use){.job = job, .resource = resource, .id = resource->id};
    job->use_count++;
    return use;
}

void job_discard(struct resources *all, struct job *job) {
    EACH_USE (use, job)
        resource_release(all, use->resource);
    heap_free(core_heap(all->core), job->completion);
    heap_free(core_heap(all->core), job);
}

static ust_status damage_of(const struct resources *all, const struct job *job,
                            const struct resource *buffer) {
    ust_status damage = buffer_damage(all, buffer);
    if (damage || job->accepted_in >= buffer->buffer.good_since)
        return damage;
    return buffer->kind == RESOURCE_DEVICE ? UST_E_STALE : UST_E_SUSPECT;
}

bool job_is_doomed(const struct resources *all, struct job *job, struct failure *failure) {
    EACH_USE (use, job) {
        const struct resource *resource =
            resource_is_lease(use->resource) ? use->resource->parent : use->resource;
        ust_status status = UST_OK;
        bool refused = resource->state == RESOURCE_REFUSED && !resource->settling;
        if (refused && resource->refusal)
            *failure = resource->refusal->failure;
        else if (refused)
            failure_set(failure, resource->refused_with);
        else if (resource_is_buffer(resource) && (status = damage_of(all, job, resource)))
            failure_set(failure, status);
        else
            continue;
        return true;
    }
    if (!job_reads_doubt(all, job))
        return false;
    failure_say(failure, UST_E_SUSPECT, DOUBT_WORDS);
    failure->of_doubt = true;
    return true;
}

void job_distrust_output(struct resources *all, struct job *job) {
    EACH_USE (use, job) {
        struct resource *buffer = use->resource;
        bool was_promised = job->origin == JOB_OF_RESTORE && buffer->kind == RESOURCE_DEVICE;
        if (use->access.writes && (was_promised || buffer->kind == RESOURCE_DURABLE) &&
            buffer_damaged_at(all, buffer) <= job->sent_in)
            buffer_distrust(all, buffer);
    }
}
