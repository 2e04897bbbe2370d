/* The nodes that have been heard, this one included, each with its latest heartbeat. */
#ifndef CLUSTER_PEERS_H
#define CLUSTER_PEERS_H

#include "cluster/node.h"

struct peer {
    struct node node;
    uint64_t incarnation;
    char name[TOKEN_SIZE];
    ust_duration beat_at, heard_at; /* its latest heartbeat; that, or a reply */
    /* When the latest mail was sent of which the server said that nobody is there. */
    ust_duration missing_at;
    ust_duration moving_until, pinged_at;
    /* It is taken for dead. One that has exports is kept until the server has let it go, since it
     * is in their queue groups until then. */
    bool is_silent;
    struct list servers; /* placement's */
    size_t size;
    unsigned char *offers;
};

struct peer *peers_find(const struct node_state *node, uint64_t incarnation);
/* It is silent at first. NULL without memory. */
struct peer *peers_add(struct node_state *node, uint64_t incarnation);
/* Once it has no servers. */
void peers_remove(struct node_state *node, struct peer *peer);
void peers_set_silent(struct node_state *node, struct peer *peer, bool is_silent);
/* Writes TOKEN_SIZE bytes at most: its name, also if it has lately gone, or else its id. */
const char *peers_name(const struct node_state *node, uint64_t incarnation, char *into);

static inline struct roll peer_roll(const struct peer *peer) {
    return (struct roll){peer->offers, peer->size ? peer->offers + peer->size : peer->offers};
}

/* By its serial if the target has one, and otherwise by name. */
bool peer_find_offer(const struct peer *peer, const struct target *target, struct offer *offer);

#endif
