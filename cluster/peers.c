/* Heartbeats: this node's, the latest of each other's, and who waits for the next. A watcher keeps
 * its own time, so it hears of a silence even while the I/O thread is dialling. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/node.h"

#define SHORTEST_BEAT UST_MS(2)

enum { MOST_PEERS = 4096 };

struct peer {
    struct node node; /* the one heard last is first */
    uint64_t incarnation;
    ust_duration heard_at;
    char name[TOKEN_SIZE];
    size_t size;
    unsigned char offers[];
};

struct watcher {
    struct node node;
    struct target target;
    ust_request request;
    ust_duration until;
    ust_status lapse;
};

static void tell_all(struct node_state *node, const struct envelope *envelope) {
    char subject[SUBJECT_SIZE];
    snprintf(subject, sizeof subject, "%s.alive", node->cluster);
    if (connection_publish(&node->connection, subject, NULL, envelope) == UST_E_LIMIT)
        io_drop(node, DROP_TOO_LARGE, subject);
}

static void answer(struct node_state *node, struct watcher *watcher, ust_status status,
                   const struct sighting *sighting) {
    ust_reply(node->system, watcher->request, status, sighting, sighting ? sizeof *sighting : 0);
    list_remove(&node->watchers, &watcher->node);
    free(watcher);
}

static void forget(struct node_state *node, struct peer *peer) {
    node->peer_count -= peer->incarnation != node->incarnation;
    list_remove(&node->peers, &peer->node);
    free(peer);
}

void peers_beat(struct node_state *node) {
    unsigned char roll[LARGEST_ROLL];
    unsigned char *end = exports_write_offers(node, roll_write_name(roll, node->name));
    if (node->end == END_UNTOLD)
        tell_all(node, &(struct envelope){KIND_HEARTBEAT, node->is_new ? HEARTBEAT_IS_NEW : 0,
                                          node->incarnation, roll, (size_t)(end - roll), 0, 0});
    node->is_new = false;
    node->beaten_at = node->now;
    node->beat_at = node->now + node->silence / BEATS_PER_SILENCE;
    LIST_EACH (peer, &node->peers, struct peer, node)
        if (node->now - peer->heard_at >= node->silence)
            forget(node, peer);
    LIST_EACH (watcher, &node->watchers, struct watcher, node)
        if (node->now >= watcher->until)
            answer(node, watcher, watcher->lapse, NULL);
}

void peers_beat_soon(struct node_state *node) {
    node->beat_at = MIN(node->beat_at, node->beaten_at + SHORTEST_BEAT);
}

void peers_tell_end(struct node_state *node, uint32_t serial, ust_status reason) {
    unsigned char payload[SERIAL_SIZE];
    serial_write(payload, serial);
    tell_all(node, &(struct envelope){KIND_ENDED, reason == UST_EXIT ? UST_OK : reason,
                                      node->incarnation, payload, sizeof payload, 0, 0});
    if (!serial)
        node->end = END_TOLD;
    peers_beat_soon(node);
}

/* By its serial if the target has one, and otherwise by name. */
static bool find_offer(const struct peer *peer, const struct target *target, struct offer *offer) {
    for (struct roll roll = {peer->offers, peer->offers + peer->size};
         roll_read_offer(&roll, offer);)
        if (target->serial ? offer->serial == target->serial
                           : strcmp(offer->name, target->name) == 0)
            return true;
    return false;
}

/* A heartbeat that lacks what was offered means that the notice of its end was lost. This node's
 * own may be older than the export. */
static void show(struct node_state *node, struct watcher *watcher, const struct peer *peer) {
    const struct target *target = &watcher->target;
    struct offer offer;
    if (target->incarnation ? target->incarnation != peer->incarnation
                            : strcmp(target->node, peer->name) != 0)
        return;
    if (find_offer(peer, target, &offer))
        answer(node, watcher, UST_OK,
               &(struct sighting){.incarnation = peer->incarnation, .serial = offer.serial});
    else if (target->incarnation && target->node[0])
        answer(node, watcher, UST_OK, &(struct sighting){.has_ended = true, .reason = UST_E_DEAD});
}

static struct peer *find_peer(const struct node_state *node, uint64_t incarnation) {
    LIST_EACH (peer, &node->peers, struct peer, node)
        if (peer->incarnation == incarnation)
            return peer;
    return NULL;
}

static void on_heartbeat(struct node_state *node, const struct envelope *heartbeat) {
    struct peer *old = find_peer(node, heartbeat->stamp);
    struct peer *peer = malloc(sizeof *peer + heartbeat->size);
    if (!peer)
        return;
    if (!old && node->peer_count >= MOST_PEERS)
        old = OWNER(node->peers.last, struct peer, node);
    struct roll roll = {heartbeat->payload, heartbeat->payload + heartbeat->size};
    roll_read_name(&roll, peer->name);
    peer->incarnation = heartbeat->stamp;
    peer->heard_at = node->now;
    peer->size = (size_t)(roll.end - roll.at);
    memcpy(peer->offers, roll.at, peer->size);
    list_prepend(&node->peers, &peer->node);
    if (old)
        forget(node, old);
    node->peer_count += peer->incarnation != node->incarnation;
    if (heartbeat->code & HEARTBEAT_IS_NEW && peer->incarnation != node->incarnation)
        peers_beat_soon(node);
    LIST_EACH (watcher, &node->watchers, struct watcher, node)
        show(node, watcher, peer);
}

/* Returns whether it was the end of what the watcher waits for. */
static bool show_ending(struct node_state *node, struct watcher *watcher,
                        const struct ending *ending) {
    if (watcher->target.incarnation != ending->incarnation ||
        (ending->serial && watcher->target.serial != ending->serial))
        return false;
    answer(node, watcher, UST_OK, &(struct sighting){.has_ended = true, .reason = ending->reason});
    return true;
}

/* It is kept for proxies that have just been answered, and have yet to ask again. */
static void on_ended(struct node_state *node, const struct envelope *notice) {
    struct ending *ending = &node->endings[node->ending_count++ % ENDINGS_KEPT];
    *ending =
        (struct ending){notice->stamp, serial_read(notice->payload), (ust_status)notice->code};
    struct peer *peer = find_peer(node, ending->incarnation);
    if (peer && !ending->serial)
        forget(node, peer);
    if (ending->incarnation == node->incarnation && !ending->serial && node->end == END_TOLD)
        node->end = END_ECHOED;
    LIST_EACH (watcher, &node->watchers, struct watcher, node)
        show_ending(node, watcher, ending);
}

void peers_on_message(struct node_state *node, natsMsg *message) {
    struct envelope envelope;
    if (!io_open_envelope(node, message, KIND_HEARTBEAT, KIND_ENDED, &envelope))
        return;
    if (envelope.kind == KIND_HEARTBEAT)
        on_heartbeat(node, &envelope);
    else
        on_ended(node, &envelope);
}

/* A first sighting is a fresh one, as the last heartbeat may be of a node that has since died. */
void peers_watch(struct node_state *node, const struct target *target, ust_request request,
                 ust_duration until, ust_status lapse) {
    struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher) {
        ust_reply(node->system, request, lapse ? UST_E_NO_MEMORY : UST_OK, NULL, 0);
        return;
    }
    *watcher =
        (struct watcher){.target = *target, .request = request, .until = until, .lapse = lapse};
    list_append(&node->watchers, &watcher->node);
    if (!target->incarnation) {
        node->is_new = true;
        peers_beat_soon(node);
    }
    for (size_t i = node->ending_count - MIN(node->ending_count, ENDINGS_KEPT);
         i < node->ending_count; i++)
        if (show_ending(node, watcher, &node->endings[i % ENDINGS_KEPT]))
            return;
}

bool peers_choose(const struct node_state *node, struct target *target, const uint64_t *tried,
                  size_t count) {
    LIST_EACH (peer, &node->peers, struct peer, node) {
        struct offer offer;
        size_t i = 0;
        while (i < count && tried[i] != peer->incarnation)
            i++;
        if (i == count && find_offer(peer, target, &offer) && offer.serving) {
            target->incarnation = peer->incarnation;
            target->serial = offer.serial;
            return true;
        }
    }
    return false;
}

void peers_close(struct node_state *node) {
    LIST_EACH (peer, &node->peers, struct peer, node)
        forget(node, peer);
    LIST_EACH (watcher, &node->watchers, struct watcher, node)
        answer(node, watcher, UST_E_SHUTDOWN, NULL);
}
