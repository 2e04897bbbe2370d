#include "gpu/stream/doubt.h"

#include "gpu/stream/model.h"

#define OPEN UINT64_MAX

enum { MOST_DOUBTS = 256 };

static uint64_t end_of(struct span span) {
    return span.address + span.size;
}

static struct span between(uint64_t start, uint64_t end) {
    return (struct span){start, start < end ? end - start : 0};
}

static struct span overlap_of(struct span a, struct span b) {
    return between(MAX(a.address, b.address), MIN(end_of(a), end_of(b)));
}

static uint64_t gap_of(struct span a, struct span b) {
    return between(MIN(end_of(a), end_of(b)), MAX(a.address, b.address)).size;
}

/* ---- A buffer's list. Its lock is held. ---- */

static bool has_room(const struct resources *all, struct buffer *buffer) {
    if (!buffer->doubt_count && !buffer->doubts)
        buffer->doubts = &buffer->only_doubt;
    if (buffer->doubt_count && buffer->doubts == &buffer->only_doubt) {
        struct doubt *more = heap_alloc(core_heap(all->core), MOST_DOUBTS * sizeof *more);
        if (!more)
            return false;
        *more = buffer->only_doubt;
        buffer->doubts = more;
    }
    return buffer->doubt_count < MOST_DOUBTS;
}

/* Also drops those whose jobs have all ended. One that there is no room to split stays whole. */
static void take_out(const struct resources *all, struct buffer *buffer, struct span span) {
    const struct use *oldest = OWNER(buffer->accesses.all.first, struct use, access.node);
    for (uint32_t i = buffer->doubt_count; i--;) {
        struct doubt doubt = buffer->doubts[i];
        struct span below = between(doubt.span.address, span.address);
        struct span above = between(end_of(span), end_of(doubt.span));
        if ((oldest && doubt.until < oldest->job->serial) || (!below.size && !above.size)) {
            buffer->doubts[i] = buffer->doubts[--buffer->doubt_count];
        } else if (!overlap_of(doubt.span, span).size) {
            continue;
        } else if (!below.size || !above.size) {
            buffer->doubts[i].span = below.size ? below : above;
        } else if (has_room(all, buffer)) {
            buffer->doubts[i].span = below;
            buffer->doubts[buffer->doubt_count++] = (struct doubt){above, doubt.until};
        }
    }
}

/* With no room, it joins the nearest. */
static void put_in(const struct resources *all, struct buffer *buffer, struct doubt doubt) {
    if (has_room(all, buffer)) {
        buffer->doubts[buffer->doubt_count++] = doubt;
        return;
    }
    struct doubt *nearest = buffer->doubts;
    for (struct doubt *each = nearest; each < buffer->doubts + buffer->doubt_count; each++)
        if (gap_of(each->span, doubt.span) < gap_of(nearest->span, doubt.span))
            nearest = each;
    *nearest = (struct doubt){between(MIN(nearest->span.address, doubt.span.address),
                                      MAX(end_of(nearest->span), end_of(doubt.span))),
                              MAX(nearest->until, doubt.until)};
}

void buffer_clear_doubt(const struct resources *all, struct resource *resource) {
    struct buffer *buffer = &resource->buffer;
    lock_take(&buffer->lock); /* so no job of it gets a serial meanwhile */
    uint64_t serial = all->core->last_serial;
    for (uint32_t i = 0; i < buffer->doubt_count; i++)
        buffer->doubts[i].until = MIN(buffer->doubts[i].until, serial);
    lock_release(&buffer->lock);
}

/* ---- Jobs ---- */

/* Empty unless the argument has this access to what backs `buffer`. */
static struct span touched(const struct job *job, const struct wire_arg *given, ust_access access,
                           struct resource *buffer) {
    if (!(given->access & access))
        return (struct span){0};
    struct wire_arg arg = *given;
    uint64_t extent = wire_arg_extent(given);
    wire_bind(&arg, &extent, wire_first_step(job->wire));
    if (arg.slot != id_index(resource_backing(buffer)->id))
        return (struct span){0};
    return overlap_of((struct span){buffer->extent.offset, buffer->size},
                      (struct span){arg.offset, extent});
}

/* Whether the steps before `reader` have set all of it, from its start on. A launch with no size
 * for its output may add to state that a later one reads whole, but what is copied out is its
 * result. */
static bool is_own_work(const struct job *job, const struct wire_step *reader,
                        struct resource *buffer, struct span span) {
    bool needs_size = reader->kind != UST_STEP_COPY && !job->starts_afresh;
    for (const struct wire_step *step = job_first_step(job); step != reader && span.size;
         step = wire_next_step(step)) {
        const struct wire_arg *arg = wire_first_arg(step);
        for (uint32_t i = 0; i < step->arg_count; i++, arg = wire_next_arg(arg)) {
            struct span set = overlap_of(span, touched(job, arg, UST_WRITE, buffer));
            if (set.address == span.address && (arg->is_sized || !needs_size))
                span = between(end_of(set), end_of(span));
        }
    }
    return !span.size;
}

static bool reads_doubt(const struct job *job, struct resource *resource) {
    const struct buffer *buffer = &resource->buffer;
    uint64_t serial = job->state == JOB_NEW ? OPEN : job->serial;
    EACH_STEP (step, job) {
        const struct wire_arg *arg = wire_first_arg(step);
        for (uint32_t k = 0; k < step->arg_count; k++, arg = wire_next_arg(arg)) {
            struct span read = touched(job, arg, UST_READ, resource);
            for (uint32_t n = 0; read.size && n < buffer->doubt_count; n++)
                if (serial <= buffer->doubts[n].until &&
                    !is_own_work(job, step, resource, overlap_of(read, buffer->doubts[n].span)))
                    return true;
        }
    }
    return false;
}

bool job_finds_doubt(struct job *job) {
    EACH_USE (use, job) {
        if (!resource_is_buffer(use->resource) || !use->resource->buffer.has_doubts)
            continue;
        lock_take(&use->resource->buffer.lock);
        bool found = reads_doubt(job, use->resource);
        lock_release(&use->resource->buffer.lock);
        if (found)
            return true;
    }
    return false;
}

/* The program writes to a host buffer unseen, so it is left to judge that one for later jobs. */
static void judge_output(const struct resources *all, const struct job *job,
                         struct resource *resource, bool is_done) {
    struct buffer *buffer = &resource->buffer;
    lock_take(&buffer->lock);
    uint64_t until = resource->kind == RESOURCE_HOST ? all->core->last_serial : OPEN;
    EACH_STEP (step, job) {
        const struct wire_arg *arg = wire_first_arg(step);
        for (uint32_t k = 0; k < step->arg_count; k++, arg = wire_next_arg(arg)) {
            struct span written = touched(job, arg, UST_WRITE, resource);
            if (written.size && (!is_done || (arg->is_sized && arg->access == UST_WRITE)))
                take_out(all, buffer, written);
            if (written.size && !is_done)
                put_in(all, buffer, (struct doubt){written, until});
        }
    }
    buffer->has_doubts = buffer->doubt_count;
    lock_release(&buffer->lock);
}

void job_doubt_output(struct resources *all, struct job *job) {
    if (!all->has_doubted)
        all->has_doubted = true;
    EACH_USE (use, job)
        if (use->access.writes && resource_is_buffer(use->resource))
            judge_output(all, job, use->resource, false);
}

void job_trust_output(const struct resources *all, struct job *job) {
    EACH_USE (use, job)
        if (use->ordered && use->access.writes && use->resource->buffer.has_doubts)
            judge_output(all, job, use->resource, true);
}
