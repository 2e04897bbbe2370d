#include "cluster/placement.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "cluster/traffic.h"

#define ROLL_CALL UST_MS(10)        /* for the others' heartbeats, on a new connection */
#define ACCESS_CHECK UST_SECONDS(1) /* at most */
#define STREAM_GAP UST_MS(100)      /* that ends a stream of plain messages */
#define LOAD_LASTS UST_MS(100)      /* for that long, a server's word on it is believed */
#define FIRST_EJECTION UST_MS(500)
#define SERVICE_KEPT UST_SECONDS(600)

enum {
    CHOICES = 3,       /* the least loaded of all would draw every caller at once */
    REFUSAL_LOAD = 16, /* added for a server that is quick only because it refuses */
    SICK_RUN = 5,
    MOST_DOUBLINGS = 5
};

/* ---- Services and their servers ---- */

static struct list *bucket_of(struct node_state *node, const char *name) {
    uint32_t hash = 0;
    for (; *name; name++)
        hash = hash * 31 + (unsigned char)*name;
    return &node->placement.services[hash % SERVICE_BUCKETS];
}

static struct service *find_service(struct node_state *node, const char *name) {
    const struct list *bucket = bucket_of(node, name);
    LIST_EACH (service, bucket, struct service, node)
        if (strcmp(service->name, name) == 0)
            return service;
    return NULL;
}

/* Without the memory, the others get its share. */
static void add_server(const struct node_state *node, struct service *service, struct peer *peer,
                       const struct offer *offer) {
    if (service->count == service->room) {
        size_t room = MAX(2 * service->room, 4);
        struct server **servers = reallocarray(service->servers, room, sizeof(struct server *));
        if (!servers)
            return;
        service->servers = servers;
        service->room = room;
    }
    struct server *server = malloc(sizeof *server);
    if (!server)
        return;
    *server = (struct server){.peer = peer,
                              .service = service,
                              .place = service->count,
                              .offer = *offer,
                              .is_offered = true};
    subject_of_export(node, server->subject, peer->incarnation, offer->serial);
    service->servers[service->count++] = server;
    list_append(&peer->servers, &server->of_peer);
}

static void remove_server(struct server *server) {
    struct service *service = server->service;
    struct server *last = service->servers[--service->count];
    service->servers[last->place = server->place] = last;
    list_remove(&server->peer->servers, &server->of_peer);
    server->peer = NULL;
    if (!server->open)
        free(server);
}

struct service *placement_service(struct node_state *node, const char *name) {
    struct service *service = find_service(node, name);
    if (!service && (service = calloc(1, sizeof *service))) {
        struct target target = {0};
        struct offer offer;
        stpcpy(service->name, name);
        stpcpy(target.name, name);
        list_append(bucket_of(node, name), &service->node);
        LIST_EACH (peer, &node->peers.all, struct peer, node)
            if (peer_find_offer(peer, &target, &offer))
                add_server(node, service, peer, &offer);
    }
    if (service)
        service->used_at = node->now;
    return service;
}

static struct server *find_server(const struct peer *peer, const struct service *service,
                                  uint32_t serial) {
    LIST_EACH (server, &peer->servers, struct server, of_peer)
        if (server->service == service && server->offer.serial == serial)
            return server;
    return NULL;
}

void placement_update(struct node_state *node, struct peer *peer) {
    struct offer offer;
    LIST_EACH (server, &peer->servers, struct server, of_peer)
        server->is_offered = false;
    for (struct roll roll = peer_roll(peer); roll_read_offer(&roll, &offer);) {
        struct service *service = find_service(node, offer.name);
        struct server *server = service ? find_server(peer, service, offer.serial) : NULL;
        if (server) {
            server->offer = offer;
            server->is_offered = true;
        } else if (service) {
            add_server(node, service, peer, &offer);
        }
    }
    LIST_EACH (server, &peer->servers, struct server, of_peer)
        if (!server->is_offered)
            remove_server(server);
    node->placement.has_news = true;
}

void placement_forget(struct node_state *node, bool all) {
    for (size_t i = 0; i < SERVICE_BUCKETS; i++) {
        LIST_EACH (service, &node->placement.services[i], struct service, node) {
            if (!all && (service->users || node->now - service->used_at < SERVICE_KEPT))
                continue;
            while (service->count)
                remove_server(service->servers[service->count - 1]);
            list_remove(&node->placement.services[i], &service->node);
            free(service->servers);
            free(service);
        }
    }
}

/* ---- Choosing ---- */

static bool takes_share(const struct server *server) {
    return (server->offer.serving || server->offer.sick) && peer_is_present(server->peer) &&
           server->refused_at < server->peer->beat_at;
}

static bool is_moving(const struct node_state *node, const struct peer *peer) {
    return node->now < peer->moving_until;
}

static bool awaits_mover(const struct node_state *node, const struct service *service,
                         const struct target *target) {
    if (target->incarnation) {
        const struct peer *peer = peers_find(node, target->incarnation);
        return peer && is_moving(node, peer);
    }
    bool any = false;
    for (size_t i = 0; i < service->count; i++) {
        const struct server *server = service->servers[i];
        if (takes_share(server) && !is_moving(node, server->peer))
            return false;
        any |= takes_share(server);
    }
    return any;
}

/* Permissions may allow a node only the subjects of services, and what they forbid vanishes. So it
 * first tries the subject of an export on itself. */
static bool awaits_access(struct node_state *node) {
    struct placement *placement = &node->placement;
    if (placement->access == ACCESS_UNKNOWN) {
        traffic_tell_node(node, node->incarnation,
                          &(struct envelope){.kind = KIND_SEND,
                                             .code = CONTROL_ACCESS,
                                             .call = node->incarnation});
        placement->access = ACCESS_ASKED;
        placement->access_barrier = barrier_raise(node);
        placement->access_until = node->now + ACCESS_CHECK;
    }
    return placement->access == ACCESS_ASKED && node->now < placement->access_until &&
           !barrier_is_passed(node, placement->access_barrier);
}

bool placement_must_wait(struct node_state *node, const struct service *service,
                         const struct target *target) {
    if (!node_is_up(node))
        return false;
    if (node->now < node->peers.moving_until && awaits_mover(node, service, target))
        return true;
    return !target->incarnation && ((service->count && awaits_access(node)) ||
                                    node->now - node->session.connected_at < ROLL_CALL);
}

/* The lower the better. One whose ejection is over gets a request at a time, until one succeeds. */
static uint64_t rank_of(const struct node_state *node, const struct server *server,
                        const struct attempt *tried, size_t count) {
    bool is_out = server->offer.sick ||
                  (server->ejections && (node->now < server->ejected_until || server->open));
    bool is_tried = false;
    for (size_t i = 0; i < count; i++)
        is_tried |= tried[i].incarnation == server->peer->incarnation;
    return 2 * (uint64_t)is_out + is_tried;
}

static uint64_t load_of(const struct node_state *node, const struct server *server) {
    return server->open + (node->now - server->others_at < LOAD_LASTS ? server->others : 0);
}

enum route placement_choose(struct node_state *node, const struct service *service,
                            const struct attempt *tried, size_t count, struct server **server) {
    enum { LOAD_SHIFT = 16, RANK_SHIFT = 48 };
    uint64_t least = UINT64_MAX;
    bool has_dead = false;
    size_t first = service->count > CHOICES ? random_next(&node->random) % service->count : 0;
    *server = NULL;
    if (node->placement.access != ACCESS_GRANTED)
        return ROUTE_GROUP;
    for (size_t i = 0, fresh = 0; i < service->count && fresh < CHOICES; i++) {
        struct server *each = service->servers[(first + i) % service->count];
        has_dead |= each->peer->is_silent && each->offer.serving;
        if (!takes_share(each) || is_moving(node, each->peer))
            continue;
        uint64_t rank = rank_of(node, each, tried, count);
        uint64_t score = rank << RANK_SHIFT | load_of(node, each) << LOAD_SHIFT |
                         (uint16_t)random_next(&node->random);
        fresh += !rank;
        if (score < least) {
            least = score;
            *server = each;
        }
    }
    /* A node of release 0.1.0 takes an export's own subject before its group, so a change of route
     * within a stream would undo the stream's order. */
    if (service->count == 1 && node->now < service->grouped_until)
        *server = NULL;
    if (!*server)
        return has_dead ? ROUTE_NONE : ROUTE_GROUP;
    return least >> RANK_SHIFT ? ROUTE_OTHER : ROUTE_FRESH;
}

void placement_note_grouped(const struct node_state *node, struct service *service) {
    service->grouped_until = node->now + STREAM_GAP;
}

/* ---- What attempts show ---- */

void placement_open(struct attempt *attempt, struct server *server) {
    attempt->is_open = true;
    attempt->server = server;
    if (server) {
        attempt->incarnation = server->peer->incarnation;
        attempt->successes_before = server->service->successes;
        server->open++;
    }
}

static void note_success(struct node_state *node, struct server *server) {
    if (server->ejections) {
        ust_log(node->system, UST_LOG_INFO, "node %s takes node %s back for %s", node->name,
                server->peer->name, server->service->name);
        node->placement.has_news = true;
    }
    server->service->successes++;
    server->successes += server->successes < SICK_RUN;
    server->failures = server->ejections = 0;
}

/* A bad client's requests fail wherever they go, as all do under overload. So failures count
 * against a server only if another has meanwhile done well. */
static bool has_witness(const struct server *server) {
    const struct service *service = server->service;
    if (service->successes - server->successes_before < SICK_RUN)
        return false;
    for (size_t i = 0; i < service->count; i++)
        if (service->servers[i]->successes == SICK_RUN && takes_share(service->servers[i]))
            return true;
    return false;
}

static void note_failure(struct node_state *node, struct attempt *attempt, ust_status status) {
    struct server *server = attempt->server;
    if (attempt->is_judged)
        return;
    attempt->is_judged = true;
    server->successes = 0;
    if (!server->failures++)
        server->successes_before = attempt->successes_before;
    if (server->failures < SICK_RUN || attempt->sent_at < server->ejected_until ||
        !has_witness(server))
        return;
    if (!server->ejections)
        ust_log(
            node->system, UST_LOG_WARNING,
            "node %s takes node %s for sick: %u requests for %s have failed there in a row, the "
            "last with %s, and others have succeeded elsewhere",
            node->name, server->peer->name, server->failures, server->service->name,
            ust_status_name(status));
    server->ejected_until = node->now + (FIRST_EJECTION << MIN(server->ejections, MOST_DOUBLINGS));
    server->ejections++;
    node_add(node, VALUE_EJECTIONS, 1);
    node->placement.has_news = true;
}

void placement_note_timeout(struct node_state *node, struct attempt *attempt) {
    /* One that a lost connection has taken says nothing of its server. */
    if (attempt->server && attempt->server->peer && attempt->sent_at > node->session.lost_at)
        note_failure(node, attempt, UST_E_TIMEOUT);
}

void placement_note_missing(struct node_state *node, struct peer *peer, ust_duration sent_at) {
    peer->missing_at = MAX(peer->missing_at, sent_at);
    LIST_EACH (server, &peer->servers, struct server, of_peer)
        server->service->missing_at = node->now;
    node->placement.has_news = true;
}

static void note_reply(struct node_state *node, struct attempt *attempt,
                       const struct envelope *reply) {
    struct server *server = attempt->server;
    ust_status status = (ust_status)reply->code;
    bool has_no_room = status == UST_E_FULL || status == UST_E_OVERLOADED;
    bool has_ended =
        status == UST_E_DEAD || status == UST_E_SHUTDOWN || status == UST_E_UNREACHABLE;
    server->peer->heard_at = node->now;
    server->others = reply->load - MIN(reply->load, server->open);
    server->others += has_no_room || has_ended ? REFUSAL_LOAD : 0;
    server->others_at = node->now;
    server->may_join = reply->flags & REPLY_MAY_JOIN;
    if (status == UST_E_OVERLOADED)
        server->service->shed_at = node->now;
    if (reply->flags & REPLY_NOT_STARTED)
        server->refused_at = MAX(server->refused_at, attempt->sent_at);
    else if (means_sickness(status))
        note_failure(node, attempt, status);
    else if (!has_no_room && !has_ended)
        note_success(node, server);
}

void placement_close(struct node_state *node, struct attempt *attempt,
                     const struct envelope *reply) {
    struct server *server = attempt->server;
    attempt->is_open = false;
    if (!server)
        return;
    server->open--;
    if (reply && server->peer && reply->kind)
        note_reply(node, attempt, reply);
    else if (reply && server->peer && reply->code == UST_E_UNREACHABLE)
        placement_note_missing(node, server->peer, attempt->sent_at);
    else if (!server->peer && !server->open)
        free(server);
    attempt->server = NULL;
}
