/* Children that end for good. */
#include <sched.h>
#include <string.h>

#include "support/ledger.h"
#include "tree.h"

TestSuite(leaving, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

Test(leaving, a_child_is_not_listed_once_it_has_been_joined) {
    cpu_set_t one = {
        0}; /* on one CPU, the joiner often runs before the child has told its parent */
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    fixture_start();
    ust_actor root = SUPERVISOR();
    ust_actor staying = PUPPET(.supervisor = root);
    for (int i = 0; i < 1000; i++) {
        ust_actor child = PUPPET(.supervisor = root, .restart_policy = UST_TEMPORARY);
        catch_up(child);
        if (i % 2)
            assert_ok(ust_supervisor_remove(sys, root, child));
        else
            make_return(child, UST_EXIT);
        assert_ok(ust_join(sys, child, PATIENCE, NULL));
        struct listing listing = list_children(root);
        cr_assert(listing.count == 1 && ust_actor_equal(listing.children[0].actor, staying));
    }
}

static unsigned char large[100000];
static _Atomic size_t copies;

static void *count_copies(void *context, size_t size, size_t alignment) {
    copies += size / sizeof large == 1;
    return ledger_allocate(context, size, alignment);
}

static ust_status check_state(ust_system *system, void *state) {
    cr_expect_eq(memcmp(state, large, sizeof large), 0);
    return UST_OK;
}

Test(leaving, only_a_child_that_can_restart_keeps_a_second_copy_of_its_state) {
    fixture_start_with(UST_SYSTEM(.allocate = count_copies, .deallocate = ledger_deallocate));
    ust_actor root = SUPERVISOR();
    memset(large, 7, sizeof large);
    for (ust_restart policy = UST_PERMANENT; policy <= UST_TEMPORARY; policy++) {
        copies = 0;
        catch_up(PUPPET(.supervisor = root, .restart_policy = policy, .start = check_state,
                        .state = large, .state_size = sizeof large));
        cr_expect_eq(copies, policy == UST_TEMPORARY ? 1 : 2);
    }
}
