/* Telling a handle who serves its name, and when that changes. */
#ifndef CLUSTER_LISTING_H
#define CLUSTER_LISTING_H

#include "cluster/node.h"

/* As COMMAND_LIST. */
void listing_obey(struct node_state *node, const ust_message *message);
/* Answers the watchers whose service has changed, and drops those that have gone. */
void listing_review(struct node_state *node);
void listing_close(struct node_state *node);

#endif
