/* A node's time with one server after another: connecting, subscribing, losing the connection, and
 * moving off a server that has given notice.
 *
 * A move loses nothing. The node dials another server first, and listens for its replies on both.
 * It says that it is moving, so that callers hold its mail; waits for a lull; ends its
 * subscriptions and takes what was on its way to them; and hangs up once the old server has had all
 * that it sent. What it owes and awaits then goes through the new one. */
#ifndef CLUSTER_SESSION_H
#define CLUSTER_SESSION_H

#include "cluster/node.h"

/* Dials and subscribes. Blocks. */
ust_status session_connect(struct node_state *node, char *why);
/* Call it in each turn. It may dial, and so block. Returns when it is due again. */
ust_duration session_review(struct node_state *node);
void session_close(struct node_state *node);

#endif
