#include "load.h"

#include <sys/mman.h>
#include <unistd.h>

#include "gpu/process.h"

#define TICK UST_MS(1)
/* A thread that has stood still for longer does not make up for it with a burst. */
#define LONGEST_LAG UST_MS(50)

static void end(struct load *load, struct record *record, ust_status status) {
    record->status = status;
    record->ended_at = ust_now();
    while (load->settled < load->count && load->records[load->settled].ended_at)
        load->settled++;
    load->answered += !status;
}

static void ask(struct load *load) {
    uint64_t number = load->count++;
    struct record *record = &load->records[number];
    if (number == MOST_REQUESTS)
        bench_quit(BENCH_FAILED, "the run has taken too long for its ledger");
    record->sent_at = ust_now();
    BENCH_MUST(ust_inbox_ask(load->inbox, load->fleet->remote, 0, &number, sizeof number,
                             load->timeout, number, &record->ticket));
}

static void take_replies(struct load *load, ust_duration until) {
    const ust_message *reply;
    for (ust_duration now;
         now = ust_now(), !ust_inbox_receive(load->inbox, now < until ? until - now : 0, &reply);) {
        bool is_right =
            reply->size == sizeof(uint64_t) && *(const uint64_t *)reply->data == ~reply->tag;
        end(load, &load->records[reply->tag],
            reply->status || is_right ? reply->status : UST_E_FAILED);
    }
}

static void *run(void *argument) {
    struct load *load = argument;
    uint64_t oldest = 0;
    for (ust_duration due = ust_now(); !load->is_over || load->settled < load->count;) {
        ust_duration now = ust_now();
        due = due < now - LONGEST_LAG ? now - LONGEST_LAG : due;
        for (; due <= now && !load->is_over; due += UST_SECONDS(1) / load->rate)
            ask(load);
        take_replies(load, now + TICK);
        for (; load->patience && oldest < load->count &&
               now - load->records[oldest].sent_at > load->patience;
             oldest++)
            if (!ust_inbox_cancel(load->inbox, load->records[oldest].ticket))
                end(load, &load->records[oldest], UST_E_CANCELLED);
    }
    return NULL;
}

/* The records are in shared memory, so that they do not count as this process's growth. */
void load_start(struct load *load) {
    int fd = create_shared(MOST_REQUESTS * sizeof *load->records);
    load->records = map_shared(fd, MOST_REQUESTS * sizeof *load->records);
    close(fd);
    BENCH_MUST(ust_inbox_open(load->fleet->system, &load->inbox));
    if (pthread_create(&load->thread, NULL, run, load) != 0)
        bench_quit(BENCH_FAILED, "cannot start a thread");
}

void load_await(const struct load *load, uint64_t more) {
    uint64_t wanted = load->answered + more;
    AWAIT(load->answered >= wanted, "requests to be answered");
}

void load_stop(struct load *load) {
    load->is_over = true;
    pthread_join(load->thread, NULL);
    ust_inbox_close(load->inbox);
}

int64_t load_count_failures(const struct load *load) {
    enum { MOST_NAMED = 5 };
    int64_t count = 0;
    for (const struct record *record = load->records; record < load->records + load->count;
         record++)
        if (record->status && count++ < MOST_NAMED)
            (void)fprintf(stderr, "# request %td has ended with %s after %.1f ms\n",
                          record - load->records, ust_status_name(record->status),
                          (double)(record->ended_at - record->sent_at) / 1e6);
    return count;
}

void load_free(struct load *load) {
    munmap(load->records, MOST_REQUESTS * sizeof *load->records);
}
