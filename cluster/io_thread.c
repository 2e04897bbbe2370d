/* The I/O thread's loop. */
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "cluster/node.h"

#define LINGER UST_SECONDS(1) /* for its backlog and the answers that it owes, when it leaves */
#define LAST_ECHO UST_MS(200) /* more, for the notice of that to come back */
#define REDIAL UST_MS(100)
#define LOG_EVERY UST_SECONDS(10) /* for each kind of drop */
#define AWAIT_ACTOR UST_US(50)    /* one that has just been given mail often answers this soon */

enum { AT_ONCE = 1024 };

void io_drop(struct node_state *node, enum drop drop, const char *what) {
    static const char *const causes[] = {
        [DROP_MALFORMED] = "it is malformed or foreign",
        [DROP_EXPIRED] = "its deadline has passed, by this machine's clock",
        [DROP_OVERFLOWED] = "the actor is a slow consumer",
        [DROP_TOO_LARGE] =
            "its payload is larger than the server's max_payload or UST_MAX_COPY allows",
        [DROP_UNSENT] = "there is no connection"};
    uint64_t count = ++node->drops[drop];
    if (count > 1 && node->now - node->logged_at[drop] < LOG_EVERY)
        return;
    node->logged_at[drop] = node->now;
    ust_log(node->system, UST_LOG_WARNING,
            "node %s dropped a message for %.200s: %s (%" PRIu64 " so far)", node->name, what,
            causes[drop], count);
}

ust_status io_count(struct node_state *node, ust_status status, const char *what) {
    if (status)
        io_drop(node, status == UST_E_LIMIT ? DROP_TOO_LARGE : DROP_UNSENT, what);
    else
        node->sent++;
    return status;
}

natsMsg *io_take(struct node_state *node, natsSubscription *subscription) {
    natsMsg *message;
    while (connection_take(&node->connection, subscription, &message) && !message)
        io_drop(node, DROP_MALFORMED, "this node");
    return message;
}

bool io_open_envelope(struct node_state *node, natsMsg *message, enum kind first, enum kind last,
                      struct envelope *envelope) {
    if (envelope_read(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), envelope) &&
        envelope->kind >= first && envelope->kind <= last)
        return true;
    io_drop(node, DROP_MALFORMED, natsMsg_GetSubject(message));
    return false;
}

static const char *own_subject(const struct node_state *node, char *into, const char *branch,
                               const char *suffix) {
    snprintf(into, SUBJECT_SIZE, "%s.%s.%s%s", node->cluster, branch, node->id, suffix);
    return into;
}

const char *io_subject_tail(const struct node_state *node, natsMsg *message, const char *branch) {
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

ust_status io_connect(struct node_state *node, char *why) {
    char subject[SUBJECT_SIZE];
    ust_status status = connection_dial(&node->connection, why);
    node->now = ust_now();
    if (status)
        return status;
    snprintf(subject, sizeof subject, "%s.alive", node->cluster);
    node->heartbeats = connection_subscribe(&node->connection, subject, NULL);
    node->direct =
        connection_subscribe(&node->connection, own_subject(node, subject, "actor", ".*"), NULL);
    node->replies =
        connection_subscribe(&node->connection, own_subject(node, subject, "reply", ""), NULL);
    connection_listen(&node->connection, own_subject(node, subject, "reply", ".*"), calls_relay,
                      node);
    exports_review(node, true);
    node->is_new = true;
    node->connected_at = node->beat_at = node->now;
    node->max_payload = node->connection.max_payload;
    node->heard_at = node->now;
    node->connected = true;
    return UST_OK;
}

static void disconnect(struct node_state *node, char *why) {
    node->connected = false;
    exports_review(node, false);
    connection_unsubscribe(&node->heartbeats);
    connection_unsubscribe(&node->replies);
    connection_unsubscribe(&node->direct);
    connection_hang_up(&node->connection, why);
}

struct redial {
    ust_duration at;
    ust_status said; /* the failure that the log has been told of */
};

static void update_connection(struct node_state *node, struct redial *redial) {
    char why[WHY_SIZE];
    if (node->connection.client && node->connection.broken) {
        bool silent = node->now - node->heard_at >= node->silence;
        disconnect(node, why);
        node->disconnects++;
        redial->said = UST_OK;
        ust_log(node->system, UST_LOG_WARNING,
                "node %s has lost its server, and what was on the way to or from it: %s",
                node->name, silent ? "nothing is heard" : why);
    }
    if (node->connection.client || node->leaving || node->now < redial->at)
        return;
    ust_status status = io_connect(node, why);
    /* Spread out, so that a server which comes back does not get every node at once. */
    redial->at = node->now + REDIAL + (ust_duration)(node->incarnation % REDIAL);
    if (!status)
        ust_log(node->system, UST_LOG_INFO, "node %s is connected again", node->name);
    else if (status != redial->said)
        ust_log(node->system, UST_LOG_WARNING, "node %s keeps trying: %s", node->name, why);
    redial->said = status;
}

static void obey(struct node_state *node, const ust_message *command) {
    if (command->type == COMMAND_REPLY)
        calls_on_relayed(node, command->data);
    else if (command->type == COMMAND_EXPORT)
        exports_add(node, command);
    else if (command->type == COMMAND_WATCH)
        peers_watch(node, command->data, command->request, command->deadline, UST_E_TIMEOUT);
}

static void take_commands(struct node_state *node) {
    const ust_message *command = NULL;
    for (size_t i = 0; i < AT_ONCE && ust_inbox_receive(node->commands, 0, &command) == UST_OK; i++)
        obey(node, command);
}

/* What makes for more to send. Answers and posts take turns, since either could keep the connection
 * congested. Returns whether there was any. */
static bool take_mail(struct node_state *node) {
    const ust_message *message = NULL;
    bool answers = true, posts = true;
    size_t rounds = 0;
    for (; rounds < AT_ONCE && !connection_is_congested(&node->connection); rounds++) {
        answers = answers && ust_inbox_receive(node->answers, 0, &message) == UST_OK;
        if (answers)
            exports_on_notice(node, message);
        posts = posts && ust_inbox_receive(node->outbox, 0, &message) == UST_OK;
        if (posts)
            calls_post(node, message->data);
        if (!answers && !posts)
            break;
    }
    return rounds;
}

/* The server says what its permissions forbid, and keeps the connection. */
static void log_forbidden(struct node_state *node) {
    if (node->now < node->forbidden_check_at)
        return;
    const char *words = connection_forbidden(&node->connection);
    if (words) {
        ust_log(node->system, UST_LOG_WARNING, "node %s is refused by its server: %s", node->name,
                words);
        node->forbidden_check_at = node->now + LOG_EVERY;
    }
}

/* Replies first, so that they come before the news of their sender's end. Returns whether an actor
 * was given anything. */
static bool take_messages(struct node_state *node) {
    bool given = false;
    connection_read(&node->connection);
    node->now = ust_now();
    if (!node->connection.broken)
        node->heard_at = node->now;
    for (natsMsg *message; (message = io_take(node, node->replies)); given = true)
        calls_on_replies(node, message);
    given |= exports_take_messages(node);
    for (natsMsg *message; (message = io_take(node, node->heartbeats));)
        peers_on_message(node, message);
    if (!given)
        log_forbidden(node);
    return given;
}

struct events {
    bool messages, commands;
};

static struct events await_events(struct node_state *node, ust_duration until) {
    const struct connection *connection = &node->connection;
    bool congested = connection_is_congested(connection);
    struct pollfd fds[] = {
        {connection->fd, (short)(POLLIN | (connection->wants_write ? POLLOUT : 0)), 0},
        {ust_inbox_fd(node->commands), POLLIN, 0},
        {congested ? -1 : ust_inbox_fd(node->outbox), POLLIN, 0},
        {congested ? -1 : ust_inbox_fd(node->answers), POLLIN, 0}};
    struct timespec timeout = clock_timespec(MAX(until - node->now, 0));
    ppoll(fds, COUNT_OF(fds), &timeout, NULL);
    return (struct events){fds[0].revents & ~POLLOUT, fds[1].revents};
}

static void take_turn(struct node_state *node, ust_duration until) {
    if (node->now >= node->beat_at)
        peers_beat(node);
    if (node->now >= node->calls.sweep_at)
        calls_sweep(node);
    connection_flush(&node->connection);
    until = MIN(until, MIN(node->beat_at, node->calls.sweep_at));
    struct events events =
        await_events(node, node->connection.client && node->connection.broken ? 0 : until);
    bool expects = events.messages && take_messages(node);
    node->now = ust_now();
    if (events.commands)
        take_commands(node);
    for (ust_duration given_at = node->now;
         !take_mail(node) && expects && node->now - given_at < AWAIT_ACTOR; node->now = ust_now())
        sched_yield();
}

static bool is_up(const struct node_state *node) {
    return node->connection.client && !node->connection.broken;
}

static bool has_mail(const ust_inbox *inbox) {
    return poll(&(struct pollfd){.fd = ust_inbox_fd(inbox), .events = POLLIN}, 1, 0) > 0;
}

/* A socket that is closed may throw away what it has not sent. Once the node's last words are back,
 * the server has had all before them. */
static void leave(struct node_state *node) {
    exports_review(node, false);
    connection_unsubscribe(&node->direct);
    node->now = ust_now();
    ust_duration until = node->now + LINGER;
    while (is_up(node) && (node->served_count || has_mail(node->outbox)) && node->now < until)
        take_turn(node, until);
    peers_tell_end(node, 0, UST_E_SHUTDOWN);
    until += LAST_ECHO;
    while (is_up(node) && node->end != END_ECHOED && node->now < until)
        take_turn(node, until);
}

void *io_run(void *argument) {
    struct node_state *node = argument;
    struct redial redial = {0};
    while (!node->leaving) {
        update_connection(node, &redial);
        take_turn(node, node->connection.client ? UST_FOREVER : redial.at);
    }
    leave(node);
    return NULL;
}

/* Proxies go on sending until the node's actor is dead. What this leaves goes to dead letters. */
static void abandon_backlog(struct node_state *node) {
    const ust_message *post = NULL;
    ust_duration until = ust_now() + LINGER;
    while (node->outbox && ust_now() < until && !ust_inbox_receive(node->outbox, 0, &post))
        calls_abandon(node, post->data);
}

void io_close(struct node_state *node) {
    char why[WHY_SIZE];
    if (node->connection.client)
        disconnect(node, why);
    abandon_backlog(node);
    calls_close(node);
    exports_close(node);
    peers_close(node);
    ust_inbox_close(node->commands);
    ust_inbox_close(node->outbox);
    ust_inbox_close(node->answers);
    connection_destroy(&node->connection);
}
