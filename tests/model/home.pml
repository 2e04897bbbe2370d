/* Who may touch a home (actor/scheduler/tenure.c), and that its mail is not stranded (idle.c).
 *
 * The owner's store to `inside` waits in a store buffer, which only a barrier or time empties. The
 * owner runs two handlers, which may never return; a plain thread posts twice; the other threads
 * sleep, poll and visit. No two may hold the home at once, and when all is still no mail is left.
 * Each -DWITHOUT_ switch removes one step. */
#ifndef OTHERS
#define OTHERS 2
#endif

#define OWNER 0
#define VISITED 1
#define VACANT 2
#define REVOKING 3 /* plus the visitor */
#define NOBODY 255

byte holder = VACANT, alerts, seen, touching, mail;
bool inside, buffered, buffered_value;
bool asleep[1 + OTHERS];
byte awake = 1 + OTHERS, poller = NOBODY;
bool blocked;

inline drain() { if :: buffered -> inside = buffered_value; buffered = false :: else fi }
inline store_inside(value) { atomic { drain(); buffered = true; buffered_value = value } }
inline touch() { atomic { touching++; assert(touching == 1) }; touching-- }

active proctype store_buffer() { end: do :: atomic { buffered -> drain() } od }

#define MAY_POLL(n) (n <= OTHERS && asleep[n % (1 + OTHERS)])

/* Under the idle lock. */
inline wake(who) {
    if
    :: asleep[who] ->
        asleep[who] = false; awake++;
        if :: poller == who -> poller = NOBODY :: else fi
    :: else
    fi
}

inline get_up() {
    atomic {
        if
#ifndef WITHOUT_NEW_POLLER
        :: poller == NOBODY && MAY_POLL(0) -> poller = 0
        :: poller == NOBODY && MAY_POLL(1) -> poller = 1
        :: poller == NOBODY && MAY_POLL(2) -> poller = 2
#endif
        :: else
        fi
    }
}

#define WANTS_HELP (mail && (holder == VACANT || (holder == OWNER && blocked)))

inline sleep(me) {
    atomic {
        asleep[me] = true; awake--;
#ifndef WITHOUT_POLLER
        if :: poller == NOBODY -> poller = me :: else fi
#endif
    }
#ifndef WITHOUT_LAST_LOOK
    if :: me == OWNER && mail -> atomic { wake(me) } :: else fi;
#endif
end_asleep:
    do
    :: !asleep[me] -> get_up(); break
    :: atomic { asleep[me] && poller == me && awake && WANTS_HELP -> wake(me) }
    :: atomic { asleep[me] && poller == me && !awake -> poller = NOBODY };
#ifndef WITHOUT_LAST_LOOK
        if :: WANTS_HELP -> atomic { wake(me) } :: else fi
#endif
    od
}

/* tenure_acknowledge. */
inline acknowledge() {
    read = alerts;
#ifdef WITHOUT_CANCELLING
    held = holder != VISITED && holder != VACANT;
    if :: atomic { holder == VACANT -> drain(); holder = OWNER; held = true } :: else fi;
#else
    if
    :: holder == OWNER -> held = true
    :: else -> atomic {
        drain();
        held = holder != VISITED;
        if :: held -> holder = OWNER :: else fi
    }
    fi;
#endif
    if :: held -> seen = read :: else fi;
    read = 0
}

inline enter() {
    store_inside(true);
    if :: alerts == seen -> held = true :: else -> acknowledge() fi
}

inline hold() { do :: !held -> holder != VISITED; acknowledge() :: else -> break od }

active proctype owner() {
    byte read; bool held;
    store_inside(true);
    do
    ::  held = false; hold();
        do
        :: atomic { mail -> mail-- };
            touch(); store_inside(false);
            if
            :: blocked = true; end_blocked: false
            :: enter(); if :: held -> touch() :: else fi; store_inside(false) /* it sends */
            fi;
            enter(); hold(); touch()
        :: else -> break
        od;
        atomic { drain(); holder = VACANT };
        sleep(OWNER)
    od
}

active [OTHERS] proctype other() {
    byte me = _pid - 1;
    bool visiting;
    do
    ::  if
        :: atomic { mail && holder == VACANT -> holder = VISITED; visiting = true }
        :: atomic { mail && holder == OWNER -> holder = REVOKING + me };
#ifndef WITHOUT_ALERT
            atomic { alerts = (alerts == seen -> seen + 1 : alerts + 1) % 8 };
#endif
#ifndef WITHOUT_BARRIER
            atomic { drain() };
#endif
#ifndef WITHOUT_INSIDE_TEST
            visiting = !inside;
#else
            visiting = true;
#endif
            atomic {
                if
#ifdef WITHOUT_OWN_MARK
                :: holder >= REVOKING -> holder = (visiting -> VISITED : OWNER)
#else
                :: holder == REVOKING + me -> holder = (visiting -> VISITED : OWNER)
#endif
                :: else -> visiting = false
                fi
            }
        :: skip
        fi;
        if
        :: visiting -> touch(); mail = 0; visiting = false; holder = VACANT
        :: else
        fi;
        sleep(me)
    od
}

active proctype plain_thread() {
    byte n;
    for (n : 1 .. 2) {
        mail++;
#ifndef WITHOUT_WAKE
        if :: asleep[OWNER] -> atomic { wake(OWNER) } :: else fi
#endif
    }
    timeout;
    assert(!mail)
}
