#include "cluster/traffic.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LOG_EVERY UST_SECONDS(10) /* for each kind of drop */
#define SHORTEST_BEAT UST_MS(2)
#define LULL UST_MS(20)
#define LONGEST_WAIT_FOR_LULL UST_MS(200)

void traffic_drop(struct node_state *node, enum value drop, const char *what) {
    static const char *const causes[] = {
        [DROP_MALFORMED] = "it is malformed or foreign",
        [DROP_EXPIRED] = "its deadline has passed, by this machine's clock",
        [DROP_OVERFLOWED] = "the actor is a slow consumer",
        [DROP_TOO_LARGE] =
            "its payload is larger than the server's max_payload or UST_MAX_COPY allows",
        [DROP_UNSENT] = "there is no connection, or nobody to take it",
        [DROP_SHED] = "it would have missed its deadline in the actor's queue"};
    uint64_t count = component_count(&node->component, drop);
    if (count > 1 && node->now - node->logged_at[drop] < LOG_EVERY)
        return;
    node->logged_at[drop] = node->now;
    ust_log(node->system, UST_LOG_WARNING,
            "node %s dropped a message for %.200s: %s (%" PRIu64 " so far)", node->name, what,
            causes[drop], count);
}

ust_status traffic_count(struct node_state *node, ust_status status, const char *what) {
    if (status)
        traffic_drop(node, status == UST_E_LIMIT ? DROP_TOO_LARGE : DROP_UNSENT, what);
    else
        node_add(node, VALUE_SENT, 1);
    return status;
}

natsMsg *traffic_take(struct node_state *node, natsSubscription *subscription) {
    natsMsg *message;
    while (connection_take(node->connection, subscription, &message) && !message)
        traffic_drop(node, DROP_MALFORMED, "this node");
    return message;
}

bool traffic_open_envelope(struct node_state *node, natsMsg *message, enum kind first,
                           enum kind last, struct envelope *envelope) {
    if (envelope_read(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), envelope) &&
        envelope->kind >= first && envelope->kind <= last)
        return true;
    traffic_drop(node, DROP_MALFORMED, natsMsg_GetSubject(message));
    return false;
}

const char *subject_of_export(const struct node_state *node, char *into, uint64_t incarnation,
                              uint32_t serial) {
    snprintf(into, SUBJECT_SIZE, "%s.actor.%016" PRIx64 ".%u", node->cluster, incarnation, serial);
    return into;
}

const char *subject_of_service(const struct node_state *node, char *into, const char *name) {
    stpcpy(stpcpy(stpcpy(into, node->cluster), ".service."), name);
    return into;
}

const char *subject_of_reply(const struct node_state *node, char *into, char mark,
                             uint64_t number) {
    char *end = stpcpy(stpcpy(stpcpy(into, node->cluster), ".reply."), node->id);
    *end++ = '.';
    if (mark)
        *end++ = mark;
    for (int shift = 60; shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[number >> shift & 15];
    *end = '\0';
    return into;
}

const char *subject_tail(const struct node_state *node, natsMsg *message, const char *branch) {
    const char *const tokens[] = {node->cluster, branch};
    const char *rest = natsMsg_GetSubject(message);
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        size_t length = strlen(tokens[i]);
        if (strncmp(rest, tokens[i], length) != 0 || rest[length] != '.')
            return NULL;
        rest += length + 1;
    }
    return strncmp(rest, node->id, ID_LENGTH) == 0 && rest[ID_LENGTH] == '.' ? rest + ID_LENGTH + 1
                                                                             : NULL;
}

void traffic_tell_node(struct node_state *node, uint64_t incarnation,
                       const struct envelope *envelope) {
    char subject[SUBJECT_SIZE], reply_to[SUBJECT_SIZE];
    connection_publish(node->connection, subject_of_export(node, subject, incarnation, 0),
                       subject_of_reply(node, reply_to, '-', incarnation), envelope);
}

void traffic_beat_soon(struct node_state *node) {
    struct heartbeats *heartbeats = &node->heartbeats;
    heartbeats->due = MIN(heartbeats->due, heartbeats->sent_at + SHORTEST_BEAT);
}

uint64_t barrier_raise(struct node_state *node) {
    traffic_beat_soon(node);
    return node->heartbeats.sent + 1;
}

bool barrier_is_passed(const struct node_state *node, uint64_t barrier) {
    return node->heartbeats.echoed >= barrier || !node_is_up(node);
}

bool traffic_has_paused(const struct node_state *node, ust_duration since,
                        ust_duration arrived_at) {
    return !arrived_at || node->now - MAX(since, arrived_at) >= LULL ||
           node->now - since >= LONGEST_WAIT_FOR_LULL;
}

bool subscription_steer(struct node_state *node, struct subscription *subscription, bool wanted,
                        const char *subject, const char *group) {
    if (subscription->closing && barrier_is_passed(node, subscription->barrier))
        connection_unsubscribe(&subscription->closing);
    if (wanted && !subscription->open) {
        subscription->open = connection_subscribe(node->connection, subject, group);
    } else if (!wanted && subscription->open && !subscription->closing) {
        connection_stop_subscription(subscription->closing = subscription->open);
        subscription->open = NULL;
        subscription->barrier = barrier_raise(node);
    }
    return !subscription->closing;
}

natsMsg *subscription_take(struct node_state *node, const struct subscription *subscription) {
    natsMsg *message = subscription->closing ? traffic_take(node, subscription->closing) : NULL;
    return message ? message : traffic_take(node, subscription->open);
}

void subscription_drop(struct subscription *subscription) {
    connection_unsubscribe(&subscription->open);
    connection_unsubscribe(&subscription->closing);
}
