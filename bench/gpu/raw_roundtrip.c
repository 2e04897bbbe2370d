/* The raw side of gpu-roundtrip: a launch of the empty kernel, and each way to wait for it. */
#include <stdlib.h>
#include <sys/prctl.h>

#include "raw.h"

struct waiter {
    const struct card *card;
    CUevent polled, blocking;
    struct counter counter;
};

static void CUDA_CB count_call(void *counter) {
    atomic_fetch_add((_Atomic uint64_t *)counter, 1);
}

static void await_kernel(struct waiter *waiter, enum way way) {
    const struct card *card = waiter->card;
    CUstream stream = card->streams[0];
    switch (way) {
    case WAY_EVENT:
        CARD_MUST(card, cuEventRecord(waiter->polled, stream));
        while (!card_is_ready(card, card->cuEventQuery(waiter->polled), "cuEventQuery"))
            bench_sleep(POLL_INTERVAL);
        break;
    case WAY_HOST_FUNCTION:
        CARD_MUST(card, cuLaunchHostFunc(stream, count_call, (void *)waiter->counter.word));
        counter_await(&waiter->counter, ++waiter->counter.counted);
        break;
    case WAY_SYNCHRONIZE:
        CARD_MUST(card, cuEventRecord(waiter->blocking, stream));
        CARD_MUST(card, cuEventSynchronize(waiter->blocking));
        break;
    case WAY_COUNTER:
        counter_advance(&waiter->counter);
        counter_await(&waiter->counter, waiter->counter.counted);
        break;
    default:
        card_wait(card);
    }
}

static struct trip_times measure(struct waiter *waiter, enum way way, struct trip_counts counts) {
    double *samples = bench_allocate(counts.all, sizeof *samples);
    for (uint64_t i = 0; i < counts.all; i++) {
        if (way == WAY_AFTER_IDLE)
            bench_sleep(IDLE_TIME);
        ust_duration left_at = ust_now();
        card_launch(waiter->card, KERNEL_EMPTY, NULL);
        if (i < counts.warming)
            samples[i] = (double)(ust_now() - left_at);
        await_kernel(waiter, way);
        if (i >= counts.warming)
            samples[i] = (double)(ust_now() - left_at);
    }
    card_wait(waiter->card);
    struct trip_times times = trip_times(samples, counts);
    free(samples);
    return times;
}

void raw_roundtrip(const struct card *card, uint64_t size, struct raw_trips *report) {
    struct waiter waiter = {.card = card, .counter = counter_make(card)};
    CARD_MUST(card, cuEventCreate(&waiter.polled, CU_EVENT_DISABLE_TIMING));
    CARD_MUST(card,
              cuEventCreate(&waiter.blocking, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC));
    (void)prctl(PR_SET_TIMERSLACK, 1UL); /* or each sleep between polls takes twice as long */
    for (enum way way = WAY_DEFAULT; way < WAYS; way++)
        report->ways[way] = measure(&waiter, way, trip_counts(way, size));
}
