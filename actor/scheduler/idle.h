/* The pool's sleeping threads. Two rules keep work from being stranded, and tests/model/home.pml
 * checks them.
 *
 * 1. A plain thread that posts to a home then reads whether its owner is asleep, and an owner that
 *    falls asleep then looks at its home. One of the two sees the other.
 * 2. The pool's threads need tell nobody. While any is awake and any asleep, one of the sleepers is
 *    the poller, which naps and looks at every home, a last time after all have fallen asleep. */
#ifndef ACTOR_SCHEDULER_IDLE_H
#define ACTOR_SCHEDULER_IDLE_H

#include "actor/core/system.h"

#define POLLER_NAP UST_US(250)

/* Whether the thread should wake: for its own home, or with `polling` for any. */
typedef bool idle_test(struct scheduler_thread *thread, bool polling);

/* For a thread that has vacated its home. Returns false when it is to end. */
bool idle_sleep(struct scheduler_thread *thread, idle_test *is_needed);

/* After mail has been left for the home, by a thread that will not visit it. */
void idle_notify(ust_system *system, struct home *home);
/* Wakes the owner if it sleeps, and keeps visitors out until it has had time to get up. */
void idle_wake_for_work(ust_system *system, struct home *home);
/* The same for some sleeper. Returns its home, or NULL. */
struct home *idle_recruit(ust_system *system);

bool idle_all_asleep(ust_system *system);
void idle_stop_all(ust_system *system);

#endif
