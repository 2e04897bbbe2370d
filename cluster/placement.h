/* Which node gets a message for a name. A service is a name that this node uses, and a server is a
 * peer's export of it, with what this node has seen of its load and its health.
 *
 * The NATS server would choose at random, among nodes that may have frozen minutes ago. So its
 * queue group gets only what has no known server: that may be in another account, or no node. */
#ifndef CLUSTER_PLACEMENT_H
#define CLUSTER_PLACEMENT_H

#include "cluster/peers.h"

struct service {
    struct node node;
    char name[TOKEN_SIZE];
    struct server **servers;
    size_t count, room;
    size_t users; /* calls and watchers */
    ust_duration used_at;
    ust_duration grouped_until; /* plain messages have just gone to the queue group */
    ust_duration missing_at;    /* when a server last turned out to have no connection */
    ust_duration shed_at;       /* when one last said that it is overloaded */
    uint64_t successes;
    double retries; /* its budget */
    ust_duration retries_at;
};

/* It lasts while its export does, and until its attempts are closed. */
struct server {
    struct node of_peer;
    struct peer *peer; /* NULL once its export has ended */
    struct service *service;
    size_t place; /* among the service's */
    struct offer offer;
    bool is_offered; /* while a heartbeat is read */
    bool may_join;   /* its latest reply has said so */
    char subject[SUBJECT_SIZE];

    uint32_t open;   /* attempts of this node */
    uint32_t others; /* those of other nodes, as of the next */
    ust_duration others_at;
    ust_duration refused_at; /* when the latest request that it refused was sent */

    uint32_t successes, failures; /* in a row */
    uint64_t successes_before;    /* the service's, when the first of those failures was sent */
    uint32_t ejections;           /* in a row */
    ust_duration ejected_until;
};

/* One sending of a request. */
struct attempt {
    uint64_t number;
    uint64_t incarnation;  /* 0 for the queue group's, until it answers */
    struct server *server; /* while it is open, if it was placed */
    ust_duration sent_at;
    uint64_t successes_before;
    bool is_open, is_judged;
};

/* NULL without memory. */
struct service *placement_service(struct node_state *node, const char *name);
/* Call it when a peer's offers have changed, and with none left before it is removed. */
void placement_update(struct node_state *node, struct peer *peer);

/* Whether mail for the target should wait a moment, for news that is about to come. */
bool placement_must_wait(struct node_state *node, const struct service *service,
                         const struct target *target);

enum route {
    ROUTE_FRESH, /* to a server in good health that has not been tried */
    ROUTE_OTHER, /* to another server */
    ROUTE_GROUP,
    ROUTE_NONE /* the only ones in the queue group are taken for dead */
};

/* Sets `*server` for the first two routes, and otherwise clears it. */
enum route placement_choose(struct node_state *node, const struct service *service,
                            const struct attempt *tried, size_t count, struct server **server);
/* A plain message has gone to the queue group. */
void placement_note_grouped(const struct node_state *node, struct service *service);

/* `server` may be NULL. */
void placement_open(struct attempt *attempt, struct server *server);
/* `reply` is NULL for none. One with no kind is the NATS server's: nobody is there. */
void placement_close(struct node_state *node, struct attempt *attempt,
                     const struct envelope *reply);
/* The attempt has had no answer in its time. It stays open. */
void placement_note_timeout(struct node_state *node, struct attempt *attempt);
void placement_note_missing(struct node_state *node, struct peer *peer, ust_duration sent_at);

static inline bool server_is_sick(const struct server *server) {
    return server->offer.sick || server->ejections;
}

/* Whether it had a connection when last tried, and has been heard within the silence. */
static inline bool peer_is_present(const struct peer *peer) {
    return !peer->is_silent && peer->missing_at < peer->beat_at;
}

/* Frees the services that have not been used for long; with `all`, every one. */
void placement_forget(struct node_state *node, bool all);

#endif
