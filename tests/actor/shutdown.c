/* Creating systems, and ending them. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "support/ledger.h"
#include "support/puppet.h"

TestSuite(shutdown, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static int ends[2];

static ust_status hoard(ust_system *system, void *state) {
    expect_ok(ust_every(system, UST_SECONDS(100), 0, NULL));
    expect_ok(ust_watch_fd(system, ends[0], UST_FD_READ, 0, NULL));
    expect_ok(ust_ask(system, ust_inbox_actor(inbox), NUMBER, NULL, 0, UST_FOREVER, 0, NULL));
    PUPPET(.link = true, .monitor = true, .state_size = 64);
    return UST_OK;
}

static size_t mapped_pages(void) {
    char text[64] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    cr_assert(file && fgets(text, sizeof text, file));
    fclose(file);
    return strtoul(text, NULL, 10);
}

Test(shutdown, a_busy_system_leaves_no_thread_descriptor_or_byte) {
    fixture_stop();
    cr_assert_eq(pipe(ends), 0);
    size_t descriptors = count_descriptors();
    fixture_start_with(UST_SYSTEM(.threads = 3, LEDGER_HOOKS));
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    catch_up(PUPPET(.start = hoard, .name = "pinned", .pinned = true));
    catch_up(PUPPET(.start = hoard, .supervisor = supervisor));
    cr_expect(count_threads("ust") == 5 && ledger.live > 0);
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    wait_until(count_threads("ust") == 0);
    size_t pages = mapped_pages();
    fixture_stop();
    cr_expect_eq(count_descriptors(), descriptors);
    cr_expect_eq(ledger.live, 0);
    cr_expect_gt((pages - mapped_pages()) * getpagesize(), (size_t)1 << 30, "tables stay mapped");
}

static _Atomic bool refused;

static void wait_for_shutdown(void) {
    block_until(refused);
    expect_status(ust_spawn(sys, UST_ACTOR(.receive = puppet_receive), NULL), UST_E_SHUTDOWN);
}

static void *probe_until_refused(void *unused) {
    block_until(ust_send(sys, (ust_actor){0}, NUMBER, NULL, 0) == UST_E_SHUTDOWN);
    refused = true;
    return NULL;
}

Test(shutdown, actors_finish_their_mail_and_may_still_send) {
    ust_actor actor = watched(PUPPET());
    void (*act)(void) = wait_for_shutdown;
    assert_ok(ust_send(sys, actor, PUPPET_DO, &act, sizeof act));
    for (uint64_t i = 1; i <= 200; i++)
        say(actor, i);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, probe_until_refused, NULL), 0);
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    pthread_join(thread, NULL);
    expect_numbers(1, 200);
    expect_end(actor, UST_E_SHUTDOWN);
    cr_expect(dead_letter_count() == 0 && logged("") == 0);
}

Test(shutdown, calls_after_it_say_so) {
    ust_actor actor = PUPPET();
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    ust_inbox *second = NULL;
    const ust_message *message = NULL;
    expect_status(ust_spawn(sys, UST_ACTOR(.receive = puppet_receive), NULL), UST_E_SHUTDOWN);
    expect_status(ust_supervisor_spawn(sys, NULL, NULL), UST_E_SHUTDOWN);
    expect_status(ust_send(sys, actor, NUMBER, NULL, 0), UST_E_SHUTDOWN);
    expect_status(ust_send_wait(sys, actor, NUMBER, NULL, 0, PATIENCE), UST_E_SHUTDOWN);
    expect_status(ust_ask_wait(sys, actor, NUMBER, NULL, 0, PATIENCE, NULL, NULL), UST_E_SHUTDOWN);
    expect_status(ust_join(sys, actor, PATIENCE, NULL), UST_E_SHUTDOWN);
    expect_status(ust_inbox_open(sys, &second), UST_E_SHUTDOWN);
    expect_status(ust_inbox_receive(inbox, PATIENCE, &message), UST_E_SHUTDOWN);
    expect_status(ust_stop(sys, actor, UST_OK), UST_E_DEAD);
    expect_ok(ust_system_shutdown(sys, 0));
}

Test(shutdown, past_the_deadline_actors_skip_their_mail_and_end_when_handlers_return) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    ust_actor blocked = watched(PUPPET());
    hold(blocked);
    ust_actor unstarted = watched(PUPPET());
    say(blocked, 1);
    say(unstarted, 2);
    ust_duration start = ust_now();
    expect_status(ust_system_shutdown(sys, UST_MS(5)), UST_E_TIMEOUT);
    cr_expect_geq(ust_now() - start, UST_MS(5));
    let_go();
    expect_end(blocked, UST_E_KILLED);
    expect_end(unstarted, UST_E_KILLED);
    cr_expect_eq(dead_letter_count(), 2);
    expect_ok(ust_system_shutdown(sys, PATIENCE));
}

static void *receive_in_vain(void *idle) {
    const ust_message *message = NULL;
    expect_status(ust_inbox_receive(idle, UST_FOREVER, &message), UST_E_SHUTDOWN);
    trace("woken");
    return NULL;
}

static void *ask_in_vain(void *unused) {
    expect_status(
        ust_ask_wait(sys, ust_inbox_actor(inbox), NUMBER, NULL, 0, UST_FOREVER, NULL, NULL),
        UST_E_SHUTDOWN);
    trace("woken");
    return NULL;
}

Test(shutdown, it_wakes_the_threads_that_wait_for_what_can_no_longer_come) {
    ust_inbox *idle = NULL;
    assert_ok(ust_inbox_open(sys, &idle));
    pthread_t threads[2];
    cr_assert_eq(pthread_create(&threads[0], NULL, receive_in_vain, idle), 0);
    cr_assert_eq(pthread_create(&threads[1], NULL, ask_in_vain, NULL), 0);
    next_message();
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    expect_trace("woken woken");
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
}

static _Atomic size_t spawned, released, accepted, handled;

static ust_status count_handled(ust_system *system, void *state, const ust_message *message) {
    handled++;
    return UST_OK;
}

static void count_released(void *state) {
    released++;
}

static void *spawn_and_send_until_refused(void *unused) {
    const ust_actor_options *options =
        UST_ACTOR(.receive = count_handled, .release = count_released);
    for (ust_actor actor; ust_spawn(sys, options, &actor) == UST_OK; spawned++)
        for (int i = 0; i < 10; i++)
            accepted += ust_send(sys, actor, NUMBER, NULL, 0) == UST_OK;
    expect_ok(ust_system_shutdown(sys, PATIENCE));
    return NULL;
}

Test(shutdown, spawns_sends_and_other_shutdowns_that_race_with_it_lose_nothing) {
    for (int round = 0; round < 15; round++) {
        fixture_start();
        spawned = 0;
        released = 0;
        accepted = 0;
        handled = 0;
        pthread_t threads[2];
        for (size_t i = 0; i < LENGTH(threads); i++)
            cr_assert_eq(pthread_create(&threads[i], NULL, spawn_and_send_until_refused, NULL), 0);
        wait_until(spawned > 10);
        expect_ok(ust_system_shutdown(sys, PATIENCE));
        for (size_t i = 0; i < LENGTH(threads); i++)
            pthread_join(threads[i], NULL);
        fixture_stop();
        cr_assert_eq(released, spawned);
        cr_assert_eq(accepted, handled + dead_letter_count());
    }
}

Test(shutdown, a_thread_that_cannot_start_fails_the_creation_and_leaves_nothing) {
    fixture_stop();
    size_t descriptors = count_descriptors();
    ust_system *system = NULL;
    expect_status(
        ust_system_create(UST_SYSTEM(.stack_size = (size_t)1 << 60, LEDGER_HOOKS), &system),
        UST_E_THREAD);
    cr_expect(!system && ledger.live == 0 && count_descriptors() == descriptors);
    wait_until(count_threads("ust") == 0);
}

static void set_default_stack(size_t size) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    cr_assert(!pthread_attr_setstacksize(&attributes, size) &&
              !pthread_setattr_default_np(&attributes));
    pthread_attr_destroy(&attributes);
}

Test(shutdown, a_thread_that_cannot_start_fails_only_its_own_spawn_or_system) {
    const ust_actor_options *options =
        UST_ACTOR(.receive = puppet_receive, .pinned = true, .name = "pinned", .state_size = 8);
    ust_system *system = NULL;
    set_default_stack((size_t)1 << 60);
    expect_status(ust_spawn(sys, options, NULL), UST_E_THREAD);
    /* Its pool starts, and then its reactor does not. */
    expect_status(ust_system_create(UST_SYSTEM(.stack_size = 8 << 20), &system), UST_E_THREAD);
    set_default_stack(8 << 20);
    catch_up(spawn(options));
    wait_until(count_threads("ust") == 4);
}

Test(shutdown, the_mail_of_every_inbox_that_is_left_open_goes_to_dead_letters) {
    enum { INBOXES = 400 };
    for (int i = 0; i < INBOXES; i++) {
        ust_inbox *left_open = NULL;
        assert_ok(ust_inbox_open(sys, &left_open));
        say(ust_inbox_actor(left_open), 1);
    }
    fixture_stop();
    cr_expect_eq(dead_letter_count(), INBOXES);
}
