/* Lines that are logged later, and a log that blocks. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <understudy/inbox.h>

#include "actor/core/system.h"
#include "supervision/supervisor.h"
#include "support/census.h"
#include "support/check.h"
#include "support/ledger.h"

TestSuite(log, .timeout = SUITE_TIMEOUT);

static char lines[LOG_QUEUE_LINES + 8][80];
static _Atomic size_t entered, written;
static _Atomic bool blocked;

static void keep_line(void *context, ust_log_level level, const char *line) {
    size_t index = entered++;
    cr_expect_eq(context, lines);
    block_until(!blocked);
    snprintf(lines[index], sizeof lines[index], "%s", line);
    written++;
}

static ust_system *start(ust_duration stuck_after) {
    ust_system *system = NULL;
    assert_ok(ust_system_create(UST_SYSTEM(.threads = 2, .log = keep_line, .context = lines,
                                           .stuck_after = stuck_after, LEDGER_HOOKS),
                                &system));
    return system;
}

static void finish(ust_system *system) {
    assert_ok(ust_system_destroy(system));
    cr_expect_eq(ledger.live, 0);
}

Test(log, the_writer_starts_with_the_first_line_and_a_shutdown_flushes_and_joins_it) {
    ust_system *system = start(0);
    system_log_later(system, UST_LOG_INFO, "below the level");
    cr_expect_eq(count_threads("ust-log"), 0);
    system_log_later(system, UST_LOG_WARNING, "one\nline %d", 1);
    cr_expect_eq(count_threads("ust-log"), 1);
    assert_ok(ust_system_shutdown(system, PATIENCE));
    cr_expect_eq(written, 1);
    cr_expect_str_eq(lines[0], "one line 1");
    wait_until(count_threads("ust") == 0);
    system_log_later(system, UST_LOG_WARNING, "after the shutdown");
    finish(system);
    cr_expect_str_eq(lines[1], "after the shutdown");
}

Test(log, a_blocked_hook_gets_the_lines_in_order_and_then_the_count_of_the_lost) {
    ust_system *system = start(0);
    blocked = true;
    system_log_later(system, UST_LOG_ERROR, "0");
    wait_until(entered == 1);
    for (int i = 1; i <= LOG_QUEUE_LINES + 7; i++)
        system_log_later(system, UST_LOG_ERROR, "%d", i);
    expect_status(ust_system_shutdown(system, UST_MS(1)), UST_E_TIMEOUT);
    blocked = false;
    finish(system);
    cr_assert_eq(written, LOG_QUEUE_LINES + 2);
    for (int i = 0; i <= LOG_QUEUE_LINES; i++)
        cr_assert_eq(strtol(lines[i], NULL, 10), i);
    cr_expect_str_eq(lines[LOG_QUEUE_LINES + 1], "the log fell behind; lines lost: 7");
}

Test(log, a_line_that_gets_no_memory_is_counted) {
    ust_system *system = start(0);
    ledger.fail_at = ledger.calls + 1;
    system_log_later(system, UST_LOG_ERROR, "lost");
    finish(system);
    cr_expect_str_eq(lines[0], "the log fell behind; lines lost: 1");
}

Test(log, a_full_stderr_does_not_keep_a_system_from_being_destroyed) {
    int ends[2];
    char junk[4096] = "";
    cr_assert_eq(pipe2(ends, O_NONBLOCK), 0);
    while (write(ends[1], junk, sizeof junk) > 0)
        continue;
    int saved = dup(STDERR_FILENO);
    cr_assert(fcntl(ends[1], F_SETFL, 0) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    ust_system *system = NULL;
    assert_ok(ust_system_create(UST_SYSTEM(LEDGER_HOOKS), &system));
    for (int i = 0; i < 3; i++)
        system_log_later(system, UST_LOG_ERROR, "line %d", i);
    finish(system);
    cr_expect_eq(count_threads("ust-log"), 1);
    /* The writer that was left behind ends without a look at the freed system. */
    wait_until(read(ends[0], junk, sizeof junk) < 0 && count_threads("ust-log") == 0);
    dup2(saved, STDERR_FILENO);
}

static ust_status stay(ust_system *system, void *state, const ust_message *message) {
    block_until(!blocked);
    return UST_OK;
}

Test(log, timers_fire_while_the_hook_blocks_on_the_line_about_a_stuck_handler) {
    ust_system *system = start(UST_MS(5));
    ust_actor actor;
    ust_inbox *inbox = NULL;
    const ust_message *reply = NULL;
    blocked = true;
    assert_ok(ust_spawn(system, UST_ACTOR(.receive = stay), &actor));
    assert_ok(ust_send(system, actor, 0, NULL, 0));
    wait_until(entered >= 1);
    assert_ok(ust_inbox_open(system, &inbox));
    assert_ok(ust_inbox_ask(inbox, actor, 0, NULL, 0, UST_MS(1), 0, NULL));
    assert_ok(ust_inbox_receive(inbox, PATIENCE / 2, &reply));
    expect_status(reply->status, UST_E_TIMEOUT);
    blocked = false;
    finish(system);
}

static ust_status fail(ust_system *system, void *state, const ust_message *message) {
    return UST_E_FAILED;
}

Test(log, a_quiet_supervisor_gives_up_and_stops_its_children_while_the_hook_blocks) {
    ust_system *system = start(0);
    ust_actor supervisor;
    ust_actor child;
    blocked = true;
    assert_ok(
        supervisor_spawn(system, UST_SUPERVISOR(.max_restarts = UST_NONE), true, &supervisor));
    assert_ok(ust_spawn(system, UST_ACTOR(.receive = fail, .supervisor = supervisor), &child));
    assert_ok(ust_send(system, child, 0, NULL, 0));
    assert_ok(ust_join(system, child, PATIENCE / 2, NULL));
    blocked = false;
    finish(system);
    cr_expect(strstr(lines[0], "gives up") || strstr(lines[1], "gives up"));
}
