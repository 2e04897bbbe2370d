/* The ownership token of actor/core/single_thread.c and base/restartable.h, with the three plain
 * stores that it allows: a push, a rest and a pop. Inlines are named for the C functions that they
 * follow. `check` runs it.
 *
 * There is one actor, which sends to itself, and pool threads take it from each other while plain
 * threads send to it. Asserted: it has one consumer at a time, and each message is handled once, in
 * the order of the pushes. Each -DWITHOUT_ switch removes a step, and must break one of these.
 *
 * Memory is sequentially consistent. Half-done pushes and sleep are left to scheduler.pml. The count
 * of arrivals and the quiet time are left out, since they only make the mode rarer. A pinned thread
 * acts as a plain one here. */

#ifndef THREADS
#define THREADS 2
#endif
#ifndef SENDERS
#define SENDERS 2 /* plain threads, which send a message each */
#endif

#ifndef THEFTS
#define THEFTS 1 /* tries; with no limit, the rings' indices would grow without end */
#endif

#if THREADS > 2
#error "a thief here has one victim, and an interrupt reaches two threads"
#endif

#define ECHOES 1 /* the actor's sends to itself */
#define MESSAGES (1 + ECHOES + SENDERS)
#define NULL 0
#define TOKEN (_pid + 1)
#define REVOKING 128
#define OTHER ((_pid + 1) % THREADS)

byte word, presence[2];
bool in_sequence[THREADS]; /* between its start and its store, and not interrupted */

/* The actor begins in the backlog, with one message. `next[NULL]` is the mailbox's head. */
byte tail = 1, next[MESSAGES + 1] = 1; /* a link is read only once it has been written */
byte c_head[THREADS], p_tail[THREADS];
byte backlog = 1;

/* Only the checks use these. */
byte pushed = 1, handled, thefts = THEFTS;
bool consuming;

/* ---- restartable.h ---- */

inline restartable_interrupt_all() {
#ifndef WITHOUT_INTERRUPT
    d_step { in_sequence[0] = false; in_sequence[THREADS - 1] = false }
#else
    skip
#endif
}

#ifndef WITHOUT_TOKEN_TEST
#define STILL_OWNER (word == TOKEN)
#else
#define STILL_OWNER true
#endif

/* A restartable sequence up to its store, which is for the caller to make if it is still in it. */
inline begin_sequence(as_expected) {
    if
    :: word == TOKEN ->
        in_sequence[_pid] = STILL_OWNER;
        in_sequence[_pid] = in_sequence[_pid] && as_expected
    :: true /* no token, or preempted */
    fi
}

/* ---- single_thread.c ---- */

inline revoke() {
    if
    :: word ->
#ifdef WITHOUT_TWO_PHASES
        word = 0;
        restartable_interrupt_all()
#else
#ifndef WITHOUT_MARK
        word = word | REVOKING;
#endif
        restartable_interrupt_all();
        word = 0
#endif
    :: else
    fi
}

inline single_thread_arrive() {
#ifndef WITHOUT_COUNTING_FIRST
    presence[_pid % 2]++;
    revoke()
#else
    revoke();
    presence[_pid % 2]++
#endif
}

inline single_thread_depart() {
    presence[_pid % 2]--
}

inline count_all() {
    count = presence[0];
    count = count + presence[1]
}

inline single_thread_end() {
    d_step { word = (word == TOKEN -> 0 : word); count = 0 }
}

inline single_thread_try() {
    count_all();
    if
    :: atomic { count == 1 && !word -> word = TOKEN }
#ifndef WITHOUT_RECOUNT
        count_all();
#endif
        if
        :: count != 1 -> single_thread_end()
        :: else -> count = 0
        fi
    :: count = 0
    fi
}

/* ---- mailbox.h and run_queue.h. Each ends with the plain store or else the atomic instruction. ---- */

/* Messages are numbered as they are pushed. */
inline link_after(previous) {
    pushed++;
    next[previous] = pushed;
    tail = pushed
}

inline mailbox_push() {
    old = tail;
    begin_sequence(tail == old);
    d_step {
        old = (in_sequence[_pid] -> old : tail);
        link_after(old);
        in_sequence[_pid] = false; old = 0
    }
}

inline mailbox_rest() {
    begin_sequence(tail == message);
    atomic {
        if
        :: in_sequence[_pid] || tail == message -> tail = NULL
        :: else -> next[NULL] = next[message]; p_tail[_pid]++
        fi;
        in_sequence[_pid] = false; consuming = false; message = NULL
    }
}

inline ring_pop_own() {
    atomic { old = c_head[_pid]; popped = old != p_tail[_pid] }
    if
    :: popped ->
        begin_sequence(c_head[_pid] == old);
        d_step {
            old = (in_sequence[_pid] -> old : c_head[_pid]);
            popped = old != p_tail[_pid];
            c_head[_pid] = old + popped;
            in_sequence[_pid] = false; old = 0
        }
    :: else -> old = 0
    fi
}

inline run_queue_steal() {
    atomic {
        if
        :: c_head[OTHER] != p_tail[OTHER] -> c_head[OTHER]++; p_tail[_pid]++
        :: else
        fi
    }
}

/* ---- turn.c and scheduler.c ---- */

/* A handler's allocation may try for single-thread mode, so it can begin in a turn as well as between two. */
inline take_turn() {
    d_step {
        assert(!consuming);
        consuming = true; popped = false;
        message = next[NULL];
        handled++;
        assert(message == handled)
    }
    single_thread_try();
    if
    :: message <= ECHOES -> mailbox_push()
    :: else
    fi;
    mailbox_rest()
}

active [THREADS] proctype pool_thread() {
    byte count, old, message;
    bool popped;
end:
    do
    ::  if
        :: atomic { backlog -> backlog--; p_tail[_pid]++ }
            single_thread_arrive()
        :: atomic { thefts && c_head[OTHER] != p_tail[OTHER] -> thefts-- }
#ifndef WITHOUT_THIEF_ARRIVAL
            single_thread_arrive();
            run_queue_steal()
#else
            run_queue_steal();
            single_thread_arrive()
#endif
        fi;
        do
        :: ring_pop_own();
            if
            :: popped -> take_turn()
            :: else -> break
            fi
        od;
        single_thread_end();
        single_thread_depart()
    od
}

active [SENDERS] proctype sender() {
    byte previous;
#ifndef WITHOUT_SENDER_ARRIVAL
    single_thread_arrive();
#endif
    d_step { previous = tail; link_after(previous); backlog = backlog + !previous; previous = NULL }
#ifndef WITHOUT_SENDER_ARRIVAL
    single_thread_depart()
#endif
}

active proctype nothing_is_lost() {
    timeout -> assert(handled == MESSAGES)
}
