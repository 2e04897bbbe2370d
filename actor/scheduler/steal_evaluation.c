/* Measuring a theft, and undoing one. */
#include "actor/scheduler/steal_evaluation.h"

#include "actor/core/system.h"
#include "base/clock.h"

#define LIGHT_MESSAGE 60 /* ns; a thread whose messages take longer has work worth sharing */
#define EVALUATION_TIME UST_US(100)
#define SHORTEST_BACKOFF UST_MS(2)
#define LONGEST_BACKOFF UST_MS(100)
#define LONG_TURN UST_MS(10) /* whatever the backoff, nobody waits longer for one handler */
#define HEAVY_TIME UST_US(250)
#define RECENTLY UST_MS(4)
#define FADING 0.98
#define WORTHWHILE 1.1
#define WORTH_ENDING_SINGLE_THREAD 0.6
#define RETURN_NAP UST_US(100)

#define CONTENDED_MESSAGE 400 /* ns; what a light one may cost between two cores */
#define FIRST_MERGE_INTERVAL UST_MS(8)
#define LONGEST_MERGE_INTERVAL UST_SECONDS(2)

enum { BACKOFF_FACTOR = 32, CHECK_EVERY = 64, REVIEW_EVERY = 1 << 13 /* sends, both */ };

struct pace pace_of(const struct scheduler_thread *thread) {
    return (struct pace){atomic_load_explicit(&thread->queue.turns, memory_order_relaxed),
                         atomic_load_explicit(&thread->handled, memory_order_relaxed) +
                             atomic_load_explicit(&thread->sent, memory_order_relaxed)};
}

uint64_t load_sample_update(struct load_sample *seen, const struct scheduler_thread *thread,
                            ust_duration elapsed, ust_duration now) {
    struct pace before = seen->pace;
    seen->pace = pace_of(thread);
    uint64_t messages = seen->pace.messages - before.messages;
    if (seen->pace.turns != before.turns)
        seen->turned_at = now;
    if (!elapsed && messages) /* nothing is known of what it did while nobody looked */
        seen->watched_since = now;
    if (elapsed > 0 && (ust_duration)messages * LIGHT_MESSAGE > elapsed) {
        /* About the best of late, since looking at a thread slows it. */
        double earlier = now - seen->light_at < RECENTLY ? seen->light_rate * FADING : 0;
        seen->light_rate = MAX((double)messages / (double)elapsed, earlier);
        seen->light_at = now;
        seen->alone = token_is_valid(&thread->owner.token);
    }
    return seen->pace.turns - before.turns;
}

/* Heavy work is always worth sharing. A page fault can look like it, so it has to last. */
bool steal_is_allowed(const struct scheduler_thread *victim, const struct load_sample *seen,
                      ust_duration now) {
    return now >= atomic_load_explicit(&victim->best_alone_until, memory_order_relaxed) ||
           now - MAX(seen->light_at, seen->watched_since) >= HEAVY_TIME ||
           now - seen->turned_at >= LONG_TURN;
}

/* The thief too, since the actors may end up with either. */
static void leave_alone(struct scheduler_thread *thief, struct scheduler_thread *victim,
                        ust_duration until) {
    atomic_store_explicit(&thief->best_alone_until, until, memory_order_relaxed);
    atomic_store_explicit(&victim->best_alone_until, until, memory_order_relaxed);
}

void evaluation_begin(struct scheduler_thread *thief, struct scheduler_thread *victim,
                      const struct load_sample *seen, ust_duration now) {
    struct steal_evaluation *evaluation = &thief->evaluation;
    evaluation->victim = now - seen->light_at < RECENTLY ? victim : NULL;
    /* A thief ends single-thread mode. Where more can follow, it need not make up for that. */
    bool more_to_come = seen->alone && thief->system->options.threads > 2;
    evaluation->rate_to_beat =
        seen->light_rate * (more_to_come ? WORTH_ENDING_SINGLE_THREAD : WORTHWHILE);
    evaluation->messages = pace_of(thief).messages + pace_of(victim).messages;
    evaluation->began = now;
    evaluation->review_at = 0;
}

/* The victim takes them after its turn. If it turns to heavy work instead, the thief keeps them. */
static void hand_back(struct scheduler_thread *thief, struct scheduler_thread *victim,
                      ust_duration backoff) {
    run_queue_adopt(&thief->queue, &thief->queue, RING_SIZE, ADOPT_WAITING);
    if (run_queue_backlog(&thief->queue)) /* more than a ring's worth is too much to move */
        return;
    struct run_queue *none = NULL;
    if (!atomic_compare_exchange_strong(&victim->queue.offer, &none, &thief->queue))
        return;
    struct single_thread *mode = &thief->system->single_thread;
    single_thread_end(mode, &thief->owner);
    single_thread_depart(mode, thief->index);
    atomic_store_explicit(&thief->running, 0, memory_order_relaxed);
    struct load_sample seen = {.pace = pace_of(victim)};
    ust_duration began = seen.light_at = clock_now();
    for (ust_duration then = began; ring_length(&thief->queue) &&
                                    !run_queue_backlog(&thief->queue) && then - began < LONG_TURN &&
                                    then - seen.light_at < HEAVY_TIME;) {
        clock_sleep(RETURN_NAP);
        ust_duration now = clock_now();
        load_sample_update(&seen, victim, now - then, now);
        then = now;
    }
    struct run_queue *offer = &thief->queue;
    atomic_compare_exchange_strong(&victim->queue.offer, &offer, NULL);
    leave_alone(thief, victim, clock_deadline(backoff));
    single_thread_arrive(mode, thief->index);
}

static void put_off_merging(struct steal_evaluation *evaluation, ust_duration now) {
    evaluation->merge_interval =
        MAX(MIN(4 * evaluation->merge_interval, LONGEST_MERGE_INTERVAL), FIRST_MERGE_INTERVAL);
    evaluation->merges_at = now + evaluation->merge_interval;
}

/* Only ever to a lower index, so that two never hand their actors to each other. */
static struct scheduler_thread *busy_partner(const struct scheduler_thread *thread) {
    for (uint32_t i = thread->index; i--;)
        if (atomic_load_explicit(&thread->system->threads[i]->running, memory_order_relaxed))
            return thread->system->threads[i];
    return NULL;
}

void evaluation_note_start(struct scheduler_thread *thread) {
    thread->evaluation.reviewed_at = thread->looked_at; /* idle.c has just looked */
    thread->evaluation.own_messages = pace_of(thread).messages;
}

void evaluation_review(struct scheduler_thread *thread) {
    struct steal_evaluation *evaluation = &thread->evaluation;
    ust_duration now = clock_now();
    uint64_t messages = pace_of(thread).messages;
    bool light = (ust_duration)(messages - evaluation->own_messages) * CONTENDED_MESSAGE >
                 now - evaluation->reviewed_at;
    evaluation->review_at =
        atomic_load_explicit(&thread->sent, memory_order_relaxed) + REVIEW_EVERY;
    evaluation->reviewed_at = now;
    evaluation->own_messages = messages;
    if (!light || now < evaluation->merges_at || thread->affinity != AFFINITY_POOL ||
        token_is_valid(&thread->owner.token))
        return;
    /* A lone chain, once merged, would not look worth stealing back. */
    struct scheduler_thread *partner =
        ring_length(&thread->queue) > 1 ? busy_partner(thread) : NULL;
    if (partner) {
        put_off_merging(evaluation, now);
        hand_back(thread, partner, SHORTEST_BACKOFF); /* time to see its pace alone */
    }
}

void evaluation_conclude(struct scheduler_thread *thief, bool ran_dry) {
    struct steal_evaluation *evaluation = &thief->evaluation;
    struct scheduler_thread *victim = evaluation->victim;
    ust_duration now = clock_now();
    ust_duration took = now - evaluation->began;
    if (!ran_dry &&
        took < EVALUATION_TIME) { /* the clock, read at every turn, would decide the evaluation */
        evaluation->review_at =
            atomic_load_explicit(&thief->sent, memory_order_relaxed) + CHECK_EVERY;
        return;
    }
    evaluation->victim = NULL;
    uint64_t messages = pace_of(thief).messages + pace_of(victim).messages - evaluation->messages;
    if (took >= EVALUATION_TIME && (double)messages > evaluation->rate_to_beat * (double)took) {
        put_off_merging(evaluation, now);
        return;
    }
    evaluation->merges_at = evaluation->merge_interval = 0;
    bool again = now - evaluation->failed_at < 2 * evaluation->backoff + LONG_TURN;
    ust_duration backoff =
        MAX(BACKOFF_FACTOR * took, again ? 2 * evaluation->backoff : SHORTEST_BACKOFF);
    evaluation->backoff = MIN(backoff, LONGEST_BACKOFF);
    evaluation->failed_at = now;
    leave_alone(thief, victim, now + evaluation->backoff);
    if (!ran_dry)
        hand_back(thief, victim, evaluation->backoff);
}
