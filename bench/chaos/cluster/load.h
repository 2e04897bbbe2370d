/* A thread that asks at a steady rate, whatever comes back, and notes what becomes of each request.
 */
#ifndef BENCH_CHAOS_CLUSTER_LOAD_H
#define BENCH_CHAOS_CLUSTER_LOAD_H

#include <pthread.h>

#include <understudy/inbox.h>

#include "fleet.h"

struct record {
    ust_duration sent_at, ended_at;
    ust_ticket ticket;
    ust_status status; /* UST_E_CANCELLED if it was given up, and UST_E_FAILED for a wrong answer */
};

struct load {
    /* Set before the start. */
    const struct fleet *fleet;
    ust_duration timeout;
    ust_duration patience; /* unless it is 0, a request is cancelled after this long */

    _Atomic int64_t rate;             /* a second */
    _Atomic uint64_t count, answered; /* asked, and answered with success */
    _Atomic uint64_t settled;         /* all before this one have ended */
    _Atomic bool is_over;

    /* The thread's, until it has stopped. */
    struct record *records; /* by their numbers */
    ust_inbox *inbox;
    pthread_t thread;
};

void load_start(struct load *load);
/* Waits until so many more requests have been answered. */
void load_await(const struct load *load, uint64_t more);
/* Returns once every request has ended. */
void load_stop(struct load *load);
/* After the stop. It names the first few on stderr. */
int64_t load_count_failures(const struct load *load);
void load_free(struct load *load);

#endif
