/* Waiting for a card as Understudy does by default: by spinning on a word of host memory that the
 * first stream writes. For the raw subjects. */
#ifndef BENCH_GPU_COUNTER_H
#define BENCH_GPU_COUNTER_H

#include <stdatomic.h>

#include "card.h"

struct counter {
    const struct card *card;
    _Atomic uint64_t *word; /* written by the stream or its host function, while we spin */
    CUdeviceptr on_card;
    uint64_t counted; /* what the word comes to once the stream has caught up */
};

struct counter counter_make(const struct card *card);

/* Has the stream write the next number. */
void counter_advance(struct counter *counter);
void counter_await(const struct counter *counter, uint64_t number);

/* Issues `count` jobs, with up to `depth` outstanding. Returns the mean nanoseconds for one. */
double counter_run(struct counter *counter, uint64_t count, uint64_t depth,
                   void (*issue)(void *context, uint64_t number), void *context);

#endif
