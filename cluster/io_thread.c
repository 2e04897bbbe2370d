/* The I/O thread's loop. */
#include <poll.h>
#include <sched.h>
#include <stdlib.h>

#include "cluster/calls.h"
#include "cluster/drain.h"
#include "cluster/exports.h"
#include "cluster/heartbeats.h"
#include "cluster/listing.h"
#include "cluster/placement.h"
#include "cluster/replies.h"
#include "cluster/serving.h"
#include "cluster/session.h"
#include "cluster/traffic.h"

#define LOG_EVERY UST_SECONDS(10)
#define AWAIT_ACTOR UST_US(50) /* one that has just been given mail often answers this soon */
#define TRY_HELD UST_MS(1)
#define LONGEST_ABANDONING UST_SECONDS(1)

enum { AT_ONCE = 1024 };

static void obey(struct node_state *node, const ust_message *command) {
    if (command->type == COMMAND_REPLY)
        replies_on_relayed(node, command->data);
    else if (command->type == COMMAND_WATCH)
        heartbeats_watch(node, command);
    else if (command->type == COMMAND_LIST)
        listing_obey(node, command);
    else if (command->type >= COMMAND_EXPORT && command->type <= COMMAND_UNEXPORT)
        exports_obey(node, command);
}

static void take_commands(struct node_state *node) {
    const ust_message *command = NULL;
    for (size_t i = 0; i < AT_ONCE && ust_inbox_receive(node->commands, 0, &command) == UST_OK; i++)
        obey(node, command);
}

static bool may_send(const struct node_state *node) {
    return !connection_is_congested(node->connection) && !node_holds_mail(node);
}

/* Returns whether one has gone. One that is held lasts until the outbox is read again. */
static bool take_post(struct node_state *node) {
    const ust_message *message = NULL;
    if (!node->held && (node->is_closed || ust_inbox_receive(node->outbox, 0, &message))) {
        node->caught_up_at = node->now;
        return false;
    }
    const struct post *post = message ? message->data : node->held;
    node->held = calls_post(node, post) ? NULL : post;
    return !node->held;
}

/* What makes for more to send. Answers and posts take turns, since either could keep the connection
 * congested. Returns whether there was any. */
static bool take_mail(struct node_state *node) {
    const ust_message *message = NULL;
    bool answers = true, posts = true;
    size_t rounds = 0;
    for (; rounds < AT_ONCE && may_send(node); rounds++) {
        answers = answers && ust_inbox_receive(node->answers, 0, &message) == UST_OK;
        if (answers)
            exports_on_notice(node, message);
        posts = posts && take_post(node);
        if (!answers && !posts)
            break;
    }
    return rounds;
}

/* The server says what its permissions forbid, and keeps the connection. */
static void log_forbidden(struct node_state *node) {
    if (node->forbidden_logged_at && node->now - node->forbidden_logged_at < LOG_EVERY)
        return;
    const char *words = connection_forbidden(node->connection);
    if (words) {
        ust_log(node->system, UST_LOG_WARNING, "node %s is refused by its server: %s", node->name,
                words);
        node->forbidden_logged_at = node->now;
    }
}

/* Heartbeats last, so that replies come before the news of their sender's end, and all that was
 * sent before a barrier is taken when that is passed. Returns whether an actor was given anything.
 */
static bool take_messages(struct node_state *node) {
    bool given = false;
    connection_read(node->connection);
    node_read_clocks(node);
    if (!node->connection->broken)
        atomic_store_explicit(&node->heard_at, node->now, memory_order_relaxed);
    atomic_store_explicit(&node->max_payload, node->connection->max_payload, memory_order_relaxed);
    for (natsMsg *message; (message = traffic_take(node, node->session.replies)); given = true)
        replies_on_message(node, message);
    given |= serving_take_messages(node);
    for (natsMsg *message; (message = traffic_take(node, node->session.heartbeats));)
        heartbeats_on_message(node, message);
    if (!given)
        log_forbidden(node);
    return given;
}

struct events {
    bool messages, commands;
};

static struct events await_events(struct node_state *node, ust_duration until) {
    const struct connection *connection = node->connection;
    bool sends = may_send(node), posts = sends && !node->held && !node->is_closed;
    struct pollfd fds[] = {
        {connection->fd, (short)(POLLIN | (connection->wants_write ? POLLOUT : 0)), 0},
        {ust_inbox_fd(node->commands), POLLIN, 0},
        {posts ? ust_inbox_fd(node->outbox) : -1, POLLIN, 0},
        {sends ? ust_inbox_fd(node->answers) : -1, POLLIN, 0}};
    if (sends && node->held)
        until = MIN(until, node->now + TRY_HELD);
    if (connection->client && connection->broken)
        until = node->now;
    struct timespec timeout = clock_timespec(MAX(until - node->now, 0));
    ppoll(fds, COUNT_OF(fds), &timeout, NULL);
    return (struct events){fds[0].revents & ~POLLOUT, fds[1].revents};
}

/* Does what is due, and returns when more will be. */
static ust_duration keep_time(struct node_state *node) {
    ust_duration drain_at = drain_review(node), session_at = session_review(node);
    if (node->now >= node->exports.review_at || node->exports.are_changing)
        exports_review(node);
    if (node->now >= node->heartbeats.due) {
        heartbeats_send(node);
        placement_forget(node, false);
        node->placement.has_news = true; /* for watchers that have gone */
    }
    if (node->now >= node->calls.sweep_at)
        calls_sweep(node);
    if (node->placement.has_news)
        listing_review(node);
    return MIN(MIN(MIN(drain_at, session_at), MIN(node->exports.review_at, node->heartbeats.due)),
               MIN(node->calls.sweep_at, node->peers.check_at));
}

/* Peers are checked after the read, so that none is taken for dead because this node stood still,
 * and before the mail, so that none of that goes to one that is. */
static void await_and_take(struct node_state *node, ust_duration until) {
    connection_flush(node->connection);
    struct events events = await_events(node, until);
    bool expects = events.messages && take_messages(node);
    node_read_clocks(node);
    if (node->now >= node->peers.check_at)
        heartbeats_check_peers(node);
    if (events.commands)
        take_commands(node);
    for (ust_duration given_at = node->now;
         !take_mail(node) && expects && node->now - given_at < AWAIT_ACTOR; node->now = ust_now())
        sched_yield();
}

static bool has_backlog(const struct node_state *node) {
    struct pollfd outbox = {.fd = ust_inbox_fd(node->outbox), .events = POLLIN};
    return node->held || poll(&outbox, 1, 0) > 0;
}

static bool has_calls(const struct node_state *node) {
    return !list_empty(&node->calls.open);
}

static bool awaits_echo(const struct node_state *node) {
    return node->heartbeats.end != END_ECHOED;
}

static bool is_draining(const struct node_state *node) {
    return node->drain.stage != DRAIN_DONE;
}

static bool is_moving(const struct node_state *node) {
    return node->session.move;
}

static void run_while(struct node_state *node, bool (*goes_on)(const struct node_state *node),
                      ust_duration until) {
    for (ust_duration due;
         due = keep_time(node), node_is_up(node) && node->now < until && goes_on(node);)
        await_and_take(node, MIN(due, until));
}

/* A socket that is closed may throw away what it has not sent. Once the node's last words are back,
 * the server has had all before them. A drain that a shutdown or a supervisor had it make may be
 * long over, and then the rest has its own time. */
static void leave(struct node_state *node) {
    run_while(node, is_draining, UST_FOREVER);
    bool was_long_ago =
        !node->drain.ran_out && node->now - node->drain.began_at > node->drain_timeout;
    ust_duration until = was_long_ago ? node->now + node->drain_timeout : node->drain.until;
    run_while(node, has_backlog, until);
    node->is_closed = true;
    run_while(node, has_calls, until);
    run_while(node, is_moving, until);
    calls_end_all(node);
    heartbeats_tell_end(node, 0, UST_E_SHUTDOWN);
    run_while(node, awaits_echo, MAX(until, node->now) + LAST_ECHO);
}

void *io_run(void *argument) {
    struct node_state *node = argument;
    while (!node->leaving)
        await_and_take(node, keep_time(node));
    leave(node);
    return NULL;
}

/* Proxies go on sending until the node's actor is dead. What this leaves goes to dead letters. */
static void abandon_backlog(struct node_state *node) {
    const ust_message *post = NULL;
    ust_duration until = ust_now() + LONGEST_ABANDONING;
    if (node->held)
        calls_abandon(node, node->held);
    while (node->outbox && ust_now() < until && !ust_inbox_receive(node->outbox, 0, &post))
        calls_abandon(node, post->data);
}

void io_close(struct node_state *node) {
    session_close(node);
    abandon_backlog(node);
    calls_end_all(node);
    free(node->calls.slots);
    exports_close(node);
    listing_close(node);
    heartbeats_close(node);
    placement_forget(node, true);
    ust_inbox_close(node->commands);
    ust_inbox_close(node->outbox);
    ust_inbox_close(node->answers);
    for (size_t i = 0; i < COUNT_OF(node->connections); i++)
        connection_destroy(&node->connections[i]);
    dialer_destroy(&node->dialer);
}
