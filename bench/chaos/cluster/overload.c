/* Twice what the services can do, between two stretches at 60% of it. Requests have 3 attempts. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "events.h"
#include "load.h"
#include "remote/server.h"
#include "suite.h"

#define TIMEOUT UST_MS(500)
#define WINDOW UST_MS(100) /* over which latency is judged */
/* An overload that is shorter is mostly its beginning, and its figures are only shown. */
#define JUDGED_FROM UST_SECONDS(5)

enum { NORMAL_PERCENT = 60, LEAST_PERCENT = 90, LONGEST_RECOVERY_MS = 1000, NORMAL_WINDOWS = 3 };

static int64_t answered_between(const struct load *load, ust_duration from, ust_duration to) {
    int64_t count = 0;
    for (const struct record *record = load->records; record < load->records + load->count;
         record++)
        count += !record->status && record->ended_at >= from && record->ended_at < to;
    return count;
}

/* Answers a second, while every service has a queue and no request a deadline. */
static int64_t measure_capacity(const struct fleet *fleet, ust_duration time) {
    const struct service_plan *plan = &fleet->plan;
    int64_t nominal = SERVICES * UST_SECONDS(plan->batch ? plan->batch : 1) / plan->work;
    struct load load = {.fleet = fleet, .timeout = UST_FOREVER, .rate = nominal * 3 / 2};
    load_start(&load);
    bench_sleep(2 * WINDOW);
    ust_duration from = ust_now();
    bench_sleep(time);
    load_stop(&load);
    int64_t capacity = UST_SECONDS(answered_between(&load, from, from + time)) / time;
    load_free(&load);
    return capacity ? capacity : 1;
}

/* Of the requests that were sent then. One that has failed took for ever. */
static double latency(const struct load *load, ust_duration from, ust_duration to, double rank) {
    double *times = bench_allocate(load->count, sizeof *times);
    size_t count = 0;
    for (const struct record *record = load->records; record < load->records + load->count;
         record++)
        if (record->sent_at >= from && record->sent_at < to)
            times[count++] =
                record->status ? INFINITY : (double)(record->ended_at - record->sent_at);
    double time = count ? bench_quantile(times, count, rank) : INFINITY;
    free(times);
    return time;
}

/* Until the first of some windows in a row in which nothing fails, and the median is at most twice
 * the usual one. */
static ust_duration time_to_recover(const struct load *load, ust_duration from, ust_duration to,
                                    double usual) {
    ust_duration normal_since = from;
    for (ust_duration at = from; at < to && at < normal_since + NORMAL_WINDOWS * WINDOW;
         at += WINDOW)
        if (latency(load, at, at + WINDOW, 0.5) > 2 * usual ||
            isinf(latency(load, at, at + WINDOW, 1)))
            normal_since = at + WINDOW;
    return normal_since - from;
}

static int64_t in_microseconds(double time) {
    return isinf(time) ? -1 : (int64_t)(time / 1e3);
}

static struct figures overload(struct size size, struct service_plan plan) {
    struct server server = server_start();
    struct fleet fleet;
    plan.silence = UST_SECONDS(10);
    snprintf(plan.url, sizeof plan.url, "%s", server.url);
    fleet_open(&fleet, &plan, 3);
    int64_t capacity = measure_capacity(&fleet, size.overload / 5);
    int64_t normal = capacity * NORMAL_PERCENT / 100 + 1;
    struct load load = {.fleet = &fleet, .timeout = TIMEOUT, .rate = normal};
    load_start(&load);
    bench_sleep(size.overload / 5);
    ust_duration began_at = ust_now();
    load.rate = 2 * capacity;
    bench_sleep(size.overload);
    load.rate = normal;
    ust_duration ended_at = ust_now(), after = UST_MS(500) + size.overload / 4;
    bench_sleep(after);
    load_stop(&load);

    bool is_judged = size.overload >= JUDGED_FROM;
    double usual = latency(&load, 0, began_at, 0.5);
    int64_t answered =
        UST_SECONDS(answered_between(&load, began_at, ended_at)) / (ended_at - began_at);
    struct figures figures = {
        {SHOWN("seconds", size.overload / UST_SECONDS(1)),
         SHOWN("capacity", capacity),
         {"percent_in_time", 100 * answered / capacity, is_judged ? LEAST_PERCENT : 1, INT64_MAX},
         SHOWN("usual_p50_us", in_microseconds(usual)),
         {"recovery_ms", time_to_recover(&load, ended_at, ended_at + after, usual) / UST_MS(1), 0,
          is_judged ? LONGEST_RECOVERY_MS : INT64_MAX},
         SHOWN("requests", (int64_t)load.count),
         SHOWN("retries", fleet_figure(&fleet, "retries"))}};
    load_free(&load);
    fleet_close(&fleet);
    server_stop(&server);
    return figures;
}

struct figures overload_actors(struct size size) {
    return overload(size, (struct service_plan){.work = UST_MS(4)});
}

struct figures overload_batchers(struct size size) {
    return overload(size, (struct service_plan){.work = UST_MS(20), .batch = 8});
}
