/* Causal order across batches and migrations: mailbox/intake.c, and route.c, collect.c and
 * migration.c of actor/scheduler.
 *
 * A baton makes the chain of causes. Whoever has it sends the next number to one actor, the target,
 * and passes the baton on: in a message to an actor that stays on another home, or to or from a
 * plain thread through shared memory. The numbers must reach the target's mailbox in order, and all
 * of them, while the target moves. Each -DWITHOUT_ switch removes one step. */
#ifndef HOMES
#define HOMES 2
#endif
#ifndef NUMBERS
#define NUMBERS 2
#endif
#ifndef MOVES
#define MOVES 1
#endif
#ifndef PLAIN
#define PLAIN 1 /* whether a plain thread takes part */
#endif

#define NODES 4   /* in an intake at once */
#define ENTRIES 2 /* in a batch */
#define BATON 9
#define NOBODY 255
#define THE_PLAIN_THREAD HOMES

/* A batch, or a single message as a closed batch of one. */
typedef Node { byte entry[ENTRIES]; byte length; byte consumed; bool closed }
typedef Home {
    Node node[NODES]; byte pushed; /* the intake, oldest first */
    byte alerts; bool locked; bool arrival;
    byte early[NUMBERS]; byte early_count
}

Home home[HOMES];
byte where; bool in_transit; /* the target's word */
byte baton = NOBODY;
byte sent, received, moves_left = MOVES;
bool may_open_early = true;

inline to_mailbox(number) { assert(number == received + 1); received++ }

inline dispatch(entry) {
    if
    :: entry == BATON -> baton = me
    :: else ->
        if
#ifndef WITHOUT_EARLY_LIST
        :: where == me && in_transit ->
            home[me].early[home[me].early_count] = entry; home[me].early_count++
#endif
        :: else -> to_mailbox(entry)
        fi
    fi
}

inline close_batch(to) {
    if
    :: open[to] -> home[to].node[open[to] - 1].closed = true; open[to] = 0; opened_at[to] = 0
    :: else
    fi
}

inline close_all() { atomic { for (i : 0 .. HOMES - 1) { close_batch(i) }; i = 0 } }

inline open_batch(to) {
    atomic {
        close_batch(to);
        home[to].pushed++; open[to] = home[to].pushed; opened_at[to] = home[to].alerts
    }
}

#ifdef WITHOUT_ALERT_TEST
#define HAS_ROOM(to) (open[to] && home[to].node[open[to] - 1].length < ENTRIES)
#else
#define HAS_ROOM(to) (open[to] && home[to].node[open[to] - 1].length < ENTRIES && \
                      opened_at[to] == home[to].alerts)
#endif

inline append(to, number) {
    atomic {
        home[to].node[open[to] - 1].entry[home[to].node[open[to] - 1].length] = number;
        home[to].node[open[to] - 1].length++
    }
}

inline collect() {
#ifndef WITHOUT_CLOSING
    close_all();
#endif
    atomic {
        seen = home[me].alerts;
        if
        :: home[me].arrival ->
            home[me].arrival = false; in_transit = false;
            for (i : 1 .. home[me].early_count) {
                to_mailbox(home[me].early[i - 1]); home[me].early[i - 1] = 0
            }
            home[me].early_count = 0
        :: else
        fi;
        taken = home[me].pushed; i = 0
    }
    do
    :: atomic {
        i < taken ->
        finished[i] = home[me].node[i].closed;
#ifdef WITHOUT_OPEN_BATCHES
#define MAY_READ finished[i]
#else
#define MAY_READ true
#endif
        do
        :: MAY_READ && home[me].node[i].consumed < home[me].node[i].length ->
            j = home[me].node[i].entry[home[me].node[i].consumed];
            home[me].node[i].consumed++;
            dispatch(j)
        :: else -> break
        od;
        j = 0; i++
    }
    :: else -> i = 0; break
    od
}

inline send(number, fixed) {
#ifndef WITHOUT_COLLECTING_FIRST
    if :: seen != home[me].alerts -> collect() :: else fi;
#endif
    do
    ::  to = (fixed == NOBODY -> where : fixed);
        if
        :: to == me -> atomic { dispatch(number) }; break
        :: to != me && HAS_ROOM(to) -> append(to, number); break
        :: else ->
            open_batch(to);
#ifdef WITHOUT_SECOND_READ
            append(to, number); break
#endif
        fi
    od;
    to = 0
}

#define IS_PAST(n) ((n < 1 || finished[0]) && (n < 2 || finished[1]) && \
                    (n < 3 || finished[2]) && (n < 4 || finished[3]))

proctype thread(byte me) {
    byte open[HOMES], opened_at[HOMES], seen, taken, i, j, to, peer, mark;
    bool finished[NODES], departing;
end:
    do
    :: atomic { baton == me && sent < NUMBERS -> sent++; baton = NOBODY };
        send(sent, NOBODY);
        if
        :: sent == NUMBERS
        :: else ->
            if
            :: baton = me
            :: PLAIN -> baton = THE_PLAIN_THREAD
            :: atomic { select (peer : 1 .. HOMES - 1) }; send(BATON, ((me + peer) % HOMES)); peer = 0
            fi
        fi
    :: atomic { /* other traffic has left a batch open */
        may_open_early -> may_open_early = false;
        select (peer : 1 .. HOMES - 1); open_batch(((me + peer) % HOMES)); peer = 0
    }
    :: atomic { open[0] || open[1] || open[HOMES - 1] -> close_all() }
    :: seen != home[me].alerts || !IS_PAST(home[me].pushed) -> collect()
    :: atomic {
        where == me && !in_transit && moves_left -> moves_left--;
        select (peer : 1 .. HOMES - 1); where = (me + peer) % HOMES; in_transit = true; peer = 0
    };
#ifndef WITHOUT_LOCK
        !home[me].locked;
#endif
        collect(); mark = taken; departing = true
#ifdef WITHOUT_WAITING
    :: atomic { departing ->
#else
    :: atomic { departing && IS_PAST(mark) ->
#endif
        departing = false; mark = 0; home[where].arrival = true; home[where].alerts++
    }
    od
}

proctype plain_thread() {
    byte to;
end:
    do
    :: atomic { baton == THE_PLAIN_THREAD && sent < NUMBERS -> sent++; baton = NOBODY };
        do
        ::  to = where;
            home[to].locked = true;
            if :: where == to -> break :: else -> home[to].locked = false fi
        od;
        atomic {
            home[to].node[home[to].pushed].entry[0] = sent;
            home[to].node[home[to].pushed].length = 1;
            home[to].node[home[to].pushed].closed = true;
            home[to].pushed++; home[to].locked = false
        };
        home[to].alerts++;
        atomic { select (to : 0 .. HOMES); baton = to; to = 0 }
    od
}

init {
    atomic {
        byte n;
        for (n : 0 .. HOMES - 1) { run thread(n) }
        run plain_thread();
        select (n : 0 .. HOMES - 1 + PLAIN); baton = n
    }
    timeout;
    assert(received == NUMBERS)
}
