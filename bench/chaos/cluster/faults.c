/* Nodes and servers that go with no notice. */
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chaos/census.h"
#include "events.h"
#include "load.h"
#include "remote/server.h"
#include "suite.h"

#define SILENCE UST_MS(500)
#define AMPLE UST_SECONDS(20)

enum { RATE = 1000, VICTIM = 1, MOST_GROWTH = 1 << 20 };

static void begin(struct fleet *fleet, const struct server *server, ust_duration silence,
                  uint32_t attempts) {
    struct service_plan plan = {.silence = silence, .work = UST_US(100)};
    snprintf(plan.url, sizeof plan.url, "%s", server->url);
    fleet_open(fleet, &plan, attempts);
}

/* Requests are cancelled soon, and never time out. So the victim looks neither loaded nor sick, and
 * only the silence can keep them from it. A frozen one runs them all when it goes on. */
static struct figures lose_node(bool freezes) {
    struct server server = server_start();
    struct fleet fleet;
    begin(&fleet, &server, SILENCE, 1);
    struct load load = {.fleet = &fleet, .timeout = AMPLE, .patience = UST_MS(20), .rate = RATE};
    load_start(&load);
    load_await(&load, RATE / 5);
    pid_t victim = fleet.services[VICTIM].pid;
    if (!freezes)
        fleet_kill(&fleet, VICTIM);
    else if (kill(victim, SIGSTOP) || waitpid(victim, NULL, WUNTRACED) != victim)
        bench_quit(BENCH_FAILED, "cannot freeze a service");
    ust_duration lost_at = ust_now(), last = 0;
    bench_sleep(SILENCE);
    int64_t redirects = fleet_figure(&fleet, "redirects"), before = 0, after = 0;
    load_await(&load, RATE);
    load_stop(&load);
    /* What is sent to a node that the server has let go comes back, and is sent elsewhere. */
    after += fleet_figure(&fleet, "redirects") - redirects;
    if (freezes) {
        kill(victim, SIGCONT);
        fleet_await_servers(&fleet, SERVICES);
        fleet_stop(&fleet, VICTIM);
    }
    for (uint64_t i = 0; i < load.count; i++) {
        ust_duration since = load.records[i].sent_at - lost_at;
        if (since < 0 || !fleet.ledger->requests[i].runs || fleet.ledger->requests[i].by != VICTIM)
            continue;
        ++*(since < SILENCE ? &before : &after);
        last = since;
    }
    struct figures figures = {
        {SHOWN("silence_ms", SILENCE / UST_MS(1)), SHOWN("requests", (int64_t)load.count),
         SHOWN("to_it_before_silence", before + redirects), NONE("to_it_after_silence", after),
         SHOWN(freezes ? "last_to_it_ms" : NULL, last / UST_MS(1))}};
    load_free(&load);
    fleet_close(&fleet);
    server_stop(&server);
    return figures;
}

struct figures freeze_node(struct size size) {
    (void)size;
    return lose_node(true);
}

struct figures kill_node(struct size size) {
    (void)size;
    return lose_node(false);
}

/* Of the caller, and of each service. */
struct holdings {
    int64_t fds[SERVICES + 1], bytes[SERVICES + 1];
};

static struct holdings holdings_of(const struct fleet *fleet) {
    struct holdings holdings;
    for (size_t i = 0; i <= SERVICES; i++) {
        pid_t pid = i < SERVICES ? fleet->services[i].pid : getpid();
        holdings.fds[i] = census_fds_of(pid);
        holdings.bytes[i] = census_bytes_of(pid);
    }
    return holdings;
}

/* Until each has run a request that is asked from now on, and so has its new connection. */
static void await_each_service(const struct fleet *fleet, const struct load *load) {
    uint64_t first = load->count;
    for (uint32_t place = 0; place < SERVICES; place++) {
        uint64_t at = first;
        for (ust_duration since = ust_now();
             !fleet->ledger->requests[at].runs || fleet->ledger->requests[at].by != place;) {
            if (++at < load->count)
                continue;
            at = first;
            keep_waiting(since, "a service to come back");
        }
    }
}

/* The first quarter lets queues and the allocator reach their sizes. */
struct figures restart_server(struct size size) {
    struct port port = port_take();
    struct server server = server_start_on(port.number, 0, 0);
    struct fleet fleet;
    begin(&fleet, &server, AMPLE, 3);
    struct load load = {.fleet = &fleet, .timeout = AMPLE, .rate = RATE};
    struct holdings before = holdings_of(&fleet);
    load_start(&load);
    for (int64_t i = 0; i < size.times; i++) {
        if (i == size.times / 4)
            before = holdings_of(&fleet);
        server_stop(&server);
        server = server_start_on(port.number, 0, 0);
        AWAIT(fleet_figure(&fleet, "disconnects") > i, "the caller to lose its server");
        await_each_service(&fleet, &load);
        uint64_t asked = load.count;
        AWAIT(load.settled >= asked, "the outage's requests to end");
    }
    struct holdings after = holdings_of(&fleet);
    load_stop(&load);
    int64_t failed = load_count_failures(&load), fds = 0, bytes = 0;
    ust_duration longest = 0;
    for (uint64_t i = 0; i < load.count; i++)
        longest = MAX(longest, load.records[i].ended_at - load.records[i].sent_at);
    for (size_t i = 0; i <= SERVICES; i++) {
        fds = MAX(fds, after.fds[i] - before.fds[i]);
        bytes = MAX(bytes, after.bytes[i] - before.bytes[i]);
    }
    struct figures figures = {{SHOWN("times", size.times),
                               SHOWN("requests", (int64_t)load.count),
                               NONE("failed", failed),
                               SHOWN("longest_ms", longest / UST_MS(1)),
                               NONE("leaked_fds", fds),
                               {"memory_growth", bytes, 0, MOST_GROWTH}}};
    load_free(&load);
    fleet_close(&fleet);
    server_stop(&server);
    port_give(port);
    return figures;
}
