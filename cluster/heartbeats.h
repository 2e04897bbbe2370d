/* Heartbeats: this node's, those of others, and who waits for the next. A watcher keeps its own
 * time, so it hears of a silence even while the I/O thread is dialling. */
#ifndef CLUSTER_HEARTBEATS_H
#define CLUSTER_HEARTBEATS_H

#include "cluster/node.h"

/* Writes up to LARGEST_ROLL bytes, and returns their end. */
unsigned char *heartbeats_write_roll(const struct node_state *node, unsigned char *into);
void heartbeats_send(struct node_state *node);
/* A `serial` of 0 is the whole node. */
void heartbeats_tell_end(struct node_state *node, uint32_t serial, ust_status reason);

void heartbeats_on_message(struct node_state *node, natsMsg *message);
/* To what was sent to that node outside a call: its own, or the server's that it is not there. */
void heartbeats_on_response(struct node_state *node, uint64_t incarnation, bool is_there);
/* Takes those for dead that have been silent for too long. Due at `peers.check_at`. */
void heartbeats_check_peers(struct node_state *node);

/* As COMMAND_WATCH. */
void heartbeats_watch(struct node_state *node, const ust_message *command);
void heartbeats_close(struct node_state *node);

#endif
