#include "cluster/heartbeats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/calls.h"
#include "cluster/exported.h"
#include "cluster/placement.h"
#include "cluster/traffic.h"

#define LONGEST_MOVE UST_SECONDS(1)
#define DEAD_KEPT UST_SECONDS(600) /* longer than a server's own pings take to find it out */

enum { MOST_PEERS = 4096 };

struct watcher {
    struct node node;
    struct target target;
    ust_request request;
    ust_duration until;
};

static void answer(struct node_state *node, struct watcher *watcher, ust_status status,
                   const struct sighting *sighting) {
    ust_reply(node->system, watcher->request, status, sighting, sighting ? sizeof *sighting : 0);
    list_remove(&node->heartbeats.watchers, &watcher->node);
    free(watcher);
}

/* ---- This node's ---- */

static ust_status tell_all(struct node_state *node, const struct envelope *envelope) {
    char subject[SUBJECT_SIZE];
    snprintf(subject, sizeof subject, "%s.alive", node->cluster);
    ust_status status = connection_publish(node->connection, subject, NULL, envelope);
    if (status == UST_E_LIMIT)
        traffic_drop(node, DROP_TOO_LARGE, subject);
    return status;
}

unsigned char *heartbeats_write_roll(const struct node_state *node, unsigned char *into) {
    into = roll_write_name(into, node->name);
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        if (exported->state != EXPORT_ENDED)
            into = roll_write_offer(into, &exported->offer);
    return into;
}

void heartbeats_send(struct node_state *node) {
    struct heartbeats *own = &node->heartbeats;
    unsigned char roll[LARGEST_ROLL];
    struct envelope heartbeat = {.kind = KIND_HEARTBEAT,
                                 .code = own->flags | (node->session.move ? HEARTBEAT_MOVING : 0),
                                 .stamp = node->incarnation,
                                 .payload = roll,
                                 .size = (size_t)(heartbeats_write_roll(node, roll) - roll)};
    if (own->end == END_UNTOLD && !tell_all(node, &heartbeat)) {
        own->sent++;
        own->flags = 0;
    }
    own->sent_at = node->now;
    own->due = node->now + node->silence / BEATS_PER_SILENCE;
    LIST_EACH (watcher, &own->watchers, struct watcher, node)
        if (node->now >= watcher->until)
            answer(node, watcher, UST_E_TIMEOUT, NULL);
}

void heartbeats_tell_end(struct node_state *node, uint32_t serial, ust_status reason) {
    unsigned char payload[SERIAL_SIZE];
    serial_write(payload, serial);
    tell_all(node, &(struct envelope){.kind = KIND_ENDED,
                                      .code = reason == UST_EXIT ? UST_OK : reason,
                                      .stamp = node->incarnation,
                                      .payload = payload,
                                      .size = sizeof payload});
    if (!serial)
        node->heartbeats.end = END_TOLD;
    traffic_beat_soon(node);
}

/* ---- Peers ---- */

static void forget(struct node_state *node, struct peer *peer) {
    peer->size = 0;
    placement_update(node, peer);
    peers_remove(node, peer);
}

/* A little less than the silence, which thus also covers the time that its last words took. */
static ust_duration silent_at(const struct node_state *node, const struct peer *peer) {
    return peer->heard_at + node->silence - node->silence / BEATS_PER_SILENCE / 2;
}

static ust_duration overdue_at(const struct node_state *node, const struct peer *peer) {
    return peer->heard_at + node->silence / 2;
}

static void hear(struct node_state *node, struct peer *peer) {
    peer->heard_at = node->now;
    peers_set_silent(node, peer, false);
    node->peers.check_at = MIN(node->peers.check_at, overdue_at(node, peer));
}

static void take_for_dead(struct node_state *node, struct peer *peer) {
    if (!list_empty(&peer->servers) && node_is_up(node))
        ust_log(node->system, UST_LOG_WARNING, "node %s takes node %s for dead: nothing is heard",
                node->name, peer->name);
    peers_set_silent(node, peer, true);
    calls_on_loss(node, peer->incarnation);
}

/* A server whose heartbeat is overdue is sent a request for no export, which a node of any release
 * refuses. So it is not lost if it only beats more slowly, and the NATS server says when it has let
 * a frozen one go. */
void heartbeats_check_peers(struct node_state *node) {
    ust_duration period = node->silence / BEATS_PER_SILENCE, next = UST_FOREVER;
    LIST_EACH (peer, &node->peers.all, struct peer, node) {
        if (!peer->is_silent && node->now >= silent_at(node, peer))
            take_for_dead(node, peer);
        if (peer->is_silent && (!peer->size || peer->missing_at >= peer->beat_at ||
                                node->now - peer->heard_at >= DEAD_KEPT)) {
            forget(node, peer);
            continue;
        }
        ust_duration ping_at = MAX(overdue_at(node, peer), peer->pinged_at + period);
        if (node->now >= ping_at) {
            if (!list_empty(&peer->servers) && node->placement.access == ACCESS_GRANTED)
                traffic_tell_node(node, peer->incarnation,
                                  &(struct envelope){.kind = KIND_REQUEST});
            ping_at = (peer->pinged_at = node->now) + period;
        }
        next = MIN(next, peer->is_silent ? ping_at : MIN(ping_at, silent_at(node, peer)));
    }
    node->peers.check_at = MAX(next, node->now + period / 8);
}

void heartbeats_on_response(struct node_state *node, uint64_t incarnation, bool is_there) {
    struct peer *peer = peers_find(node, incarnation);
    if (incarnation == node->incarnation)
        node->placement.access = ACCESS_GRANTED;
    if (peer && is_there)
        hear(node, peer);
    else if (peer)
        placement_note_missing(node, peer, node->now);
    if (peer && peer->is_silent)
        node->peers.check_at = node->now;
}

/* A heartbeat that lacks what was offered means that the notice of its end was lost. */
static void show(struct node_state *node, struct watcher *watcher, const struct peer *peer) {
    const struct target *target = &watcher->target;
    struct offer offer;
    if (target->incarnation ? target->incarnation != peer->incarnation
                            : strcmp(target->node, peer->name) != 0)
        return;
    if (peer_find_offer(peer, target, &offer))
        answer(node, watcher, UST_OK,
               &(struct sighting){.incarnation = peer->incarnation, .serial = offer.serial});
    else if (target->incarnation)
        answer(node, watcher, UST_OK, &(struct sighting){.has_ended = true, .reason = UST_E_DEAD});
}

static bool read_roll(struct node_state *node, struct peer *peer, struct roll roll) {
    roll_read_name(&roll, peer->name);
    size_t size = (size_t)(roll.end - roll.at);
    if (size == peer->size && (!size || memcmp(peer->offers, roll.at, size) == 0))
        return true;
    unsigned char *offers = realloc(peer->offers, size + 1);
    if (!offers)
        return false;
    peer->offers = memcpy(offers, roll.at, peer->size = size);
    placement_update(node, peer);
    return true;
}

static void on_heartbeat(struct node_state *node, const struct envelope *heartbeat) {
    struct peers *peers = &node->peers;
    bool is_own = heartbeat->stamp == node->incarnation;
    node->heartbeats.echoed += is_own && node->heartbeats.echoed < node->heartbeats.sent;
    struct peer *peer = peers_find(node, heartbeat->stamp);
    if (!peer && peers->count > MOST_PEERS)
        forget(node, OWNER(peers->all.last, struct peer, node));
    if ((!peer && !(peer = peers_add(node, heartbeat->stamp))) ||
        !read_roll(node, peer,
                   (struct roll){heartbeat->payload, heartbeat->payload + heartbeat->size}))
        return;
    list_remove(&peers->all, &peer->node);
    list_prepend(&peers->all, &peer->node);
    node->placement.has_news |= !peer_is_present(peer);
    peer->beat_at = node->now;
    hear(node, peer);
    peer->moving_until = heartbeat->code & HEARTBEAT_MOVING ? node->now + LONGEST_MOVE : 0;
    peers->moving_until = MAX(peers->moving_until, peer->moving_until);
    if (heartbeat->code & HEARTBEAT_IS_NEW && !is_own)
        traffic_beat_soon(node);
    if (heartbeat->code & HEARTBEAT_AFTER_LOSS && !is_own && !list_empty(&peer->servers))
        calls_on_return(node, peer->incarnation);
    LIST_EACH (watcher, &node->heartbeats.watchers, struct watcher, node)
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
    struct heartbeats *own = &node->heartbeats;
    struct ending *ending = &own->endings[own->ending_count++ % ENDINGS_KEPT];
    *ending =
        (struct ending){notice->stamp, serial_read(notice->payload), (ust_status)notice->code};
    struct peer *peer = peers_find(node, ending->incarnation);
    if (peer && !ending->serial) {
        if (!list_empty(&peer->servers))
            calls_on_loss(node, peer->incarnation);
        forget(node, peer);
    } else if (peer) {
        LIST_EACH (server, &peer->servers, struct server, of_peer)
            if (server->offer.serial == ending->serial)
                server->offer.serving = server->offer.sick = false;
    }
    if (ending->incarnation == node->incarnation && !ending->serial && own->end == END_TOLD)
        own->end = END_ECHOED;
    LIST_EACH (watcher, &own->watchers, struct watcher, node)
        show_ending(node, watcher, ending);
}

void heartbeats_on_message(struct node_state *node, natsMsg *message) {
    struct envelope envelope;
    if (!traffic_open_envelope(node, message, KIND_HEARTBEAT, KIND_ENDED, &envelope))
        return;
    if (envelope.kind == KIND_HEARTBEAT)
        on_heartbeat(node, &envelope);
    else
        on_ended(node, &envelope);
}

/* A first sighting is a fresh one, as the last heartbeat may be of a node that has since died. */
void heartbeats_watch(struct node_state *node, const ust_message *command) {
    struct heartbeats *own = &node->heartbeats;
    const struct target *target = command->data;
    struct watcher *watcher = malloc(sizeof *watcher);
    if (!watcher) {
        ust_reply(node->system, command->request, UST_E_NO_MEMORY, NULL, 0);
        return;
    }
    *watcher = (struct watcher){
        .target = *target, .request = command->request, .until = command->deadline};
    list_append(&own->watchers, &watcher->node);
    if (!target->incarnation) {
        own->flags |= HEARTBEAT_IS_NEW;
        traffic_beat_soon(node);
    }
    for (size_t i = own->ending_count - MIN(own->ending_count, ENDINGS_KEPT); i < own->ending_count;
         i++)
        if (show_ending(node, watcher, &own->endings[i % ENDINGS_KEPT]))
            return;
}

void heartbeats_close(struct node_state *node) {
    LIST_EACH (peer, &node->peers.all, struct peer, node)
        forget(node, peer);
    LIST_EACH (watcher, &node->heartbeats.watchers, struct watcher, node)
        answer(node, watcher, UST_E_SHUTDOWN, NULL);
}
