/* An actor's turn: the mail that was there when it began, for at most about a millisecond, so that
 * an actor that sends to itself yields. The turn takes that mail out of the mailbox, and so needs
 * the home only between rounds and at its end. Plain messages of a running actor are handled here,
 * and anything else goes to deliver.c. */
#include "actor/run/turn.h"
#include "actor/lifecycle/life.h"
#include "actor/run/deliver.h"
#include "actor/scheduler/scheduler.h"
#include "base/clock.h"

#define LONGEST_TURN UST_MS(1)

enum { QUANTUM = 64 /* messages between looks at the clock, since light work may turn heavy */ };

struct turn {
    struct message_queue mail;
    uint64_t looks_at;    /* a count of handlers */
    ust_duration ends_at; /* 0 until it has outlasted a round */
};

HOT_INLINE bool exchange_is_due(const struct scheduler_thread *thread) {
    return scheduler_round_is_over(thread) || tenure_is_alerted(thread);
}

static bool round_has_run_long(const struct scheduler_thread *thread, struct turn *turn) {
    uint64_t handled = atomic_load_explicit(&thread->handled, memory_order_relaxed);
    if (handled < turn->looks_at)
        return false;
    turn->looks_at = handled + QUANTUM;
    return clock_now() - thread->round.began >= LONGEST_TURN / 8;
}

/* A consumer that stopped after a fixed count would fall ever further behind its producers. */
static NOINLINE bool exchange_and_go_on(struct scheduler_thread *thread, struct turn *turn) {
    tenure_enter(thread);
    scheduler_exchange(thread, IN_TURN);
    tenure_leave(thread);
    if (!turn->ends_at)
        turn->ends_at = thread->round.began + LONGEST_TURN;
    return thread->round.began < turn->ends_at && !thread->balance.merge_into;
}

static bool has_replay(const struct actor *actor) {
    return actor->priv && actor->priv->replay.first && actor_life(actor) == LIFE_RUNNING;
}

HOT_INLINE bool runs_plainly(const struct scheduler_thread *thread, const struct actor *actor,
                             uint64_t word, const struct message *message) {
    return message && !message->flags && word_is_of(word, message->to) &&
           actor_life(actor) == LIFE_RUNNING && !(word & (ACTOR_SKIPS_MAIL | ACTOR_DRAINING)) &&
           !has_replay(actor) && !system_traces(thread->system);
}

HOT_INLINE uint64_t set_current(struct scheduler_thread *thread, uint32_t index) {
    uint64_t word = actor_word(thread->system, index);
    thread->self = id_make(id_generation(word), index);
    atomic_store_explicit(&thread->running, thread->self, memory_order_relaxed);
    return word;
}

static NOINLINE void after_unusual_handler(struct scheduler_thread *thread, struct message *message,
                                           ust_status status) {
    (void)atomic_exchange(&thread->attention, false); /* acquires from thread_alert */
    if (!thread->stashed)
        message_free_plain(thread, message);
    thread->message = NULL;
    thread->stashed = false;
    if (status)
        actor_end(thread, status, END_IN_HANDLER);
}

/* One sender's messages tend to lie at even distances, too far for the CPU to notice. The guess may
 * be no address at all, so it is worked out in integers, which may wrap. */
HOT_INLINE void prefetch_beyond(const struct message *message, const struct message *next,
                                uintptr_t *stride) {
    enum { LOOK_AHEAD = 8 };
    uintptr_t distance = (uintptr_t)next - (uintptr_t)message;
    uintptr_t guess = (uintptr_t)next + LOOK_AHEAD * distance;
    /* Or the guess may be another thread's memory. */
    if (distance == *stride)
        PREFETCH_TO_WRITE((const void *)guess); /* NOLINT(performance-no-int-to-ptr) */
    *stride = distance;
}

/* Handles messages while they are plain and nothing else calls for attention. Returns the first
 * that it has not handled. All that it finds are for this actor, since one was. */
HOT_INLINE struct message *run_plain(struct scheduler_thread *thread, struct actor *actor,
                                     struct message *message) {
    uintptr_t stride = 0;
    for (unsigned left = QUANTUM;;) {
        struct message *next = link_next(&message->link);
        thread->message = message;
        thread->view.type = message->type;
        thread->view.data = message + 1;
        thread->view.size = message->size;
        count_up(&thread->handled);
        actor_note_consumer(actor, true);
        ust_status status = actor->receive(thread->system, actor->state, &thread->view);
        actor_note_consumer(actor, false);
        if (UNLIKELY(status || atomic_load_explicit(&thread->attention, memory_order_relaxed))) {
            after_unusual_handler(thread, message, status);
            return next;
        }
        message_free_plain(thread, message);
        if (!next || UNLIKELY(next->flags || !--left || exchange_is_due(thread)))
            return next;
        prefetch_beyond(message, next, &stride);
        message = next;
    }
}

/* Returns the mail that it had no time for. */
static NOINLINE struct message_queue run_generally(struct scheduler_thread *thread, uint32_t index,
                                                   struct message_queue mail) {
    struct actor *actor = thread->actor;
    struct turn turn = {.mail = mail, .looks_at = thread->handled + QUANTUM};
    while (turn.mail.first || has_replay(actor)) {
        if ((exchange_is_due(thread) || round_has_run_long(thread, &turn)) &&
            !exchange_and_go_on(thread, &turn))
            break;
        uint64_t word = set_current(thread, index);
        if (runs_plainly(thread, actor, word, turn.mail.first)) {
            turn.mail.first = run_plain(thread, actor, turn.mail.first);
        } else {
            thread->sent++; /* it may reach no handler, and a round must still end */
            deliver(thread, word,
                    message_queue_shift(has_replay(actor) ? &actor->priv->replay : &turn.mail));
        }
    }
    return turn.mail;
}

HOT_INLINE void come_home(struct scheduler_thread *thread) {
    thread->self = 0;
    if (UNLIKELY(!tenure_enter(thread)))
        scheduler_exchange(thread, IN_TURN);
}

/* `mail` is what the turn has left. */
HOT_INLINE void end_turn(struct scheduler_thread *thread, uint32_t index,
                         struct message_queue mail) {
    struct actor *actor = thread->actor;
    come_home(thread);
    mailbox_put_back(&actor->mailbox, mail);
    if (has_replay(actor) || !mailbox_rest(&actor->mailbox))
        run_queue_push(&thread->home.queue, index);
    else if (actor->owes_slot)
        actor_give_slot(thread->system, actor);
}

HOT_INLINE void take_turn(struct scheduler_thread *thread, uint32_t index) {
    struct run_queue *queue = &thread->home.queue;
    struct actor *actor = thread->actor = &queue->slots[index];
    struct message_queue mail = mailbox_take_all(&actor->mailbox);
    tenure_leave(thread);
    count_up(&thread->turns);
    if (LIKELY(runs_plainly(thread, actor, set_current(thread, index), mail.first))) {
        mail.first = run_plain(thread, actor, mail.first);
        if (LIKELY(!mail.first && thread->message)) { /* nothing unusual has happened */
            come_home(thread);
            if (!mailbox_rest(&actor->mailbox))
                run_queue_push(queue, index);
            return;
        }
    }
    end_turn(thread, index, run_generally(thread, index, mail));
}

static NOINLINE void discard_dead_letters(struct scheduler_thread *thread) {
    struct message_queue dead = thread->home.dead;
    thread->home.dead = (struct message_queue){0};
    atomic_store_explicit(&thread->running, 0, memory_order_relaxed);
    tenure_leave(thread);
    for (struct message *message; (message = message_queue_shift(&dead));)
        dead_letter(thread->system, message);
    come_home(thread);
}

void thread_drain(struct scheduler_thread *thread) {
    struct run_queue *queue = &thread->home.queue;
    for (;;) {
        uint32_t index = run_queue_take_woken(queue);
        if (LIKELY(index || (index = run_queue_take_spawned(queue, STACK_NEWEST)))) {
            take_turn(thread, index);
            if (LIKELY(!scheduler_round_is_over(thread)))
                continue;
        }
        scheduler_exchange(thread, BETWEEN_TURNS);
        if (thread->home.dead.first)
            discard_dead_letters(thread);
        else if (!run_queue_length(queue))
            break;
    }
    atomic_store_explicit(&thread->running, 0, memory_order_relaxed);
}

void thread_collect(struct scheduler_thread *thread) {
    come_home(thread);
    while (thread->home.dead.first || home_has_mail(&thread->home))
        if (thread->home.dead.first)
            discard_dead_letters(thread);
        else
            scheduler_exchange(thread, IN_TURN);
    tenure_leave(thread);
}

void thread_step(struct scheduler_thread *thread, uint32_t index) {
    struct actor *actor = thread->actor = actor_at(thread->system, index);
    struct message_queue mail = mailbox_take_all(&actor->mailbox);
    struct message *message = message_queue_shift(has_replay(actor) ? &actor->priv->replay : &mail);
    count_up(&thread->turns);
    if (message)
        deliver(thread, set_current(thread, index), message);
    end_turn(thread, index, mail);
    atomic_store_explicit(&thread->running, 0, memory_order_relaxed);
    tenure_leave(thread);
}
