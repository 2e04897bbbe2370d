/* The schedule, sleep and wake protocol of mailbox/mailbox.h and actor/{run,scheduler}/.
 * Inlines are named for the C functions that they follow. `check`, beside this file, runs it.
 *
 * Asserted: a mailbox has one consumer at a time, a message is handled once, and no push writes to
 * a freed message. Claimed: unless a sender halts for ever in the middle of a push, every message
 * is handled in the end, also when one handler never returns. Each -DWITHOUT_ switch removes a step,
 * and must break one of these.
 *
 * Memory is sequentially consistent here; ThreadSanitizer checks the C code's weaker orders. A run
 * queue's operations are single steps. Pinned threads, inboxes and shutdown are left out. Time is
 * reduced to this: a nap ends once nothing else can move, and up to HASTE times a nap ends, or an
 * actor is stolen, at any moment at all. With -DHAND_BACK, one thread may once pause to hand its ring
 * to another. Plain stores under a token are in single_thread.pml. */

#ifndef THREADS
#define THREADS 2
#endif
#ifndef SENDERS
#define SENDERS 2 /* plain threads, which send a message each */
#endif
#ifndef HASTE
#define HASTE 1
#endif

#define ACTORS 2
#ifdef BLOCKING
/* Actor 0 gets message 1, sends one to actor 1 and never returns. All others go to actor 1. */
#define MESSAGES (SENDERS + 1)
#define RECEIVER(message) (message == 1 -> 0 : 1)
#else
#define MESSAGES SENDERS
#define RECEIVER(message) 0
#endif

#define NULL 0
#define HEAD(actor) (MESSAGES + 1 + actor) /* the links are the messages, and then the heads */
#define NOBODY 255

byte next[MESSAGES + 1 + ACTORS];
byte tail[ACTORS];
bool spent[MESSAGES + 1];

chan ring[THREADS] = [MESSAGES] of { byte };
chan backlog[THREADS] = [MESSAGES] of { byte };

bool locked, needs_wake;
byte busy = THREADS, searching, poller = NOBODY;
byte sleepers[THREADS], sleeper_count; /* the latest last */
bool asleep[THREADS];
bool signalled[THREADS]; /* the event count differs from what its thread last read */

#ifdef HAND_BACK
byte offer[THREADS] = NOBODY;
bool has_handed_back;
#endif

/* Only the checks use these. */
byte haste = HASTE, pushed, handled, half_done;
bool consuming[ACTORS], freed[MESSAGES + 1 + ACTORS], seen[MESSAGES + 1];

ltl nothing_is_stranded { []<> (half_done || handled == MESSAGES) }

/* ---- idle.c: transitions ---- */

inline lock() {
    atomic { !locked -> locked = true }
}

inline publish() {
#ifndef WITHOUT_PUBLISH
    needs_wake = !searching && sleeper_count;
#else
    skip;
#endif
}

/* One step, since publish is the only part that can be seen without the lock. */
inline wake_sleeper(thread) {
    d_step {
        if
        :: asleep[thread] ->
            asleep[thread] = false;
            do
            :: sleepers[i] != thread -> i++
            :: else -> break
            od;
            sleeper_count--;
            do
            :: i < sleeper_count -> sleepers[i] = sleepers[i + 1]; i++
            :: else -> break
            od;
            sleepers[i] = 0;
            i = 0;
            poller = (poller == thread -> NOBODY : poller);
            searching++;
            publish()
        :: else
        fi
    }
}

inline unlock_and_wake(wanted) {
    atomic {
        if
        :: wanted && !searching && sleeper_count ->
            chosen = sleepers[sleeper_count - 1];
            if
            :: chosen == poller && sleeper_count > 1 -> chosen = sleepers[sleeper_count - 2]
            :: else
            fi;
            wake_sleeper(chosen)
        :: else
        fi;
        locked = false
    }
    atomic {
        if
#ifndef WITHOUT_SIGNAL
        :: chosen != NOBODY -> signalled[chosen] = true
#endif
        :: else
        fi;
        chosen = NOBODY
    }
}

inline any_backlog() {
    do
    :: atomic { len(backlog[i]) == 0 && i < THREADS - 1 -> i++ }
    :: atomic { len(backlog[i]) > 0 || i == THREADS - 1 -> work = len(backlog[i]) > 0; i = 0; break }
    od
}

/* ---- mailbox.h ---- */

/* Messages are numbered as they are pushed, since it does not matter who sent which. */
inline mailbox_push() {
    d_step {
        pushed++;
        sent = pushed;
        previous = tail[RECEIVER(sent)];
        tail[RECEIVER(sent)] = sent;
        half_done++
    }
    d_step {
        assert(!freed[previous]);
        next[(previous -> previous : HEAD(RECEIVER(sent)))] = sent;
#ifndef WITHOUT_WAKE_TEST
        woke = !previous;
#else
        woke = true;
#endif
        previous = NULL;
        half_done--
    }
}

inline mailbox_rest(link) {
    d_step {
#ifndef WITHOUT_REST_TEST
        rested = tail[actor] == link;
#else
        rested = true;
#endif
        if
        :: rested -> tail[actor] = NULL; consuming[actor] = false
        :: else
        fi
    }
}

/* Leaves `message` NULL if a push is half done. */
inline mailbox_take() {
    following = next[message];
    next[HEAD(actor)] = following;
    if
    :: atomic { following -> following = NULL }
    :: atomic { !following && tail[actor] == message -> tail[actor] = HEAD(actor) }
    :: !following && tail[actor] != message ->
        d_step {
#ifndef WITHOUT_PUTTING_BACK
            next[HEAD(actor)] = message;
#endif
            message = NULL
        }
    fi
}

/* ---- turn.c ---- */

inline handle() {
    d_step { assert(!seen[message]); seen[message] = true; handled++ }
#ifdef BLOCKING
    if
    :: message == 1 ->
        mailbox_push();
        if
        :: woke -> ring[me] ! RECEIVER(sent) /* schedule, from a handler: it tells nobody */
        :: else
        fi;
        sent = NULL; woke = false;
        false
    :: else
    fi
#endif
}

inline free_message() {
    d_step { freed[message] = true; spent[message] = false; next[message] = NULL }
}

inline leave_spent() {
    d_step { spent[message] = true; next[HEAD(actor)] = message }
}

/* Whether a message is plain, and whether its handler does something unusual, is chosen freely. */
inline take_turn() {
    d_step { assert(!consuming[actor]); consuming[actor] = true; last = tail[actor] }
    message = next[HEAD(actor)];
    if
    :: message && !spent[message]
    :: goto run_generally
    fi;
run_plain:
    handle();
    if
    :: leave_spent(); goto run_generally
    :: following = next[message]
    fi;
    if
    :: !following ->
        mailbox_rest(message);
        if
        :: atomic { rested -> free_message() }
        :: else -> leave_spent()
        fi;
        goto turn_over
    :: else ->
        d_step {
            free_message();
            reached_last = message == last;
            message = following;
            following = NULL
        }
    fi;
    if
    :: !reached_last -> goto run_plain
    :: next[HEAD(actor)] = message
    fi;
    if
    :: reached_last -> goto turn_over
    :: else
    fi;
run_generally:
    do
    :: message = next[HEAD(actor)];
        if
        :: !message -> mailbox_rest(HEAD(actor)); break
        :: message && reached_last -> break
        :: else -> reached_last = message == last
        fi;
        mailbox_take();
        if
        :: !message -> break
        :: message && spent[message]
        :: else -> handle()
        fi;
        free_message()
    od;
turn_over:
    atomic {
        if
        :: !rested ->
            consuming[actor] = false;
#ifndef WITHOUT_REQUEUE
            ring[me] ! actor
#endif
        :: else
        fi;
        actor = 0; message = NULL; last = NULL; rested = false; reached_last = false
    }
}

/* ---- idle.c: finding work ---- */

#define OTHER(distance) ((me + distance) % THREADS)

inline move(queue) {
    queue ? actor; ring[me] ! actor; actor = 0
}

/* One step: a hasty look may pass over any ring, and nothing moves during an overdue one. */
inline look_at_rings(overdue) {
    atomic {
        i = 1;
        do
        :: i < THREADS && len(ring[OTHER(i)]) > 0 && (overdue || haste) ->
            haste = (overdue -> haste : haste - 1);
            move(ring[OTHER(i)]);
            found = true; stolen = true;
            break
        :: i < THREADS && (len(ring[OTHER(i)]) == 0 || !overdue) -> i++
        :: i == THREADS -> break
        od;
        i = 0
    }
}

inline search() {
    do
    :: atomic {
            i < THREADS && len(backlog[OTHER(i)]) > 0 ->
            move(backlog[OTHER(i)]);
            found = true; i = 0;
            break
        }
    :: atomic { i < THREADS && len(backlog[OTHER(i)]) == 0 -> i++ }
    :: atomic { i == THREADS -> look_at_rings(false); break }
    od
}

/* The poller may linger for any number of naps. */
inline is_poller() {
    if
#ifndef WITHOUT_POLLER
    :: busy && poller == NOBODY -> poller = me
#endif
    :: !busy && poller == me -> poller = NOBODY
    :: !busy && poller == me
    :: else
    fi;
    watching = poller == me
}

inline sleep_until_needed() {
    d_step {
        searching--;
        asleep[me] = true;
        sleepers[sleeper_count] = me;
        sleeper_count++;
        publish()
    }
    do
    :: asleep[me] ->
#ifndef WITHOUT_LAST_LOOK
        any_backlog();
#endif
        if
        :: atomic { work -> work = false; break }
        :: atomic { !work -> signalled[me] = false; is_poller(); locked = false }
        fi;
        if
        :: signalled[me]
        :: atomic { watching && haste -> haste-- }; look_at_rings(false)
        :: atomic { watching && timeout -> look_at_rings(true) }
        fi;
        if
        :: atomic { found -> watching = false; goto become_busy }
        :: atomic { !found && !locked -> watching = false; locked = true }
        fi
    :: else -> break
    od;
    wake_sleeper(me)
}

inline idle_find_work() {
    atomic { lock(); busy--; searching++; publish() }
    do
    :: locked = false;
        search();
        if
        :: found -> break
        :: atomic { !found && !locked -> locked = true }; sleep_until_needed()
        fi
    od;
become_busy:
    atomic { lock(); wake_sleeper(me) }
    d_step { searching--; busy++; publish() }
    any_backlog();
#ifndef WITHOUT_HANDOVER
    unlock_and_wake((poller == NOBODY || stolen || work));
#else
    unlock_and_wake((stolen || work));
#endif
    d_step { found = false; stolen = false; work = false }
}

/* ---- steal_evaluation.c ---- */

/* The thread still counts as busy, so it must not wait long for a victim that may never come. */
inline hand_back() {
    atomic { !has_handed_back && len(ring[me]) > 0 -> has_handed_back = true; offer[OTHER(1)] = me }
    if
    :: len(ring[me]) == 0 || len(backlog[me]) > 0
#ifndef WITHOUT_PAUSE_LIMIT
    :: true
#endif
    fi;
    offer[OTHER(1)] = NOBODY
}

/* ---- scheduler.c ---- */

inline take_offer() {
    atomic { i = offer[me]; offer[me] = NOBODY }
    do
    :: atomic { i != NOBODY && len(ring[i]) > 0 -> move(ring[i]) }
    :: atomic { i == NOBODY || len(ring[i]) == 0 -> i = 0; break }
    od
}

active [THREADS] proctype pool_thread() {
    byte me = _pid, i, chosen = NOBODY, actor, message, following, last, sent, previous;
    bool woke, rested, reached_last, found, stolen, work, watching;
    do
    :: idle_find_work();
        do
        :: ring[me] ? actor ->
            take_turn();
#ifdef HAND_BACK
            take_offer()
        :: hand_back()
#endif
        :: atomic { len(ring[me]) == 0 && len(backlog[me]) > 0 -> move(backlog[me]) }
        :: len(ring[me]) == 0 && len(backlog[me]) == 0 -> break
        od
    od
}

active [SENDERS] proctype sender() {
    byte i, chosen = NOBODY, sent, previous;
    bool woke;
    mailbox_push();
    if
    :: atomic { woke -> woke = false }
        atomic { backlog[RECEIVER(sent) % THREADS] ! RECEIVER(sent); sent = NULL }
        if
#ifndef WITHOUT_NOTIFY
        :: needs_wake -> lock(); unlock_and_wake(true)
#endif
        :: else
        fi
    :: else -> sent = NULL
    fi
}
