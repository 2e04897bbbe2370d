/* Starting, stopping, removing and listing children. */
#include "tree.h"

static ust_actor root;

static void set_up(void) {
    fixture_start();
    root = watched(SUPERVISOR(.max_restarts = UST_UNLIMITED));
}

TestSuite(order, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static _Atomic bool may_start;

static ust_status start_late(ust_system *system, void *name) {
    block_until(may_start);
    return trace_start(system, name);
}

Test(order, a_nested_tree_starts_depth_first_and_stops_in_reverse) {
    CHILD(root, "a");
    ust_actor branch = SUPERVISOR(.supervisor = root);
    CHILD(branch, "b");
    ust_actor twig = SUPERVISOR(.supervisor = branch);
    expect_trace("+a +b");
    PUPPET(.supervisor = twig, .state = "c", .start = start_late, .stop = trace_stop);
    CHILD(twig, "d");
    CHILD(root, "e");
    cr_expect_eq(list_children(root).children[2].state, UST_CHILD_STARTING);
    may_start = true;
    expect_trace("+c +d +e");
    assert_ok(ust_stop(sys, root, UST_E_USER));
    expect_end(root, UST_E_USER);
    expect_trace("-e -d -c -b -a");
}

Test(order, restarts_while_a_tree_is_being_built_do_not_upset_its_start_order) {
    ust_actor a = CHILD(root, "a");
    ust_actor branch = SUPERVISOR(.supervisor = root);
    CHILD(branch, "b");
    expect_trace("+a +b");
    assert_ok(ust_stop(sys, branch, UST_OK));
    expect_trace("-b ^b");
    make_return(a, UST_E_FAILED);
    expect_trace("-a ^a");
    catch_up(a);
    PUPPET(.supervisor = branch, .state = "c", .start = start_late);
    CHILD(root, "d");
    catch_up(PUPPET());
    cr_expect_eq(list_children(root).children[2].state, UST_CHILD_STARTING);
    may_start = true;
    expect_trace("+c +d");
}

Test(order, a_stopped_child_supervisor_is_restarted_with_its_children) {
    ust_actor branch = SUPERVISOR(.supervisor = root);
    CHILD(branch, "a");
    CHILD(branch, "t", .restart_policy = UST_TEMPORARY);
    CHILD(branch, "b");
    expect_trace("+a +t +b");
    assert_ok(ust_stop(sys, branch, UST_OK));
    expect_trace("-b -t -a ^a ^b");
    assert_ok(ust_kill(sys, branch));
    expect_trace("-b -a ^a ^b");
}

/* Returns a child that is blocked, with a message waiting. */
static ust_actor busy_child(ust_actor parent, ust_duration shutdown_timeout) {
    ust_actor child =
        watched(PUPPET(.supervisor = parent, .name = "busy", .shutdown_timeout = shutdown_timeout));
    hold(child);
    say(child, 1);
    return child;
}

static void await_stopping(ust_actor parent) {
    wait_until(list_children(parent).children[0].state == UST_CHILD_STOPPING);
}

static void expect_mail_skipped(ust_actor child) {
    let_go();
    expect_end(child, UST_E_KILLED);
    cr_expect_eq(dead_letter_at(0).head, 1);
}

Test(order, a_child_that_is_being_stopped_finishes_its_mail) {
    ust_actor child = busy_child(root, UST_FOREVER);
    assert_ok(ust_stop(sys, root, UST_OK));
    await_stopping(root);
    let_go();
    expect_numbers(1, 1);
    expect_end(child, UST_E_SHUTDOWN);
    expect_end(root, UST_OK);
}

Test(order, past_its_shutdown_timeout_a_child_skips_its_mail) {
    ust_actor child = busy_child(root, UST_MS(2));
    assert_ok(ust_stop(sys, root, UST_OK));
    wait_until(logged("\"busy\" did not stop within"));
    await_stopping(root);
    expect_mail_skipped(child);
}

Test(order, with_no_shutdown_timeout_a_child_skips_its_mail_at_once) {
    ust_actor child = busy_child(root, UST_NONE);
    assert_ok(ust_supervisor_remove(sys, root, child));
    await_stopping(root);
    expect_mail_skipped(child);
}

Test(order, killing_a_supervisor_hurries_its_whole_subtree) {
    ust_actor branch = SUPERVISOR(.supervisor = root);
    ust_actor child = busy_child(branch, UST_FOREVER);
    assert_ok(ust_stop(sys, root, UST_OK));
    await_stopping(branch);
    assert_ok(ust_kill(sys, root));
    await_stopping(root);
    await_stopping(branch);
    expect_mail_skipped(child);
}

static _Atomic int failed_starts;

static ust_status never_start(ust_system *system, void *state) {
    failed_starts++;
    return UST_E_FAILED;
}

static void expect_hopeless_subtree_to_stop(ust_strategy strategy, ust_duration backoff) {
    PUPPET(.supervisor = root, .state = "a", .start = start_late, .stop = trace_stop);
    ust_actor twig = SUPERVISOR(.supervisor = SUPERVISOR(.supervisor = root), .strategy = strategy,
                                .max_restarts = UST_UNLIMITED, .backoff = backoff);
    PUPPET(.supervisor = twig, .start = never_start);
    may_start = true;
    wait_until(failed_starts >= 2);
    assert_ok(ust_stop(sys, root, UST_OK));
    expect_end(root, UST_OK);
    expect_trace("+a -a");
}

Test(order, a_subtree_that_keeps_failing_to_start_can_be_stopped) {
    expect_hopeless_subtree_to_stop(UST_ONE_FOR_ONE, 0);
}

Test(order, a_subtree_that_is_in_backoff_as_it_starts_can_be_stopped) {
    expect_hopeless_subtree_to_stop(UST_ONE_FOR_ALL, UST_SECONDS(3600));
}

static ust_status trace_mail(ust_system *system, void *name, const ust_message *message) {
    trace("%s", (const char *)name);
    return UST_OK;
}

/* Returns a child with mail, which cannot start until `may_start`. */
static ust_actor child_behind_a_late_one(ust_duration shutdown_timeout) {
    PUPPET(.supervisor = root, .state = "a", .start = start_late);
    ust_actor child = watched(PUPPET(.supervisor = root, .state = "b", .receive = trace_mail,
                                     .shutdown_timeout = shutdown_timeout));
    say(child, 1);
    return child;
}

Test(order, a_stop_first_starts_the_children_that_have_never_run) {
    child_behind_a_late_one(0);
    say(PUPPET(.supervisor = SUPERVISOR(.supervisor = root)), 2);
    assert_ok(ust_stop(sys, root, UST_OK));
    CHILD(root, "late");
    may_start = true;
    expect_end(root, UST_OK);
    expect_trace("+a b");
    expect_numbers(2, 2);
}

Test(order, a_shutdown_delivers_the_mail_of_a_tree_that_was_only_just_built) {
    for (uint64_t i = 1; i <= 3; i++) {
        root = SUPERVISOR(.supervisor = root);
        say(PUPPET(.supervisor = root), 1);
    }
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    for (int i = 0; i < 3; i++)
        expect_numbers(1, 1);
}

Test(order, a_kill_starts_no_more_children) {
    child_behind_a_late_one(0);
    assert_ok(ust_stop(sys, root, UST_OK));
    assert_ok(ust_kill(sys, root));
    may_start = true;
    expect_end(root, UST_OK);
    cr_expect_eq(dead_letter_at(0).head, 1);
}

Test(order, a_child_that_is_removed_before_it_has_run_still_gets_its_mail) {
    ust_actor child = child_behind_a_late_one(UST_FOREVER);
    assert_ok(ust_supervisor_remove(sys, root, child));
    may_start = true;
    expect_end(child, UST_E_SHUTDOWN);
    expect_trace("+a b");
}

Test(order, a_removed_child_waits_for_its_turn_no_longer_than_its_shutdown_timeout) {
    ust_actor child = child_behind_a_late_one(UST_MS(1));
    assert_ok(ust_supervisor_remove(sys, root, child));
    expect_end(child, UST_E_SHUTDOWN);
    cr_expect_eq(dead_letter_at(0).head, 1);
    may_start = true;
}

Test(order, a_stop_does_not_wait_to_start_a_child_behind_one_that_cannot_start) {
    for (int i = 0; i < 4; i++) {
        ust_actor top = watched(SUPERVISOR());
        ust_actor group =
            SUPERVISOR(.supervisor = SUPERVISOR(.supervisor = top), .strategy = UST_REST_FOR_ONE,
                       .max_restarts = UST_UNLIMITED, .backoff = i % 2 * UST_SECONDS(3600));
        failed_starts = 0;
        PUPPET(.supervisor = group, .start = never_start);
        PUPPET(.supervisor = group);
        PUPPET(.supervisor = top);
        wait_until(failed_starts >= i / 2 * 2);
        assert_ok(ust_stop(sys, top, UST_OK));
        expect_end(top, UST_OK);
    }
}

Test(order, under_one_for_one_a_stuck_removal_holds_up_no_sibling) {
    ust_actor a = CHILD(root, "a");
    assert_ok(ust_supervisor_remove(sys, root, busy_child(root, UST_FOREVER)));
    make_return(a, UST_E_FAILED);
    expect_trace("+a -a ^a");
    CHILD(root, "b");
    expect_trace("+b");
    let_go();
    expect_numbers(1, 1);
}

static ust_status never_restart(ust_system *system, void *state, ust_status reason) {
    return never_start(system, state);
}

Test(order, under_one_for_one_a_subtree_in_backoff_holds_up_no_siblings_restart) {
    ust_actor a = CHILD(root, "a");
    ust_actor group =
        SUPERVISOR(.supervisor = root, .strategy = UST_REST_FOR_ONE, .backoff = UST_SECONDS(3600));
    catch_up(PUPPET(.supervisor = group, .restart = never_restart));
    assert_ok(ust_stop(sys, group, UST_E_FAILED));
    wait_until(failed_starts == 2);
    make_return(a, UST_E_FAILED);
    expect_trace("+a -a ^a");
}

Test(order, a_removed_child_ends_for_good_and_alone) {
    root = SUPERVISOR(.strategy = UST_ONE_FOR_ALL);
    ust_actor a = CHILD(root, "a");
    ust_actor branch = watched(SUPERVISOR(.supervisor = root));
    ust_actor b = CHILD(branch, "b");
    CHILD(root, "c");
    expect_trace("+a +b +c");
    expect_refusal(ust_supervisor_remove(sys, root, b), UST_E_NOT_FOUND, "not a child");
    expect_refusal(ust_supervisor_remove(sys, a, b), UST_E_INVALID, "not a supervisor");
    assert_ok(ust_supervisor_remove(sys, root, branch));
    expect_end(branch, UST_E_SHUTDOWN);
    expect_status(ust_supervisor_remove(sys, root, branch), UST_E_DEAD);
    make_return(a, UST_E_FAILED);
    expect_trace("-b -c -a ^a ^c");
}

static void trace_release(void *state) {
    trace("released");
}

Test(order, a_child_that_joins_a_dying_supervisor_is_released_without_starting) {
    busy_child(root, UST_FOREVER);
    assert_ok(ust_stop(sys, root, UST_OK));
    ust_actor late = watched(CHILD(root, "late", .release = trace_release));
    let_go();
    expect_end(late, UST_E_SHUTDOWN);
    expect_trace("released");
}

Test(order, children_that_race_with_their_supervisors_death_all_end) {
    for (int i = 0; i < 300; i++) {
        ust_actor parent = SUPERVISOR();
        assert_ok(ust_stop(sys, parent, UST_OK));
        ust_actor child;
        ust_status status =
            i % 2 ? ust_supervisor_spawn(sys, UST_SUPERVISOR(.supervisor = parent), &child)
                  : ust_spawn(sys, UST_ACTOR(.receive = puppet_receive, .supervisor = parent),
                              &child);
        if (status != UST_E_DEAD)
            assert_ok(status ? status : ust_join(sys, child, PATIENCE, NULL));
    }
}

Test(order, the_listing_gives_each_child_in_start_order) {
    cr_expect_eq(list_children(root).count, 0);
    ust_actor a = PUPPET(.supervisor = root, .restart_policy = UST_TRANSIENT);
    ust_actor branch = SUPERVISOR(.supervisor = root);
    make_return(a, UST_E_FAILED);
    make_return(a, UST_E_USER);
    catch_up(a);
    struct listing listing;
    const ust_child_info *first = &listing.children[0];
    const ust_child_info *second = &listing.children[1];
    wait_until((listing = list_children(root),
                first->state == UST_CHILD_RUNNING && second->state == UST_CHILD_RUNNING));
    cr_assert(listing.count == 2 && first->struct_size == sizeof *first);
    cr_expect(ust_actor_equal(first->actor, a) && !first->is_supervisor && first->restarts == 2);
    cr_expect(first->restart_policy == UST_TRANSIENT && first->last_reason == UST_E_USER);
    cr_expect(ust_actor_equal(second->actor, branch) && second->is_supervisor && !second->restarts);
}

Test(order, the_listing_suits_programs_of_older_and_newer_releases) {
    PUPPET(.supervisor = root);
    ust_actor second = PUPPET(.supervisor = root);
    struct {
        size_t struct_size;
        ust_actor actor;
    } older[2];
    size_t each = sizeof older[0];
    size_t size = sizeof older;
    assert_ok(
        ust_ask_wait(sys, root, UST_ASK_CHILDREN, &each, sizeof each, PATIENCE, older, &size));
    cr_expect(size == sizeof older && older[1].struct_size == each);
    cr_expect(ust_actor_equal(older[1].actor, second));

    struct {
        ust_child_info info;
        uint64_t added;
    } newer[2] = {{.added = 1}, {.added = 1}};
    each = sizeof newer[0];
    size = sizeof newer;
    assert_ok(
        ust_ask_wait(sys, root, UST_ASK_CHILDREN, &each, sizeof each, PATIENCE, newer, &size));
    cr_expect(size == sizeof newer && !newer[0].added && !newer[1].added);
    cr_expect(ust_actor_equal(newer[1].info.actor, second));
}

Test(order, the_listing_is_refused_without_a_size_that_a_struct_could_have) {
    expect_status(ust_ask_wait(sys, root, UST_ASK_CHILDREN, NULL, 0, PATIENCE, NULL, NULL),
                  UST_E_INVALID);
    const size_t sizes[] = {0, sizeof(size_t) - 1, 4097, SIZE_MAX};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++)
        expect_status(ust_ask_wait(sys, root, UST_ASK_CHILDREN, &sizes[i], sizeof sizes[i],
                                   PATIENCE, NULL, NULL),
                      UST_E_INVALID);
}

Test(order, a_supervisor_refuses_other_requests_and_survives_other_mail) {
    say(root, 1);
    expect_status(ust_ask_wait(sys, root, 99, NULL, 0, PATIENCE, NULL, NULL), UST_E_INVALID);
    catch_up(PUPPET(.supervisor = root));
}
