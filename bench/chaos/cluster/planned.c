/* Planned work, under requests that have one attempt. None may fail, and none run twice. */
#include <signal.h>
#include <stdio.h>

#include "events.h"
#include "load.h"
#include "remote/server.h"

enum { RATE = 2000, BETWEEN = 20 /* answers between two events */ };

/* Long enough that a busy machine takes no node for dead, and times no request out. */
#define AMPLE UST_SECONDS(10)

/* Two servers with a route between them. Each node dials either. */
struct pair {
    struct port clients[2], routes[2];
    struct server servers[2];
    char urls[64];
};

static void pair_start(struct pair *pair, size_t which) {
    pair->servers[which] = server_start_on(pair->clients[which].number, pair->routes[which].number,
                                           pair->routes[!which].number);
}

static void pair_join(struct pair *pair, size_t which) {
    pair_start(pair, which);
    for (size_t i = 0; i < 2; i++)
        server_await(&pair->servers[i], "Route connection created");
}

/* With only the first running. */
static void pair_open(struct pair *pair) {
    *pair =
        (struct pair){.clients = {port_take(), port_take()}, .routes = {port_take(), port_take()}};
    snprintf(pair->urls, sizeof pair->urls, "nats://127.0.0.1:%u,nats://127.0.0.1:%u",
             pair->clients[0].number, pair->clients[1].number);
    pair_start(pair, 0);
}

static void pair_close(struct pair *pair) {
    for (size_t i = 0; i < 2; i++) {
        if (pair->servers[i].pid)
            server_stop(&pair->servers[i]);
        port_give(pair->clients[i]);
        port_give(pair->routes[i]);
    }
}

static void begin(struct fleet *fleet, struct load *load, const char *url) {
    struct service_plan plan = {.silence = AMPLE, .work = UST_US(200)};
    snprintf(plan.url, sizeof plan.url, "%s", url);
    fleet_open(fleet, &plan, 1);
    *load = (struct load){.fleet = fleet, .timeout = AMPLE, .rate = RATE};
    load_start(load);
    load_await(load, BETWEEN);
}

static struct figures conclude(struct fleet *fleet, struct load *load, int64_t times) {
    load_stop(load);
    int64_t failed = load_count_failures(load), twice = 0;
    for (uint64_t i = 0; i < load->count; i++) {
        failed += !load->records[i].status && !fleet->ledger->requests[i].runs;
        twice += fleet->ledger->requests[i].runs > 1;
    }
    struct figures figures = {{SHOWN("times", times), SHOWN("requests", (int64_t)load->count),
                               NONE("failed", failed), NONE("run_twice", twice),
                               SHOWN("redirects", fleet_figure(fleet, "redirects"))}};
    load_free(load);
    fleet_close(fleet);
    return figures;
}

static struct figures change_services(struct size size, bool restarts) {
    static const enum order orders[] = {ORDER_SWAP, ORDER_PAUSE, ORDER_SWAP, ORDER_UNEXPORT};
    struct pair pair;
    struct fleet fleet;
    struct load load;
    pair_open(&pair);
    pair_join(&pair, 1);
    begin(&fleet, &load, pair.urls);
    for (int64_t i = 0; i < size.times; i++) {
        uint32_t place = (uint32_t)(i % SERVICES);
        if (restarts) {
            fleet_stop(&fleet, place);
            fleet_start(&fleet, place);
        } else {
            fleet_order(&fleet, place, orders[i % 4]);
        }
        load_await(&load, BETWEEN);
    }
    struct figures figures = conclude(&fleet, &load, size.times);
    pair_close(&pair);
    return figures;
}

struct figures restart_nodes(struct size size) {
    return change_services(size, true);
}

struct figures roll_out(struct size size) {
    return change_services(size, false);
}

/* All the nodes are on one server, which gives notice. Once they have moved it is replaced, and the
 * other gives notice. */
struct figures retire_servers(struct size size) {
    enum { NODES = SERVICES + 1 };
    struct pair pair;
    struct fleet fleet;
    struct load load;
    pair_open(&pair);
    begin(&fleet, &load, pair.urls);
    int64_t times = (size.times + 3) / 4;
    for (int64_t i = 0; i < times; i++) {
        struct server *old = &pair.servers[i % 2];
        pair_join(&pair, (size_t)(i + 1) % 2);
        load_await(&load, 10 * (uint64_t)BETWEEN);
        kill(old->pid, SIGUSR2);
        AWAIT(fleet.ledger->moves == (i + 1) * NODES, "the nodes to move");
        load_await(&load, 10 * (uint64_t)BETWEEN);
        server_stop(old);
        old->pid = 0;
    }
    struct figures figures = conclude(&fleet, &load, times);
    pair_close(&pair);
    return figures;
}
