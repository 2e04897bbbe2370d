#include "gpu/stream/doubt.h"

#include "gpu/stream/describe.h"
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
    struct buffer *buffer =
        &(resource->kind == RESOURCE_VARIABLE ? resource->parent : resource)->buffer;
    lock_take(&buffer->lock); /* so no job of it gets a serial meanwhile */
    uint64_t serial = all->core->last_serial;
    for (uint32_t i = 0; i < buffer->doubt_count; i++)
        buffer->doubts[i].until = MIN(buffer->doubts[i].until, serial);
    lock_release(&buffer->lock);
}

/* ---- Jobs ---- */

/* A job, and a buffer or module that it uses. */
struct subject {
    const struct resources *all;
    const struct job *job;
    struct resource *resource;
};

/* Empty unless the argument has this access to the subject. A module has the doubts of its
 * variables, each at an address made from its slot. */
static struct span touched(const struct subject *subject, const struct wire_arg *given,
                           ust_access access) {
    struct resource *resource = subject->resource;
    if (!(given->access & access) || given->slot == SLOT_SCRATCH)
        return (struct span){0};
    struct wire_arg arg = *given;
    uint64_t extent = wire_arg_extent(given);
    wire_bind(&arg, &extent, wire_first_step(subject->job->wire));
    if (resource->kind == RESOURCE_MODULE)
        return handle_slot(&subject->all->table, arg.slot)->resource->parent == resource
                   ? (struct span){(uint64_t)arg.slot << 32 | arg.offset, extent}
                   : (struct span){0};
    if (arg.slot != id_index(resource_backing(resource)->id))
        return (struct span){0};
    return overlap_of((struct span){resource->extent.offset, resource->size},
                      (struct span){arg.offset, extent});
}

/* What is in doubt for a job, less what its steps so far have set. */
struct remainder {
    uint32_t count;
    struct span spans[2 * MOST_DOUBTS];
};

static bool meets(const struct remainder *left, struct span span) {
    for (uint32_t i = 0; span.size && i < left->count; i++)
        if (overlap_of(left->spans[i], span).size)
            return true;
    return false;
}

/* One that there is no room to split stays whole. */
static void subtract(struct remainder *left, struct span span) {
    for (uint32_t i = span.size ? left->count : 0; i--;) {
        struct span own = left->spans[i];
        struct span below = between(own.address, span.address);
        struct span above = between(end_of(span), end_of(own));
        if (!overlap_of(own, span).size)
            continue;
        if (!below.size || !above.size) {
            left->spans[i] = below.size ? below : above.size ? above : left->spans[--left->count];
        } else if (left->count < COUNT_OF(left->spans)) {
            left->spans[i] = below;
            left->spans[left->count++] = above;
        }
    }
}

static bool step_reads(const struct subject *subject, const struct wire_step *step,
                       const struct remainder *left) {
    if (step->kind == UST_STEP_LAUNCH && subject->resource->kind == RESOURCE_MODULE)
        return left->count && step_kernel(subject->all, step)->parent == subject->resource;
    const struct wire_arg *arg = wire_first_arg(step);
    for (uint32_t i = 0; i < step->arg_count; i++, arg = wire_next_arg(arg))
        if (meets(left, touched(subject, arg, UST_READ)))
            return true;
    return false;
}

/* A launch with no size for its output may add to state that a later one reads whole, but what is
 * copied out is its result. */
static bool reads_doubt(const struct subject *subject) {
    const struct job *job = subject->job;
    const struct buffer *buffer = &subject->resource->buffer;
    uint64_t serial = job->state == JOB_NEW ? OPEN : job->serial;
    struct remainder for_launches, for_copies;
    for_launches.count = for_copies.count = 0;
    for (const struct doubt *doubt = buffer->doubts; doubt < buffer->doubts + buffer->doubt_count;
         doubt++)
        if (serial <= doubt->until)
            for_launches.spans[for_launches.count++] = for_copies.spans[for_copies.count++] =
                doubt->span;
    EACH_STEP (step, job) {
        if (step_reads(subject, step, step->kind == UST_STEP_COPY ? &for_copies : &for_launches))
            return true;
        const struct wire_arg *arg = wire_first_arg(step);
        for (uint32_t i = 0; i < step->arg_count; i++, arg = wire_next_arg(arg)) {
            struct span set = touched(subject, arg, UST_WRITE);
            subtract(&for_copies, set);
            if (arg->is_sized || job->starts_afresh)
                subtract(&for_launches, set);
        }
    }
    return false;
}

static bool may_have_doubts(const struct resource *resource) {
    return (KINDS_BUFFER | KINDS_MODULE) & 1 << resource->kind &&
           resource->kind != RESOURCE_VARIABLE;
}

bool job_finds_doubt(const struct resources *all, struct job *job) {
    EACH_USE (use, job) {
        if (!may_have_doubts(use->resource) || !use->resource->buffer.has_doubts)
            continue;
        lock_take(&use->resource->buffer.lock);
        bool found = reads_doubt(&(struct subject){all, job, use->resource});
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
            struct span written = touched(&(struct subject){all, job, resource}, arg, UST_WRITE);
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
        if (use->access.writes && may_have_doubts(use->resource))
            judge_output(all, job, use->resource, false);
}

void job_trust_output(const struct resources *all, struct job *job) {
    EACH_USE (use, job)
        if (use->ordered && use->access.writes && use->resource->buffer.has_doubts)
            judge_output(all, job, use->resource, true);
}
