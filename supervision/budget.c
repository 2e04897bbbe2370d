/* The budget is spent if the restart `max_restarts` ago is still within the period. */
#include "supervision/budget.h"

#include "base/compiler.h"
#include "base/random.h"

bool budget_spend(struct budget *budget, ust_duration now) {
    uint64_t size = budget_history(budget->max_restarts);
    if (!size)
        return budget->max_restarts == UST_UNLIMITED;
    ust_duration *oldest = &budget->times[budget->spent % size];
    if (budget->spent >= size && now - *oldest <= budget->period)
        return false;
    *oldest = now;
    budget->spent++;
    return true;
}

void budget_inherit(struct budget *budget, const struct budget *old) {
    uint64_t old_size = budget_history(old->max_restarts);
    uint64_t kept = MIN(old->spent, old_size);
    budget->spent = MIN(kept, budget_history(budget->max_restarts));
    for (uint64_t i = 0; old_size && i < budget->spent; i++)
        budget->times[i] = old->times[(old->spent - budget->spent + i) % old_size];
}

ust_duration budget_backoff(struct budget *budget, uint32_t streak) {
    if (!budget->backoff || !streak)
        return 0;
    ust_duration longest = budget->backoff;
    while (--streak && longest < budget->max_backoff)
        longest = clock_add(longest, longest);
    longest = MIN(longest, budget->max_backoff);
    return longest - (ust_duration)(random_next(&budget->random) % (uint64_t)(longest / 2 + 1));
}
