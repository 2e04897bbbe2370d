/* A router is an actor that shares its mail among supervised workers of one kind. Send to it, or
 * ask it, as you would one worker: each message is forwarded, a request with its asker and
 * deadline, and a moved payload with no copy. */
#ifndef UNDERSTUDY_ROUTER_H
#define UNDERSTUDY_ROUTER_H

#include "actor.h"

typedef enum ust_routing {
    UST_ROUTE_ROUND_ROBIN = 0,
    /* To the worker with the least mail, of the next 16 in turn. The message in its handler counts,
     * also against its `capacity`. */
    UST_ROUTE_LEAST_BUSY = 1,
    /* Equal keys go to one worker, in order. A resize moves only the keys that it must. */
    UST_ROUTE_BY_KEY = 2
} ust_routing;

#define UST_MAX_ROUTER_SIZE (1U << 20)

typedef struct ust_router_options {
    size_t struct_size;
    /* Required, and copied with its state. It must name a supervisor, best one of the workers' own
     * that is stopped after the router. It may not have a name, link, monitor, or be stopped or
     * significant. A worker that has ended for good is replaced when mail next falls to it. */
    const ust_actor_options *worker;
    uint32_t size; /* how many workers; default: the system's threads */
    ust_routing routing;
    /* For UST_ROUTE_BY_KEY. It runs in the router's handler, and must check the payload's size. */
    uint64_t (*key)(void *context, const ust_message *message);
    void *context;

    /* The router's own, as in ust_actor_options. It is transient. It passes over a worker whose
     * mailbox is full, and waits when it has no other choice, so `capacity` holds senders back. */
    uint32_t capacity;
    const char *name;
    ust_actor supervisor;
} ust_router_options;
#define UST_ROUTER(...) UST_REF(ust_router_options, __VA_ARGS__)

/* Spawns the workers and then the router. When the router finally ends, they are removed, after
 * their mail. So they are if this call fails, and their hooks may then run. Any thread. */
UST_API ust_status ust_router_spawn(ust_system *system, const ust_router_options *options,
                                    ust_actor *router);

/* Send or ask a router this, with a uint32_t from 1 to UST_MAX_ROUTER_SIZE, to change how many
 * workers it has. Those that go work through their mail first, within their shutdown_timeout. */
#define UST_RESIZE_ROUTER (UST_MSG_LIBRARY + 19)

#endif
