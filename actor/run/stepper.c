/* Actors are moved from the run queue into an array, where one can be picked at random. */
#include "actor/run/stepper.h"

#include "actor/run/turn.h"
#include "actor/ticket/monitor.h"
#include "base/random.h"

#define FIRST_TIME UST_SECONDS(1) /* a time of 0 means "never" to some */

static size_t runnable_size(const ust_system *system) {
    return (size_t)system->options.max_actors * sizeof(uint32_t);
}

ust_status stepper_create(ust_system *system) {
    struct stepper *stepper = system->stepper = heap_zalloc(&system->heap, sizeof *stepper);
    if (!stepper || !(stepper->runnable = pages_reserve(runnable_size(system))))
        return UST_E_NO_MEMORY;
    stepper->now = FIRST_TIME;
    stepper->random = random_mix(system->options.test_seed);
    stepper->jitter = random_next(&stepper->random);
    /* Its window never ends, or the real clock would reorder the run queue. */
    system->threads[0]->balance.window_began = UST_FOREVER;
    return UST_OK;
}

void stepper_destroy(ust_system *system) {
    if (system->stepper)
        pages_release(system->stepper->runnable, runnable_size(system));
    heap_free(&system->heap, system->stepper);
}

static bool find_runnable(struct scheduler_thread *thread) {
    struct stepper *stepper = thread->system->stepper;
    struct run_queue *queue = &thread->home.queue;
    thread_collect(thread);
    for (uint32_t index; (index = run_queue_take_woken(queue)) ||
                         (index = run_queue_take_spawned(queue, STACK_OLDEST));)
        stepper->runnable[stepper->count++] = index;
    return stepper->count;
}

static ust_duration fire_timers(ust_system *system) {
    ust_duration now = system_now(system);
    ust_duration next = 0;
    while ((next = timer_fire_due(system, now)) <= now)
        continue;
    return next;
}

/* Descriptors are looked at last, so that what is outside the test disturbs its order least. */
static bool find_work(struct scheduler_thread *thread) {
    fire_timers(thread->system);
    if (find_runnable(thread))
        return true;
    room_rescue(thread->system);
    reactor_wait(thread->system, 0);
    return find_runnable(thread);
}

bool stepper_step(ust_system *system) {
    struct stepper *stepper = system->stepper;
    struct scheduler_thread *thread = this_thread = system->threads[0];
    bool found = find_work(thread);
    if (found) {
        uint32_t *picked = &stepper->runnable[random_next(&stepper->random) % stepper->count];
        uint32_t index = *picked;
        *picked = stepper->runnable[--stepper->count];
        thread_step(thread, index);
    }
    this_thread = NULL;
    return found;
}

bool stepper_pass_time(ust_system *system, ust_duration deadline) {
    ust_duration next = fire_timers(system);
    ust_duration until = MIN(next, deadline);
    if (until != UST_FOREVER && until > system_now(system))
        atomic_store_explicit(&system->stepper->now, until, memory_order_relaxed);
    return next != UST_FOREVER && next <= deadline;
}

bool stepper_is_idle(const ust_system *system) {
    const struct home *home = &system->threads[0]->home;
    return !system->stepper->count && !run_queue_length(&home->queue) && !home_has_mail(home) &&
           !home->dead.first;
}
