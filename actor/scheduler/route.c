/* A message goes into a mailbox of the sender's own home, into a batch, or alone into an intake. */
#include "actor/scheduler/route.h"

#include <string.h>
#include <sys/eventfd.h>

#include "actor/scheduler/collect.h"
#include "actor/scheduler/idle.h"
#include "actor/scheduler/outbox.h"
#include "actor/scheduler/scheduler.h"
#include "actor/scheduler/visit.h"
#include "base/thread.h"

/* ---- Single messages ---- */

/* Hands the inbox the right to consume, unless it has been closed. */
static void wake_inbox(ust_system *system, uint64_t id) {
    struct actor_shared *shared = shared_at(system, id);
    pthread_mutex_lock(slot_lock(system, id));
    struct inbox_signal *inbox = actor_is_gone(system, id) ? NULL : shared->inbox;
    if (inbox) {
        if (inbox->fd >= 0)
            eventfd_write(inbox->fd, 1);
        atomic_store(&inbox->woken, true);
    }
    pthread_mutex_unlock(slot_lock(system, id));
    if (inbox)
        event_count_signal(&shared->wakeup);
}

static bool push_to_inbox(ust_system *system, struct message *message) {
    uint64_t to = message->to;
    struct lock *lock = &shared_at(system, to)->mail_lock;
    lock_take(lock);
    bool open = !actor_is_gone(system, to);
    bool woke = open && mailbox_push(&actor_at(system, to)->mailbox, message);
    lock_release(lock);
    if (woke)
        wake_inbox(system, to);
    return open;
}

/* Any home of the pool can see to a dead letter. */
static uint32_t destination(const ust_system *system, uint64_t to) {
    uint64_t word = actor_word(system, to);
    return word_is_of(word, to) ? word_home(word) : 0;
}

enum push { PUSH_REFUSED, PUSH_FIRST, PUSH_BEHIND_ANOTHER };

/* A message right behind another is covered by that one's alert, which is why the lock is still
 * held for it. So a thread that floods a home leaves the owner's cache lines alone. */
static enum push push_to_home(ust_system *system, struct home *home, struct message *message) {
    uint64_t to = message->to;
    enum push push = PUSH_REFUSED;
    lock_take(&home->lock);
    if (destination(system, to) == home->number && !home->closed) {
        if (to != home->latest_to || !intake_ends_in_single(&home->intake))
            atomic_store_explicit(&actor_at(system, to)->announced, true, memory_order_relaxed);
        home->latest_to = to;
        push = intake_push_single(&home->intake, message) ? PUSH_BEHIND_ANOTHER : PUSH_FIRST;
        if (push == PUSH_FIRST)
            home_alert(home);
    }
    lock_release(&home->lock);
    return push;
}

/* Returns the home of the pool that is yet to be told of it, or NULL. */
static struct home *push_single(ust_system *system, struct message *message) {
    for (;;) {
        uint32_t number = destination(system, message->to);
        if (number == HOME_OF_INBOX) {
            if (push_to_inbox(system, message))
                return NULL;
            continue;
        }
        struct home *home = home_at(system, number);
        enum push push = push_to_home(system, home, message);
        if (push == PUSH_REFUSED)
            continue;
        if (number < FIRST_PINNED_HOME)
            return push == PUSH_FIRST ? home : NULL;
        if (push == PUSH_FIRST)
            event_count_signal(&home_owner(home)->wakeup);
        return NULL;
    }
}

/* `thread` is the caller's, or NULL. */
static NOINLINE void send_single(ust_system *system, struct scheduler_thread *thread,
                                 struct message *message) {
    struct home *home = push_single(system, message);
    if (!home)
        return;
    if (!thread || thread->pinned || home == &thread->home) {
        idle_notify(system, home);
        return;
    }
    if (tenure_enter(thread)) /* for the balance, it is as dear as a batch */
        outbox_meet(&thread->home.outbox, home->number);
    tenure_leave(thread);
    visit_if_vacant(thread, home);
}

/* ---- Batches ---- */

/* Returns the peer whose batch has room for the entry, or NULL if the message is not for a batch.
 * The word is read with that batch open: see migration.h. */
HOT_INLINE struct peer *find_room(struct scheduler_thread *thread, uint64_t to, size_t size) {
    struct home *home = &thread->home;
    const struct peer *opened = NULL;
    for (bool exchanged = false; !thread->pinned;) {
        uint64_t word = actor_word(thread->system, to);
        uint32_t number = word_home(word);
        if (!word_is_of(word, to) || number == home->number || number >= FIRST_PINNED_HOME)
            break;
        struct peer *peer = &home->outbox.peers[number];
        /* A single that has come since this call opened the batch is no cause of this send. */
        if (LIKELY(outbox_has_room(peer, size)) || peer == opened) {
            home->outbox.messages++;
            return peer;
        }
        /* For a handler that floods, a full batch stands for the end of a round. */
        opened = NULL;
        if (!exchanged && peer->writer.batch && !batch_has_room(&peer->writer, size))
            exchanged = scheduler_exchange(thread, IN_HANDLER);
        else if (outbox_open(thread, number))
            opened = peer;
        else
            break;
    }
    return NULL;
}

bool route_copy(struct scheduler_thread *thread, uint64_t to, uint32_t type, const void *data,
                size_t size) {
    size_t entry_size = batch_entry_size(size);
    struct peer *peer = size <= BATCH_INLINE_PAYLOAD ? find_room(thread, to, entry_size) : NULL;
    if (!peer)
        return false;
    struct message *message = batch_next_entry(&peer->writer);
    *message = (struct message){.to = to, .type = type, .size = (uint16_t)size};
    if (LIKELY(size == sizeof(uint64_t)))
        memcpy(message + 1, data, sizeof(uint64_t));
    else if (size)
        memcpy(message + 1, data, size);
    batch_publish(&peer->writer, entry_size);
    thread->sent++;
    return true;
}

/* ---- Choosing ---- */

static bool collect_if_local(struct scheduler_thread *thread, struct message *message) {
    uint64_t word = actor_word(thread->system, message->to);
    if (LIKELY(is_at_home(&thread->home, word, message->to)))
        collect_local(&thread->home, message, id_index(message->to));
    else if (word_is_of(word, message->to) && word_home(word) == thread->home.number)
        collect_one(thread->system, &thread->home, message);
    else
        return false;
    return true;
}

static NOINLINE bool refer_in_batch(struct scheduler_thread *thread, struct message *message,
                                    const void *also_needed) {
    struct peer *peer = find_room(thread, message->to, sizeof(struct batch_reference));
    if (!peer)
        return collect_if_local(thread, message); /* it may have come here meanwhile */
    struct batch_reference *entry = batch_next_entry(&peer->writer);
    link_set(&entry->message, message);
    entry->also_needed = also_needed;
    batch_publish(&peer->writer, sizeof *entry);
    return true;
}

HOT_INLINE bool enter_in_handler(struct scheduler_thread *thread) {
    thread->sent++;
    return LIKELY(tenure_enter(thread)) || scheduler_exchange(thread, IN_HANDLER);
}

void route_send(ust_system *system, struct message *message, const void *also_needed) {
    struct scheduler_thread *thread = thread_of(system);
    bool sent = false;
    if (LIKELY(thread)) {
        sent = enter_in_handler(thread) &&
               (collect_if_local(thread, message) || refer_in_batch(thread, message, also_needed));
        tenure_leave(thread);
    }
    if (UNLIKELY(!sent))
        send_single(system, thread, message);
}

static bool has_unread_mail(const struct home *home) {
    return home->reader.open.first || intake_has_nodes(&home->intake);
}

void route_post(ust_system *system, struct message *message) {
    struct scheduler_thread *thread = thread_of(system);
    bool sent = false;
    if (thread && destination(system, message->to) == thread->home.number) {
        sent = enter_in_handler(thread) &&
               (!has_unread_mail(&thread->home) || scheduler_exchange(thread, IN_HANDLER)) &&
               collect_if_local(thread, message);
        tenure_leave(thread);
    }
    if (!sent)
        send_single(system, thread, message);
}

uint32_t route_home_of_spawn(ust_system *system) {
    const struct scheduler_thread *thread = thread_of(system);
    return thread && !thread->pinned ? thread->home.number
                                     : (uint32_t)(thread_spread() % system->options.threads);
}

void route_start(ust_system *system, struct message *message) {
    struct scheduler_thread *thread = thread_of(system);
    struct actor *actor = actor_at(system, message->to);
    actor->streak = actor->moves = 0;
    bool sent = false;
    if (thread && destination(system, message->to) == thread->home.number) {
        sent = enter_in_handler(thread);
        if (sent && mailbox_push(&actor->mailbox, message))
            run_queue_push_spawned(&thread->home.queue, id_index(message->to));
        tenure_leave(thread);
    }
    if (!sent)
        send_single(system, thread, message);
}
