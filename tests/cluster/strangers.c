/* What a node does with messages that no node would send. */
#include <inttypes.h>
#include <nats/nats.h>
#include <stdlib.h>

#include "cluster/command.h"
#include "tests/cluster/rig.h"

static natsConnection *stranger;

static void start_with(const char *settings) {
    rig_prepare();
    server_start(settings);
    cr_assert(!natsConnection_ConnectTo(&stranger, server_url));
}

static void start(void) {
    start_with("");
}

static void stop(void) {
    natsConnection_Destroy(stranger);
    rig_stop();
}

TestSuite(strangers, .init = start, .fini = stop, .timeout = SUITE_TIMEOUT);
TestSuite(odd_servers, .fini = stop, .timeout = SUITE_TIMEOUT);

#define SERVICE "understudy.service.puppet"

static void publish(const char *subject, const char *reply_to, enum kind kind, uint32_t code) {
    unsigned char bytes[ENVELOPE_SIZE];
    envelope_write(bytes, &(struct envelope){.kind = kind, .code = code});
    cr_assert(
        !(reply_to ? natsConnection_PublishRequest(stranger, subject, reply_to, bytes, sizeof bytes)
                   : natsConnection_Publish(stranger, subject, bytes, sizeof bytes)));
}

Test(strangers, malformed_and_foreign_messages_are_counted_and_dropped) {
    ust_actor node = NODE();
    ust_actor puppet = export_as(node, "puppet", PUPPET());
    cr_assert(!natsConnection_PublishString(stranger, SERVICE, "") &&
              !natsConnection_PublishString(stranger, SERVICE, "{\"a message\": \"of others\"}") &&
              !natsConnection_PublishString(stranger, "understudy.alive", "UST"));
    publish(SERVICE, NULL, KIND_REQUEST, NUMBER); /* with nowhere to answer */
    publish(SERVICE, "answers.*", KIND_REQUEST, NUMBER);
    publish(SERVICE, NULL, KIND_REPLY, UST_OK);
    publish("understudy.alive", NULL, KIND_SEND, NUMBER);
    wait_until(info_of(node).malformed == 7);
    expect_silence(puppet);
    cr_expect(!info_of(node).received && !info_of(node).disconnects);
    cr_expect_eq(logged("malformed or foreign"), 1);
}

Test(strangers, cannot_forge_system_messages) {
    static const uint32_t types[] = {UST_MSG_RESERVED, UST_MSG_REPLY, UST_MSG_DOWN, UST_MSG_TIMER,
                                     UINT32_MAX};
    ust_actor node = NODE();
    ust_actor puppet = export_as(node, "puppet", PUPPET());
    for (size_t i = 0; i < LENGTH(types); i++) {
        publish(SERVICE, NULL, KIND_SEND, types[i]);
        publish(SERVICE, "answers", KIND_REQUEST, types[i]);
    }
    publish(SERVICE, NULL, KIND_SEND, NUMBER);
    next_heard(NUMBER);
    expect_silence(puppet);
    cr_expect_eq(info_of(node).malformed, 2 * LENGTH(types));
}

Test(strangers, can_serve_a_request_but_answer_it_only_once_and_under_its_own_subject) {
    natsSubscription *service;
    natsMsg *request;
    char guess[256];
    cr_assert(!natsConnection_SubscribeSync(&service, stranger, SERVICE) &&
              !natsConnection_Flush(stranger));
    ust_actor remote = IMPORT(NODE(), .name = "puppet");
    for (uint64_t tag = 1; tag <= 2; tag++) {
        assert_ok(ust_inbox_ask(inbox, remote, NUMBER, NULL, 0, PATIENCE, tag, NULL));
        cr_assert(!natsSubscription_NextMsg(&request, service, PATIENCE / UST_MS(1)));
        const char *reply_to = natsMsg_GetReply(request);
        snprintf(guess, sizeof guess, "%.*s0", (int)strlen(reply_to) - 1, reply_to);
        publish(guess, NULL, KIND_REPLY, UST_E_FAILED);
        publish(reply_to, NULL, KIND_REPLY, UST_E_USER + tag);
        publish(reply_to, NULL, KIND_REPLY, UST_E_FAILED);
        natsMsg_Destroy(request);
        expect_reply(tag, UST_E_USER + tag);
    }
    natsSubscription_Destroy(service);
}

Test(strangers, can_join_replies_of_which_those_before_any_nonsense_count) {
    enum { COUNT = 3 };
    natsSubscription *service;
    unsigned char joined[COUNT][ENVELOPE_SIZE];
    char subject[256];
    cr_assert(!natsConnection_SubscribeSync(&service, stranger, SERVICE) &&
              !natsConnection_Flush(stranger));
    ust_actor node = NODE();
    ust_actor remote = IMPORT(node, .name = "puppet");
    for (uint64_t tag = 0; tag < COUNT; tag++) {
        natsMsg *request;
        struct envelope asked;
        assert_ok(ust_inbox_ask(inbox, remote, NUMBER, NULL, 0, PATIENCE, tag, NULL));
        cr_assert(!natsSubscription_NextMsg(&request, service, PATIENCE / UST_MS(1)));
        cr_assert(envelope_read(natsMsg_GetData(request), natsMsg_GetDataLength(request), &asked));
        envelope_write(
            joined[tag],
            &(struct envelope){.kind = KIND_REPLY, .code = UST_E_USER + tag, .call = asked.call});
        snprintf(subject, sizeof subject, "%s", natsMsg_GetReply(request));
        natsMsg_Destroy(request);
    }
    *strrchr(subject, '.') = '\0';
    cr_assert(!natsConnection_Publish(stranger, subject, joined, sizeof joined - 1));
    expect_reply(0, UST_E_USER);
    expect_reply(1, UST_E_USER + 1);
    wait_until(info_of(node).malformed == 1);
    cr_expect_eq(info_of(node).received, 2);
    natsSubscription_Destroy(service);
}

Test(strangers, reach_nothing_by_a_serial_that_is_not_exported) {
    char subject[128];
    natsSubscription *answers;
    natsMsg *answer;
    struct envelope reply;
    ust_actor node = NODE();
    ust_actor puppet = export_as(node, "puppet", PUPPET());
    snprintf(subject, sizeof subject, "understudy.actor.%016" PRIx64 ".2",
             info_of(node).incarnation);
    cr_assert(!natsConnection_SubscribeSync(&answers, stranger, "answers"));
    publish(subject, "answers", KIND_REQUEST, NUMBER);
    cr_assert(!natsSubscription_NextMsg(&answer, answers, PATIENCE / UST_MS(1)));
    cr_assert(envelope_read(natsMsg_GetData(answer), natsMsg_GetDataLength(answer), &reply));
    expect_status(reply.code, UST_E_UNREACHABLE);
    expect_silence(puppet);
    natsMsg_Destroy(answer);
    natsSubscription_Destroy(answers);
}

static void publish_whole(const char *subject, const struct envelope *envelope) {
    unsigned char *bytes = calloc(ENVELOPE_SIZE + envelope->size, 1);
    envelope_write(bytes, envelope);
    if (envelope->payload)
        memcpy(bytes + ENVELOPE_SIZE, envelope->payload, envelope->size);
    cr_expect(
        !natsConnection_Publish(stranger, subject, bytes, (int)(ENVELOPE_SIZE + envelope->size)));
    free(bytes);
}

static void beat_as(uint64_t incarnation) {
    unsigned char roll[TOKEN_SIZE + LARGEST_OFFER];
    unsigned char *end =
        roll_write_offer(roll_write_name(roll, "ghost"),
                         &(struct offer){.serial = 1, .serving = true, .name = "puppet"});
    publish_whole("understudy.alive", &(struct envelope){.kind = KIND_HEARTBEAT,
                                                         .stamp = incarnation,
                                                         .payload = roll,
                                                         .size = (size_t)(end - roll)});
}

Test(strangers, can_give_the_reason_of_an_end_right_after_a_heartbeat) {
    natsSubscription *mail;
    cr_assert(!natsConnection_SubscribeSync(&mail, stranger, "understudy.actor.>"));
    ust_actor node = NODE();
    for (uint32_t serial = 0; serial <= 1; serial++) {
        uint64_t incarnation = serial + 1;
        ust_actor remote = watched(IMPORT(node, .name = "puppet", .node = "ghost"));
        natsMsg *first = NULL;
        say(remote, 1);
        wait_until((beat_as(incarnation), !natsSubscription_NextMsg(&first, mail, 10)));
        natsMsg_Destroy(first);
        unsigned char payload[SERIAL_SIZE];
        serial_write(payload, serial);
        beat_as(incarnation);
        publish_whole("understudy.alive", &(struct envelope){KIND_ENDED, UST_E_USER, incarnation,
                                                             payload, sizeof payload, 0, 0, 0});
        expect_end(remote, UST_E_USER);
    }
    natsSubscription_Destroy(mail);
}

static natsSubscription *subscribe(const char *subject) {
    natsSubscription *made;
    cr_assert(!natsConnection_SubscribeSync(&made, stranger, subject) &&
              !natsConnection_Flush(stranger));
    return made;
}

static char asker[128]; /* the reply subject of the latest that was taken */

/* Returns the first envelope of the next message, without its payload. */
static struct envelope take(natsSubscription *subscription) {
    natsMsg *message;
    struct envelope first;
    cr_assert(!natsSubscription_NextMsg(&message, subscription, PATIENCE / UST_MS(1)));
    const char *bytes = natsMsg_GetData(message);
    cr_assert(envelope_read(bytes, envelope_extent(bytes, natsMsg_GetDataLength(message)), &first));
    const char *reply_to = natsMsg_GetReply(message);
    snprintf(asker, sizeof asker, "%s", reply_to ? reply_to : "");
    natsMsg_Destroy(message);
    return first;
}

Test(strangers, hear_the_cancel_of_a_request_that_the_queue_group_gave_them) {
    natsSubscription *service = subscribe(SERVICE),
                     *own = subscribe("understudy.actor.0000000000000001.0");
    ust_actor remote = IMPORT(NODE(), .name = "puppet");
    ust_ticket ticket = ask(remote, PATIENCE, 0);
    uint64_t number = take(service).call;
    beat_as(1);
    wait_until(count_servers(remote, UST_SERVER_SERVING));
    assert_ok(ust_inbox_cancel(inbox, ticket));
    struct envelope notice = take(own);
    cr_expect(notice.kind == KIND_SEND && notice.code == CONTROL_CANCEL && notice.call == number);
    natsSubscription_Destroy(service);
    natsSubscription_Destroy(own);
}

/* It has a connection no longer, but has not been missed. */
Test(strangers, that_have_gone_lose_none_of_the_requests_that_were_joined_for_them) {
    enum { COUNT = 500 };
    natsSubscription *export = subscribe("understudy.actor.0000000000000001.1");
    ust_actor here = NODE(.name = "here");
    ust_actor remote = IMPORT(here, .name = "puppet");
    wait_until((beat_as(1), count_servers(remote, UST_SERVER_SERVING)));
    for (int flags = 0; flags <= REPLY_MAY_JOIN; flags += REPLY_MAY_JOIN) {
        ask(remote, PATIENCE, 0);
        take(export);
        cr_expect(!strchr(asker, '+'));
        publish_whole(asker,
                      &(struct envelope){.kind = KIND_REPLY, .stamp = 1, .flags = (uint8_t)flags});
        expect_reply(0, UST_OK);
    }
    natsSubscription_Destroy(export);
    cr_assert(!natsConnection_Flush(stranger));
    server_freeze();
    ust_ticket first = ask(remote, PATIENCE, 0);
    for (int i = 0; i < COUNT; i++)
        ask(remote, PATIENCE, 1);
    wait_until(figure_of("here", "open_requests") == 1 + COUNT);
    assert_ok(ust_inbox_cancel(inbox, first));
    wait_until(figure_of("here", "open_requests") == COUNT);
    server_thaw();
    for (int i = 0; i < COUNT; i++)
        expect_reply(1, UST_E_UNREACHABLE);
    cr_expect_eq(figure_of("here", "redirects_total"), COUNT);
}

Test(strangers, can_join_placed_requests_of_which_those_before_any_other_count) {
    char subject[128];
    unsigned char joined[4][ENVELOPE_SIZE];
    natsSubscription *answers = subscribe("a.reply.b");
    ust_actor node = NODE();
    static struct clerk clerk;
    export_as(node, "desk", spawn_clerk(&clerk));
    snprintf(subject, sizeof subject, "understudy.actor.%016" PRIx64 ".1",
             info_of(node).incarnation);
    for (size_t i = 0; i < LENGTH(joined); i++)
        envelope_write(joined[i], &(struct envelope){.kind = i == 2 ? KIND_SEND : KIND_REQUEST,
                                                     .flags = REQUEST_PLACED | REQUEST_QUICK_REPLY,
                                                     .call = i + 1});
    cr_assert(
        !natsConnection_PublishRequest(stranger, subject, "a.reply.b.c", joined, sizeof joined));
    wait_until(info_of(node).malformed == 1 && clerk.asked == 2);
    cr_expect_eq(info_of(node).received, 2);
    struct envelope reply = take(answers);
    cr_expect(reply.call == 1 && reply.flags == REPLY_MAY_JOIN);
    natsSubscription_Destroy(answers);
}

static void tell_server(const char *subject, const char *json) {
    natsMsg *answer;
    cr_assert(
        !natsConnection_RequestString(&answer, stranger, subject, json, PATIENCE / UST_MS(1)));
    cr_expect(!strstr(natsMsg_GetData(answer), "error"), "%s", natsMsg_GetData(answer));
    natsMsg_Destroy(answer);
}

/* A JetStream consumer delivers each message under the subject that it was stored with. */
Test(odd_servers, a_message_under_another_subject_is_foreign) {
    static const char *const ends[][2] = {{"actor", ".1"}, {"reply", ".1"}, {"reply", ""}};
    start_with("jetstream { store_dir: store }");
    ust_actor node = NODE();
    ust_actor puppet = export_as(node, "puppet", PUPPET());
    tell_server("$JS.API.STREAM.CREATE.s", "{\"name\": \"s\", \"storage\": \"memory\"}");
    publish("s", NULL, KIND_SEND, NUMBER);
    for (size_t i = 0; i < LENGTH(ends); i++) {
        natsSubscription *interest; /* the server starts a consumer only for its exact subject */
        char subject[128], json[256];
        snprintf(subject, sizeof subject, "understudy.%s.%016" PRIx64 "%s", ends[i][0],
                 info_of(node).incarnation, ends[i][1]);
        snprintf(json, sizeof json,
                 "{\"stream_name\": \"s\", \"config\": {\"ack_policy\": \"none\", "
                 "\"deliver_subject\": \"%s\"}}",
                 subject);
        cr_assert(!natsConnection_SubscribeSync(&interest, stranger, subject));
        tell_server("$JS.API.CONSUMER.CREATE.s", json);
        wait_until(info_of(node).malformed == i + 1);
        natsSubscription_Destroy(interest);
    }
    expect_silence(puppet);
}

Test(odd_servers, what_is_too_large_for_an_actor_ends_its_request_or_is_counted) {
    natsSubscription *service;
    natsMsg *request;
    start_with("max_payload: 17MB");
    cr_assert(!natsConnection_SubscribeSync(&service, stranger, "understudy.service.wordy") &&
              !natsConnection_Flush(stranger));
    ust_actor node = NODE();
    ust_actor remote = IMPORT(node, .name = "wordy");
    for (uint64_t quick = 0; quick <= 1; quick++) {
        char subject[256];
        assert_ok(ust_inbox_ask(inbox, remote, NUMBER, NULL, 0, UST_FOREVER, quick, NULL));
        cr_assert(!natsSubscription_NextMsg(&request, service, PATIENCE / UST_MS(1)));
        struct envelope asked;
        cr_assert(envelope_read(natsMsg_GetData(request), natsMsg_GetDataLength(request), &asked));
        snprintf(subject, sizeof subject, "%s", natsMsg_GetReply(request));
        if (quick)
            *strrchr(subject, '.') = '\0';
        natsMsg_Destroy(request);
        publish_whole(
            subject,
            &(struct envelope){.kind = KIND_REPLY, .call = asked.call, .size = UST_MAX_COPY + 1});
        expect_reply(quick, UST_E_LIMIT);
    }
    natsSubscription_Destroy(service);
    export_as(node, "puppet", PUPPET());
    publish_whole(SERVICE, &(struct envelope){.kind = KIND_SEND, .size = UST_MAX_COPY + 1});
    wait_until(info_of(node).too_large == 1);
}

Test(strangers, cannot_have_an_exported_node_send_for_them) {
    ust_actor node = NODE();
    export_as(node, "puppet", node);
    publish(SERVICE, NULL, KIND_SEND, MSG_EARLY_POST);
    wait_until(info_of(node).received);
    expect_ok(ust_ask_wait(sys, IMPORT(node, .name = "puppet"), UST_ASK_NODE_INFO,
                           &(size_t){sizeof(ust_node_info)}, sizeof(size_t), PATIENCE, NULL, NULL));
    cr_expect(info_of(node).sent == 2 && !info_of(node).unsent);
}

Test(strangers, of_an_older_release_get_as_much_of_the_info_as_they_know) {
    ust_actor node = NODE(.name = "new");
    export_as(node, "info", node);
    ust_actor remote = IMPORT(node, .name = "info");
    ust_node_info info = {.peers = 7};
    size_t size = offsetof(ust_node_info, peers);
    expect_ok(
        ust_ask_wait(sys, remote, UST_ASK_NODE_INFO, &size, sizeof size, PATIENCE, &info, &size));
    cr_expect(info.struct_size == size && info.peers == 7);
    cr_expect_str_eq(info.name, "new");
    expect_status(ust_ask_wait(sys, node, UST_ASK_NODE_INFO, NULL, 0, PATIENCE, NULL, NULL),
                  UST_E_INVALID);
}
