/* Opening a node, and the actor that stands for it. */
#include "cluster/node.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/thread.h"
#include "cluster/session.h"

#define DEFAULT_DRAIN UST_SECONDS(1)
/* The I/O thread may be stuck in TLS, or dialling, which cannot be cut short. It gets this long
 * beyond its time. */
#define LEEWAY UST_MS(500)
#define LONGEST_NAP UST_MS(2)

static const struct figure figures[] = {
    {"connected", NULL, "1 while it has a server.", VALUE_CONNECTED, false},
    {"draining", NULL, "1 while it drains, or has drained.", VALUE_DRAINING, false},
    {"peers", NULL, "Other nodes that have been heard within the silence.", VALUE_PEERS, false},
    {"disconnects_total", NULL, "Connections lost.", VALUE_DISCONNECTS, false},
    {"moves_total", NULL, "Moves off a server that had given notice.", VALUE_MOVES, false},
    {"sent_total", NULL, "Messages, requests and replies sent.", VALUE_SENT, false},
    {"received_total", NULL, "Messages, requests and replies received.", VALUE_RECEIVED, false},
    {"open_requests", NULL, "Requests that it has made and that have not ended.", VALUE_OPEN,
     false},
    {"retries_total", NULL, "Attempts after a request's first.", VALUE_RETRIES, false},
    {"retries_denied_total", NULL, "Retries not made, for want of budget or room.",
     VALUE_RETRIES_DENIED, false},
    {"redirects_total", NULL, "Requests that had not started, and went to another node.",
     VALUE_REDIRECTS, false},
    {"ejections_total", NULL, "Times that it has left out a node as sick.", VALUE_EJECTIONS, false},
    {"exports", NULL, "Its exports.", VALUE_EXPORTS, false},
    {"serving_exports", NULL, "Exports that take a share.", VALUE_SERVING, false},
    {"sick_exports", NULL, "Exports whose probes fail.", VALUE_SICK, false},
    {"owed_replies", NULL, "Requests that its exports have yet to answer.", VALUE_OWED, false},
    {"cancelled_total", NULL, "Requests that their callers have taken back.", VALUE_CANCELLED,
     false},
    {"cut_short_total", NULL, "Requests that a drain could not wait for.", VALUE_CUT_SHORT, false},
    {"dropped_total", "malformed", "Messages dropped, and requests refused.", DROP_MALFORMED,
     false},
    {"dropped_total", "expired", NULL, DROP_EXPIRED, false},
    {"dropped_total", "overflowed", NULL, DROP_OVERFLOWED, false},
    {"dropped_total", "too_large", NULL, DROP_TOO_LARGE, false},
    {"dropped_total", "unsent", NULL, DROP_UNSENT, false},
    {"dropped_total", "shed", NULL, DROP_SHED, false},
    {0}};

static void wake(const struct node_state *node) {
    ust_send(node->system, node->contact.io, COMMAND_WAKE, NULL, 0);
}

static void release(void *state) {
    struct node_state *node = state;
    struct timespec until = clock_timespec(unix_now() + node->drain_timeout + LEEWAY);
    node->leaving = true;
    wake(node);
    if (pthread_timedjoin_np(node->thread, NULL, &until) != 0) {
        connection_cut(node->connection);
        pthread_join(node->thread, NULL);
    }
    ust_private_component_remove(node->system, &node->component);
    io_close(node);
    free(node);
}

static ust_status start(ust_system *system, void *state) {
    struct node_state *node = state;
    ust_status status = ust_every(system, node->silence / BEATS_PER_SILENCE, 0, NULL);
    if (!status && node->starts_and_stops & 1) {
        node->starts_and_stops++;
        wake(node);
    }
    return status;
}

/* Only a supervised node has this hook, for its older siblings to stop after its drain. It has a
 * thread of its own, and so can wait. */
static void stop(ust_system *system, void *state, ust_status reason) {
    struct node_state *node = state;
    (void)system, (void)reason;
    uint64_t count = ++node->starts_and_stops;
    ust_duration until = clock_deadline(node->drain_timeout + LEEWAY);
    wake(node);
    for (ust_duration nap = LONGEST_NAP / 16; node->drained_for != count && clock_now() < until;
         nap = MIN(2 * nap, LONGEST_NAP))
        clock_sleep(nap);
}

static void describe(const struct node_state *node, ust_request request, size_t room) {
    ust_node_info info = UST_INIT(
        ust_node_info, .connected = node_value(node, VALUE_CONNECTED),
        .incarnation = node->incarnation, .max_payload = node->max_payload,
        .peers = node_value(node, VALUE_PEERS), .disconnects = node_value(node, VALUE_DISCONNECTS),
        .sent = node_value(node, VALUE_SENT), .received = node_value(node, VALUE_RECEIVED),
        .retries = node_value(node, VALUE_RETRIES), .malformed = node_value(node, DROP_MALFORMED),
        .expired = node_value(node, DROP_EXPIRED), .overflowed = node_value(node, DROP_OVERFLOWED),
        .too_large = node_value(node, DROP_TOO_LARGE), .unsent = node_value(node, DROP_UNSENT),
        .exports = node_value(node, VALUE_EXPORTS), .serving = node_value(node, VALUE_SERVING),
        .sick = node_value(node, VALUE_SICK));
    memcpy(info.name, node->name, sizeof info.name);
    char reply[LARGEST_STRUCT];
    options_fit(reply, room, &info, sizeof info);
    ust_reply(node->system, request, UST_OK, reply, room);
}

/* A connection that works brings the node's own heartbeats back, unless those wait behind a backlog
 * that is still moving. This counts ticks and not time, since a process that stood still heard
 * nothing. */
static void check_connection(struct node_state *node) {
    ust_duration heard_at = node->heard_at;
    bool alive = connection_has_moved(node->connection) || heard_at != node->checked_heard_at;
    node->checked_heard_at = heard_at;
    node->quiet_ticks = alive || !node_value(node, VALUE_CONNECTED) ? 0 : node->quiet_ticks + 1;
    if (node->quiet_ticks >= BEATS_PER_SILENCE)
        connection_cut(node->connection);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct node_state *node = state;
    if (message->type == UST_MSG_TIMER)
        check_connection(node);
    void *post = NULL;
    if (message->type == MSG_EARLY_POST && !ust_take(system, &post) &&
        ust_send_owned(system, node->contact.outbox, COMMAND_POST, post, message->size, free))
        free(post);
    if (!message->request.system)
        return UST_OK;
    size_t room = options_room_asked(message->data, message->size);
    if (message->type == UST_ASK_NODE_INFO && room)
        describe(node, message->request, room);
    else if (message->type == ASK_CONTACT)
        ust_reply(system, message->request, UST_OK, &node->contact, sizeof node->contact);
    else
        ust_reply(system, message->request, UST_E_INVALID, NULL, 0);
    return UST_OK;
}

static ust_status read_options(ust_node_options *options, const ust_node_options *given) {
    ust_status status = options_read(options, sizeof *options, given);
    if (status || (status = CHECK_DURATION(options, silence)) ||
        (status = CHECK_DURATION(options, drain_timeout)))
        return status;
    options->cluster = options->cluster ? options->cluster : "understudy";
    options->silence = options->silence ? options->silence : UST_SECONDS(2);
    if (options->name && !token_is_plain(options->name))
        return refuse(UST_E_INVALID, "name " NOT_A_TOKEN);
    if (!token_is_plain(options->cluster))
        return refuse(UST_E_INVALID, "cluster " NOT_A_TOKEN);
    if (options->silence < UST_MS(50) || options->silence > UST_SECONDS(3600))
        return refuse(UST_E_INVALID, "silence is not from 50 ms to an hour");
    options->drain_timeout = option_or(options->drain_timeout, DEFAULT_DRAIN);
    if (options->drain_timeout < 0 || options->drain_timeout > UST_SECONDS(3600))
        return refuse(UST_E_INVALID, "drain_timeout is negative, or above an hour");
    return UST_OK;
}

/* A join says whether this is a thread that may block, before it looks at its actor. */
static ust_status check_system(ust_system *system) {
    ust_status status = ust_join(system, (ust_actor){0}, 0, NULL);
    if (status != UST_E_NULL_HANDLE)
        return status;
    return ust_private_is_test_system(system)
               ? refuse(UST_E_INVALID, "a system with a test_seed cannot have nodes")
               : UST_OK;
}

static ust_status open_inboxes(struct node_state *node) {
    ust_status status = ust_inbox_open(node->system, &node->commands);
    if (status || (status = ust_inbox_open(node->system, &node->outbox)))
        return status;
    node->contact = (struct contact){ust_inbox_actor(node->commands), ust_inbox_actor(node->outbox),
                                     node->silence};
    return ust_inbox_open(node->system, &node->answers);
}

static void list_as_component(struct node_state *node) {
    struct component *component = &node->component;
    component->kind = COMPONENT_NODE;
    component->figures = figures;
    component->asker = ust_inbox_actor(node->answers);
    component->drainer = node->contact.io;
    stpcpy(component->name, node->name);
    ust_private_component_add(node->system, component);
}

static ust_status open_node(ust_system *system, ust_node_options *options, ust_actor *actor,
                            char *why) {
    struct node_state *node = calloc(1, sizeof *node);
    if (!node)
        return UST_E_NO_MEMORY;
    node->system = system;
    node->silence = options->silence;
    node->drain_timeout = options->drain_timeout;
    node->incarnation = random_identity(node);
    node->random = random_identity(&node->random);
    stpcpy(node->cluster, options->cluster);
    snprintf(node->id, sizeof node->id, "%016" PRIx64, node->incarnation);
    stpcpy(node->name, options->name ? options->name : node->id);
    options->name = node->name;
    for (size_t i = 0; i < COUNT_OF(node->connections); i++)
        connection_init(&node->connections[i]);
    node->connection = node->connections;
    ust_status status = dialer_init(&node->dialer, options, why);
    if (status || (status = open_inboxes(node)) || (status = session_connect(node, why)) ||
        (status = thread_start(&node->thread, "ust-wire", 0, io_run, node))) {
        io_close(node);
        free(node);
        return status;
    }
    list_as_component(node);
    status = ust_spawn(system,
                       UST_ACTOR(.start = start, .receive = receive, .release = release,
                                 .stop = options->supervisor.system ? stop : NULL, .state = node,
                                 .pinned = true, .supervisor = options->supervisor,
                                 .restart_policy = UST_TRANSIENT,
                                 .shutdown_timeout = 2 * (node->drain_timeout + LEEWAY)),
                       actor);
    if (status) {
        snprintf(why, WHY_SIZE, "%s", ust_explain(status));
        release(node);
    }
    return status;
}

ust_status ust_node_open(ust_system *system, const ust_node_options *options, ust_actor *node,
                         char *why, size_t why_size) {
    char line[WHY_SIZE] = "";
    ust_node_options read;
    ust_status status = node ? check_system(system) : refuse(UST_E_INVALID, "the result is NULL");
    if (!status && !(status = read_options(&read, options)))
        status = open_node(system, &read, node, line);
    if (why && why_size)
        snprintf(why, why_size, "%s", !status || line[0] ? line : ust_explain(status));
    return status;
}
