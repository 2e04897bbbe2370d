/* What a snapshot says of actors. */
#include <string.h>

#include "gpu/rig/results.h"
#include "watch/look.h"

TestSuite(snapshot, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static ust_actor supervisor_with(const ust_supervisor_options *options) {
    ust_actor supervisor = {0};
    assert_ok(ust_supervisor_spawn(sys, options, &supervisor));
    return supervisor;
}
#define SUPERVISOR(...) supervisor_with(UST_SUPERVISOR(__VA_ARGS__))

Test(snapshot, an_actor_is_idle_ready_or_running_and_then_gone) {
    fixture_start_with(UST_SYSTEM(.threads = 1, .stuck_after = UST_FOREVER));
    ust_actor holder = PUPPET(.name = "holder");
    ust_actor waiter = PUPPET();
    catch_up(waiter);
    wait_until(seen(waiter).state == UST_ACTOR_IDLE);
    hold(holder);
    say(waiter, 1);
    expect_number(seen(holder).state, UST_ACTOR_RUNNING);
    expect_number(seen(waiter).state, UST_ACTOR_READY);
    cr_expect_str_eq(seen(holder).name, "holder");
    cr_expect_str_eq(seen(waiter).name, "");
    let_go();
    make_return(waiter, UST_EXIT);
    assert_ok(ust_join(sys, waiter, PATIENCE, NULL));
    expect_number(seen(waiter).struct_size, 0);
    expect_number(seen(ust_inbox_actor(inbox)).struct_size, 0);
}

Test(snapshot, a_handler_is_stuck_until_it_returns_on_the_pool_or_pinned) {
    fixture_start_with(UST_SYSTEM(.threads = 1, .stuck_after = UST_MS(100)));
    for (int pinned = 0; pinned < 2; pinned++) {
        ust_actor actor = PUPPET(.pinned = pinned);
        hold(actor);
        wait_until(seen(actor).state == UST_ACTOR_STUCK);
        expect_number(seen(actor).pinned, pinned);
        expect_words(shown(UST_FORMAT_PROMETHEUS), "understudy_actors{state=\"stuck\"} 1\n");
        ust_duration before = ust_now();
        let_go();
        hold(actor);
        bool stuck = seen(actor).state == UST_ACTOR_STUCK;
        cr_expect(!stuck || ust_now() - before >= UST_MS(100), "its next handler is called stuck");
        let_go();
        wait_until(seen(actor).state == UST_ACTOR_IDLE);
    }
}

Test(snapshot, a_named_or_supervised_actor_is_there_before_any_thread_is_free_to_start_it) {
    fixture_start_with(UST_SYSTEM(.threads = 1, .count_mail = true));
    hold(PUPPET());
    ust_actor boss = SUPERVISOR(.name = "boss");
    ust_actor child = PUPPET(.supervisor = boss);
    say(child, 1);
    expect_words(shown(UST_FORMAT_TREE), "\nsupervisor \"boss\": ready\n  actor ");
    expect_number(seen(child).state, UST_ACTOR_READY);
    expect_number(seen(child).depth, 1);
    let_go();
}

Test(snapshot, restarts_and_the_last_failure_are_kept_and_a_backoff_shows_as_restarting) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .count_mail = true));
    ust_actor boss = SUPERVISOR(.backoff = UST_SECONDS(600), .max_backoff = UST_SECONDS(600));
    ust_actor child = PUPPET(.supervisor = boss, .name = "child");
    catch_up(child);
    expect_status(seen(child).last_failure, UST_OK);
    make_return(child, UST_E_FAILED);
    catch_up(child);
    expect_number(seen(child).restarts, 1);
    expect_status(seen(child).last_failure, UST_E_FAILED);
    make_return(child, UST_E_USER + 7);
    say(child, 1);
    wait_until(seen(child).last_failure != UST_E_FAILED);
    wait_until(strstr(shown(UST_FORMAT_TREE), "  actor \"child\": restarting, mail 1, restarts 1, "
                                              "last failure \"UST_E_USER + 7\"\n"));
}

Test(snapshot, a_supervisor_that_waits_out_a_backoff_is_restarting) {
    ust_actor root = SUPERVISOR(.backoff = UST_SECONDS(600), .max_backoff = UST_SECONDS(600));
    ust_actor boss = SUPERVISOR(.supervisor = root);
    assert_ok(ust_stop(sys, boss, UST_E_FAILED));
    wait_until(seen(boss).restarts == 1 && seen(boss).state == UST_ACTOR_IDLE);
    assert_ok(ust_stop(sys, boss, UST_E_USER));
    wait_until(seen(boss).last_failure == UST_E_USER && seen(boss).state == UST_ACTOR_RESTARTING);
}

Test(snapshot, a_negative_failure_is_not_called_one_of_the_programs_own) {
    ust_actor child = PUPPET(.supervisor = SUPERVISOR());
    make_return(child, (ust_status)-1);
    catch_up(child);
    expect_words(shown(UST_FORMAT_TREE), "last failure \"UST_E_UNKNOWN\"\n");
}

Test(snapshot, a_negative_failure_is_not_logged_as_one_of_the_programs_own) {
    make_return(PUPPET(), (ust_status)INT32_MIN);
    wait_until(logged("failed"));
    expect_number(logged("UST_E_USER"), 0);
}

Test(snapshot, a_new_actor_inherits_nothing_from_the_last_owner_of_its_slot) {
    fixture_start_with(UST_SYSTEM(.threads = 1, .max_actors = 3));
    ust_actor boss = SUPERVISOR();
    ust_actor child = PUPPET(.supervisor = boss, .name = "old", .capacity = 9);
    make_return(child, UST_E_FAILED);
    wait_until(seen(child).restarts == 1);
    assert_ok(ust_supervisor_remove(sys, boss, child));
    wait_until(!ust_spawn(sys, UST_ACTOR(.receive = puppet_receive, .supervisor = boss), &child));
    wait_until(seen(child).struct_size);
    ust_actor_info heir = seen(child);
    cr_expect(!heir.restarts && !heir.last_failure && !heir.capacity && !*heir.name);
}

Test(snapshot, depth_is_known_for_bounded_mailboxes_and_with_count_mail_for_all) {
    for (int counted = 0; counted < 2; counted++) {
        fixture_start_with(UST_SYSTEM(.threads = 1, .count_mail = counted));
        ust_actor unbounded = PUPPET();
        ust_actor bounded = PUPPET(.capacity = 5);
        catch_up(bounded);
        hold(unbounded);
        for (uint64_t i = 0; i < 3; i++) {
            say(unbounded, i);
            say(bounded, i);
        }
        expect_number(seen(unbounded).depth, counted ? 3 : -1);
        expect_number(seen(unbounded).capacity, 0);
        expect_number(seen(bounded).depth, 3);
        expect_number(seen(bounded).capacity, 5);
        expect_number(occurrences(shown(UST_FORMAT_JSON), "\"depth\":null"), !counted);
        let_go();
        wait_until(seen(unbounded).depth == 0 && seen(bounded).depth == 0);
    }
}

Test(snapshot, the_order_is_depth_first_whatever_the_order_of_spawning) {
    enum { COUNT = 60, FAN = 3, SUPERVISORS = 19, ROOTS = 2 };
    ust_actor all[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        ust_actor above = i < ROOTS ? (ust_actor){0} : all[(i - ROOTS) / FAN];
        all[i] = i <= SUPERVISORS ? SUPERVISOR(.supervisor = above) : PUPPET(.supervisor = above);
    }
    wait_until(ust_snapshot_actor(look(), COUNT - 1));
    const ust_snapshot *snapshot = look();
    ust_actor path[COUNT + 1] = {{0}};
    size_t supervisors = 0;
    for (size_t i = 0; i < COUNT; i++) {
        const ust_actor_info *entry = ust_snapshot_actor(snapshot, i);
        cr_assert(ust_actor_equal(entry->supervisor, path[entry->level]), "entry %zu", i);
        path[entry->level + 1] = entry->actor;
        path[entry->level + 2] = (ust_actor){0};
        supervisors += entry->role == UST_ROLE_SUPERVISOR;
    }
    expect_number(supervisors, SUPERVISORS + 1);
    cr_expect_null(ust_snapshot_actor(snapshot, COUNT));
}

Test(snapshot, the_tree_shortens_a_crowd_but_hides_no_failure_and_outlives_the_system) {
    ust_actor boss = SUPERVISOR();
    ust_actor last = {0};
    for (int i = 0; i < 100; i++)
        catch_up(last = PUPPET(.supervisor = boss));
    make_return(last, UST_E_FAILED);
    catch_up(last);
    ust_snapshot *snapshot = look();
    fixture_stop();
    const char *text = "";
    size_t size = 0;
    assert_ok(ust_snapshot_format(snapshot, UST_FORMAT_TREE, &text, &size));
    expect_number(size, strlen(text));
    expect_words(text, "actors 101,");
    expect_words(text, " more\n");
    expect_words(text, "restarts 1, last failure \"UST_E_FAILED\"\n");
    cr_expect_lt(occurrences(text, "\n"), 50, "%s", text);
}

Test(snapshot, bad_arguments_are_refused) {
    ust_snapshot *none = NULL;
    const char *text = NULL;
    expect_refusal(ust_snapshot_take(NULL, &none), UST_E_INVALID, "NULL");
    expect_refusal(ust_snapshot_take(sys, NULL), UST_E_INVALID, "NULL");
    expect_refusal(ust_snapshot_format(NULL, UST_FORMAT_JSON, &text, NULL), UST_E_INVALID, "NULL");
    expect_refusal(ust_snapshot_format(look(), UST_FORMAT_JSON, NULL, NULL), UST_E_INVALID, "NULL");
    expect_refusal(ust_snapshot_format(look(), (ust_format)3, &text, NULL), UST_E_INVALID,
                   "ust_format");
    cr_expect(!ust_snapshot_actor(NULL, 0) && !ust_snapshot_device(NULL, 0, NULL) &&
              !ust_snapshot_buffer_pool(look(), 0, 0, NULL));
    ust_snapshot_free(NULL);
}
