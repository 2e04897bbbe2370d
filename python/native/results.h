/* Where each slot's request ends. One actor writes the results; a Python thread either waits for
 * one, or has it listed for the thread that resolves futures. */
#ifndef PYTHON_RESULTS_H
#define PYTHON_RESULTS_H

#include "python/native/binding.h"

#include <pthread.h>
#include <stdatomic.h>

#include "python/native/slots.h"

enum result_state { RESULT_ENDED, RESULT_PENDING, RESULT_SLEPT_ON, RESULT_WATCHED };

struct result {
    _Atomic uint32_t
        state;         /* a futex. Only the actor ends it; only the slot's holder does the rest */
    ust_status status; /* this and the next are written before the end */
    struct kept_failure *failure;
};

struct results {
    int news; /* an eventfd, readable while some are listed */
    ust_duration poll_time;
    bool is_crowded;
    uint32_t waiters; /* under the GIL */
    pthread_mutex_t lock;
    uint32_t listed_count;
    uint16_t listed[SLOTS]; /* watched slots that have ended */
    struct result at[SLOTS];
};

/* `spin` is the device's option. NULL sets errno. */
struct results *results_create(ust_duration spin);
void results_destroy(struct results *all);

/* Before a request is made; and `result_retract` if it is refused. */
void result_expect(struct results *all, uint32_t slot);
void result_retract(struct results *all, uint32_t slot);
/* For the actor. `completion` may be NULL. */
void result_end(struct results *all, uint32_t slot, ust_status status,
                const ust_completion *completion);
bool results_are_pending(const struct results *all);
/* Once the actor has gone. */
void results_end_all(struct results *all, ust_status status);

/* These need the GIL. */
/* None, or the failure as a tuple. NULL if a signal's handler has raised, and the slot goes on. */
PyObject *result_await(struct results *all, uint32_t slot);
/* Has it listed when it ends, which may be now. */
void result_watch(struct results *all, uint32_t slot);
PyObject *results_take_listed(struct results *all);

#endif
