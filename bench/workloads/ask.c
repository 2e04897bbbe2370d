/* What a request with a timeout and its reply cost over two plain messages. One actor sends
 * numbers to another, one at a time, and adds up what comes back. */
#include "stage.h"

/* Written before the first message, then read-only. */
static ust_actor client, server;

typedef struct caller {
    int64_t left, sum;
    bool asks;
    char apart[111]; /* so that it shares no cache line with other data that is written */
} caller;

static ust_status client_receive(ust_system *system, void *state, const ust_message *message) {
    caller *self = state;
    BENCH_MUST(message->status);
    self->sum += number_in(message);
    int64_t number = self->left--;
    if (number == 0)
        stage_finish(self->sum);
    else if (self->asks)
        BENCH_MUST(
            ust_ask(system, server, NUMBER, &number, sizeof number, UST_SECONDS(5), 0, NULL));
    else
        send_number(system, server, number);
    return UST_OK;
}

static ust_status reply(ust_system *system, void *state, const ust_message *message) {
    (void)state;
    int64_t number = number_in(message);
    BENCH_MUST(ust_reply(system, message->request, UST_OK, &number, sizeof number));
    return UST_OK;
}

static ust_status send_back(ust_system *system, void *state, const ust_message *message) {
    (void)state;
    send_number(system, client, number_in(message));
    return UST_OK;
}

static lap time_trips(const bench_run *run, bool asks) {
    ust_system *system = stage_open(run);
    caller first = {.left = (int64_t)run->size, .asks = asks};
    client = stage_spawn(client_receive, &first, sizeof first);
    server = stage_spawn(asks ? reply : send_back, NULL, 0);
    send_number(system, client, 0);
    lap done = stage_wait();
    stage_close();
    return done;
}

static void run_ask(const bench_run *run) {
    lap sent = time_trips(run, false), asked = time_trips(run, true);
    double plain = sent.nanoseconds / (double)run->size;
    double value = asked.nanoseconds / (double)run->size;
    bench_report(&(bench_result){
        .value = value,
        .checksum = sent.checksum + asked.checksum,
        .expected = 2 * triangle(run->size),
        .figures = {{.name = "plain", .value = plain}, {.name = "extra", .value = value - plain}}});
}

static const bench_case cases[] = {{"ask", run_ask, .size = 2000000}};
BENCH_SUITE(cases)
