/* A call, and whether and when it is tried again: its backoff, its service's budget, and outages.
 */
#ifndef CLUSTER_RETRY_H
#define CLUSTER_RETRY_H

#include "cluster/placement.h"

struct call {
    struct node node;
    uint64_t key;
    uint64_t parcel; /* if its first sending was joined, the number of the first in its message */
    uint32_t slot;
    enum {
        CALL_SENT,   /* until `due`, when its latest attempt has had its time */
        CALL_PAUSED, /* until `due`, when it is tried again */
        CALL_HELD    /* the same, for an attempt that has been taken back */
    } state;
    ust_duration began_at, due;
    ust_duration heeded_until; /* the deadline that its latest attempt carried */
    uint32_t made, redirects;
    uint32_t denied;    /* turns that it has missed for want of budget */
    ust_status refusal; /* of its latest attempt, if the next needs the budget */
    bool has_paid;      /* for its latest attempt */
    uint8_t sendings;
    struct service *service;
    const struct post *post; /* which follows the attempts */
    struct attempt attempts[];
};

/* Whether it has an attempt left, and time for it. */
bool retry_is_left(const struct node_state *node, const struct call *call);
/* The pause after its latest attempt has failed. */
ust_duration retry_backoff(struct node_state *node, const struct call *call);

/* Each new call adds to the budget. */
void retry_earn(struct call *call);
/* Takes one from the budget, if it has one. */
bool retry_spend(struct node_state *node, struct call *call);
/* Whether to make the next attempt, though the latest has merely had no answer. It may spend. */
bool retry_may_pass_over(struct node_state *node, struct call *call);

/* Whether this node has only just got a connection again. */
bool retry_is_after_outage(const struct node_state *node);
/* Whether an attempt that has reached nobody is taken back, and the pause before the next. */
bool retry_waits_out_outage(const struct node_state *node, const struct call *call);
ust_duration retry_pause_in_outage(struct node_state *node);

#endif
