/* Single-thread mode, and each kind of thread that ends it. A driver sends to the sinks without
 * end, and the intruders send to the same sinks. These tests look inside, to see the mode begin and
 * end. */
#include <pthread.h>

#include "actor/core/system.h"
#include "support/puppet.h"

enum { SINKS = 3, BURST = 8, ROUNDS = 2000 };
enum source { DRIVER, RELAY, TIMER, FIRST_THREAD, SECOND_THREAD, SOURCES };

/* What one source sends to one sink is numbered from 0. */
static struct stream { _Atomic uint64_t sent, received; } streams[SINKS][SOURCES];

static ust_actor sinks[SINKS], relay;
static _Atomic uint64_t modes_ended, out_of_turn;
static _Atomic bool over, driver_done;
static ust_duration dawdle; /* in each of the driver's turns in the mode */

static void stop(void) {
    over = true;
    fixture_stop();
}

TestSuite(single_thread, .fini = stop, .timeout = SUITE_TIMEOUT);

static void send_to_sinks(enum source source, int rounds) {
    for (int i = 0; i < rounds * SINKS; i++) {
        uint64_t number = streams[i % SINKS][source].sent++;
        expect_ok(ust_send(sys, sinks[i % SINKS], source, &number, sizeof number));
    }
}

static ust_status set_timer(ust_system *system, void *state) {
    struct stream *own = state;
    return over ? UST_OK : ust_after(system, UST_US(300), own[TIMER].sent++, NULL);
}

static ust_status check_number(ust_system *system, void *state, const ust_message *message) {
    struct stream *own = state;
    bool tick = message->type == UST_MSG_TIMER;
    ust_status status = tick ? set_timer(system, state) : UST_OK;
    uint64_t number = tick ? message->tag : *(const uint64_t *)message->data;
    if (number != own[tick ? TIMER : message->type].received++)
        out_of_turn++;
    return status;
}

static _Atomic uint64_t relays_due;

static ust_status pass_on(ust_system *system, void *state, const ust_message *message) {
    send_to_sinks(RELAY, BURST);
    relays_due--;
    return UST_OK;
}

static ust_status drive(ust_system *system, void *state, const ust_message *message) {
    bool *was_alone = state;
    bool alone = token_is_valid(&this_thread->owner.token);
    if (*was_alone && !alone)
        modes_ended++;
    *was_alone = alone;
    this_thread->owner.quiet_time = 0; /* or a mode that keeps being cut short would become rare */
    if (alone && relay.system && !relays_due) {
        relays_due++;
        say(relay, 0);
    }
    send_to_sinks(DRIVER, 1);
    if (alone && dawdle)
        for (ust_duration until = ust_now() + dawdle; ust_now() < until;)
            continue;
    if (over)
        driver_done = true;
    else
        say(ust_self(system), 0);
    return UST_OK;
}

static void start_sinks(uint32_t threads, bool with_timers) {
    fixture_start_with(UST_SYSTEM(.threads = threads));
    if (!sys->single_thread.possible)
        cr_skip_test("restartable sequences are not available");
    for (int i = 0; i < SINKS; i++)
        sinks[i] = PUPPET(.receive = check_number, .start = with_timers ? set_timer : NULL,
                          .state = streams[i]);
}

static void drive_through_rounds(void) {
    say(PUPPET(.receive = drive, .state_size = sizeof(bool)), 0);
    for (uint64_t i = 1; i <= ROUNDS; i++)
        wait_until(modes_ended >= i);
    over = true;
    wait_until(driver_done && !relays_due);
}

static void expect_all_in_order(enum source intruder) {
    for (int i = 0; i < SINKS; i++) {
        cr_expect_gt(streams[i][intruder].sent, 0);
        for (int source = 0; source < SOURCES; source++)
            wait_until(streams[i][source].received == streams[i][source].sent);
    }
    fixture_stop();
    cr_expect_eq(out_of_turn, 0);
    cr_expect_eq(dead_letter_count(), 0);
}

static void *intrude(void *source) {
    while (!over) {
        block_until(sys->single_thread.word || over);
        send_to_sinks(*(enum source *)source, BURST);
    }
    return NULL;
}

Test(single_thread, plain_threads_end_it_and_no_message_is_lost_doubled_or_reordered) {
    start_sinks(1, false);
    static enum source sources[] = {FIRST_THREAD, SECOND_THREAD};
    pthread_t threads[LENGTH(sources)];
    for (size_t i = 0; i < LENGTH(sources); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, intrude, &sources[i]), 0);
    drive_through_rounds();
    for (size_t i = 0; i < LENGTH(sources); i++)
        pthread_join(threads[i], NULL);
    expect_all_in_order(FIRST_THREAD);
}

Test(single_thread, timers_end_it_and_no_message_is_lost_doubled_or_reordered) {
    start_sinks(1, true);
    drive_through_rounds();
    expect_all_in_order(TIMER);
}

Test(single_thread, a_pinned_actor_ends_it_and_no_message_is_lost_doubled_or_reordered) {
    start_sinks(1, false);
    relay = PUPPET(.receive = pass_on, .pinned = true);
    drive_through_rounds();
    expect_all_in_order(RELAY);
}

Test(single_thread, thieves_end_it_and_no_message_is_lost_doubled_or_reordered) {
    start_sinks(2, false);
    relay = PUPPET(.receive = pass_on);
    dawdle = UST_US(20); /* which makes its thread's ring worth robbing */
    drive_through_rounds();
    expect_all_in_order(RELAY);
}
