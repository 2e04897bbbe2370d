/* Messages and requests on their way to other nodes. Each attempt has a number, made of a random
 * key, the attempt and the call's slot. So a peer can answer only what it was asked.
 *
 * That number ends the reply subject, to which the server's "no responders" goes too. But the
 * client shows such a notice only to a listener, on a thread of its own, and a subject that is new
 * each time more than doubles the server's work. So nodes send real replies to one subject, which
 * the I/O thread reads itself. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "cluster/node.h"

#define SWEEP_GAP UST_MS(5)
#define FIRST_PAUSE UST_MS(20) /* before a retry that has no other node to go to */

enum { SLOT_BITS = 16, ATTEMPT_BITS = 4, KEY_SHIFT = SLOT_BITS + ATTEMPT_BITS };
_Static_assert(UST_MAX_REMOTE_ASKS == 1 << SLOT_BITS && MOST_ATTEMPTS == 1 << ATTEMPT_BITS,
               "a number has room for each");

/* What a call needs if it may be tried again. */
struct replay {
    uint64_t tried[MOST_ATTEMPTS]; /* incarnations; 0 for the queue group's, until it answers */
    struct post *post;
};

struct call {
    uint64_t key; /* 0 while the slot is free */
    ust_request request;
    ust_duration due; /* when this attempt, or the pause after it, is over */
    uint32_t attempt; /* from 1 */
    uint32_t next_free;
    bool paused;
    struct replay *replay;
};

static struct call *take_slot(struct calls *calls) {
    if (!calls->first_free && calls->count < UST_MAX_REMOTE_ASKS) {
        uint32_t count = MAX(2 * calls->count, 64);
        struct call *slots = realloc(calls->slots, count * sizeof *slots);
        if (!slots)
            return NULL;
        for (calls->slots = slots; calls->count < count; calls->first_free = ++calls->count)
            slots[calls->count] = (struct call){.next_free = calls->first_free};
    }
    if (!calls->first_free)
        return NULL;
    struct call *call = &calls->slots[calls->first_free - 1];
    calls->first_free = call->next_free;
    *call = (struct call){.key = random_mix(++calls->random) >> KEY_SHIFT | 1};
    return call;
}

static void end(struct node_state *node, struct call *call, ust_status status, const void *data,
                size_t size) {
    struct calls *calls = &node->calls;
    ust_status problem = ust_reply(node->system, call->request, status, data, size);
    if (problem == UST_E_NO_MEMORY || problem == UST_E_LIMIT)
        ust_reply(node->system, call->request, problem, NULL, 0);
    if (call->replay)
        free(call->replay->post);
    free(call->replay);
    *call = (struct call){.next_free = calls->first_free};
    calls->first_free = (uint32_t)(call - calls->slots) + 1;
}

/* `number` is 0 for a plain message. */
static ust_status publish(struct node_state *node, const struct post *post,
                          const struct target *target, uint64_t number, uint64_t stamp) {
    char subject[SUBJECT_SIZE], reply_to[SUBJECT_SIZE];
    struct envelope envelope = {
        .kind = KIND_SEND, .code = post->type, .payload = post->payload, .size = post->size};
    if (target->incarnation)
        snprintf(subject, sizeof subject, "%s.actor.%016" PRIx64 ".%u", node->cluster,
                 target->incarnation, target->serial);
    else
        stpcpy(stpcpy(stpcpy(subject, node->cluster), ".service."), target->name);
    if (!number)
        return io_count(node, connection_publish(&node->connection, subject, NULL, &envelope),
                        target->name);
    envelope.kind = KIND_REQUEST;
    envelope.flags = REQUEST_QUICK_REPLY;
    envelope.stamp = stamp;
    envelope.call = number;
    char *end = stpcpy(stpcpy(stpcpy(reply_to, node->cluster), ".reply."), node->id);
    *end++ = '.';
    for (int shift = 60; shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[number >> shift & 15];
    *end = '\0';
    return io_count(node, connection_publish(&node->connection, subject, reply_to, &envelope),
                    target->name);
}

static void set_due(struct node_state *node, struct call *call, ust_duration due) {
    call->due = due;
    node->calls.sweep_at = MIN(node->calls.sweep_at, due);
}

static bool may_try_again(const struct node_state *node, const struct call *call) {
    return call->replay && call->attempt < call->replay->post->attempts &&
           node->now < call->replay->post->deadline;
}

/* Another node's, if the handle is a service's and one is known; else where the first went. */
static bool choose_other(const struct node_state *node, const struct call *call,
                         struct target *target) {
    *target = call->replay->post->target;
    return !target->incarnation && node->connected &&
           peers_choose(node, target, call->replay->tried, call->attempt);
}

/* The attempt was not served. The next is the sweep's to make. */
static void fail_attempt(struct node_state *node, struct call *call, ust_status status,
                         const void *data, size_t size) {
    struct target other;
    if (!may_try_again(node, call)) {
        end(node, call, status, data, size);
        return;
    }
    const struct post *post = call->replay->post;
    ust_duration share = (post->deadline - node->now) / (post->attempts - call->attempt + 1);
    ust_duration pause = MIN(FIRST_PAUSE << call->attempt, MIN(share, UST_SECONDS(1)));
    call->paused = true;
    set_due(node, call, node->now + (choose_other(node, call, &other) ? 0 : pause));
}

/* A node may answer for as long as the call may last, and not only this attempt. Otherwise a slow
 * verdict of poison would be thrown away, and the request would go round every node. */
static void attempt(struct node_state *node, struct call *call, const struct post *post,
                    const struct target *target) {
    ust_duration left = post->deadline - node->now;
    ust_duration attempts_left = post->attempts - call->attempt;
    ust_duration allowed = post->attempt_timeout;
    if (!allowed)
        allowed = post->deadline == UST_FOREVER ? PATIENCE : left / attempts_left;
    allowed = MIN(allowed, left);
    ust_duration heeded = allowed < left / attempts_left ? allowed * attempts_left : left;
    if (call->replay)
        call->replay->tried[call->attempt] = target->incarnation;
    uint64_t number =
        call->key << KEY_SHIFT | call->attempt << SLOT_BITS | (uint64_t)(call - node->calls.slots);
    call->attempt++;
    call->paused = false;
    set_due(node, call, clock_add(node->now, allowed));

    ust_status status =
        publish(node, post, target, number, (uint64_t)clock_add(unix_now(), heeded));
    if (status == UST_E_UNREACHABLE)
        fail_attempt(node, call, status, NULL, 0);
    else if (status)
        end(node, call, status, NULL, 0);
}

static bool keep_for_replay(struct call *call, const struct post *post) {
    size_t size = sizeof *post + post->size;
    struct post *copy = malloc(size);
    if (!copy || !(call->replay = malloc(sizeof *call->replay))) {
        free(copy);
        return false;
    }
    call->replay->post = memcpy(copy, post, size);
    return true;
}

void calls_abandon(struct node_state *node, const struct post *post) {
    io_drop(node, DROP_UNSENT, post->target.name);
    if (post->request.system)
        ust_reply(node->system, post->request, UST_E_SHUTDOWN, NULL, 0);
}

void calls_post(struct node_state *node, const struct post *post) {
    if (!post->request.system) {
        if (post->made_at < node->connected_at) /* with no deadline, it could be any age */
            io_drop(node, DROP_UNSENT, post->target.name);
        else
            publish(node, post, &post->target, 0, 0);
        return;
    }
    if (node->now >= post->deadline) /* its asker has been told */
        return;
    struct call *call = take_slot(&node->calls);
    if (!call) {
        ust_reply(node->system, post->request, UST_E_FULL, NULL, 0);
        return;
    }
    call->request = post->request;
    if (post->attempts > 1 && !keep_for_replay(call, post))
        end(node, call, UST_E_NO_MEMORY, NULL, 0);
    else
        attempt(node, call, post, &post->target);
}

/* These say nothing against the request. Poison ends as UST_E_FAULT or UST_E_DEADLINE. */
static bool is_unserved(ust_status status) {
    return status == UST_E_UNREACHABLE || status == UST_E_TIMEOUT || status == UST_E_DEAD ||
           status == UST_E_SHUTDOWN || status == UST_E_FULL || status == UST_E_OVERLOADED ||
           status == UST_E_DEVICE_FAILED;
}

static void conclude(struct node_state *node, uint64_t number, const struct envelope *reply) {
    uint64_t key = number >> KEY_SHIFT, slot = number % UST_MAX_REMOTE_ASKS;
    uint64_t attempt = (number >> SLOT_BITS) % MOST_ATTEMPTS; /* from 0 */
    if (!key || slot >= node->calls.count || node->calls.slots[slot].key != key)
        return; /* it is over, or never was */
    struct call *call = &node->calls.slots[slot];
    ust_status status = (ust_status)reply->code;
    if (call->replay && reply->stamp && attempt < call->attempt)
        call->replay->tried[attempt] = reply->stamp;
    if (!is_unserved(status)) /* from any attempt */
        end(node, call, status, reply->payload, reply->size);
    else if (attempt + 1 == call->attempt && !call->paused)
        fail_attempt(node, call, status, reply->payload, reply->size);
}

/* The number is the subject's, or if that is 0, the envelope's. Returns whether it is well formed.
 */
static bool take_reply(struct node_state *node, uint64_t number, const void *bytes, size_t size) {
    struct envelope reply;
    if (!envelope_read(bytes, size, &reply) || reply.kind != KIND_REPLY ||
        (!number && !reply.call)) {
        io_drop(node, DROP_MALFORMED, "a request that awaits its reply");
        return false;
    }
    node->received++;
    conclude(node, number ? number : reply.call, &reply);
    return true;
}

void calls_on_replies(struct node_state *node, natsMsg *message) {
    const char *bytes = natsMsg_GetData(message);
    size_t left = (size_t)natsMsg_GetDataLength(message);
    do {
        size_t size = envelope_extent(bytes, left);
        if (!take_reply(node, 0, bytes, size))
            return;
        bytes += size;
        left -= size;
    } while (left);
}

/* What cannot be passed on is lost, like any message, and its request times out. */
void calls_relay(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                 void *node) {
    (void)connection, (void)subscription;
    const struct node_state *self = node;
    size_t size = (size_t)natsMsg_GetDataLength(message);
    ust_status refusal = natsMsg_IsNoResponders(message) ? UST_E_UNREACHABLE : UST_OK;
    if (size > UST_MAX_COPY - sizeof(struct relayed)) {
        refusal = UST_E_LIMIT;
        size = 0;
    }
    struct relayed *relayed = malloc(sizeof *relayed + size);
    if (relayed) {
        const char *token = io_subject_tail(self, message, "reply");
        *relayed = (struct relayed){token ? strtoull(token, NULL, 16) : 0, refusal, size};
        if (size)
            memcpy(relayed->bytes, natsMsg_GetData(message), size);
        ust_send(self->system, self->contact.io, COMMAND_REPLY, relayed, sizeof *relayed + size);
    }
    free(relayed);
    natsMsg_Destroy(message);
}

void calls_on_relayed(struct node_state *node, const struct relayed *relayed) {
    if (relayed->refusal)
        conclude(node, relayed->call, &(struct envelope){.code = relayed->refusal});
    else
        take_reply(node, relayed->call, relayed->bytes, relayed->size);
}

static void on_due(struct node_state *node, struct call *call) {
    struct target target;
    if (!may_try_again(node, call)) {
        end(node, call, UST_E_TIMEOUT, NULL, 0);
        return;
    }
    node->retries++;
    choose_other(node, call, &target);
    attempt(node, call, call->replay->post, &target);
}

void calls_sweep(struct node_state *node) {
    struct calls *calls = &node->calls;
    ust_duration next = UST_FOREVER;
    for (uint32_t i = 0; i < calls->count; i++) {
        struct call *call = &calls->slots[i];
        if (call->key && call->due <= node->now)
            on_due(node, call);
        next = call->key ? MIN(next, call->due) : next;
    }
    calls->sweep_at = MAX(next, node->now + SWEEP_GAP);
}

void calls_close(struct node_state *node) {
    for (uint32_t i = 0; i < node->calls.count; i++)
        if (node->calls.slots[i].key)
            end(node, &node->calls.slots[i], UST_E_SHUTDOWN, NULL, 0);
    free(node->calls.slots);
}
