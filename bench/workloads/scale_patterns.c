/* The cost of a queued message, a child, a worker or a member, as a pattern gets many. */
#include "scale.h"

#include <stdlib.h>

#define PATTERN_CASE(name, shape) \
    { name, run_scale, SCALE_SIZE / 10, &(const scale_shape){shape}, NULL, 0 }

enum { WORK = NUMBER + 1 };

static ust_status answer(ust_system *system, void *state, const ust_message *message) {
    (void)state;
    if (message->request.system)
        return ust_reply(system, message->request, UST_OK, message->data, message->size);
    stage_finish(1);
    return UST_OK;
}

/* ---- Awaiting and draining ---- */

static ust_actor server;
static ust_ticket *tickets;

static ust_status call_for_each(ust_system *system, void *state, const ust_message *message) {
    ust_ticket reply;
    if (message->type == UST_MSG_REPLY)
        return scale_count_notice(state, !message->status);
    if (message->type == WORK) {
        BENCH_MUST(ust_ask(system, server, WORK, NULL, 0, UST_FOREVER, 0, &reply));
        return ust_await(system, reply);
    }
    for (int64_t left = number_in(message); left--;)
        BENCH_MUST(ust_send(system, ust_self(system), WORK, NULL, 0));
    return UST_OK;
}

static uint64_t await_behind_backlog(ust_system *system, uint64_t count) {
    server = stage_spawn(answer, NULL, 0);
    return scale_drive(system, call_for_each, count);
}

static ust_status await_last_first(ust_system *system, void *state, const ust_message *message) {
    scale_driver *self = state;
    if (message->type == UST_MSG_REPLY) {
        bool in_turn = message->tag == self->notices_left - 1;
        if (message->tag)
            BENCH_MUST(ust_await(system, tickets[message->tag - 1]));
        return scale_count_notice(self, in_turn);
    }
    for (uint64_t i = 0; i < self->notices_left; i++)
        BENCH_MUST(ust_ask(system, server, WORK, NULL, 0, UST_FOREVER, i, &tickets[i]));
    return ust_await(system, tickets[self->notices_left - 1]);
}

static uint64_t await_reversed(ust_system *system, uint64_t count) {
    server = stage_spawn(answer, NULL, 0);
    tickets = bench_allocate(count, sizeof *tickets);
    uint64_t seen = scale_drive(system, await_last_first, count);
    free(tickets);
    return seen;
}

/* The stop is ahead of every reply. */
static ust_status stop_and_ask(ust_system *system, void *state, const ust_message *message) {
    if (message->type == UST_MSG_REPLY)
        return scale_count_notice(state, !message->status);
    BENCH_MUST(ust_stop(system, ust_self(system), UST_OK));
    for (int64_t left = number_in(message); left--;)
        BENCH_MUST(ust_ask(system, server, WORK, NULL, 0, UST_FOREVER, 0, NULL));
    for (int64_t left = number_in(message); left--;)
        BENCH_MUST(ust_monitor(system, server, 0, NULL));
    return UST_OK;
}

static uint64_t drain(ust_system *system, uint64_t count) {
    scale_driver first = {.notices_left = count};
    ust_actor driver;
    server = stage_spawn(answer, NULL, 0);
    BENCH_MUST(ust_spawn(system,
                         UST_ACTOR(.receive = stop_and_ask, .state = &first,
                                   .state_size = sizeof first, .drain_timeout = UST_FOREVER),
                         &driver));
    send_number(system, driver, (int64_t)count);
    return stage_wait().checksum;
}

/* ---- Children ---- */

static ust_status count_start(ust_system *system, void *state) {
    (void)system, (void)state;
    stage_finish(1);
    return UST_OK;
}

static uint64_t on_request(ust_system *system, uint64_t count) {
    ust_actor supervisor, *children = bench_allocate(count, sizeof *children);
    BENCH_MUST(ust_supervisor_spawn(system, UST_SUPERVISOR(.parallel_stop = true), &supervisor));
    for (uint64_t i = 0; i < count; i++)
        BENCH_MUST(ust_spawn(system,
                             UST_ACTOR(.receive = ignore_message, .start = count_start,
                                       .supervisor = supervisor, .stopped = true),
                             &children[i]));
    uint64_t started = 0;
    for (int round = 0; round < 2; round++) {
        stage_expect(count);
        for (uint64_t i = 0; i < count; i++) {
            if (round)
                BENCH_MUST(
                    ust_send(system, supervisor, UST_STOP_CHILD, &children[i], sizeof *children));
            BENCH_MUST(
                ust_send(system, supervisor, UST_START_CHILD, &children[i], sizeof *children));
        }
        started = stage_wait().checksum;
    }
    free(children);
    return started;
}

static ust_actor *members;

/* From a handler, so that the requests queue up, and in an order that jumps about. */
static ust_status start_scattered(ust_system *system, void *state, const ust_message *message) {
    enum { PRIME_STRIDE = 1000003 };
    uint64_t count = (uint64_t)number_in(message);
    (void)state;
    for (uint64_t i = 0; i < count; i++)
        BENCH_MUST(ust_send(system, server, UST_START_CHILD, &members[i * PRIME_STRIDE % count],
                            sizeof *members));
    return UST_OK;
}

static uint64_t out_of_order(ust_system *system, uint64_t count) {
    members = bench_allocate(count, sizeof *members);
    BENCH_MUST(ust_supervisor_spawn(system, UST_SUPERVISOR(.strategy = UST_REST_FOR_ONE), &server));
    for (uint64_t i = 0; i < count; i++)
        BENCH_MUST(ust_spawn(system,
                             UST_ACTOR(.receive = ignore_message, .start = count_start,
                                       .supervisor = server, .stopped = true),
                             &members[i]));
    stage_expect(count);
    send_number(system, stage_spawn(start_scattered, NULL, 0), (int64_t)count);
    uint64_t started = stage_wait().checksum;
    free(members);
    return started;
}

/* ---- Routers and groups ---- */

static uint64_t key_of(void *context, const ust_message *message) {
    (void)context;
    return (uint64_t)number_in(message);
}

static uint64_t route(ust_system *system, uint64_t count, ust_routing routing) {
    ust_actor workers, router;
    BENCH_MUST(ust_supervisor_spawn(system, UST_SUPERVISOR(.parallel_stop = true), &workers));
    BENCH_MUST(
        ust_router_spawn(system,
                         UST_ROUTER(.worker = UST_ACTOR(.receive = answer, .supervisor = workers),
                                    .size = (uint32_t)count, .routing = routing,
                                    .key = routing == UST_ROUTE_BY_KEY ? key_of : NULL),
                         &router));
    stage_expect(count);
    for (uint64_t i = 0; i < count; i++)
        send_number(system, router, (int64_t)i);
    return stage_wait().checksum;
}

static uint64_t round_robin(ust_system *system, uint64_t count) {
    return route(system, count, UST_ROUTE_ROUND_ROBIN);
}

static uint64_t least_busy(ust_system *system, uint64_t count) {
    return route(system, count, UST_ROUTE_LEAST_BUSY);
}

static uint64_t by_key(ust_system *system, uint64_t count) {
    return route(system, count, UST_ROUTE_BY_KEY);
}

static ust_actor fill_group(ust_system *system, ust_receive_fn receive, uint64_t count) {
    ust_actor group;
    BENCH_MUST(ust_group_spawn(system, NULL, &group));
    for (uint64_t i = 0; i < count; i++) {
        ust_actor member = stage_spawn(receive, NULL, 0);
        BENCH_MUST(ust_send(system, group, UST_JOIN_GROUP, &member, sizeof member));
    }
    return group;
}

static ust_status finish_and_end(ust_system *system, void *state, const ust_message *message) {
    answer(system, state, message);
    return UST_EXIT;
}

static uint64_t publish(ust_system *system, uint64_t count) {
    stage_expect(count);
    send_number(system, fill_group(system, finish_and_end, count), 0);
    return stage_wait().checksum;
}

static uint64_t gather(ust_system *system, uint64_t count) {
    ust_inbox *inbox;
    const ust_message *reply;
    BENCH_MUST(ust_inbox_open(system, &inbox));
    BENCH_MUST(ust_inbox_ask(inbox, fill_group(system, answer, count), NUMBER, &(int64_t){1},
                             sizeof(int64_t), UST_SECONDS(600), 0, NULL));
    BENCH_MUST(ust_inbox_receive(inbox, UST_FOREVER, &reply));
    uint64_t sum = 0;
    ust_message each = UST_INIT(ust_message);
    for (size_t i = 0; !ust_group_read_answer(reply->data, reply->size, i, &each); i++)
        sum += each.status ? 0 : (uint64_t)number_in(&each);
    return sum;
}

static const bench_case cases[] = {
    PATTERN_CASE("scale/patterns/await", await_behind_backlog),
    PATTERN_CASE("scale/patterns/await-reversed", await_reversed),
    PATTERN_CASE("scale/patterns/drain", drain),
    PATTERN_CASE("scale/patterns/on-request", on_request),
    PATTERN_CASE("scale/patterns/out-of-order", out_of_order),
    PATTERN_CASE("scale/patterns/round-robin", round_robin),
    PATTERN_CASE("scale/patterns/least-busy", least_busy),
    PATTERN_CASE("scale/patterns/by-key", by_key),
    PATTERN_CASE("scale/patterns/publish", publish),
    PATTERN_CASE("scale/patterns/gather", gather),
};
BENCH_SUITE(cases)
