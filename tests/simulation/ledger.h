/* What has been sent and not yet received, and in which order it may be. The ledger is not
 * instrumented, so it adds no ordering of its own. A breach ends the run. */
#ifndef SIMULATION_LEDGER_H
#define SIMULATION_LEDGER_H

#include <understudy/understudy.h>

#include "base/list.h"

enum { MAX_AGENTS = 192, UNLISTED_AGENT = MAX_AGENTS - 1 /* an index for one that only sends */ };

enum agent_kind { POOL_ACTOR, PINNED_ACTOR, PLAIN_THREAD };

/* An actor, or a plain thread with its inbox. */
struct agent {
    unsigned index;
    enum agent_kind kind;
    ust_actor handle; /* zero until others may know it */
    uint32_t capacity;
    bool started, killed, ended, in_handler;
    uint32_t clock[MAX_AGENTS]; /* the latest entry of each agent that it has come to know of */
    struct list due;            /* the open entries for it, oldest first */

    bool shares_thread, waits;
    unsigned awaited_by;
    struct agent *watcher;
    struct entry *timer; /* its latest */
};

enum entry_kind {
    ENTRY_MESSAGE, /* a send or a request: handled or dead-lettered, once */
    ENTRY_ANSWER,  /* the rest lapse when their receiver ends */
    ENTRY_STOP,
    ENTRY_OUTCOME, /* of a request; from here on they have no place in the order */
    ENTRY_DOWN,
    ENTRY_TIMER
};

struct entry {
    struct node node;
    uint32_t id;
    enum entry_kind kind;
    struct agent *from, *to;
    bool open, accepted;
    uint32_t *clock;       /* the sender's, while open */
    uint32_t published_at; /* the first entry that came after it by way of shared memory, or 0 */
    ust_duration opened_at, deadline, period;
    ust_ticket ticket;
};

struct ledger {
    struct agent agents[MAX_AGENTS];
    unsigned agent_count;
    uint32_t entry_count, open_count;
    uint64_t closed_count;
};
extern struct ledger ledger;

/* NULL if there is no room. It knows what `parent`, which may be NULL, knows. */
struct agent *ledger_add_agent(enum agent_kind kind, const struct agent *parent);
void ledger_end_agent(struct agent *agent);

struct entry *ledger_entry(uint64_t id);
/* Before the call that sends it. */
struct entry *ledger_open(enum entry_kind kind, struct agent *from, struct agent *to);
/* After that call. Returns whether it was accepted. */
bool ledger_sent(struct entry *entry, ust_status status);
/* The sender tells everybody, through shared memory, that it has sent this. */
void ledger_publish(struct entry *entry);
void ledger_receive(struct agent *receiver, struct entry *entry);
void ledger_dead_letter(struct entry *entry);

/* Fails, listing the oldest open entries. */
_Noreturn void ledger_fail_stranded(const char *when);

#endif
