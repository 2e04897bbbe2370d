/* No node here is ever opened on the default URL. */
#include "tests/cluster/rig.h"

#include <stdlib.h>

#include <understudy/snapshot.h>

char why[256];

void rig_prepare(void) {
    server_prepare();
    fixture_start();
}

void rig_start(void) {
    rig_prepare();
    server_start("");
}

void rig_stop(void) {
    fixture_stop();
    server_clear();
}

ust_status try_node(const ust_node_options *options, ust_actor *node) {
    ust_node_options completed = *options;
    completed.url = completed.url ? completed.url : server_url;
    completed.silence = completed.silence ? completed.silence : LONG_SILENCE;
    return ust_node_open(sys, &completed, node, why, sizeof why);
}

ust_actor open_node(const ust_node_options *options) {
    ust_actor node;
    ust_status status = try_node(options, &node);
    cr_assert_eq(status, UST_OK, "%s: %s", ust_status_name(status), why);
    return node;
}

void stop_and_join(ust_actor actor) {
    assert_ok(ust_stop(sys, actor, UST_OK));
    assert_ok(ust_join(sys, actor, PATIENCE, NULL));
}

ust_node_info info_of(ust_actor node) {
    ust_node_info info;
    size_t size = sizeof info;
    assert_ok(
        ust_ask_wait(sys, node, UST_ASK_NODE_INFO, &size, sizeof size, PATIENCE, &info, &size));
    return info;
}

uint64_t metric_of(const char *metric, const char *labels) {
    ust_snapshot *snapshot;
    const char *text;
    uint64_t value = 0;
    size_t found = 0;
    assert_ok(ust_snapshot_take(sys, &snapshot));
    assert_ok(ust_snapshot_format(snapshot, UST_FORMAT_PROMETHEUS, &text, NULL));
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        const char *name = text + strlen("understudy_");
        if (*text == '#' || strncmp(name, metric, strlen(metric)) != 0 ||
            !memmem(text, (size_t)(end - text), labels, strlen(labels)))
            continue;
        value = strtoull(strstr(text, "} ") + 2, NULL, 10);
        found++;
    }
    ust_snapshot_free(snapshot);
    cr_assert_eq(found, 1, "%zu series are %s with %s", found, metric, labels);
    return value;
}

size_t count_servers(ust_actor remote, ust_server_state state) {
    ust_server_info servers[8];
    size_t each = sizeof *servers, size = sizeof servers, count = 0;
    assert_ok(
        ust_ask_wait(sys, remote, UST_ASK_SERVERS, &each, sizeof each, PATIENCE, servers, &size));
    for (size_t i = 0; i < size / each; i++)
        count += servers[i].state == state;
    return count;
}

ust_actor export_as(ust_actor node, const char *name, ust_actor actor) {
    assert_ok(ust_node_export(sys, node, UST_EXPORT(.name = name, .actor = actor)));
    return actor;
}

ust_actor import(ust_actor node, const ust_import_options *options) {
    ust_actor actor;
    assert_ok(ust_node_import(sys, node, options, &actor));
    return actor;
}

static ust_status serve(ust_system *system, void *state, const ust_message *message) {
    struct clerk *clerk = state;
    clerk->asked++;
    if (!clerk->mute)
        ust_reply(system, message->request, clerk->status, &state, sizeof state);
    return UST_OK;
}

ust_actor spawn_clerk(struct clerk *clerk) {
    return PUPPET(.receive = serve, .state = clerk);
}

ust_actor open_desk(const char *node_name, struct clerk *clerk) {
    ust_actor node = NODE(.name = node_name);
    export_as(node, "desk", spawn_clerk(clerk));
    return node;
}

ust_status call(ust_actor actor) {
    return ust_ask_wait(sys, actor, PUPPET_ECHO, NULL, 0, PATIENCE, NULL, NULL);
}

struct clerk *who_answers(ust_actor actor) {
    void *clerk = NULL;
    size_t size = sizeof clerk;
    assert_ok(ust_ask_wait(sys, actor, PUPPET_ECHO, NULL, 0, PATIENCE, &clerk, &size));
    return clerk;
}

void expect_echo(ust_actor puppet, size_t size) {
    unsigned char *bytes = calloc(2 * size + 1, 1);
    size_t room = size + 1;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(i * 31 + i / 256);
    expect_ok(ust_ask_wait(sys, puppet, PUPPET_ECHO, bytes, size, PATIENCE, bytes + size, &room));
    cr_expect(room == size && !memcmp(bytes, bytes + size, size), "the echo of %zu differs", size);
    free(bytes);
}

ust_ticket ask(ust_actor actor, ust_duration timeout, uint64_t tag) {
    ust_ticket ticket;
    assert_ok(ust_inbox_ask(inbox, actor, NUMBER, NULL, 0, timeout, tag, &ticket));
    return ticket;
}

ust_request ask_puppet(ust_actor remote, uint64_t tag) {
    ask(remote, PATIENCE, tag);
    return next_heard(NUMBER).message.request;
}

void expect_reply(uint64_t tag, ust_status status) {
    const ust_message *reply = next_message();
    cr_expect(reply->type == UST_MSG_REPLY && reply->tag == tag);
    expect_status(reply->status, status);
}
