/* How often a supervisor may restart, and how long it waits before it does. */
#ifndef SUPERVISION_BUDGET_H
#define SUPERVISION_BUDGET_H

#include <understudy/base.h>

struct budget {
    int32_t max_restarts;
    ust_duration period, backoff, max_backoff, burst_window;
    ust_duration burst_ends; /* until then, failures in handlers are one with the last counted */
    uint64_t random;
    uint64_t spent;
    ust_duration *times; /* a ring of the latest `max_restarts` restarts */
};

/* How many entries `times` needs. */
static inline size_t budget_history(int32_t max_restarts) {
    return max_restarts == UST_UNLIMITED ? 0 : (size_t)max_restarts;
}

/* Records a restart, or returns false if it would be one too many. Constant time. */
bool budget_spend(struct budget *budget, ust_duration now);
/* Takes over as much of the history of `old` as it has room for. */
void budget_inherit(struct budget *budget, const struct budget *old);
/* The wait before a restart that follows `streak` others in a row. */
ust_duration budget_backoff(struct budget *budget, uint32_t streak);

#endif
