/* The router. Its state outlives a restart, as its workers do. */
#include <string.h>

#include <understudy/router.h>
#include <understudy/supervisor.h>

#include "actor/api/spawn.h"
#include "base/random.h"
#include "services/patterns/conclude.h"
#include "services/patterns/quiet.h"

/* How many workers a message may choose among, so that it costs the same however many there are. */
enum { WINDOW = UST_MAX_AWAITED };

struct router {
    ust_system *system;
    ust_routing routing;
    uint64_t (*key)(void *context, const ust_message *message);
    void *context;

    ust_actor *workers;
    uint32_t size, allocated;
    uint32_t next; /* whose turn it is, modulo `size` */

    uint32_t watch_count; /* while it waits for room, with the message stashed */
    ust_ticket watches[WINDOW];

    ust_actor_options worker;
    unsigned char worker_state[];
};

/* ---- Workers ---- */

static ust_status spawn_worker(const struct router *router, uint32_t index) {
    return actor_spawn(router->system, &router->worker,
                       router->routing == UST_ROUTE_LEAST_BUSY ? ACTOR_COUNTS_CURRENT : 0,
                       &router->workers[index]);
}

static void shrink(struct router *router, uint32_t size) {
    while (router->size > size)
        (void)ust_supervisor_remove(router->system, router->worker.supervisor,
                                    router->workers[--router->size]);
}

static bool reserve(struct router *router, uint32_t size) {
    if (size <= router->allocated)
        return true;
    uint32_t allocated = MAX(size, 2 * router->allocated);
    ust_actor *workers = heap_alloc(&router->system->heap, allocated * sizeof *workers);
    if (!workers)
        return false;
    if (router->size)
        memcpy(workers, router->workers, router->size * sizeof *workers);
    heap_free(&router->system->heap, router->workers);
    router->workers = workers;
    router->allocated = allocated;
    return true;
}

/* On failure it has the workers that it had. */
static ust_status resize(struct router *router, uint32_t size) {
    if (!size)
        return refuse(UST_E_INVALID, "a router needs a worker");
    if (size > UST_MAX_ROUTER_SIZE)
        return refuse(UST_E_LIMIT, "size is above UST_MAX_ROUTER_SIZE");
    uint32_t before = router->size;
    ust_status status = reserve(router, size) ? UST_OK : UST_E_NO_MEMORY;
    while (!status && router->size < size)
        if (!(status = spawn_worker(router, router->size)))
            router->size++;
    shrink(router, status ? before : size);
    return status;
}

/* ---- Choosing ---- */

/* Jump consistent hashing (Lamping and Veach). As workers are added one by one, a key moves to the
 * nth with probability 1/n. This goes straight from each of its moves to the next. */
static uint32_t worker_for_key(uint64_t key, uint32_t size) {
    uint64_t random = random_mix(key);
    for (uint64_t worker = 0;;) {
        uint64_t moves_to = ((worker + 1) << 32) / ((random_next(&random) >> 32) + 1);
        if (moves_to >= size)
            return (uint32_t)worker;
        worker = moves_to;
    }
}

/* One that awaits, or is not running, is as busy as one with a message in hand. */
static uint64_t load_of(ust_system *system, ust_actor worker) {
    if (actor_is_gone(system, worker.id))
        return 0;
    return (uint64_t)mailbox_depth(shared_at(system, worker.id)) +
           (actor_life(actor_at(system, worker.id)) != LIFE_RUNNING);
}

static uint32_t least_busy(const struct router *router) {
    uint32_t best = 0;
    uint64_t least = UINT64_MAX;
    for (uint32_t i = 0; least && i < MIN(router->size, WINDOW); i++) {
        uint32_t index = (router->next + i) % router->size;
        uint64_t load = load_of(router->system, router->workers[index]);
        if (load < least) {
            least = load;
            best = index;
        }
    }
    return best;
}

static uint32_t first_choice(const struct router *router, const ust_message *message) {
    if (router->routing == UST_ROUTE_BY_KEY)
        return worker_for_key(router->key(router->context, message), router->size);
    return router->routing == UST_ROUTE_LEAST_BUSY ? least_busy(router)
                                                   : router->next % router->size;
}

/* ---- Forwarding ---- */

static ust_status forward(const struct router *router, uint32_t index, const ust_message *message) {
    ust_status status = ust_forward(router->system, router->workers[index], message->type,
                                    message->data, message->size);
    if (status == UST_E_DEAD && !(status = spawn_worker(router, index)))
        status = ust_forward(router->system, router->workers[index], message->type, message->data,
                             message->size);
    return status;
}

static void cancel_watches(struct router *router) {
    while (router->watch_count)
        (void)ust_cancel(router->system, router->watches[--router->watch_count]);
}

static ust_status wait_for_room(struct router *router, uint32_t first, uint32_t count) {
    ust_system *system = router->system;
    ust_status status = UST_OK;
    for (uint32_t i = 0; !status && i < count; i++) {
        status = watch_quietly(system, watch_room, router->workers[(first + i) % router->size], 0,
                               &router->watches[i]);
        if (!status)
            status = ust_await(system, router->watches[router->watch_count++]);
    }
    if (status || (status = ust_stash(system)))
        cancel_watches(router);
    return status;
}

static ust_status route(struct router *router, const ust_message *message) {
    uint32_t first = first_choice(router, message);
    uint32_t count = router->routing == UST_ROUTE_BY_KEY ? 1 : MIN(router->size, WINDOW);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = (first + i) % router->size;
        ust_status status = forward(router, index, message);
        if (status != UST_E_FULL) {
            router->next = index + 1;
            return status;
        }
    }
    return wait_for_room(router, first, count);
}

static void on_resize(struct router *router, const ust_message *message) {
    const uint32_t *size = UST_PAYLOAD(router->system, message, uint32_t);
    if (size)
        message_conclude(router->system, message, resize(router, *size));
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct router *router = state;
    if (message->type == UST_MSG_ROOM) {
        cancel_watches(router);
        return ust_unstash(system);
    }
    if (message->type == UST_RESIZE_ROUTER) {
        on_resize(router, message);
        return UST_OK;
    }
    ust_status status = route(router, message);
    if (status)
        message_conclude(system, message, status);
    /* With the workers' supervisor gone, it can never route again. */
    return status == UST_E_DEAD && actor_is_gone(system, router->worker.supervisor.id) ? status
                                                                                       : UST_OK;
}

/* ---- Its life ---- */

static ust_status start(ust_system *system, void *state) {
    (void)system;
    ((struct router *)state)->watch_count = 0;
    return UST_OK;
}

static void release(void *state) {
    struct router *router = state;
    shrink(router, 0);
    heap_free(&router->system->heap, router->workers);
    heap_free(&router->system->heap, router);
}

static ust_status check(const ust_router_options *options, const ust_actor_options *worker) {
    if ((unsigned)options->routing > UST_ROUTE_BY_KEY)
        return refuse(UST_E_INVALID, "routing is not a ust_routing");
    if ((options->routing == UST_ROUTE_BY_KEY) != (options->key != NULL))
        return refuse(UST_E_INVALID, "UST_ROUTE_BY_KEY and key go together");
    if (!worker->supervisor.system)
        return refuse(UST_E_INVALID, "worker is NULL, or names no supervisor");
    if (worker->name || worker->link || worker->monitor || worker->stopped || worker->significant)
        return refuse(UST_E_INVALID, "worker has a name, link, monitor, stopped or significant");
    if (worker->state_size > UST_MAX_COPY)
        return refuse(UST_E_LIMIT, "state_size is above UST_MAX_COPY");
    return UST_OK;
}

ust_status ust_router_spawn(ust_system *system, const ust_router_options *options,
                            ust_actor *router) {
    ust_router_options read;
    ust_actor_options worker;
    ust_status status = system ? options_read(&read, sizeof read, options) : refuse_null_system();
    if (status || (status = options_read(&worker, sizeof worker, read.worker)) ||
        (status = check(&read, &worker)))
        return status;
    size_t state_size = worker.state ? worker.state_size : 0;
    struct router *made = heap_alloc(&system->heap, sizeof *made + state_size);
    if (!made)
        return UST_E_NO_MEMORY;
    *made = (struct router){.system = system,
                            .routing = read.routing,
                            .key = read.key,
                            .context = read.context,
                            .worker = worker};
    if (state_size)
        made->worker.state = memcpy(made->worker_state, worker.state, state_size);
    status = resize(made, read.size ? read.size : system->options.threads);
    if (!status)
        status =
            ust_spawn(system,
                      UST_ACTOR(.receive = receive, .state = made, .start = start,
                                .release = release, .name = read.name, .capacity = read.capacity,
                                .restart_policy = UST_TRANSIENT, .supervisor = read.supervisor),
                      router);
    if (!status)
        return UST_OK;
    const char *why = ust_explain(status);
    release(made);
    return refuse(status, why);
}
