/* Nodes of the fixture's system, on the test's own server. */
#ifndef CLUSTER_RIG_H
#define CLUSTER_RIG_H

#include <stdio.h>
#include <string.h>

#include <understudy/cluster.h>

#include "support/puppet.h"
#include "tests/cluster/server.h"

/* Longer than any test waits, so that nothing passes merely because a periodic heartbeat came. */
#define LONG_SILENCE UST_SECONDS(600)
/* For tests that wait for one to pass. */
#define SHORT_SILENCE UST_MS(500)

/* The first starts no server. */
void rig_prepare(void);
void rig_start(void);
void rig_stop(void);
#define CLUSTER_SUITE(name) \
    TestSuite(name, .init = rig_start, .fini = rig_stop, .timeout = SUITE_TIMEOUT)

/* The words of the latest try_node. */
extern char why[256];
/* Each supplies the URL and LONG_SILENCE, unless those are given. */
ust_status try_node(const ust_node_options *options, ust_actor *node);
ust_actor open_node(const ust_node_options *options);
#define NODE(...) open_node(UST_NODE(__VA_ARGS__))
#define TRY_NODE(...) try_node(UST_NODE(__VA_ARGS__), &(ust_actor){0})
void stop_and_join(ust_actor actor);

#define expect_why(call, status, words)                          \
    do {                                                         \
        expect_status(call, status);                             \
        cr_expect(strstr(why, words), "the words are: %s", why); \
    } while (0)

ust_node_info info_of(ust_actor node);

/* The value of the one series that begins "understudy_`metric`" and has these words among its
 * labels. */
uint64_t metric_of(const char *metric, const char *labels);
#define figure_of(node_name, metric) metric_of("node_" metric "{", "name=\"" node_name "\"")
/* How many nodes a handle knows to be in this state. */
size_t count_servers(ust_actor remote, ust_server_state state);

/* Returns the actor. */
ust_actor export_as(ust_actor node, const char *name, ust_actor actor);
ust_actor import(ust_actor node, const ust_import_options *options);
#define IMPORT(node, ...) import(node, UST_IMPORT(__VA_ARGS__))

/* An actor that counts its requests, and answers each with its status and its own address. */
struct clerk {
    _Atomic ust_status status;
    _Atomic bool mute;
    _Atomic unsigned asked;
};
ust_actor spawn_clerk(struct clerk *clerk);
/* Opens a node that exports the clerk as "desk". */
ust_actor open_desk(const char *node_name, struct clerk *clerk);

/* Each asks, and waits for up to PATIENCE. */
ust_status call(ust_actor actor);
struct clerk *who_answers(ust_actor actor);
void expect_echo(ust_actor puppet, size_t size);
/* Asks from the fixture's inbox. */
ust_ticket ask(ust_actor actor, ust_duration timeout, uint64_t tag);
/* The same, and returns the request as a puppet has got it. */
ust_request ask_puppet(ust_actor remote, uint64_t tag);
/* The next message of the fixture's inbox is this reply. */
void expect_reply(uint64_t tag, ust_status status);

#endif
