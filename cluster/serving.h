/* Messages and requests from other nodes, from their arrival to their replies. */
#ifndef CLUSTER_SERVING_H
#define CLUSTER_SERVING_H

#include "cluster/exported.h"

/* Returns whether any was handed to an actor. */
bool serving_take_messages(struct node_state *node);
void serving_on_reply(struct node_state *node, const ust_message *reply);
/* For MSG_BLAME: logs where that request came from. */
void serving_on_blame(struct node_state *node, const struct blame_notice *notice);
/* Whether it owes an answer to a request that has this place in its line, or an earlier one. */
bool serving_owes_up_to(const struct exported *exported, uint64_t place);
/* Answers all that it owes with UST_E_SHUTDOWN, and takes those requests back from its actor. */
void serving_cut_short(struct node_state *node, struct exported *exported);

#endif
