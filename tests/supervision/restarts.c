/* What a supervisor makes of a child's end: strategies, policies, verdicts and the budget. */
#include <pthread.h>

#include "tree.h"

TestSuite(restarts, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static void expect_group_restart(ust_strategy strategy, const char *words) {
    ust_actor root = SUPERVISOR(.strategy = strategy);
    CHILD(root, "a");
    ust_actor b = CHILD(root, "b");
    CHILD(root, "t", .restart_policy = UST_TEMPORARY);
    CHILD(root, "c", .restart_policy = UST_TRANSIENT);
    expect_trace("+a +b +t +c");
    make_return(b, UST_E_FAILED);
    expect_trace(words);
    fixture_stop();
}

Test(restarts, one_for_one_restarts_the_child_alone) {
    expect_group_restart(UST_ONE_FOR_ONE, "-b ^b");
    expect_trace("-c -t -b -a");
}

Test(restarts, one_for_all_restarts_all_but_the_temporary) {
    expect_group_restart(UST_ONE_FOR_ALL, "-c -t -b -a ^a ^b ^c");
    expect_trace("-c -b -a");
}

Test(restarts, rest_for_one_restarts_the_child_and_those_after_it) {
    expect_group_restart(UST_REST_FOR_ONE, "-c -t -b ^b ^c");
    expect_trace("-c -b -a");
}

Test(restarts, the_policy_says_which_ends_are_final) {
    const ust_status reasons[] = {UST_OK, UST_E_SHUTDOWN, UST_E_USER};
    ust_actor root = SUPERVISOR(.max_restarts = UST_UNLIMITED);
    for (ust_restart policy = UST_PERMANENT; policy <= UST_TEMPORARY; policy++) {
        for (size_t i = 0; i < LENGTH(reasons); i++) {
            ust_actor child = watched(CHILD(root, "a", .restart_policy = policy));
            make_return(child, reasons[i] ? reasons[i] : UST_EXIT);
            bool restarts = policy == UST_PERMANENT || (policy == UST_TRANSIENT && i == 2);
            if (!restarts)
                expect_end(child, reasons[i]);
            expect_trace(restarts ? "+a -a ^a" : "+a -a");
        }
    }
}

Test(restarts, a_child_that_is_not_restarted_disturbs_no_sibling) {
    ust_actor root = SUPERVISOR(.strategy = UST_ONE_FOR_ALL, .max_restarts = UST_NONE);
    ust_actor temporary = CHILD(root, "t", .restart_policy = UST_TEMPORARY);
    ust_actor other = CHILD(root, "a");
    expect_trace("+t +a");
    make_return(temporary, UST_E_FAILED);
    wait_until(list_children(root).count == 1);
    catch_up(other);
    expect_trace("-t");
}

Test(restarts, a_transient_child_that_finishes_during_a_group_restart_stays_finished) {
    ust_actor root = SUPERVISOR(.strategy = UST_ONE_FOR_ALL);
    ust_actor a = CHILD(root, "a");
    ust_actor b = CHILD(root, "b", .restart_policy = UST_TRANSIENT);
    hold(b);
    make_return(b, UST_EXIT);
    make_return(a, UST_E_FAILED);
    wait_until(list_children(root).children[1].state == UST_CHILD_STOPPING);
    let_go();
    expect_trace("+a +b -b -a ^a");
    cr_expect_eq(list_children(root).count, 1);
}

/* The verdict is the reason's distance from UST_E_USER. */
static ust_verdict obey_reason(void *name, ust_actor child, ust_status reason) {
    ust_actor named = {0};
    expect_ok(ust_lookup(sys, name, &named));
    cr_expect(ust_actor_equal(child, named));
    expect_status(ust_after(sys, 0, 0, NULL), UST_E_NOT_IN_ACTOR);
    expect_status(ust_stash(sys), UST_E_NOT_IN_ACTOR);
    trace("?");
    return (ust_verdict)(reason - UST_E_USER);
}

static ust_actor judge, judged;

static void put_on_trial(ust_restart policy) {
    judge = watched(SUPERVISOR(.decide = obey_reason, .context = "judged", .max_restarts = 1));
    judged = watched(CHILD(judge, "a", .name = "judged", .restart_policy = policy));
    expect_trace("+a");
}

static void expect_sentence(int verdict, const char *words) {
    make_return(judged, UST_E_USER + verdict);
    expect_trace(words);
}

Test(restarts, a_resumed_child_goes_on_with_its_mail_and_spends_nothing) {
    put_on_trial(UST_TEMPORARY);
    for (uint64_t i = 0; i < 5; i++) {
        make_return(judged, UST_E_USER + UST_VERDICT_RESUME);
        say(judged, i);
    }
    expect_numbers(0, 4);
    expect_trace("? ? ? ? ?");
}

Test(restarts, a_child_that_was_stopped_from_outside_cannot_resume) {
    put_on_trial(UST_PERMANENT);
    assert_ok(ust_stop(sys, judged, UST_E_USER + UST_VERDICT_RESUME));
    expect_trace("? -a ^a");
}

Test(restarts, the_verdict_stop_ends_even_a_permanent_child) {
    put_on_trial(UST_PERMANENT);
    expect_sentence(UST_VERDICT_STOP, "? -a");
    expect_end(judged, UST_E_USER + UST_VERDICT_STOP);
    wait_until(list_children(judge).count == 0);
}

Test(restarts, the_verdict_escalate_fails_the_supervisor_with_the_same_reason) {
    put_on_trial(UST_PERMANENT);
    expect_sentence(UST_VERDICT_ESCALATE, "? -a");
    expect_end(judge, UST_E_USER + UST_VERDICT_ESCALATE);
}

Test(restarts, the_verdict_forgive_restarts_and_refills_the_budget) {
    put_on_trial(UST_PERMANENT);
    expect_sentence(UST_VERDICT_RESTART, "? -a ^a");
    expect_sentence(UST_VERDICT_FORGIVE, "? -a ^a");
    expect_sentence(99, "? -a ^a"); /* no verdict at all means a restart */
    expect_sentence(UST_VERDICT_RESTART, "? -a");
    expect_end(judge, UST_E_RESTART_LIMIT);
}

Test(restarts, the_decider_is_not_asked_about_a_normal_end) {
    put_on_trial(UST_PERMANENT);
    make_return(judged, UST_EXIT);
    expect_trace("-a ^a");
}

Test(restarts, by_default_the_fourth_restart_among_all_children_is_one_too_many) {
    ust_actor root = watched(SUPERVISOR(.name = "root"));
    ust_actor a = watched(CHILD(root, "a", .name = "first"));
    ust_actor b = watched(CHILD(root, "b"));
    expect_trace("+a +b");
    for (int i = 0; i < 3; i++) {
        make_return(i % 2 ? a : b, UST_E_FAILED);
        expect_trace(i % 2 ? "-a ^a" : "-b ^b");
    }
    make_return(a, UST_E_USER);
    expect_end(root, UST_E_RESTART_LIMIT);
    expect_end(a, UST_E_USER);
    expect_end(b, UST_E_SHUTDOWN);
    expect_trace("-b -a");
    cr_expect(logged("\"first\" failed") == 2 && logged("\"root\" gives up") == 1);
}

Test(restarts, restarts_older_than_the_period_do_not_count) {
    ust_actor child = CHILD(SUPERVISOR(.max_restarts = 1, .period = UST_MS(1)), "a");
    expect_trace("+a");
    for (int i = 0; i < 5; i++) {
        make_return(child, UST_E_FAILED);
        expect_trace("-a ^a");
        ust_duration later = ust_now() + UST_MS(1);
        wait_until(ust_now() > later);
    }
}

Test(restarts, a_spent_budget_escalates_and_the_parent_restarts_the_subtree_in_place) {
    ust_actor root = watched(SUPERVISOR(.max_restarts = 1));
    ust_actor branch = SUPERVISOR(.supervisor = root, .max_restarts = 1);
    ust_actor a = CHILD(branch, "a");
    CHILD(branch, "b");
    CHILD(root, "c");
    expect_trace("+a +b +c");
    const char *stories[] = {"-a ^a", "-b -a ^a ^b", "-a ^a", "-b -a -c"};
    for (size_t i = 0; i < LENGTH(stories); i++) {
        make_return(a, UST_E_FAILED);
        expect_trace(stories[i]);
    }
    expect_end(root, UST_E_RESTART_LIMIT);
}

enum { ATTEMPTS = 7 };

static ust_duration started_at[ATTEMPTS];
static _Atomic int attempts;

static ust_status fail_until_last_attempt(ust_system *system, void *state) {
    started_at[attempts] = ust_now();
    return ++attempts < ATTEMPTS ? UST_E_FAILED : UST_OK;
}

Test(restarts, the_wait_between_restarts_grows) {
    ust_actor root = SUPERVISOR(.max_restarts = UST_UNLIMITED, .backoff = UST_MS(2));
    catch_up(PUPPET(.supervisor = root, .start = fail_until_last_attempt));
    for (int i = 2; i < ATTEMPTS; i++)
        cr_expect_geq(started_at[i] - started_at[i - 1], UST_MS(1) << (i - 2));
}

static _Atomic uint64_t stops;

static void count_stop(ust_system *system, void *state, ust_status reason) {
    stops++;
}

/* With one thread, once another actor has run, the supervisor has been told of the halt. */
Test(restarts, a_child_that_has_run_for_max_backoff_restarts_at_once_again) {
    const ust_duration longest = UST_MS(100);
    fixture_start_with(UST_SYSTEM(.threads = 1));
    ust_actor root = SUPERVISOR(.backoff = longest, .max_backoff = longest);
    ust_actor child = PUPPET(.supervisor = root, .stop = count_stop);
    for (uint64_t restarts = 1; restarts <= 2; restarts++) {
        catch_up(child);
        ust_duration later = ust_now() + longest;
        wait_until(ust_now() > later);
        make_return(child, UST_E_FAILED);
        wait_until(stops == restarts);
        catch_up(PUPPET());
        cr_expect_eq(list_children(root).children[0].restarts, restarts);
    }
}

#define AN_HOUR UST_SECONDS(3600)

/* The first restart is immediate, and the second waits. */
static void send_into_backoff(ust_actor child) {
    make_return(child, UST_E_FAILED);
    make_return(child, UST_E_FAILED);
    say(child, 1);
}

Test(restarts, a_child_in_backoff_keeps_its_mail_and_holds_up_no_sibling_or_shutdown) {
    ust_actor root = SUPERVISOR(.backoff = AN_HOUR);
    send_into_backoff(CHILD(root, "a"));
    expect_trace("+a -a ^a -a");
    make_return(CHILD(root, "b"), UST_E_FAILED);
    expect_trace("+b -b ^b");
    cr_expect(list_children(root).children[0].state == UST_CHILD_STARTING && !dead_letter_count());
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    cr_expect_eq(dead_letter_at(0).head, 1);
}

static ust_actor waited_for;

/* Its mail goes to dead letters just before it dies, so a few sends may find room. */
static void *send_until_dead(void *unused) {
    ust_status status = ust_send_wait(sys, waited_for, NUMBER, NULL, 0, UST_MS(1));
    expect_status(status, UST_E_TIMEOUT);
    trace("full");
    do
        status = ust_send_wait(sys, waited_for, NUMBER, NULL, 0, PATIENCE);
    while (status == UST_OK);
    expect_status(status, UST_E_DEAD);
    return NULL;
}

Test(restarts, a_sender_that_waits_for_room_learns_of_the_childs_removal) {
    ust_actor root = SUPERVISOR(.backoff = AN_HOUR);
    waited_for = CHILD(root, "a", .capacity = 3);
    send_into_backoff(waited_for);
    expect_trace("+a -a ^a -a");
    say(waited_for, 2);
    say(waited_for, 3);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, send_until_dead, NULL), 0);
    expect_trace("full");
    assert_ok(ust_supervisor_remove(sys, root, waited_for));
    pthread_join(thread, NULL);
}

Test(restarts, in_a_group_a_backoff_holds_up_the_later_children) {
    ust_actor root = SUPERVISOR(.strategy = UST_ONE_FOR_ALL, .backoff = AN_HOUR);
    CHILD(root, "a");
    ust_actor b = CHILD(root, "b");
    CHILD(root, "c");
    expect_trace("+a +b +c");
    make_return(b, UST_E_FAILED);
    expect_trace("-c -b -a ^a ^b ^c");
    make_return(b, UST_E_FAILED);
    expect_trace("-c -b -a ^a");
    cr_expect_eq(list_children(root).children[2].state, UST_CHILD_STARTING);
    assert_ok(ust_supervisor_remove(sys, root, b));
    expect_trace("^c");
}

#define expect_bad_supervisor(status, words, ...) \
    expect_refusal(ust_supervisor_spawn(sys, UST_SUPERVISOR(__VA_ARGS__), NULL), status, words)

Test(restarts, a_bad_supervisor_option_is_named) {
    ust_actor plain = PUPPET(.name = "taken");
    expect_bad_supervisor(UST_E_INVALID, "strategy", .strategy = UST_REST_FOR_ONE + 1);
    expect_bad_supervisor(UST_E_INVALID, "max_restarts", .max_restarts = -2);
    expect_bad_supervisor(UST_E_LIMIT, "max_restarts", .max_restarts = UST_MAX_RESTARTS + 1);
    expect_bad_supervisor(UST_E_INVALID, "period", .period = -1);
    expect_bad_supervisor(UST_E_INVALID, "backoff", .backoff = -2);
    expect_bad_supervisor(UST_E_INVALID, "above max_backoff", .backoff = 2, .max_backoff = 1);
    expect_bad_supervisor(UST_E_INVALID, "restart_policy", .restart_policy = UST_TEMPORARY + 1);
    expect_bad_supervisor(UST_E_INVALID, "shutdown_timeout", .shutdown_timeout = -2);
    expect_bad_supervisor(UST_E_INVALID, "not a supervisor", .supervisor = plain);
    expect_bad_supervisor(UST_E_NAME_TAKEN, "name", .name = "taken");
    expect_refusal(ust_supervisor_spawn(NULL, NULL, NULL), UST_E_INVALID, "system");
}

Test(restarts, an_unlimited_duration_is_refused_in_favour_of_forever) {
    expect_bad_supervisor(UST_E_INVALID, "period is a duration", .period = UST_UNLIMITED);
    expect_bad_supervisor(UST_E_INVALID, "UST_FOREVER", .backoff = UST_UNLIMITED);
    expect_bad_supervisor(UST_E_INVALID, "UST_FOREVER", .max_backoff = UST_UNLIMITED);
    expect_bad_supervisor(UST_E_INVALID, "UST_FOREVER", .shutdown_timeout = UST_UNLIMITED);
    ust_system *other = NULL;
    expect_refusal(ust_system_create(UST_SYSTEM(.stuck_after = UST_UNLIMITED), &other),
                   UST_E_INVALID, "UST_FOREVER");
}
