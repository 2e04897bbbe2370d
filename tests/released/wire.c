/* A live node, and a bare client that plays a node of release 0.1.0 from its recorded messages.
 * What the live node sends must equal the recording, but for the numbers that differ in each run.
 */
#include <endian.h>
#include <inttypes.h>
#include <nats/nats.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <understudy/cluster.h>

#include "gpu/rig/files.h"
#include "released/rig.h"
#include "tests/cluster/server.h"

enum { KIND_AT = 4, FLAGS_AT = 5, STAMP_AT = 16, CALL_AT = 24, BODY_AT = 32 };
enum { ECHO = 1, FAIL = 2, GREETING = 7 }; /* the recorded types */

struct record {
    char subject[128], reply_to[128];
    unsigned char bytes[128];
    size_t size;
};

static natsConnection *old;
static natsSubscription *heard; /* all that the live node sends */
static ust_actor node;
static uint64_t incarnation;

static uint64_t number_at(const unsigned char *bytes) {
    uint64_t number;
    memcpy(&number, bytes, sizeof number);
    return be64toh(number);
}

static void put_number(unsigned char *bytes, uint64_t number) {
    memcpy(bytes, &(uint64_t){htobe64(number)}, sizeof number);
}

static struct record recorded(const char *name) {
    struct record record = {0};
    char line[600], found[32] = "", hex[2 * sizeof record.bytes + 1] = "";
    FILE *file = fopen(path_beside("messages.txt"), "re");
    cr_assert(file);
    while (strcmp(found, name) != 0 && fgets(line, sizeof line, file))
        sscanf(line, "%31s %127s %127s %256s", found, record.subject, record.reply_to, hex);
    fclose(file);
    cr_assert_str_eq(found, name);
    for (const char *pair = hex; *pair; pair += 2)
        record.bytes[record.size++] =
            (unsigned char)strtoul((char[]){pair[0], pair[1], '\0'}, NULL, 16);
    return record;
}

static void publish(struct record record) {
    cr_assert(!(strcmp(record.reply_to, "-") == 0
                    ? natsConnection_Publish(old, record.subject, record.bytes, (int)record.size)
                    : natsConnection_PublishRequest(old, record.subject, record.reply_to,
                                                    record.bytes, (int)record.size)));
}

/* Passes over what has another subject, kind or size, as heartbeats come at any time. */
static struct record await_like(const struct record *like) {
    struct record got = {0};
    do {
        natsMsg *message = NULL;
        cr_assert(!natsSubscription_NextMsg(&message, heard, PATIENCE / UST_MS(1)),
                  "nothing of %zu bytes came on %s", like->size, like->subject);
        const char *reply_to = natsMsg_GetReply(message);
        got.size = (size_t)natsMsg_GetDataLength(message);
        cr_assert_leq(got.size, sizeof got.bytes);
        memcpy(got.bytes, natsMsg_GetData(message), got.size);
        snprintf(got.subject, sizeof got.subject, "%s", natsMsg_GetSubject(message));
        snprintf(got.reply_to, sizeof got.reply_to, "%s", reply_to ? reply_to : "-");
        natsMsg_Destroy(message);
    } while (strcmp(got.subject, like->subject) != 0 || got.size != like->size ||
             got.bytes[KIND_AT] != like->bytes[KIND_AT]);
    return got;
}

static void expect_same(const struct record *got, const struct record *wanted) {
    cr_expect_arr_eq(got->bytes, wanted->bytes, wanted->size);
    cr_expect_str_eq(got->reply_to, wanted->reply_to);
}

static void expect_sent(struct record wanted) {
    struct record got = await_like(&wanted);
    expect_same(&got, &wanted);
}

static struct record from_live_node(const char *name) {
    struct record record = recorded(name);
    put_number(record.bytes + STAMP_AT, incarnation);
    return record;
}

static ust_node_info node_info(void) {
    ust_node_info info;
    size_t size = sizeof info;
    assert_ok(
        ust_ask_wait(sys, node, UST_ASK_NODE_INFO, &size, sizeof size, PATIENCE, &info, &size));
    cr_expect_eq(size, sizeof info);
    return info;
}

static void start(void) {
    natsOptions *options;
    server_prepare();
    server_start("");
    rig_start();
    cr_assert(!natsOptions_Create(&options) && !natsOptions_SetURL(options, server_url) &&
              !natsOptions_SetNoEcho(options, true) && !natsConnection_Connect(&old, options) &&
              !natsConnection_SubscribeSync(&heard, old, ">") && !natsConnection_Flush(old));
    natsOptions_Destroy(options);
}

static void open_as(const char *name) {
    assert_ok(ust_node_open(sys,
                            UST_NODE(.url = server_url, .name = name, .silence = UST_SECONDS(600)),
                            &node, NULL, 0));
    incarnation = node_info().incarnation;
}

static void stop(void) {
    rig_stop();
    natsSubscription_Destroy(heard);
    natsConnection_Destroy(old);
    server_clear();
}

TestSuite(wire, .init = start, .fini = stop, .timeout = SUITE_TIMEOUT);

/* Passes messages on to the inbox. */
static ust_status echo(ust_system *system, void *state, const ust_message *message) {
    if (!message->request.system)
        return ust_send(system, HERE.actor, message->type, message->data, message->size);
    return ust_reply(system, message->request, message->type == FAIL ? UST_E_USER + 5 : UST_OK,
                     message->data, message->size);
}

static ust_actor export_echo(const char *name) {
    ust_actor actor;
    assert_ok(ust_spawn(sys, UST_ACTOR(.receive = echo), &actor));
    assert_ok(ust_node_export(sys, node, UST_EXPORT(.name = name, .actor = actor)));
    return actor;
}

static void expect_text(const ust_message *message, const char *text) {
    cr_assert_eq(message->size, strlen(text));
    cr_expect_arr_eq(message->data, text, message->size);
}

Test(wire, a_node_announces_itself_its_exports_and_their_ends_as_the_release_did) {
    open_as("there");
    expect_sent(from_live_node("first-heartbeat"));
    export_echo("other");
    ust_actor actor = export_echo("echo");
    expect_sent(from_live_node("heartbeat"));
    publish(recorded("first-heartbeat")); /* which asks for another */
    expect_sent(from_live_node("heartbeat"));
    assert_ok(ust_stop(sys, actor, UST_E_USER + 9));
    expect_sent(from_live_node("export-ended"));
    assert_ok(ust_stop(sys, node, UST_OK));
    expect_sent(from_live_node("node-ended"));
}

Test(wire, a_node_serves_the_releases_messages_and_requests) {
    open_as("there");
    export_echo("other");
    export_echo("echo");
    struct record direct = recorded("direct-message");
    snprintf(direct.subject, sizeof direct.subject, "understudy.actor.%016" PRIx64 ".2",
             incarnation);
    publish(recorded("message"));
    expect_text(next(GREETING, UST_OK), "hello");
    publish(direct);
    expect_text(next(GREETING, UST_OK), "hello");
    publish(recorded("request"));
    expect_sent(from_live_node("reply"));
    publish(recorded("failing-request"));
    expect_sent(from_live_node("failing-reply"));

    struct record plain = recorded("request"), reply = from_live_node("reply");
    plain.bytes[FLAGS_AT] = 0;
    memcpy(reply.subject, plain.reply_to, sizeof reply.subject);
    publish(plain);
    expect_sent(reply);
    cr_expect_eq(node_info().malformed, 0);
}

/* Makes a request like the recorded one, and returns its number. */
static uint64_t ask_like(ust_actor remote, const char *name, uint32_t type, const char *text) {
    struct record wanted = recorded(name);
    uint64_t before = (uint64_t)UST_SECONDS(time(NULL));
    assert_ok(ust_inbox_ask(inbox, remote, type, text, strlen(text), PATIENCE, type, NULL));
    struct record got = await_like(&wanted);
    uint64_t deadline = number_at(got.bytes + STAMP_AT), call = number_at(got.bytes + CALL_AT);
    cr_expect(deadline > before && deadline < before + 2 * PATIENCE);
    put_number(wanted.bytes + STAMP_AT, deadline);
    put_number(wanted.bytes + CALL_AT, call);
    snprintf(wanted.reply_to, sizeof wanted.reply_to, "understudy.reply.%016" PRIx64 ".%016" PRIx64,
             incarnation, call);
    expect_same(&got, &wanted);
    return call;
}

static struct record reply_to(uint64_t call, const char *name) {
    struct record reply = recorded(name);
    snprintf(reply.subject, sizeof reply.subject, "understudy.reply.%016" PRIx64, incarnation);
    put_number(reply.bytes + CALL_AT, call);
    return reply;
}

Test(wire, a_node_calls_the_release_and_reads_its_replies) {
    ust_actor remote;
    open_as("here");
    assert_ok(ust_node_import(sys, node, UST_IMPORT(.name = "echo"), &remote));
    assert_ok(ust_send(sys, remote, GREETING, "hello", 5));
    expect_sent(recorded("message"));
    publish(reply_to(ask_like(remote, "request", ECHO, "ping"), "reply"));
    expect_text(next(UST_MSG_REPLY, UST_OK), "ping");
    publish(reply_to(ask_like(remote, "failing-request", FAIL, "oops"), "failing-reply"));
    expect_text(next(UST_MSG_REPLY, UST_E_USER + 5), "oops");

    struct record joined = reply_to(ask_like(remote, "request", ECHO, "ping"), "joined-replies");
    put_number(joined.bytes + BODY_AT + strlen("one") + CALL_AT,
               ask_like(remote, "failing-request", FAIL, "oops"));
    publish(joined);
    expect_text(next(UST_MSG_REPLY, UST_OK), "one");
    expect_text(next(UST_MSG_REPLY, UST_E_USER + 2), "two");
    cr_expect_eq(node_info().malformed, 0);
}

static void find_and_lose(const char *notice, ust_status reason) {
    ust_actor remote;
    open_as("here");
    struct record first = from_live_node("callers-heartbeat");
    expect_sent(first);
    assert_ok(ust_node_import(sys, node, UST_IMPORT(.name = "echo", .node = "there"), &remote));
    assert_ok(ust_inbox_monitor(inbox, remote, 0, NULL));
    assert_ok(ust_send(sys, remote, GREETING, "hello", 5));
    expect_sent(first); /* it asks again, for the import */
    publish(recorded("heartbeat"));
    expect_sent(recorded("direct-message"));
    publish(recorded(notice));
    next(UST_MSG_DOWN, reason);
}

Test(wire, a_node_finds_an_export_of_the_release_and_hears_of_its_end) {
    find_and_lose("export-ended", UST_E_USER + 9);
}

Test(wire, a_node_hears_that_a_node_of_the_release_has_left) {
    find_and_lose("node-ended", UST_E_SHUTDOWN);
}
