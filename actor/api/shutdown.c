/* Orderly shutdown. There is no count of live actors, which would be a shared hot word, so it
 * sweeps the slots until none is alive. */
#include "actor/api/inbox.h"
#include "actor/lifecycle/life.h"
#include "actor/run/stepper.h"
#include "actor/run/threads.h"
#include "actor/scheduler/idle.h"
#include "actor/scheduler/pinned.h"
#include "base/clock.h"

#define FIRST_PAUSE UST_US(20)
#define LONGEST_PAUSE UST_MS(10)

/* Asks each unsupervised actor, once, to stop. Returns whether any actor is alive. */
static bool sweep(ust_system *system, bool skip_mail) {
    bool any = false;
    uint32_t end = atomic_load_explicit(&system->actors.untouched, memory_order_relaxed);
    for (uint32_t index = 1; index < end; index++) {
        struct actor *actor = actor_at(system, index);
        /* In this order: a death vacates the slot before it moves the generation on. */
        uint64_t word = actor_word(system, index);
        if (actor_life(actor) == LIFE_VACANT)
            continue;
        any = true;
        actor_stop_for_shutdown(system, id_make(id_generation(word), index), word, skip_mail);
    }
    return any;
}

static bool is_quiet(ust_system *system) {
    if (system->stepper)
        return stepper_is_idle(system);
    return pinned_all_finished(system) && idle_all_asleep(system);
}

/* The first quiet moment means that every actor spawned has started, and so shows in a sweep. */
static bool has_drained(ust_system *system, bool skip_mail) {
    bool all_started = !atomic_load(&system->plain_spawns) && is_quiet(system);
    return !sweep(system, skip_mail) && all_started && is_quiet(system);
}

/* Of several shutdowns at once, one joins the threads, and the others go on waiting. */
static bool try_close(ust_system *system) {
    if (has_drained(system, atomic_load(&system->overdue)) && log_is_flushed(&system->log) &&
        !atomic_exchange(&system->closing, true)) {
        threads_stop(system);
        atomic_store(&system->phase, PHASE_CLOSED);
        inbox_signal_all(system);
    }
    return system_phase(system) == PHASE_CLOSED;
}

/* While the system is still open, since a node hands on requests from a plain thread. */
static void drain_nodes(ust_system *system, ust_duration deadline) {
    ust_actor drainer;
    for (ust_duration pause = FIRST_PAUSE; !components_drain_next(system, &drainer);) {
        ust_duration left = deadline - system_now(system);
        if (drainer.system) {
            (void)ust_send(system, drainer, 0, NULL, 0); /* without it, the node is only late */
        } else if (left > 0 && system_phase(system) == PHASE_OPEN) {
            clock_sleep(MIN(pause, left));
            pause = MIN(2 * pause, LONGEST_PAUSE);
        } else {
            return;
        }
    }
}

/* A test system takes about as many steps as a sweep costs, or else lets time pass. Returns false
 * once the deadline has come. */
static bool pause_until_next_sweep(ust_system *system, ust_duration pause, ust_duration deadline) {
    if (system->stepper) {
        uint32_t steps = 0;
        while (steps <= atomic_load(&system->actors.untouched) && stepper_step(system))
            steps++;
        return steps || try_close(system) || stepper_pass_time(system, deadline);
    }
    ust_duration left = deadline - clock_now();
    if (left > 0)
        clock_sleep(MIN(pause, left));
    return left > 0;
}

ust_status ust_system_shutdown(ust_system *system, ust_duration timeout) {
    ust_status status = check_blocking(system, timeout);
    if (status || system_phase(system) == PHASE_CLOSED)
        return status;
    ust_duration deadline = system_deadline(system, timeout);
    drain_nodes(system, deadline);
    enum phase open = PHASE_OPEN;
    atomic_compare_exchange_strong(&system->phase, &open, PHASE_DRAINING);
    for (ust_duration pause = FIRST_PAUSE; !try_close(system);
         pause = MIN(2 * pause, LONGEST_PAUSE)) {
        if (!pause_until_next_sweep(system, pause, deadline)) {
            atomic_store(&system->overdue, true);
            sweep(system, true);
            return UST_E_TIMEOUT;
        }
    }
    return UST_OK;
}
