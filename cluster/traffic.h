/* What every part of the I/O thread needs to send and receive: subjects, subscriptions, barriers,
 * and the counts of what is sent and dropped. */
#ifndef CLUSTER_TRAFFIC_H
#define CLUSTER_TRAFFIC_H

#include "cluster/node.h"

/* Counts it, and logs it unless that kind was logged a moment ago. `what` names it. */
void traffic_drop(struct node_state *node, enum value drop, const char *what);
/* Counts a message as sent or dropped, by the status of its publication, and returns that. */
ust_status traffic_count(struct node_state *node, ust_status status, const char *what);
/* The next message that has been read, which lasts until the next call; or NULL. */
natsMsg *traffic_take(struct node_state *node, natsSubscription *subscription);
/* Drops it unless it is well formed, and of a kind from `first` to `last`. */
bool traffic_open_envelope(struct node_state *node, natsMsg *message, enum kind first,
                           enum kind last, struct envelope *envelope);

/* Whether a request that ends so has faulted, hung or lost its device. The cause may be the request
 * or its server. */
static inline bool means_sickness(ust_status status) {
    return status == UST_E_FAULT || status == UST_E_DEADLINE || status == UST_E_WORKER_LOST ||
           status == UST_E_DEVICE_FAILED || status == UST_E_TIMEOUT;
}

/* ---- Subjects. Each writes up to SUBJECT_SIZE bytes, and returns `into`. ---- */

const char *subject_of_export(const struct node_state *node, char *into, uint64_t incarnation,
                              uint32_t serial);
const char *subject_of_service(const struct node_state *node, char *into, const char *name);
/* The reply subject of a call's attempt; with a `mark` of '+', also of those that are joined to it;
 * or with '-', of anything else for a peer. */
const char *subject_of_reply(const struct node_state *node, char *into, char mark, uint64_t number);
/* What follows "P.`branch`.INC." in its subject. NULL if it came under another subject, as it does
 * from a JetStream consumer. Any thread. */
const char *subject_tail(const struct node_state *node, natsMsg *message, const char *branch);

/* Sends this to the node itself, and so counts nothing. */
void traffic_tell_node(struct node_state *node, uint64_t incarnation,
                       const struct envelope *envelope);

/* ---- Barriers. A node hears its own heartbeats. Once one is back, the server has acted on all
 * that was sent before it, and all that it had for this node by then has been read. ---- */

void traffic_beat_soon(struct node_state *node);
uint64_t barrier_raise(struct node_state *node);
/* It is also passed if the connection is lost. */
bool barrier_is_passed(const struct node_state *node, uint64_t barrier);

/* Whether callers have had time to hear what this node announced at `since`. A barrier says nothing
 * of what is on its way between two servers, so this waits for a lull in the mail, of which the
 * latest came at `arrived_at`. It gives up on callers that go on sending. */
bool traffic_has_paused(const struct node_state *node, ust_duration since, ust_duration arrived_at);

/* ---- Subscriptions ---- */

/* Moves it towards being open or not, and returns whether it has got there. One that closes still
 * gets all that the server has sent to it, so call this again after each read. */
bool subscription_steer(struct node_state *node, struct subscription *subscription, bool wanted,
                        const char *subject, const char *group);
natsMsg *subscription_take(struct node_state *node, const struct subscription *subscription);
/* For when its connection ends. */
void subscription_drop(struct subscription *subscription);

static inline bool subscription_is_closed(const struct subscription *subscription) {
    return !subscription->open && !subscription->closing;
}

#endif
