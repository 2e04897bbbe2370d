/* Opening and closing batches. */
#include "actor/scheduler/outbox.h"

static void close_batch(struct peer *peer) {
    if (!peer->writer.batch)
        return;
    peer->streams = peer->writer.end > SMALL_BATCH / 2;
    batch_close(&peer->writer);
}

bool outbox_open(struct scheduler_thread *thread, uint32_t to) {
    struct outbox *outbox = &thread->home.outbox;
    struct peer *peer = &outbox->peers[to];
    peer->home = home_at(thread->system, to);
    close_batch(peer);
    if (!batch_open(&peer->writer, &thread->cache.pool, peer->streams ? LARGE_BATCH : SMALL_BATCH,
                    thread->home.number))
        return false;
    if (!peer->listed) {
        uint32_t count = outbox_open_count(outbox);
        outbox->open[count] = (uint16_t)to;
        atomic_store_explicit(&outbox->open_count, count + 1, memory_order_relaxed);
        peer->listed = true;
    }
    outbox_meet(outbox, to);
    peer->alerts =
        atomic_load(&peer->home->alerts); /* first: a single is pushed before its alert */
    intake_push(&peer->home->intake, &peer->writer.batch->node);
    return true;
}

struct home *outbox_close_next(struct outbox *outbox) {
    uint32_t count = outbox_open_count(outbox);
    if (!count)
        return NULL;
    struct peer *peer = &outbox->peers[outbox->open[count - 1]];
    atomic_store_explicit(&outbox->open_count, count - 1, memory_order_relaxed);
    peer->listed = false;
    close_batch(peer);
    return peer->home;
}
