/* A node's drain, for its end, for the end of a supervised incarnation, or for a shutdown.
 *
 *   NONE -> ANSWERING -> UNSUBSCRIBING -> DONE, and back to NONE at a restart
 *
 * ANSWERING: it says that it serves nothing, leaves its queue groups, refuses what is still placed
 * here as not started, and answers what it owes. UNSUBSCRIBING: it ends its own subscription, so
 * that from then on the NATS server does the refusing. It goes on making calls throughout. */
#ifndef CLUSTER_DRAIN_H
#define CLUSTER_DRAIN_H

#include "cluster/node.h"

/* Call it in each turn. Returns when it is due again. */
ust_duration drain_review(struct node_state *node);

#endif
