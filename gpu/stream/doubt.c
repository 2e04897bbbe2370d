#include "gpu/stream/doubt.h"

#include "gpu/resource/memory.h"

static struct span overlap_of(struct span a, struct span b) {
    uint64_t start = MAX(a.address, b.address);
    uint64_t end = MIN(a.address + a.size, b.address + b.size);
    return (struct span){start, start < end ? end - start : 0};
}

static struct span hull_of(struct span a, struct span b) {
    if (!a.size || !b.size)
        return a.size ? a : b;
    uint64_t start = MIN(a.address, b.address);
    return (struct span){start, MAX(a.address + a.size, b.address + b.size) - start};
}

/* The part of `span`, in what backs `buffer`, that the argument has this access to. */
static struct span touched(const struct wire_arg *arg, ust_access access, struct resource *buffer,
                           struct span span) {
    if (!(arg->access & access) || arg->slot != id_index(resource_backing(buffer)->id))
        return (struct span){0};
    return overlap_of(span, (struct span){arg->offset, wire_arg_extent(arg)});
}

/* Whether the steps before `reader` have set all of it, from its start on. A launch with no size
 * for its output may add to state that a later one reads whole, but what is copied out is its
 * result. */
static bool is_own_work(const struct wire_job *job, const struct wire_step *reader,
                        struct resource *buffer, struct span span) {
    for (const struct wire_step *step = wire_first_step(job); step != reader && span.size;
         step = wire_next_step(step)) {
        const struct wire_arg *arg = wire_first_arg(step);
        for (uint32_t i = 0; i < step->arg_count; i++, arg = wire_next_arg(arg)) {
            struct span set = touched(arg, UST_WRITE, buffer, span);
            if (set.address == span.address && (arg->is_sized || reader->kind == UST_STEP_COPY))
                span = (struct span){span.address + set.size, span.size - set.size};
        }
    }
    return !span.size;
}

/* All of `span` that the job writes, or reads without having set it. */
static struct span reach(const struct wire_job *job, ust_access access, struct resource *buffer,
                         struct span span) {
    struct span all = {0};
    const struct wire_step *step = wire_first_step(job);
    for (uint32_t i = 0; span.size && i < job->step_count; i++, step = wire_next_step(step)) {
        const struct wire_arg *arg = wire_first_arg(step);
        for (uint32_t k = 0; k < step->arg_count; k++, arg = wire_next_arg(arg)) {
            struct span part = touched(arg, access, buffer, span);
            if (part.size && (access == UST_WRITE || !is_own_work(job, step, buffer, part)))
                all = hull_of(all, part);
        }
    }
    return all;
}

bool job_finds_doubt(struct job *job) {
    EACH_USE (use, job) {
        if (!resource_is_buffer(use->resource) || !use->resource->buffer.was_doubted)
            continue;
        struct buffer *buffer = &use->resource->buffer;
        lock_take(&buffer->lock);
        struct doubt doubt = buffer->doubt;
        lock_release(&buffer->lock);
        if (reach(job->wire, UST_READ, use->resource, doubt.open).size ||
            (job->state != JOB_NEW && job->serial <= doubt.past_until &&
             reach(job->wire, UST_READ, use->resource, doubt.past).size))
            return true;
    }
    return false;
}

/* The buffer's lock is held, so no job of it gets a serial meanwhile. */
static void close_doubt(const struct resources *all, struct buffer *buffer) {
    struct doubt *doubt = &buffer->doubt;
    const struct use *oldest = OWNER(buffer->accesses.all.first, struct use, access.node);
    if (!doubt->open.size)
        return;
    bool past_matters = oldest && oldest->job->serial <= doubt->past_until;
    *doubt = (struct doubt){.past = past_matters ? hull_of(doubt->past, doubt->open) : doubt->open,
                            .past_until = all->core->last_serial};
}

/* The program writes to a host buffer unseen, so it is left to judge that one for later jobs. */
void job_doubt_output(struct resources *all, struct job *job) {
    if (!all->has_doubted)
        all->has_doubted = true;
    EACH_USE (use, job) {
        /* What a loss has damaged since may have been restored already. */
        if (!use->access.writes || buffer_damaged_at(all, use->resource) > job->sent_in)
            continue;
        struct resource *resource = use->resource;
        struct span written = reach(job->wire, UST_WRITE, resource,
                                    (struct span){resource->extent.offset, resource->size});
        resource->buffer.was_doubted = true;
        lock_take(&resource->buffer.lock);
        resource->buffer.doubt.open = hull_of(resource->buffer.doubt.open, written);
        if (resource->kind == RESOURCE_HOST)
            close_doubt(all, &resource->buffer);
        lock_release(&resource->buffer.lock);
    }
}

void buffer_clear_doubt(const struct resources *all, struct resource *buffer) {
    lock_take(&buffer->buffer.lock);
    close_doubt(all, &buffer->buffer);
    lock_release(&buffer->buffer.lock);
}
