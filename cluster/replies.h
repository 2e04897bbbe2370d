/* Reading the replies to this node's calls.
 *
 * An attempt's number ends its reply subject, to which the server's "no responders" goes too. But
 * the client shows such a notice only to a listener, on a thread of its own, and a subject that is
 * new each time more than doubles the server's work. So nodes send real replies to one subject,
 * which the I/O thread reads itself. Requests that are joined have the subject of their first. */
#ifndef CLUSTER_REPLIES_H
#define CLUSTER_REPLIES_H

#include "cluster/node.h"

void replies_on_message(struct node_state *node, natsMsg *message);
/* The connection's listener, on the client's thread. Each message becomes a COMMAND_REPLY. */
void replies_relay(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                   void *node);
void replies_on_relayed(struct node_state *node, const struct relayed *relayed);

#endif
