#include "gpu/stream/cancel.h"

/* Without the memory it stays as it is, and is slower. */
static void grow_index(struct stream *stream) {
    enum { LONGEST_LIST = 8 };
    const struct heap *heap = core_heap(stream->streams->core);
    struct list *old = stream->index;
    size_t old_size = stream->index_size;
    if (stream->job_count <= LONGEST_LIST * old_size)
        return;
    size_t size = (size_t)1 << (63 - __builtin_clzll(stream->job_count));
    struct list *index = heap_zalloc(heap, size * sizeof *index);
    if (!index)
        return;
    stream->index = index;
    stream->index_size = size;
    for (size_t i = 0; i < old_size; i++)
        for (struct node *node; (node = list_shift(&old[i]));)
            list_append(stream_index(stream, OWNER(node, struct job, indexed)->address), node);
    if (old_size > 1)
        heap_free(heap, old);
}

struct cancel {
    ust_address address;
    ust_cancel_mode mode;
    struct failure failure;
    struct list ended; /* which the caller finishes, so that their places are free on return */
    uint64_t lanes;    /* that had one */
    bool marked;       /* one that was sent; the DeviceActor kills the worker when that runs */
};

static void cancel_in(struct stream *stream, struct cancel *cancel) {
    stream_gather(stream);
    grow_index(stream);
    LIST_EACH (job, stream_index(stream, cancel->address), struct job, indexed) {
        if (!address_equal(job->address, cancel->address))
            continue;
        if (job->state == JOB_SENT || job->state == JOB_FENCED || job->state == JOB_ISOLATED) {
            if (cancel->mode == UST_CANCEL_RUNNING)
                cancel->marked = job->cancelled = true;
        } else if (cancel->mode != UST_CANCEL_UNSTARTED || !job->attempts.made) {
            job_unlist(job);
            job_abandon(job, &cancel->failure);
            list_remove(&stream->ended, &job->node);
            list_append(&cancel->ended, &job->node);
            job->home->cancels += !(cancel->lanes >> job->home->lane & 1);
            cancel->lanes |= (uint64_t)1 << job->home->lane;
        }
    }
}

/* A suspect moves between its home and the internal stream, so that one's lock is held throughout.
 */
bool streams_cancel(struct streams *streams, ust_address address, ust_cancel_mode mode) {
    struct cancel cancel = {.address = address, .mode = mode};
    failure_set(&cancel.failure, UST_E_CANCELLED);
    EACH_STREAM (stream, streams) {
        stream_lock(stream);
        cancel_in(stream, &cancel);
        if (stream->lane != INTERNAL_LANE)
            pthread_mutex_unlock(&stream->lock);
    }
    stream_unlock(streams_internal(streams));
    jobs_finish(streams, &cancel.ended);
    for (uint64_t left = cancel.lanes; left; left &= left - 1) {
        streams->at[__builtin_ctzll(left)]->cancels--;
        stream_wake(streams->at[__builtin_ctzll(left)]);
    }
    if (cancel.marked && core_alarm_by(streams->core, clock_now()))
        core_wake(streams->core);
    return cancel.marked || cancel.lanes;
}
