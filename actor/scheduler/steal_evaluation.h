/* Whether a theft pays. Actors that do little but send to each other run slower on two cores than
 * on one, and nothing shows that beforehand. So a thief that robs such a thread compares the pace
 * of the two together with the victim's pace alone. If it has made things worse, it hands the
 * actors back and thieves leave that thread alone for many times as long as the evaluation took. */
#ifndef ACTOR_SCHEDULER_STEAL_EVALUATION_H
#define ACTOR_SCHEDULER_STEAL_EVALUATION_H

#include "actor/core/thread.h"

/* A thread's progress, as another saw it. */
struct pace {
    uint64_t turns;
    uint64_t messages; /* sent and handled */
};

/* What a thief knows of another thread. */
struct load_sample {
    struct pace pace; /* at the latest look */
    ust_duration watched_since;
    ust_duration turned_at; /* the latest look that found it had begun a turn */
    ust_duration light_at;  /* the latest that found it busy with light messages */
    bool alone;             /* whether it was in single-thread mode then */
    double light_rate;      /* their pace then, per nanosecond */
};

struct pace pace_of(const struct scheduler_thread *thread);
/* Looks again, `elapsed` after the previous look. Returns how many turns were begun meanwhile. */
uint64_t load_sample_update(struct load_sample *seen, const struct scheduler_thread *thread,
                            ust_duration elapsed, ust_duration now);

bool steal_is_allowed(const struct scheduler_thread *victim, const struct load_sample *seen,
                      ust_duration now);
void evaluation_begin(struct scheduler_thread *thief, struct scheduler_thread *victim,
                      const struct load_sample *seen, ust_duration now);
/* The thread has become busy. */
void evaluation_note_start(struct scheduler_thread *thread);
/* Work can also have been spread with no theft. Now and then a thread with light messages hands all
 * its actors to a busy one, and so comes to try stealing them back. */
void evaluation_review(struct scheduler_thread *thread);
/* Between turns, and with `ran_dry` when the thief has no more work. */
void evaluation_conclude(struct scheduler_thread *thief, bool ran_dry);

#endif
