/* Whether an export is sick. Requests that fail only raise the question, since a client can send
 * any number that are bad. A probe, which is known to be good, answers it. */
#ifndef CLUSTER_PROBE_H
#define CLUSTER_PROBE_H

#include "cluster/exported.h"

/* A probe's tag is odd, and that of a request is an address. */
static inline bool tag_is_probe(uint64_t tag) {
    return tag & 1;
}

/* Call it before a request is counted as owed. */
void probe_note_request(struct node_state *node, struct exported *exported);
void probe_note_end(struct node_state *node, struct exported *exported, ust_status status);
void probe_on_reply(struct node_state *node, const ust_message *reply);
/* Sends one if it is due, and returns when to look again. */
ust_duration probe_review(struct node_state *node, struct exported *exported);
/* Gives up the one that is out, and forgets what is known. */
void probe_reset(struct node_state *node, struct exported *exported);

#endif
