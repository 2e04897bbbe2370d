/* Phases of different traffic, which draw actors together and drive them apart; then a rest or not,
 * and a shutdown. */
#include "scenario.h"

#include <string.h>

#include "base/compiler.h"
#include "base/random.h"
#include "bench/simulator/simulator.h"
#include "mail.h"
#include "traffic.h"

enum { PLAIN_THREADS = 2, PHASES = 4, HOPS_PER_PHASE = 500, MOST_IDLE_WAKES = 4 };

static struct plain {
    pthread_t thread;
    struct agent *agent;
    unsigned deeds; /* left to do */
    ust_duration pause;
} plains[PLAIN_THREADS];

static void on_log(void *context, ust_log_level level, const char *line) {
    (void)context, (void)level;
    if (strstr(line, "leaked"))
        sim_fail("lost: %s", line);
}

static void *run_plain(void *argument) {
    struct plain *plain = argument;
    struct agent *self = plain->agent;
    ust_inbox *inbox = NULL;
    if (ust_inbox_open(traffic.system, &inbox))
        sim_fail("refused: an inbox");
    sim_publish();
    self->handle = ust_inbox_actor(inbox);
    self->started = true;
    for (ust_status status = UST_OK; status != UST_E_SHUTDOWN;) {
        if (plain->deeds) {
            traffic_act(self, inbox);
            plain->deeds--;
        }
        const ust_message *message = NULL;
        status = ust_inbox_receive(inbox, plain->deeds ? some_time(plain->pause, 4) : UST_FOREVER,
                                   &message);
        if (!status)
            traffic_receive(self, message);
    }
    ledger_end_agent(self);
    ust_inbox_close(inbox);
    return NULL;
}

static void populate(struct agent *director) {
    struct agent *pinned = NULL;
    while (ledger.agent_count < traffic.residents) {
        ust_actor_options options = {.capacity = one_in(10) ? 1U << below(6) : 0};
        bool shares = pinned && one_in(24);
        options.pinned = !shares && one_in(16);
        options.pinned_with = shares ? pinned->handle : (ust_actor){0};
        struct agent *agent = traffic_spawn(director, options);
        if (shares)
            agent->shares_thread = pinned->shares_thread = true;
        pinned = options.pinned ? agent : pinned;
    }
    for (struct plain *plain = plains; plain < plains + PLAIN_THREADS; plain++) {
        plain->agent = ledger_add_agent(PLAIN_THREAD, NULL);
        sim_pthread_create(&plain->thread, NULL, run_plain, plain);
    }
    while (!plains[0].agent->started || !plains[1].agent->started)
        sim_sleep(UST_US(10));
}

static bool is_done(uint64_t enough) {
    return ledger.closed_count >= enough ||
           !(ledger.open_count || traffic.receiving || plains[0].deeds || plains[1].deeds);
}

/* Until all has arrived, or `count` more have. */
static void await_arrivals(uint64_t count) {
    uint64_t seen = ledger.closed_count, enough = seen + count;
    for (ust_duration since = sim_now(); !is_done(enough); sim_sleep(UST_US(50))) {
        if (ledger.closed_count != seen) {
            seen = ledger.closed_count;
            since = sim_now();
        }
        if (sim_now() - since > PATIENCE)
            ledger_fail_stranded("and nothing moves");
    }
}

static void begin_phase(struct agent *director, unsigned hops) {
    struct phase phase = {.circle = one_in(2) ? 2 + below(3) : traffic.residents,
                          .strays_one_in = 4U << below(8),
                          .notes_one_in = 1U << below(5),
                          .extras_one_in = 8U << below(6),
                          .one_witness = one_in(4),
                          .outlasts_waits = one_in(3),
                          .work = one_in(3) ? some_time(200, 8) : 0};
    traffic.phase = phase;
    for (struct plain *plain = plains; plain < plains + PLAIN_THREADS; plain++) {
        plain->deeds += one_in(2) ? below(hops / 16) : 0;
        plain->pause = some_time(100, 9);
        mail_send(director, plain->agent, NOTE, (struct header){0});
    }
    unsigned tokens = 1U << below(7);
    for (unsigned i = 0; i < tokens; i++)
        traffic_start_token(director, hops / tokens);
}

/* Once the longest timeout has passed, only the reactor's maintenance may wake. */
static void check_idle(void) {
    struct sim_counts before = sim_counts();
    for (unsigned step = 0; step < 60; step++) {
        sim_sleep(UST_MS(100));
        if (sim_counts().awake_ns - before.awake_ns > (double)UST_MS(90))
            sim_fail("restless: threads stay awake in an idle system");
    }
    before = sim_counts();
    sim_sleep(UST_SECONDS(1));
    uint64_t wakes = sim_counts().sleeps - before.sleeps - 1;
    if (wakes > MOST_IDLE_WAKES)
        sim_fail("restless: an idle system woke %u times in a second", (unsigned)wakes);
}

static void shut_down(void) {
    /* A blocking request that a death ends does not tell whether it was accepted. */
    for (struct plain *plain = plains; plain < plains + PLAIN_THREADS; plain++)
        while (plain->deeds) {
            plain->deeds = 1;
            await_arrivals(1);
        }
    traffic.closing = true;
    if (ust_system_shutdown(traffic.system, 2 * PATIENCE))
        ledger_fail_stranded("and the shutdown does not end");
    for (struct plain *plain = plains; plain < plains + PLAIN_THREADS; plain++)
        sim_pthread_join(plain->thread, NULL);
    ust_system_destroy(traffic.system);
    if (ledger.open_count)
        ledger_fail_stranded("though the system is gone");
    for (unsigned i = 0; i < ledger.agent_count; i++)
        if (!ledger.agents[i].ended)
            sim_fail("lost: actor %u outlived the system", i);
}

static void *direct(void *length) {
    if (ust_system_create(UST_SYSTEM(.threads = traffic.threads, .count_mail = one_in(12),
                                     .max_queued_bytes = 1 << 30, .max_actors = 1 << 12,
                                     .max_tickets = 1 << 20, .log = on_log,
                                     .dead_letter = traffic_dead_letter),
                          &traffic.system))
        sim_fail("refused: the system");

    static struct agent director = {.index = UNLISTED_AGENT, .kind = PLAIN_THREAD};
    populate(&director);
    unsigned hops = HOPS_PER_PHASE * *(const unsigned *)length * (one_in(8) ? 4 : 1);
    for (unsigned phase = 0; phase < PHASES; phase++) {
        begin_phase(&director, hops);
        await_arrivals(one_in(2) ? below(hops) : UINT32_MAX);
        if (one_in(3))
            sim_sleep(some_time(UST_US(10), 11));
    }
    if (one_in(2)) {
        await_arrivals(UINT32_MAX);
        check_idle();
    }
    shut_down();
    return NULL;
}

void scenario_run(uint64_t seed, unsigned length) {
    static const uint32_t threads[] = {2, 2, 2, 3, 3, 3, 4, 4, 5, 8, 12, 16};
    traffic.random = random_mix(~seed);
    traffic.threads = threads[below(COUNT_OF(threads))];
    traffic.residents = 3 + below(4U << below(5));
    struct sim_options machine = {.seed = seed, .disturb = true};
    machine.transfer_ns = 20U << below(4);
    machine.slowdown = 1U << below(5);
    machine.long_pauses = !one_in(8);
    machine.no_membarrier = one_in(12);
    sim_run(&machine, direct, &length);
}
