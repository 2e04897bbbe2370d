/* Nodes of release 0.1.0, built from its own source, beside today's. */
#include <dlfcn.h>
#include <sys/stat.h>

#include "gpu/rig/files.h"
#include "tests/cluster/crowd.h"

static struct {
    __typeof__(ust_node_open) *open;
    __typeof__(ust_node_export) *export;
    __typeof__(ust_node_import) *import;
} old;

/* Its calls into the C library and the NATS client are all that ThreadSanitizer would see of it. */
static void start(void) {
    struct stat file;
    const char *path = path_beside("released-cluster.so");
    rig_start();
    if (UNDER_TSAN || (!stat(path, &file) && !file.st_size))
        cr_skip_test("the release is not instrumented, or the repository's history is not here");
    void *library = dlopen(path_beside("released-cluster.so"), RTLD_NOW);
    cr_assert(library, "%s", dlerror());
    old.open = dlsym(library, "ust_node_open");
    old.export = dlsym(library, "ust_node_export");
    old.import = dlsym(library, "ust_node_import");
    cr_assert(old.open && old.open != ust_node_open);
}

TestSuite(releases, .init = start, .fini = rig_stop, .timeout = SUITE_TIMEOUT);

static ust_actor old_node(const char *name) {
    ust_actor node;
    assert_ok(old.open(sys, UST_NODE(.url = server_url, .name = name, .silence = LONG_SILENCE),
                       &node, NULL, 0));
    return node;
}

static ust_actor old_export(ust_actor node, const char *name, ust_actor actor) {
    assert_ok(old.export(sys, node, UST_EXPORT(.name = name, .actor = actor)));
    return actor;
}

static ust_actor old_import(ust_actor node, const ust_import_options *options) {
    ust_actor actor;
    assert_ok(old.import(sys, node, options, &actor));
    return actor;
}

Test(releases, todays_node_calls_both_kinds_and_the_old_one_takes_over_from_a_drain) {
    ust_actor then = old_node("then"), now = NODE(.drain_timeout = PATIENCE), here = NODE();
    old_export(then, "work", spawn_worker());
    export_as(now, "work", spawn_worker());
    crowd_start(IMPORT(here, .name = "work"));
    wait_until(info_of(then).received > 20 && info_of(now).received > 20);
    stop_and_join(now);
    crowd_go_on();
    crowd_stop();
    cr_expect(!info_of(then).malformed && !info_of(here).malformed);
}

Test(releases, an_old_caller_loses_nothing_to_todays_drains_and_rollouts) {
    ust_actor then = old_node("then");
    old_export(old_node("other"), "work", spawn_worker());
    crowd_start(old_import(then, UST_IMPORT(.name = "work")));
    for (int i = 0; i < 3; i++) {
        ust_actor now = NODE(.drain_timeout = PATIENCE);
        export_as(now, "work", spawn_worker());
        wait_until(info_of(now).received > 20);
        assert_ok(
            ust_node_swap(sys, now, UST_EXPORT(.name = "work", .actor = spawn_worker()), PATIENCE));
        assert_ok(ust_node_pause(sys, now, "work", PATIENCE));
        assert_ok(ust_node_resume(sys, now, "work"));
        crowd_go_on();
        cr_expect_eq(info_of(now).malformed, 0);
        stop_and_join(now);
    }
    crowd_stop();
    cr_expect_eq(info_of(then).malformed, 0);
}

Test(releases, messages_keep_their_order_and_ends_are_heard_both_ways) {
    enum { COUNT = 500 };
    ust_actor then = old_node("then"), now = NODE(.name = "now");
    ust_actor puppets[] = {old_export(then, "theirs", PUPPET()), export_as(now, "ours", PUPPET())};
    ust_actor handles[] = {IMPORT(now, .name = "theirs"),
                           old_import(then, UST_IMPORT(.name = "ours")),
                           IMPORT(now, .name = "theirs", .node = "then"),
                           old_import(then, UST_IMPORT(.name = "ours", .node = "now"))};
    for (size_t i = 0; i < LENGTH(handles); i++) {
        for (uint64_t number = 1; number <= COUNT; number++)
            say(handles[i], number);
        expect_numbers(1, COUNT);
        expect_echo(handles[i], 100);
    }
    ust_ticket ticket = ask(handles[2], PATIENCE, 0);
    next_heard(NUMBER);
    uint64_t received = info_of(then).received;
    assert_ok(ust_inbox_cancel(inbox, ticket));
    wait_until(info_of(then).received > received); /* and ignored */
    for (size_t i = 0; i < LENGTH(puppets); i++) {
        watched(handles[2 + i]);
        make_return(puppets[i], UST_E_USER);
        expect_end(handles[2 + i], UST_E_USER);
    }
    cr_expect(!info_of(then).malformed && !info_of(now).malformed);
}
