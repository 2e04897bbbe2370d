#include "gpu/context/turns.h"

#include "gpu/stream/readiness.h"

static struct stream *oldest_wish(const struct streams *streams, uint64_t *serial) {
    struct stream *oldest = NULL;
    EACH_STREAM (stream, streams) {
        uint64_t wanted = stream->wants_alone;
        if (wanted && (!oldest || wanted < *serial)) {
            oldest = stream;
            *serial = wanted;
        }
    }
    return oldest;
}

/* Whether the stream has a job that is older than this, and could go. */
static bool has_older_ready(struct stream *stream, uint64_t serial) {
    enum readiness readiness = IS_HELD;
    stream_lock(stream);
    stream_gather(stream);
    const struct lanes *lanes = streams_active(stream->streams, CONTEXT_SERVING);
    for (struct job *job = job_of(stream->queue.first);
         lanes && job && job->serial < serial && readiness == IS_HELD; job = job_of(job->node.next))
        readiness = job_readiness(lanes, job);
    stream_unlock(stream);
    return readiness == IS_READY;
}

/* Under the lock, so that it cannot be sending on the strength of a turn that ends. */
static bool keeps_turn(struct stream *stream) {
    struct streams *streams = stream->streams;
    if (stream->wants_alone == streams->alone)
        return true;
    stream_lock(stream);
    bool keeps = stream->wants_alone == streams->alone;
    if (!keeps)
        streams->alone = 0;
    stream_unlock(stream);
    return keeps;
}

/* Older jobs go first, or a stream of jobs that run alone would keep the device for ever. */
static struct stream *give_turn(struct streams *streams) {
    uint64_t serial = 0;
    struct stream *next = oldest_wish(streams, &serial);
    EACH_STREAM (stream, streams)
        if (next && serial != SUSPECTS_TURN && stream != next && has_older_ready(stream, serial))
            return NULL;
    streams->alone = serial;
    return next;
}

void turns_advance(struct streams *streams, const struct lanes *lanes) {
    struct stream *before = streams->has_turn;
    if (!before && !streams->want_alone)
        return;
    if (!before || !keeps_turn(before))
        streams->has_turn = give_turn(streams);
    if (before && !streams->has_turn)
        streams_wake(streams);
    if (!streams->has_turn || lanes->busy)
        return;
    if (streams->has_turn->lane == INTERNAL_LANE)
        core_wake(streams->core);
    else
        stream_wake(streams->has_turn);
}
