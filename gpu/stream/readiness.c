#include "gpu/stream/readiness.h"

static bool is_held_by_order(const struct use *use) {
    struct buffer *buffer = &use->resource->buffer;
    if (!buffer->has_held) /* and a suspect's access is one */
        return false;
    lock_take(&buffer->lock);
    bool held = use->job->state == JOB_SUSPECT
                    ? !access_is_unopposed(&buffer->accesses, &use->access)
                    : access_is_behind_held(&buffer->accesses, &use->access);
    lock_release(&buffer->lock);
    return held;
}

static bool is_held(const struct use *use, unsigned gates) {
    const struct resource *buffer = use->resource;
    if (!(KINDS_ORDERED & 1 << buffer->kind))
        return false;
    /* A lost worker's kernels could write to any such buffer. */
    if (gates & GATE_FENCING && buffer->kind == RESOURCE_DURABLE && !buffer->sealed)
        return true;
    if (use->ordered)
        return is_held_by_order(use);
    /* A restore job passes the queue, but not a lost worker, whose own are in no queue. */
    return buffer->kind != RESOURCE_DEVICE &&
           (use->access.writes ? gates & GATE_FENCING : buffer->buffer.fenced_writers);
}

enum readiness job_readiness(const struct lanes *lanes, struct job *job) {
    struct streams *streams = job->stream->streams;
    unsigned gates = streams->core->gates;
    /* A job with no steps is a barrier, and passes nothing that waits. */
    if (!job->wire->step_count && job->state == JOB_QUEUED && job->origin == JOB_OF_USER &&
        (!list_empty(&job->stream->held) || gates & (GATE_FENCING | GATE_SUSPECTS)))
        return IS_HELD;
    if (job->wire->scratch_size > LARGE_SCRATCH && gates & GATE_UNREAPED)
        return IS_HELD;
    bool waits = job->blocked || (!job->wire->step_count && job->home->cancels) ||
                 (job->drops_before && job->drops_before > streams->resources->drops_ended) ||
                 (job->exposes_host && pause_is_on(&streams->pause));
    EACH_USE (use, job) {
        if (is_held(use, gates))
            return IS_HELD;
        waits |= use->resource->state != RESOURCE_MADE || use->resource->settling ||
                 !lanes_have(lanes, resource_backing(use->resource)) ||
                 (use->resource->kind == RESOURCE_MODULE &&
                  use->resource->module.last_variable > lanes->position);
    }
    return waits ? IS_WAITING : IS_READY;
}
