/* The actors that other nodes can reach, and the requests that those are serving. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/node.h"

struct exported {
    struct node node;
    struct offer offer;
    struct export_command command;
    natsSubscription *group;
};

struct asker {
    uint64_t call;
    const char *subject;
    bool quick; /* that is the quick one, on which replies may be joined */
};

/* Its address is the tag of the request to the actor. */
struct served {
    struct node node;
    struct asker asker;
    char subject[];
};

static ust_device *device_at(const struct export_command *command, uint32_t index) {
    if (command->pool)
        return ust_device_pool_member(command->pool, index);
    return index ? NULL : command->device;
}

static bool can_serve(const struct export_command *command) {
    ust_device *device = NULL;
    uint32_t count = 0;
    for (; (device = device_at(command, count)); count++) {
        ust_device_info info = UST_INIT(ust_device_info);
        if (!ust_device_query(device, &info) && info.health <= UST_HEALTH_RECOVERING)
            return true;
    }
    return !count;
}

void exports_review(struct node_state *node, bool take_requests) {
    LIST_EACH (exported, &node->exports, struct exported, node) {
        bool serving = take_requests && can_serve(&exported->command);
        if (serving != exported->offer.serving)
            peers_beat_soon(node);
        exported->offer.serving = serving;
        if (serving && !exported->group) {
            char subject[SUBJECT_SIZE];
            snprintf(subject, sizeof subject, "%s.service.%s", node->cluster, exported->offer.name);
            exported->group =
                connection_subscribe(&node->connection, subject, exported->offer.name);
        } else if (!serving) {
            connection_unsubscribe(&exported->group);
        }
    }
}

static ust_address notices_of(const struct node_state *node, const struct exported *exported) {
    return UST_TO(ust_inbox_actor(node->answers), exported->offer.serial);
}

static void remove_export(struct node_state *node, struct exported *exported) {
    ust_device *device = NULL;
    for (uint32_t i = 0; (device = device_at(&exported->command, i)); i++)
        ust_device_unsubscribe(device, notices_of(node, exported));
    connection_unsubscribe(&exported->group);
    list_remove(&node->exports, &exported->node);
    node->export_count--;
    free(exported);
}

static bool fits_in_heartbeat(const struct node_state *node, const char *name) {
    unsigned char roll[LARGEST_ROLL];
    struct offer offer = {0};
    stpcpy(offer.name, name);
    unsigned char *end = exports_write_offers(node, roll_write_name(roll, node->name));
    return (size_t)(roll_write_offer(end, &offer) - roll) <= node->connection.max_payload;
}

static ust_status add(struct node_state *node, const struct export_command *command) {
    LIST_EACH (other, &node->exports, struct exported, node)
        if (strcmp(other->offer.name, command->name) == 0)
            return UST_E_NAME_TAKEN;
    if (node->export_count == UST_MAX_EXPORTS || node->last_serial == UINT32_MAX ||
        !fits_in_heartbeat(node, command->name))
        return UST_E_LIMIT;
    struct exported *exported = calloc(1, sizeof *exported);
    if (!exported)
        return UST_E_NO_MEMORY;
    exported->command = *command;
    exported->offer.serial = ++node->last_serial;
    memcpy(exported->offer.name, command->name, sizeof command->name);
    list_append(&node->exports, &exported->node);
    node->export_count++;
    ust_status status =
        ust_inbox_monitor(node->answers, command->actor, exported->offer.serial, NULL);
    ust_device *device = NULL;
    for (uint32_t i = 0; !status && (device = device_at(command, i)); i++)
        status = ust_device_subscribe(device, notices_of(node, exported));
    if (status)
        remove_export(node, exported);
    return status;
}

/* Its own heartbeat comes back after the server has seen the subscription. */
void exports_add(struct node_state *node, const ust_message *command) {
    ust_status status = node->leaving ? UST_E_SHUTDOWN : add(node, command->data);
    if (status || !node->connected) {
        ust_reply(node->system, command->request, status, NULL, 0);
        return;
    }
    exports_review(node, true);
    peers_beat_soon(node);
    peers_watch(node,
                &(struct target){.incarnation = node->incarnation, .serial = node->last_serial},
                command->request, node->now + node->silence, UST_OK);
}

static struct exported *find(const struct node_state *node, uint64_t serial) {
    LIST_EACH (exported, &node->exports, struct exported, node)
        if (exported->offer.serial == serial)
            return exported;
    return NULL;
}

static ust_status send_reply(struct node_state *node, const struct asker *asker,
                             const struct envelope *reply) {
    return io_count(node,
                    asker->quick
                        ? connection_join(&node->connection, asker->subject, reply)
                        : connection_publish(&node->connection, asker->subject, NULL, reply),
                    asker->subject);
}

static void answer(struct node_state *node, const struct asker *asker, ust_status status,
                   const void *data, size_t size) {
    struct envelope reply = {.kind = KIND_REPLY,
                             .code = status == UST_EXIT ? UST_E_DEAD : status,
                             .stamp = node->incarnation,
                             .call = asker->call,
                             .payload = data,
                             .size = size};
    if (send_reply(node, asker, &reply) != UST_E_LIMIT)
        return;
    reply.code = UST_E_LIMIT;
    reply.size = 0;
    send_reply(node, asker, &reply);
}

static ust_status ask(struct node_state *node, ust_actor actor, const struct envelope *request,
                      const struct asker *asker, ust_duration timeout) {
    size_t size = strlen(asker->subject) + 1;
    if (node->served_count == UST_MAX_REMOTE_ASKS)
        return UST_E_FULL;
    struct served *served = malloc(sizeof *served + size);
    if (!served)
        return UST_E_OVERLOADED;
    ust_status status = ust_inbox_ask(node->answers, actor, request->code, request->payload,
                                      request->size, timeout, (uintptr_t)served, NULL);
    if (status) {
        free(served);
        return status;
    }
    served->asker = *asker;
    served->asker.subject = memcpy(served->subject, asker->subject, size);
    list_append(&node->served, &served->node);
    node->served_count++;
    return UST_OK;
}

/* The server would close the connection for a publication to a subject that is longer than it
 * allows. Between accounts it puts a subject of its own in place of the asker's, with no quick
 * form. */
static bool read_asker(natsMsg *message, const struct envelope *request, struct asker *asker,
                       char *room) {
    const char *subject = natsMsg_GetReply(message);
    if (!subject || !*subject || strlen(subject) > LONGEST_SUBJECT || strpbrk(subject, "*> \t\r\n"))
        return false;
    stpcpy(room, subject);
    *asker = (struct asker){request->call, room,
                            request->flags & REQUEST_QUICK_REPLY && strstr(subject, ".reply.")};
    if (asker->quick)
        *strrchr(room, '.') = '\0';
    return true;
}

static void deliver(struct node_state *node, const struct exported *exported, natsMsg *message) {
    char subject[LONGEST_SUBJECT + 1];
    struct asker asker = {0};
    struct envelope envelope;
    if (!io_open_envelope(node, message, KIND_SEND, KIND_REQUEST, &envelope))
        return;
    bool asks = envelope.kind == KIND_REQUEST;
    ust_duration left = envelope.stamp ? (ust_duration)envelope.stamp - unix_now() : PATIENCE;
    if ((asks && !read_asker(message, &envelope, &asker, subject)) || left <= 0) {
        io_drop(node, left <= 0 ? DROP_EXPIRED : DROP_MALFORMED, natsMsg_GetSubject(message));
        return;
    }
    node->received++;
    ust_status status = UST_E_DEAD;
    if (exported)
        status = asks ? ask(node, exported->command.actor, &envelope, &asker, left)
                      : ust_send(node->system, exported->command.actor, envelope.code,
                                 envelope.payload, envelope.size);
    if (status == UST_E_FULL || status == UST_E_OVERLOADED || status == UST_E_NO_MEMORY)
        io_drop(node, DROP_OVERFLOWED, exported->offer.name);
    else if (status && envelope.size > UST_MAX_COPY)
        io_drop(node, DROP_TOO_LARGE, natsMsg_GetSubject(message));
    if (status && asks)
        answer(node, &asker, status == UST_E_DEAD ? UST_E_UNREACHABLE : status, NULL, 0);
}

static void deliver_by_serial(struct node_state *node, natsMsg *message) {
    const char *serial = io_subject_tail(node, message, "actor");
    if (serial)
        deliver(node, find(node, strtoull(serial, NULL, 10)), message);
    else
        io_drop(node, DROP_MALFORMED, natsMsg_GetSubject(message));
}

bool exports_take_messages(struct node_state *node) {
    uint64_t before = node->received;
    for (natsMsg *message; (message = io_take(node, node->direct));)
        deliver_by_serial(node, message);
    LIST_EACH (exported, &node->exports, struct exported, node)
        for (natsMsg *message; (message = io_take(node, exported->group));)
            deliver(node, exported, message);
    return node->received != before;
}

void exports_on_notice(struct node_state *node, const ust_message *notice) {
    struct exported *exported = NULL;
    if (notice->type == UST_MSG_REPLY) {
        struct served *served =
            (struct served *)(uintptr_t)notice->tag; // NOLINT(performance-no-int-to-ptr)
        answer(node, &served->asker, notice->status, notice->data, notice->size);
        list_remove(&node->served, &served->node);
        node->served_count--;
        free(served);
    } else if (notice->type == UST_MSG_DEVICE) {
        exports_review(node, node->connected && !node->leaving);
    } else if (notice->type == UST_MSG_DOWN && (exported = find(node, notice->tag))) {
        peers_tell_end(node, exported->offer.serial, notice->status);
        remove_export(node, exported);
    } else if (notice->request.system) {
        ust_reply(node->system, notice->request, UST_E_INVALID, NULL, 0);
    }
}

unsigned char *exports_write_offers(const struct node_state *node, unsigned char *into) {
    LIST_EACH (exported, &node->exports, struct exported, node)
        into = roll_write_offer(into, &exported->offer);
    return into;
}

void exports_close(struct node_state *node) {
    LIST_EACH (exported, &node->exports, struct exported, node)
        remove_export(node, exported);
    LIST_EACH (served, &node->served, struct served, node)
        free(served);
}
