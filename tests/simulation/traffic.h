/* What agents do. Tokens pass from one to the next for a number of hops, and at each hop the holder
 * may also send, ask, spawn, stop, watch, compute or wait. */
#ifndef SIMULATION_TRAFFIC_H
#define SIMULATION_TRAFFIC_H

#include "ledger.h"

/* Far more than preemptions add up to, and less than the reactor's period, which might rescue. */
#define PATIENCE UST_MS(250)

struct phase {
    unsigned circle;        /* tokens stay among this many neighbours, ... */
    unsigned strays_one_in; /* ... but for so many hops */
    unsigned notes_one_in;  /* hops at which the token's witness is sent a note first */
    unsigned extras_one_in;
    bool one_witness;    /* for all tokens */
    bool outlasts_waits; /* tokens go on while a handler waits, so that no thread falls idle */
    ust_duration work;
};

struct traffic {
    ust_system *system;
    uint32_t threads;
    unsigned residents; /* the first agents: actors that live until the shutdown */
    struct phase phase;
    unsigned receiving; /* agents that have a token or the like in hand, and may send more */
    unsigned waiting;   /* handlers on the pool: see waits.h */
    uint64_t random;
    bool closing;
};
extern struct traffic traffic;

unsigned below(uint64_t bound);
bool one_in(unsigned count);
/* From `least` to 2^doublings times that, each doubling as likely as the next. */
ust_duration some_time(ust_duration least, unsigned doublings);

/* NULL if there are enough. `options` gives what is special about it. */
struct agent *traffic_spawn(struct agent *parent, ust_actor_options options);
void traffic_start_token(struct agent *self, unsigned hops);
/* One deed of a plain thread. */
void traffic_act(struct agent *self, ust_inbox *inbox);
void traffic_receive(struct agent *self, const ust_message *message);
void traffic_dead_letter(void *context, ust_actor to, const ust_message *message);

#endif
