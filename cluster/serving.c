#include "cluster/serving.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/peers.h"
#include "cluster/probe.h"
#include "cluster/traffic.h"

enum { UNANSWERED_KEPT = 4096, MOST_LOGGED = 64 };

struct asker {
    uint64_t call;
    const char *subject;
    bool quick; /* that is the quick one, on which replies may be joined */
    bool placed;
};

/* Its address is the tag of the request to the actor. */
struct served {
    struct node of_export, by_call;
    struct exported *exported;
    ust_ticket ticket;
    struct admitted admitted;
    bool by_name;
    struct asker asker;
    char subject[];
};

/* Where a request came from. */
struct origin {
    uint64_t request, call;
    uint64_t incarnation; /* 0 for a caller that is no node */
    uint32_t serial;
};

/* ---- Who did it ---- */

static struct origin origin_of(const struct served *served) {
    const char *reply = strstr(served->subject, ".reply.");
    return (struct origin){served->ticket.id, served->asker.call,
                           reply ? strtoull(reply + strlen(".reply."), NULL, 16) : 0,
                           served->exported->offer.serial};
}

static void log_origin(struct node_state *node, const struct origin *origin, const char *what,
                       ust_status status) {
    char name[TOKEN_SIZE];
    if (!throttle_allows(&node->serving.log, node->now, MOST_LOGGED))
        return;
    const struct exported *exported = exported_find(node, origin->serial);
    ust_log(node->system, UST_LOG_WARNING,
            "node %s: request %u.%u for %s, call %016" PRIx64 " of %s%s, %s %s", node->name,
            (uint32_t)origin->request, (uint32_t)(origin->request >> 32),
            exported ? exported->offer.name : "a former export", origin->call,
            origin->incarnation ? "node " : "a client",
            origin->incarnation ? peers_name(node, origin->incarnation, name) : "", what,
            ust_status_name(status));
}

/* Its actor may yet find that it faults or hangs. Of those behind a hang, the first are kept. */
static void keep_origin(struct node_state *node, const struct served *served) {
    struct serving *serving = &node->serving;
    if (served->exported->unanswered >= UNANSWERED_KEPT / 2)
        return;
    served->exported->unanswered++;
    if (!serving->unanswered)
        serving->unanswered = calloc(UNANSWERED_KEPT, sizeof *serving->unanswered);
    if (serving->unanswered)
        serving->unanswered[serving->unanswered_count++ % UNANSWERED_KEPT] = origin_of(served);
}

/* Its time may be up, and the news of that still on its way. */
static bool find_origin(const struct node_state *node, uint64_t request, struct origin *origin) {
    const struct serving *serving = &node->serving;
    for (size_t i = 0; i < MIN(serving->unanswered_count, UNANSWERED_KEPT); i++)
        if ((*origin = serving->unanswered[i]).request == request)
            return true;
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        LIST_EACH (served, &exported->served, struct served, of_export)
            if (served->ticket.id == request) {
                *origin = origin_of(served);
                return true;
            }
    return false;
}

void serving_on_blame(struct node_state *node, const struct blame_notice *notice) {
    struct origin origin;
    if (find_origin(node, notice->request, &origin))
        log_origin(node, &origin, "was given up, and its batch has ended with", notice->status);
}

/* ---- Replies ---- */

static ust_status send_reply(struct node_state *node, const struct asker *asker,
                             const struct envelope *reply) {
    return traffic_count(
        node,
        asker->quick
            ? connection_join(node->connection, asker->subject, NULL, reply, &(uint64_t){0})
            : connection_publish(node->connection, asker->subject, NULL, reply),
        asker->subject);
}

/* `reply` has its status, and perhaps flags and a payload. `exported` may be NULL. */
static void answer(struct node_state *node, const struct exported *exported,
                   const struct asker *asker, struct envelope reply) {
    reply.kind = KIND_REPLY;
    reply.stamp = node->incarnation;
    reply.call = asker->call;
    reply.flags |= asker->placed && asker->quick ? REPLY_MAY_JOIN : 0;
    reply.load = asker->placed && exported ? (uint16_t)MIN(exported->owed, UINT16_MAX) : 0;
    if (send_reply(node, asker, &reply) != UST_E_LIMIT)
        return;
    reply.code = UST_E_LIMIT;
    reply.size = 0;
    send_reply(node, asker, &reply);
}

static struct list *bucket_of(struct node_state *node, uint64_t call) {
    return &node->serving.by_call[call % SERVED_BUCKETS];
}

/* `reply` is NULL for none. */
static void finish(struct node_state *node, struct served *served, const struct envelope *reply) {
    struct exported *exported = served->exported;
    list_remove(&exported->served, &served->of_export);
    list_remove(bucket_of(node, served->asker.call), &served->by_call);
    exported->owed--;
    exported->owed_by_name -= served->by_name;
    node_add(node, VALUE_OWED, -1);
    if (reply)
        answer(node, exported, &served->asker, *reply);
    free(served);
}

void serving_on_reply(struct node_state *node, const ust_message *reply) {
    struct served *served =
        (struct served *)(uintptr_t)reply->tag; // NOLINT(performance-no-int-to-ptr)
    struct exported *exported = served->exported;
    if (reply->status == UST_E_TIMEOUT) {
        keep_origin(node, served);
    } else {
        exported->unanswered = 0;
        admission_note_answer(&exported->admission, &served->admitted, node->now);
    }
    if (reply->status == UST_E_FAULT || reply->status == UST_E_DEADLINE) {
        struct origin origin = origin_of(served);
        log_origin(node, &origin, "has ended with", reply->status);
    }
    probe_note_end(node, exported, reply->status);
    finish(node, served,
           &(struct envelope){.code = reply->status == UST_EXIT ? UST_E_DEAD : reply->status,
                              .payload = reply->data,
                              .size = reply->size});
}

static void take_back(struct node_state *node, struct served *served,
                      const struct envelope *reply) {
    ust_inbox_cancel(node->answers, served->ticket);
    keep_origin(node, served);
    finish(node, served, reply);
}

bool serving_owes_up_to(const struct exported *exported, uint64_t place) {
    const struct served *oldest = OWNER(exported->served.first, struct served, of_export);
    return oldest && oldest->admitted.place <= place;
}

void serving_cut_short(struct node_state *node, struct exported *exported) {
    if (exported->owed)
        ust_log(node->system, UST_LOG_WARNING,
                "node %s can wait no longer for %s, and ends %u requests with UST_E_SHUTDOWN",
                node->name, exported->offer.name, exported->owed);
    node_add(node, VALUE_CUT_SHORT, (int)exported->owed);
    LIST_EACH (served, &exported->served, struct served, of_export)
        take_back(node, served, &(struct envelope){.code = UST_E_SHUTDOWN});
}

/* ---- Arrivals ---- */

static ust_status ask(struct node_state *node, struct exported *exported,
                      const struct envelope *request, const struct asker *asker, bool by_name,
                      ust_duration left) {
    size_t size = strlen(asker->subject) + 1;
    if (node_value(node, VALUE_OWED) == UST_MAX_REMOTE_ASKS)
        return UST_E_FULL;
    struct served *served = malloc(sizeof *served + size);
    if (!served)
        return UST_E_OVERLOADED;
    ust_status status =
        ust_inbox_ask(node->answers, exported->options->actor, request->code, request->payload,
                      request->size, left, (uintptr_t)served, &served->ticket);
    if (status) {
        free(served);
        return status;
    }
    probe_note_request(node, exported);
    served->exported = exported;
    served->admitted = admission_enter(&exported->admission, node->now, clock_add(node->now, left));
    served->by_name = by_name;
    served->asker = *asker;
    served->asker.subject = memcpy(served->subject, asker->subject, size);
    list_append(&exported->served, &served->of_export);
    list_append(bucket_of(node, asker->call), &served->by_call);
    exported->owed++;
    exported->owed_by_name += by_name;
    node_add(node, VALUE_OWED, 1);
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
                            request->flags & REQUEST_QUICK_REPLY && strstr(subject, ".reply."),
                            request->flags & REQUEST_PLACED};
    if (asker->quick)
        *strrchr(room, '.') = '\0';
    return true;
}

/* What the queue group has brought is served to the last, since its caller may be of a release that
 * would not take it elsewhere. */
static bool takes(const struct node_state *node, const struct exported *exported,
                  const struct asker *asker, bool from_group) {
    if (!exported || exported->state == EXPORT_ENDED)
        return false;
    if (asker->placed)
        return exported->offer.serving || exported->offer.sick;
    return from_group || (exported->state != EXPORT_CLOSING && !node->drain.stage);
}

static void count_refusal(struct node_state *node, const struct exported *exported,
                          const struct envelope *envelope, ust_status status) {
    if (status == UST_E_FULL || status == UST_E_OVERLOADED || status == UST_E_NO_MEMORY)
        traffic_drop(node, DROP_OVERFLOWED, exported->offer.name);
    else if (status && envelope->size > UST_MAX_COPY)
        traffic_drop(node, DROP_TOO_LARGE, exported->offer.name);
}

static void serve(struct node_state *node, struct exported *exported,
                  const struct envelope *request, const struct asker *asker, bool from_group,
                  ust_duration left) {
    ust_status status = UST_E_DEAD;
    if (takes(node, exported, asker, from_group)) {
        if (exported->owed && admission_refuses(&exported->admission, node->now, left)) {
            traffic_drop(node, DROP_SHED, exported->offer.name);
            status = UST_E_OVERLOADED;
        } else {
            status = ask(node, exported, request, asker, from_group || asker->placed, left);
            count_refusal(node, exported, request, status);
        }
    }
    if (status == UST_E_DEAD || status == UST_E_SHUTDOWN)
        answer(node, exported, asker,
               (struct envelope){.code = UST_E_UNREACHABLE, .flags = REPLY_NOT_STARTED});
    else if (status)
        answer(node, exported, asker, (struct envelope){.code = status});
}

static void deliver(struct node_state *node, struct exported *exported, natsMsg *message,
                    const struct envelope *envelope, bool from_group) {
    char subject[LONGEST_SUBJECT + 1];
    struct asker asker = {0};
    bool asks = envelope->kind == KIND_REQUEST;
    ust_duration left =
        envelope->stamp ? (ust_duration)envelope->stamp - (node->now + node->to_unix) : PATIENCE;
    if ((asks && !read_asker(message, envelope, &asker, subject)) || left <= 0) {
        traffic_drop(node, left <= 0 ? DROP_EXPIRED : DROP_MALFORMED, natsMsg_GetSubject(message));
        return;
    }
    node_add(node, VALUE_RECEIVED, 1);
    if (exported)
        exported->arrived_at = node->serving.arrived_at = node->now;
    if (asks)
        serve(node, exported, envelope, &asker, from_group, left);
    else if (exported && exported->state != EXPORT_ENDED)
        count_refusal(node, exported, envelope,
                      ust_send(node->system, exported->options->actor, envelope->code,
                               envelope->payload, envelope->size));
}

/* Only its caller can cancel a request: the two have one reply subject, but for its last token. */
static void cancel(struct node_state *node, natsMsg *message, uint64_t call) {
    const char *subject = natsMsg_GetReply(message);
    const char *last = subject ? strrchr(subject, '.') : NULL;
    const struct list *bucket = bucket_of(node, call);
    LIST_EACH (served, bucket, struct served, by_call) {
        if (last && served->asker.call == call &&
            strncmp(served->subject, subject, (size_t)(last - subject)) == 0) {
            node_add(node, VALUE_CANCELLED, 1);
            take_back(node, served, NULL);
        }
    }
}

/* 0 if it is not a number. */
static uint64_t read_serial(const char *digits) {
    uint64_t serial = 0;
    for (; *digits >= '0' && *digits <= '9' && serial <= UINT32_MAX; digits++)
        serial = serial * 10 + (uint64_t)(*digits - '0');
    return *digits ? 0 : serial;
}

/* Returns false unless the message is placed requests to its end. Those before any other count. */
static bool deliver_placed(struct node_state *node, struct exported *exported, natsMsg *message) {
    const char *bytes = natsMsg_GetData(message);
    size_t left = (size_t)natsMsg_GetDataLength(message);
    do {
        struct envelope request;
        size_t size = envelope_extent(bytes, left);
        if (!envelope_read(bytes, size, &request) || request.kind != KIND_REQUEST ||
            !(request.flags & REQUEST_PLACED))
            return false;
        deliver(node, exported, message, &request, false);
        bytes += size;
        left -= size;
    } while (left);
    return true;
}

static void deliver_direct(struct node_state *node, natsMsg *message) {
    struct envelope envelope;
    const char *tail = subject_tail(node, message, "actor");
    if (!tail) {
        traffic_drop(node, DROP_MALFORMED, natsMsg_GetSubject(message));
        return;
    }
    uint64_t serial = read_serial(tail);
    if (deliver_placed(node, exported_find(node, serial), message) ||
        !traffic_open_envelope(node, message, KIND_SEND, KIND_REQUEST, &envelope))
        return;
    if (serial || envelope.kind == KIND_REQUEST)
        deliver(node, exported_find(node, serial), message, &envelope, false);
    else if (envelope.code == CONTROL_CANCEL)
        cancel(node, message, envelope.call);
    else if (envelope.code == CONTROL_ACCESS && envelope.call == node->incarnation)
        node->placement.access = ACCESS_GRANTED;
}

/* The groups go first, since a caller changes from them to this node's own subjects. */
bool serving_take_messages(struct node_state *node) {
    uint64_t before = node_value(node, VALUE_RECEIVED);
    struct envelope envelope;
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        for (natsMsg *message; (message = subscription_take(node, &exported->group));)
            if (traffic_open_envelope(node, message, KIND_SEND, KIND_REQUEST, &envelope))
                deliver(node, exported, message, &envelope, true);
    for (natsMsg *message; (message = subscription_take(node, &node->session.direct));)
        deliver_direct(node, message);
    return node_value(node, VALUE_RECEIVED) != before;
}
