/* Client actors that each keep one checked job, or one burst of them, in flight, from crowd_start
 * to crowd_stop. A process has one crowd at a time. */
#ifndef BENCH_GPU_CROWD_H
#define BENCH_GPU_CROWD_H

#include "poison.h"

enum { CLIENTS = 16, MOST_PLANTED = 64 };

struct crowd_counts {
    uint64_t submitted;
    uint64_t completed;       /* with any outcome */
    uint64_t unknown;         /* jobs that may not run twice, and were cut short */
    uint64_t replayed;        /* idempotent jobs that were executed again */
    uint64_t duplicated;      /* executions or completions too many */
    uint64_t wrong;           /* done, with a wrong answer or out of order */
    uint64_t innocent_failed; /* neither done nor `unknown` */
};

/* What the clients have seen since crowd_begin_lap. */
struct crowd_lap {
    size_t served; /* clients whose turn ended in a job done after the lap's generation */
    ust_duration first_served_at, last_served_at;
    ust_duration longest_wait;    /* from a submission to its completion */
    ust_duration longest_silence; /* with no completion for any client */
};

/* With a `seed` of 0 all jobs are alike and idempotent. Another varies their kind and length,
 * and adds bursts. */
void crowd_start(const struct rig *rig, uint64_t seed);
/* The next client whose turn ends sends a burst with this in it. Up to MOST_PLANTED may wait. */
void crowd_plant(struct dose dose);
/* Waits for the jobs in flight. */
void crowd_stop(void);
/* Looks for writes to the desks that came after their job's completion. When the crowd has stopped
 * and the lost workers are gone. */
void crowd_check_desks(void);
/* Both of those. Fails the run if any job came to harm. */
void crowd_dismiss(void);

void crowd_begin_lap(uint64_t generation);
/* The lap goes on, until every client is served again. */
void crowd_extend_lap(void);
/* Waits until every client is served. */
struct crowd_lap crowd_await_lap(void);

/* Any thread. */
struct crowd_counts crowd_counts(void);

#endif
