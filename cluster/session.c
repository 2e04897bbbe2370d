#include "cluster/session.h"

#include <stdio.h>

#include "cluster/calls.h"
#include "cluster/exports.h"
#include "cluster/replies.h"
#include "cluster/traffic.h"

#define REDIAL UST_MS(100)
#define REDIAL_FOR_MOVE UST_MS(250)
#define LONGEST_MOVE UST_SECONDS(1)
#define MOVE_STEP UST_MS(2)
/* The client tells another thread of a server's notice, and this one looks. */
#define LOOK_FOR_NOTICE UST_MS(400)

static const char *own_subject(const struct node_state *node, char *into, const char *branch,
                               const char *suffix) {
    snprintf(into, SUBJECT_SIZE, "%s.%s.%s%s", node->cluster, branch, node->id, suffix);
    return into;
}

static struct connection *other_connection(struct node_state *node) {
    return &node->connections[node->connection == &node->connections[0]];
}

static natsSubscription *listen_for_replies(struct node_state *node,
                                            struct connection *connection) {
    char subject[SUBJECT_SIZE];
    connection_listen(connection, own_subject(node, subject, "reply", ".*"), replies_relay, node);
    return connection_subscribe(connection, own_subject(node, subject, "reply", ""), NULL);
}

static void review_direct(struct node_state *node) {
    char subject[SUBJECT_SIZE];
    struct subscription *direct = &node->session.direct;
    bool wanted = node->drain.stage < DRAIN_UNSUBSCRIBING && !node_holds_mail(node);
    if (direct->closing || wanted != (direct->open != NULL))
        subscription_steer(node, direct, wanted, own_subject(node, subject, "actor", ".*"), NULL);
}

/* The last connection's heartbeats will not come back, so their barriers are passed. */
static void begin(struct node_state *node, uint32_t flags) {
    char subject[SUBJECT_SIZE];
    snprintf(subject, sizeof subject, "%s.alive", node->cluster);
    node->session.heartbeats = connection_subscribe(node->connection, subject, NULL);
    node->heartbeats.echoed = node->heartbeats.sent;
    node->heartbeats.flags |= HEARTBEAT_IS_NEW | flags;
    node->heartbeats.due = node->now;
    if (node->placement.access != ACCESS_GRANTED)
        node->placement.access = ACCESS_UNKNOWN;
    node->max_payload = node->connection->max_payload;
    node->heard_at = node->now;
    node_set(node, VALUE_CONNECTED, true);
    review_direct(node);
    exports_review(node);
}

static void hang_up(struct node_state *node, char *why) {
    struct session *session = &node->session;
    dialer_learn(&node->dialer, node->connection);
    exports_drop_groups(node);
    subscription_drop(&session->direct);
    connection_unsubscribe(&session->heartbeats);
    connection_unsubscribe(&session->replies);
    connection_hang_up(node->connection, why);
}

ust_status session_connect(struct node_state *node, char *why) {
    struct session *session = &node->session;
    ust_status status = dialer_dial(&node->dialer, node->connection, false, why);
    node_read_clocks(node);
    if (status)
        return status;
    session->replies = listen_for_replies(node, node->connection);
    session->connected_at = node->now;
    begin(node, session->lost_at ? HEARTBEAT_AFTER_LOSS : 0);
    return UST_OK;
}

void session_close(struct node_state *node) {
    char why[WHY_SIZE];
    if (node->session.move) {
        connection_unsubscribe(&node->session.next_replies);
        connection_hang_up(other_connection(node), why);
        node->session.move = MOVE_NONE;
    }
    if (node->connection->client)
        hang_up(node, why);
}

/* ---- Losses ---- */

static void lose(struct node_state *node) {
    char why[WHY_SIZE];
    bool silent = node->now - node->heard_at >= node->silence;
    node_set(node, VALUE_CONNECTED, false);
    hang_up(node, why);
    session_close(node);
    node->session.lost_at = node->now;
    node->session.said = UST_OK;
    node_add(node, VALUE_DISCONNECTS, 1);
    exports_review(node);
    calls_on_loss(node, 0);
    ust_log(node->system, UST_LOG_WARNING,
            "node %s has lost its server, and what was on the way to or from it: %s", node->name,
            silent ? "nothing is heard" : why);
}

/* Spread out, so that a server which comes back does not get every node at once. */
static ust_duration spread(const struct node_state *node, ust_duration pause) {
    return pause + (ust_duration)(node->incarnation % (uint64_t)pause);
}

static void redial(struct node_state *node) {
    struct session *session = &node->session;
    char why[WHY_SIZE];
    ust_status status = session_connect(node, why);
    session->dial_at = node->now + spread(node, REDIAL);
    if (!status)
        ust_log(node->system, UST_LOG_INFO, "node %s is connected again", node->name);
    else if (status != session->said)
        ust_log(node->system, UST_LOG_WARNING, "node %s keeps trying: %s", node->name, why);
    session->said = status;
}

/* ---- Moves ---- */

/* A server that has given notice takes no new connection. With no other, the node serves on. */
static void begin_move(struct node_state *node) {
    struct session *session = &node->session;
    struct connection *next = other_connection(node);
    char why[WHY_SIZE];
    dialer_learn(&node->dialer, node->connection);
    ust_status status = dialer_dial(&node->dialer, next, true, why);
    node_read_clocks(node);
    if (status && status != session->said)
        ust_log(node->system, UST_LOG_WARNING,
                "node %s has notice that its server will close, and finds no other: %s", node->name,
                why);
    if ((session->said = status)) {
        session->dial_at = node->now + spread(node, REDIAL_FOR_MOVE);
        return;
    }
    session->next_replies = listen_for_replies(node, next);
    connection_flush(next);
    session->move = MOVE_ANNOUNCED;
    session->move_began_at = node->now;
    session->move_barrier = barrier_raise(node);
}

static void end_move(struct node_state *node, bool is_clean) {
    struct session *session = &node->session;
    char why[WHY_SIZE];
    hang_up(node, why);
    node->connection = other_connection(node);
    session->replies = session->next_replies;
    session->next_replies = NULL;
    session->move = MOVE_NONE;
    begin(node, is_clean ? 0 : HEARTBEAT_AFTER_LOSS);
    if (!is_clean)
        calls_on_loss(node, 0);
    node_add(node, VALUE_MOVES, 1);
    ust_log(node->system, is_clean ? UST_LOG_INFO : UST_LOG_WARNING,
            "node %s has moved off a server that is about to close%s", node->name,
            is_clean ? "" : ", which was too slow to give all that was on the way");
}

static void advance_move(struct node_state *node) {
    struct session *session = &node->session;
    bool is_passed = barrier_is_passed(node, session->move_barrier);
    if (node->now - session->move_began_at >= LONGEST_MOVE) {
        end_move(node, false);
    } else if (session->move == MOVE_ANNOUNCED && is_passed &&
               traffic_has_paused(node, session->move_began_at, node->serving.arrived_at)) {
        session->move = MOVE_UNSUBSCRIBING;
        exports_review(node);
    } else if (session->move == MOVE_UNSUBSCRIBING && subscription_is_closed(&session->direct) &&
               exports_have_left_groups(node)) {
        session->move = MOVE_FLUSHING;
        session->move_barrier = barrier_raise(node);
    } else if (session->move == MOVE_FLUSHING && is_passed &&
               !connection_has_unheard(node->connection)) {
        end_move(node, true);
    }
}

ust_duration session_review(struct node_state *node) {
    struct session *session = &node->session;
    if (node->connection->client && node->connection->broken)
        lose(node);
    bool may_dial = !node->leaving && node->now >= session->dial_at;
    if (!node->connection->client && may_dial)
        redial(node);
    if (!node->connection->client)
        return node->leaving ? UST_FOREVER : session->dial_at;
    if (session->move)
        advance_move(node);
    else if (may_dial && dialer_has_notice(&node->dialer, node->connection))
        begin_move(node);
    review_direct(node);
    return node->now + (session->move ? MOVE_STEP : LOOK_FOR_NOTICE);
}
