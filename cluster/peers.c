#include "cluster/peers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct peer *peers_find(const struct node_state *node, uint64_t incarnation) {
    LIST_EACH (peer, &node->peers.all, struct peer, node)
        if (peer->incarnation == incarnation)
            return peer;
    return NULL;
}

struct peer *peers_add(struct node_state *node, uint64_t incarnation) {
    struct peer *peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct peer){.incarnation = incarnation, .is_silent = true};
    list_prepend(&node->peers.all, &peer->node);
    node->peers.count++;
    return peer;
}

void peers_remove(struct node_state *node, struct peer *peer) {
    struct peers *peers = &node->peers;
    size_t place = peers->departed_count++ % DEPARTED_KEPT;
    peers->departed[place].incarnation = peer->incarnation;
    memcpy(peers->departed[place].name, peer->name, TOKEN_SIZE);
    peers_set_silent(node, peer, true);
    list_remove(&peers->all, &peer->node);
    peers->count--;
    free(peer->offers);
    free(peer);
}

void peers_set_silent(struct node_state *node, struct peer *peer, bool is_silent) {
    if (peer->is_silent == is_silent)
        return;
    peer->is_silent = is_silent;
    node->placement.has_news = true;
    if (peer->incarnation != node->incarnation)
        node_add(node, VALUE_PEERS, is_silent ? -1 : 1);
}

const char *peers_name(const struct node_state *node, uint64_t incarnation, char *into) {
    const struct peer *peer = peers_find(node, incarnation);
    if (peer)
        return memcpy(into, peer->name, TOKEN_SIZE);
    for (size_t i = 0; i < MIN(node->peers.departed_count, DEPARTED_KEPT); i++)
        if (node->peers.departed[i].incarnation == incarnation)
            return memcpy(into, node->peers.departed[i].name, TOKEN_SIZE);
    snprintf(into, TOKEN_SIZE, "%016" PRIx64, incarnation);
    return into;
}

bool peer_find_offer(const struct peer *peer, const struct target *target, struct offer *offer) {
    for (struct roll roll = peer_roll(peer); roll_read_offer(&roll, offer);)
        if (target->serial ? offer->serial == target->serial
                           : strcmp(offer->name, target->name) == 0)
            return true;
    return false;
}
