/* An actor's turn: the mail that was there when it began, for at most about a millisecond, so that
 * an actor that sends to itself yields. Plain messages of a running actor are handled where they
 * lie in the mailbox. Anything else is unlinked first and goes to deliver.c. */
#include "actor/run/turn.h"
#include "actor/lifecycle/life.h"
#include "actor/run/deliver.h"
#include "actor/scheduler/scheduler.h"
#include "base/clock.h"

#define LONGEST_TURN UST_MS(1)

enum { LOOK_AHEAD = 8, QUANTUM = 64 /* messages between looks at the clock */ };

/* A consumer that stopped after a fixed count would fall ever further behind its producers. */
static NOINLINE bool has_time_left(ust_duration *deadline) {
    ust_duration now = clock_now();
    if (!*deadline)
        *deadline = now + LONGEST_TURN;
    return now < *deadline;
}

static bool has_replay(const struct actor *actor) {
    return actor->priv && actor->priv->replay.first && actor_life(actor) == LIFE_RUNNING;
}

static bool runs_plainly(const struct scheduler_thread *thread, const struct actor *actor,
                         uint64_t word) {
    return actor_life(actor) == LIFE_RUNNING && !(word & (ACTOR_SKIPS_MAIL | ACTOR_DRAINING)) &&
           !has_replay(actor) && word_affinity(word) == thread->affinity &&
           !system_traces(thread->system);
}

static void set_current(struct scheduler_thread *thread, struct actor *actor, uint64_t word) {
    thread->actor = actor;
    thread->self = id_make(id_generation(word), actor_index(thread->system, actor));
    atomic_store_explicit(&thread->running, thread->self, memory_order_relaxed);
}

/* The message stays linked until another follows it or the mailbox rests. */
static void leave_spent(struct actor *actor, struct message *message) {
    message->flags = MESSAGE_SPENT;
    mailbox_skip_to(&actor->mailbox, message);
}

static NOINLINE void after_unusual_handler(struct scheduler_thread *thread, struct message *message,
                                           ust_status status) {
    (void)atomic_exchange(&thread->attention, false); /* acquires from thread_alert */
    leave_spent(thread->actor, message);
    thread->message = NULL;
    thread->stashed = false;
    if (status)
        actor_end(thread, status, END_IN_HANDLER);
}

HOT_INLINE void free_plain(struct scheduler_thread *thread, struct message *message) {
    if (LIKELY(message->origin < ORIGIN_HEAP))
        pool_give(&thread->cache.pool, message, message->origin);
    else
        message_free(thread->system, message);
}

/* One sender's messages tend to lie at even distances, too far for the CPU to notice. The guess may
 * be no address at all, so it is worked out in integers, which may wrap. */
HOT_INLINE void prefetch_beyond(const struct message *message, const struct message *next) {
    uintptr_t guess = (uintptr_t)next + LOOK_AHEAD * ((uintptr_t)next - (uintptr_t)message);
    __builtin_prefetch((const void *)guess, 1); /* NOLINT(performance-no-int-to-ptr) */
}

enum outcome { TURN_RESTED, TURN_OVER, TURN_GOES_ON };

HOT_INLINE enum outcome run_plain(struct scheduler_thread *thread, struct actor *actor,
                                  uint32_t generation, struct message *message,
                                  const struct message_link *last) {
    ust_system *system = thread->system;
    /* Read once: senders write to this cache line. */
    ust_receive_fn receive = actor->receive;
    void *state = actor->state;
    ust_duration deadline = 0;
    for (unsigned count = 1;; count++) {
        thread->message = message;
        thread->view.type = message->type;
        thread->view.data = message + 1;
        thread->view.size = message->size;
        count_up(&thread->handled);
        actor_note_consumer(actor, true);
        ust_status status = receive(system, state, &thread->view);
        actor_note_consumer(actor, false);
        if (UNLIKELY(status || atomic_load_explicit(&thread->attention, memory_order_relaxed))) {
            after_unusual_handler(thread, message, status);
            return TURN_GOES_ON;
        }
        struct message *next = mailbox_after(&message->link);
        if (!next) {
            if (UNLIKELY(!mailbox_rest(&actor->mailbox, &message->link, &thread->owner.token))) {
                leave_spent(actor, message);
                return TURN_OVER;
            }
            free_plain(thread, message);
            return TURN_RESTED;
        }
        prefetch_beyond(message, next);
        bool over = &message->link == last || (count % QUANTUM == 0 && !has_time_left(&deadline));
        free_plain(thread, message);
        message = next;
        if (UNLIKELY(over || message->flags || message->generation != generation)) {
            mailbox_skip_to(&actor->mailbox, message);
            return over ? TURN_OVER : TURN_GOES_ON;
        }
    }
}

/* Returns true if the mailbox now rests. */
static NOINLINE bool run_generally(struct scheduler_thread *thread, struct actor *actor,
                                   const struct message_link *last) {
    struct mailbox *mailbox = &actor->mailbox;
    bool reached_last = false;
    for (unsigned left = QUANTUM; left; left--) {
        struct message *message = mailbox_first(mailbox);
        uint64_t word = actor_word(
            thread->system,
            actor_index(thread->system, actor)); /* after the message, whose sender saw this word */
        set_current(thread, actor, word);
        if (has_replay(actor)) {
            deliver(thread, word, message_queue_shift(&actor->priv->replay));
            continue;
        }
        if (!message)
            return actor->owes_slot ? actor_rest_and_give_slot(thread, actor)
                                    : mailbox_rest(mailbox, &mailbox->head, &thread->owner.token);
        if (reached_last || word_affinity(word) != thread->affinity)
            return false;
        reached_last = &message->link == last;
        if (!mailbox_take(mailbox, &thread->owner.token))
            return false;
        deliver(thread, word, message);
    }
    return false;
}

HOT_INLINE void take_turn(struct scheduler_thread *thread, struct actor *actor) {
    const struct message_link *last = mailbox_last(&actor->mailbox);
    struct message *message = mailbox_first(&actor->mailbox);
    uint64_t word = actor_word(thread->system, actor_index(thread->system, actor));
    enum outcome outcome = TURN_GOES_ON;
    if (LIKELY(message && !message->flags && message->generation == id_generation(word) &&
               runs_plainly(thread, actor, word))) {
        set_current(thread, actor, word);
        outcome = run_plain(thread, actor, message->generation, message, last);
    }
    if (UNLIKELY(outcome == TURN_GOES_ON) && run_generally(thread, actor, last))
        outcome = TURN_RESTED;
    thread->self = 0;
    if (outcome != TURN_RESTED)
        schedule(thread->system, thread, actor,
                 actor_word(thread->system, actor_index(thread->system, actor)));
}

void thread_drain(struct scheduler_thread *thread) {
    struct run_queue *queue = &thread->queue;
    uint64_t turns = atomic_load_explicit(&queue->turns, memory_order_relaxed);
    for (;;) {
        struct actor *actor = ring_pop_own(queue, &thread->owner.token);
        if (UNLIKELY(!actor)) {
            if (!run_queue_adopt(queue, queue, RING_SIZE / 16, ADOPT_NEWEST))
                break;
            continue;
        }
        atomic_store_explicit(&queue->turns, ++turns, memory_order_relaxed);
        take_turn(thread, actor);
        if (UNLIKELY(scheduler_should_look_around(thread, turns)))
            scheduler_look_around(thread, turns);
    }
    atomic_store_explicit(&thread->running, 0, memory_order_relaxed);
}
