/* The descriptor is readable from the wake until the mailbox rests again, and for good after a
 * shutdown. The event count is in the shared part, since a sender signals it after the inbox may
 * have gone. */
#include "actor/api/inbox.h"

#include <sys/eventfd.h>

#include "actor/api/ask.h"
#include "actor/lifecycle/life.h"
#include "actor/run/stepper.h"
#include "actor/scheduler/migration.h"
#include "actor/ticket/monitor.h"
#include "base/clock.h"
#include "base/fd.h"

#define SPIN_TIME UST_US(10)

static struct mailbox *mailbox_of(const ust_inbox *inbox) {
    return &actor_at(inbox->owner.system, inbox->owner.id)->mailbox;
}

static struct lock *lock_of(const ust_inbox *inbox) {
    return &shared_at(inbox->owner.system, inbox->owner.id)->mail_lock;
}

static struct event_count *wakeup_of(const ust_inbox *inbox) {
    return &shared_at(inbox->owner.system, inbox->owner.id)->wakeup;
}

static void occupy(ust_system *system, uint64_t id, struct inbox_signal *inbox) {
    pthread_mutex_lock(slot_lock(system, id));
    shared_at(system, id)->inbox = inbox;
    pthread_mutex_unlock(slot_lock(system, id));
}

static ust_status init(ust_system *system, ust_inbox *inbox, int fd) {
    uint64_t id = 0;
    ust_status status =
        system_phase(system) == PHASE_CLOSED ? UST_E_SHUTDOWN : actor_reserve(system, &id);
    if (status)
        return status;
    *inbox = (ust_inbox){.owner = {system, id, &inbox->tickets}, .signal.fd = fd};
    occupy(system, id, &inbox->signal);
    atomic_store(word_at(system, id),
                 id_make(id_generation(id), (uint32_t)HOME_OF_INBOX << ACTOR_HOME_SHIFT));
    return UST_OK;
}

ust_status inbox_init(ust_system *system, ust_inbox *inbox) {
    return init(system, inbox, -1);
}

static bool has_closed(const ust_inbox *inbox) {
    return system_phase(inbox->owner.system) == PHASE_CLOSED;
}

static bool may_consume(ust_inbox *inbox) {
    if (!inbox->consuming && atomic_load(&inbox->signal.woken)) {
        atomic_store(&inbox->signal.woken, false);
        inbox->consuming = true;
    }
    return inbox->consuming;
}

/* Returns whether the mailbox held anything. */
static bool take_all(ust_inbox *inbox, bool or_rest) {
    lock_take(lock_of(inbox));
    inbox->taken = mailbox_take_all(mailbox_of(inbox));
    if (or_rest && !inbox->taken.first)
        inbox->consuming = !mailbox_rest(mailbox_of(inbox));
    lock_release(lock_of(inbox));
    return inbox->taken.first;
}

/* Afterwards it has taken some mail, or else the mailbox rests. */
static void refill(ust_inbox *inbox) {
    int fd = inbox->signal.fd;
    if (inbox->taken.first || (fd >= 0 && take_all(inbox, false)))
        return;
    if (fd >= 0) /* before resting, or this could swallow the next wake */
        eventfd_read(fd, &(eventfd_t){0});
    if ((take_all(inbox, true) || has_closed(inbox)) && fd >= 0)
        eventfd_write(fd, 1);
}

static void drop_current(ust_inbox *inbox) {
    if (inbox->current)
        message_free(inbox->owner.system, inbox->current);
    inbox->current = NULL;
}

static void accept_message(ust_inbox *inbox, struct message *message) {
    ust_system *system = inbox->owner.system;
    uint64_t id = inbox->owner.id;
    struct envelope *envelope = envelope_of(message);
    if (message->flags & MESSAGE_CONTROL ||
        (envelope && envelope->ticket && !ticket_has_fired(system, envelope->ticket))) {
        dead_letter(system, message);
        return;
    }
    if (envelope && envelope->ticket)
        ticket_end(system, &inbox->tickets, ticket_at(system, envelope->ticket), true);
    if (envelope && envelope->request)
        request_handled(system, id, envelope->request, UST_OK);
    struct scheduler_thread *thread = thread_of(system);
    if (thread) /* what a handler sends next follows from this: see mailbox/intake.h */
        home_alert(&thread->home);
    inbox->current = message;
    inbox->view = message_view(system, message);
}

static void take_available(ust_inbox *inbox) {
    while (!inbox->current && may_consume(inbox)) {
        refill(inbox);
        struct message *message = message_queue_shift(&inbox->taken);
        if (message) {
            refill(inbox);
            accept_message(inbox, message);
        }
    }
}

/* A wake that has made the descriptor readable is complete when this returns. */
static void await_waker(const ust_inbox *inbox) {
    pthread_mutex_t *lock = slot_lock(inbox->owner.system, inbox->owner.id);
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
}

ust_status inbox_receive(ust_inbox *inbox, ust_duration deadline) {
    drop_current(inbox);
    ust_duration spin_until = 0;
    for (bool expired = false;;) {
        uint32_t seen = event_count_read(wakeup_of(inbox));
        bool closed = has_closed(inbox);
        take_available(inbox);
        if (inbox->current)
            return UST_OK;
        if (closed || expired)
            return closed ? UST_E_SHUTDOWN : UST_E_TIMEOUT;
        if (UNLIKELY(inbox->owner.system->stepper)) {
            expired = !deadline || !stepper_advance(inbox->owner.system, deadline);
            continue;
        }
        ust_duration now = clock_now();
        spin_until = spin_until ? spin_until : now + SPIN_TIME;
        expired = now >= deadline;
        if (expired)
            await_waker(inbox);
        else if (now >= spin_until)
            event_count_wait(wakeup_of(inbox), seen, deadline);
    }
}

void inbox_finish(ust_inbox *inbox) {
    ust_system *system = inbox->owner.system;
    uint64_t id = inbox->owner.id;
    drop_current(inbox);
    ticket_release_all(system, &inbox->tickets);
    occupy(system, id, NULL);
    actor_vacate(system, id, UST_OK);
    struct actor *actor = actor_at(system, id);
    lock_take(lock_of(inbox)); /* whoever has it after this sees the next generation */
    mailbox_put_back(&actor->mailbox, inbox->taken);
    bool rests = !mailbox_tail(&actor->mailbox) || mailbox_rest(&actor->mailbox);
    lock_release(lock_of(inbox));
    if (rests) {
        actor_give_slot(system, actor);
        return;
    }
    actor->owes_slot = true; /* the pool sends what is left to dead letters */
    struct actor_list one = {0};
    actor_list_append(&one, actor_at(system, 0), id_index(id));
    migration_hand_over(system, home_at(system, 0), &one);
}

ust_status ust_inbox_open(ust_system *system, ust_inbox **inbox) {
    if (!system || !inbox)
        return refuse(UST_E_INVALID, "the system or the result is NULL");
    ust_inbox *opened = heap_alloc(&system->heap, sizeof *opened);
    if (!opened)
        return UST_E_NO_MEMORY;
    fd_fill_standard();
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    ust_status status = fd < 0 ? refuse_no_descriptor() : init(system, opened, fd);
    if (status) {
        fd_close(&fd);
        heap_free(&system->heap, opened);
        return status;
    }
    if (has_closed(opened)) /* inbox_signal_all may have passed its slot */
        eventfd_write(fd, 1);
    pthread_mutex_lock(&system->lock);
    list_append(&system->inboxes, &opened->node);
    pthread_mutex_unlock(&system->lock);
    *inbox = opened;
    return UST_OK;
}

void ust_inbox_close(ust_inbox *inbox) {
    if (!inbox)
        return;
    ust_system *system = inbox->owner.system;
    pthread_mutex_lock(&system->lock);
    list_remove(&system->inboxes, &inbox->node);
    pthread_mutex_unlock(&system->lock);
    inbox_finish(inbox);
    fd_close(&inbox->signal.fd);
    heap_free(&system->heap, inbox);
}

static void ring(ust_system *system, uint32_t index) {
    struct actor_shared *shared = shared_at(system, index);
    pthread_mutex_lock(slot_lock(system, index));
    if (shared->inbox && shared->inbox->fd >= 0)
        eventfd_write(shared->inbox->fd, 1);
    pthread_mutex_unlock(slot_lock(system, index));
    event_count_signal(&shared->wakeup);
}

/* By slot, since the inboxes of blocking calls are in no list. An inbox stores its word and then
 * reads the phase, and the caller has stored the phase: one of the two sees the other. */
void inbox_signal_all(ust_system *system) {
    uint32_t end = atomic_load(&system->actors.untouched);
    for (uint32_t index = 1; index < end; index++)
        if (word_is_inbox(actor_word(system, index)))
            ring(system, index);
}

void inbox_close_all(ust_system *system) {
    LIST_EACH (inbox, &system->inboxes, ust_inbox, node)
        ust_inbox_close(inbox);
}

ust_actor ust_inbox_actor(const ust_inbox *inbox) {
    return inbox ? actor_handle(inbox->owner.system, inbox->owner.id) : (ust_actor){0};
}

int ust_inbox_fd(const ust_inbox *inbox) {
    return inbox ? inbox->signal.fd : -1;
}

static ust_status refuse_null_inbox(void) {
    return refuse(UST_E_INVALID, "the inbox or the result is NULL");
}

ust_status ust_inbox_receive(ust_inbox *inbox, ust_duration timeout, const ust_message **message) {
    if (!inbox || !message)
        return refuse_null_inbox();
    ust_status status = timeout ? check_blocking(inbox->owner.system, timeout) : UST_OK;
    if (!status)
        status = inbox_receive(inbox, timeout ? system_deadline(inbox->owner.system, timeout) : 0);
    *message = status ? NULL : &inbox->view;
    return status;
}

ust_status ust_inbox_ask(ust_inbox *inbox, ust_actor to, uint32_t type, const void *data,
                         size_t size, ust_duration timeout, uint64_t tag, ust_ticket *ticket) {
    return inbox ? request_send(&inbox->owner, to, type, data, size, timeout, tag, ticket)
                 : refuse_null_inbox();
}

ust_status ust_inbox_monitor(ust_inbox *inbox, ust_actor actor, uint64_t tag, ust_ticket *ticket) {
    return inbox ? watch_death(&inbox->owner, actor, tag, ticket) : refuse_null_inbox();
}

ust_status ust_inbox_cancel(ust_inbox *inbox, ust_ticket ticket) {
    return inbox ? ticket_cancel(&inbox->owner, ticket) : refuse_null_inbox();
}
