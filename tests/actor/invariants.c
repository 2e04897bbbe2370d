/* A violated invariant aborts a test build, and costs any other build nothing. */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "actor/ticket/ticket.h"
#include "support/check.h"

TestSuite(invariants, .timeout = SUITE_TIMEOUT);

#ifdef CHECK_INVARIANTS
static void expect_abort(void (*violate)(void), const char *file, const char *condition) {
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0); /* no core file */
        (void)signal(SIGABRT, SIG_DFL);
        dup2(ends[1], STDERR_FILENO);
        violate();
        _exit(0);
    }
    close(ends[1]);
    int status = 0;
    char said[1024] = "";
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    cr_expect_gt(read(ends[0], said, sizeof said - 1), 0);
    cr_expect(strstr(said, file) && strstr(said, condition), "it said: %s", said);
}

static void suspend_nobody(void) {
    actor_set_life(&(struct actor){0}, LIFE_SUSPENDED);
}

static void consume_twice(void) {
    struct actor actor = {0};
    actor_note_consumer(&actor, true);
    actor_note_consumer(&actor, true);
}

static void arm_twice(void) {
    struct ticket ticket = {0};
    ticket_arm(&ticket, 1);
    ticket_arm(&ticket, 1);
}

Test(invariants, a_violation_aborts_and_names_its_place_and_condition) {
    expect_abort(suspend_nobody, "actor/core/slot.h:", "life_may_follow");
    expect_abort(consume_twice, "actor/core/slot.h:", "has_consumer");
    expect_abort(arm_twice, "actor/ticket/ticket.h:", "TICKET_FIRED");
}
#else
Test(invariants, the_condition_is_not_evaluated) {
    int evaluated = 0;
    INVARIANT(evaluated++);
    cr_expect_eq(evaluated, 0);
}
#endif
