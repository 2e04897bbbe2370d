/* Taking and revoking the token. */
#include "actor/core/single_thread.h"

#include "base/clock.h"

#define SHORTEST_QUIET UST_US(20) /* before the mode is entered */
#define LONGEST_QUIET UST_US(500)
#define LASTING_MODE UST_US(500)
#define REVOKING ((uint64_t)1 << 63)
#define ARRIVAL (((uint64_t)1 << 32) + 1)

void single_thread_init_owner(struct single_thread_owner *owner, const struct single_thread *mode,
                              uint32_t index) {
    *owner = (struct single_thread_owner){
        .token = {.word = &mode->word, .value = (uint64_t)index + 1}, .quiet_time = SHORTEST_QUIET};
}

void single_thread_arrive(struct single_thread *mode, size_t who) {
    atomic_fetch_add(&mode->presence[who % PRESENCE_COUNTERS].count, ARRIVAL);
    if (LIKELY(!atomic_load(&mode->word)))
        return;
    /* The word stays other than 0 until somebody's interrupt is over, so that a second arrival does
     * not go ahead too early. The mode cannot be entered meanwhile, since this thread is
     * present. */
    atomic_fetch_or(&mode->word, REVOKING);
    if (!restartable_interrupt_all())
        atomic_store(&mode->possible, false);
    atomic_store(&mode->word, 0);
}

void single_thread_depart(struct single_thread *mode, size_t who) {
    atomic_fetch_sub(&mode->presence[who % PRESENCE_COUNTERS].count, 1);
}

static uint64_t count_all(const struct single_thread *mode) {
    uint64_t sum = 0;
    for (size_t i = 0; i < PRESENCE_COUNTERS; i++)
        sum += atomic_load(&mode->presence[i].count);
    return sum;
}

void single_thread_try(struct single_thread *mode, struct single_thread_owner *owner) {
    if (!mode->possible || atomic_load_explicit(&mode->word, memory_order_relaxed))
        return;
    uint64_t count = count_all(mode);
    if ((uint32_t)count != 1)
        return;
    ust_duration now = clock_now();
    if (count != owner->arrivals) {
        owner->arrivals = count;
        owner->quiet_since = now;
    }
    if (owner->began_at)
        owner->quiet_time = now - owner->began_at < LASTING_MODE
                                ? MIN(2 * owner->quiet_time, LONGEST_QUIET)
                                : SHORTEST_QUIET;
    owner->began_at = 0;
    uint64_t none = 0;
    if (now - owner->quiet_since < owner->quiet_time ||
        !(owner->token.sequence = restartable_sequence()) ||
        !atomic_compare_exchange_strong(&mode->word, &none, owner->token.value))
        return;
    owner->began_at = now;
    if (count_all(mode) != count)
        single_thread_end(mode, owner);
}

void single_thread_end(struct single_thread *mode, const struct single_thread_owner *owner) {
    uint64_t value = owner->token.value;
    if (token_is_valid(&owner->token))
        atomic_compare_exchange_strong(&mode->word, &value, 0);
}
