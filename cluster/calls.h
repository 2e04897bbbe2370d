/* Messages and requests on their way to other nodes. A call is a request, from its post to its one
 * reply. */
#ifndef CLUSTER_CALLS_H
#define CLUSTER_CALLS_H

#include "cluster/node.h"

/* Returns false if it has to wait a moment, and all that is behind it. */
bool calls_post(struct node_state *node, const struct post *post);
/* For one that the node has left without sending. */
void calls_abandon(struct node_state *node, const struct post *post);
/* A `reply` with no kind is the NATS server's: nobody is there, or the answer is too large. */
void calls_conclude(struct node_state *node, uint64_t number, const struct envelope *reply);
/* Nobody was there for the requests that were joined to the one of this number, which is not 0. */
void calls_on_unreached(struct node_state *node, uint64_t parcel);
/* What was on its way to or from that node, or with 0 any node, will not arrive. */
void calls_on_loss(struct node_state *node, uint64_t incarnation);
/* That node is back after a loss of its connection. */
void calls_on_return(struct node_state *node, uint64_t incarnation);
/* Makes the attempts that are due, and ends the calls that nobody waits for. */
void calls_sweep(struct node_state *node);
/* Ends them all with UST_E_SHUTDOWN. */
void calls_end_all(struct node_state *node);

#endif
