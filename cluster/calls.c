/* Each sending of a call has a number, made of a random key, the attempt and the call's slot. So a
 * peer can answer only what it was asked.
 *
 * An attempt that is known not to have started is taken back: the call is sent again, and has used
 * none. That is why every call keeps its post, also one that may run only once. */
#include "cluster/calls.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "cluster/retry.h"
#include "cluster/traffic.h"

#define SWEEP_GAP UST_MS(5)
/* Nothing tells of a cancel, so calls are looked at: the older, the less often. */
#define SOONEST_LOOK UST_MS(10)
#define BRIEF_WAIT UST_MS(5) /* a post that has waited less is not worth the look */
#define LATEST_LOOK UST_MS(100)

enum { SLOT_BITS = 16, ATTEMPT_BITS = 4, SENDING_BITS = 8, MOST_REDIRECTS = 32, MOST_LOGGED = 10 };
enum { SENDING_SHIFT = SLOT_BITS + ATTEMPT_BITS, KEY_SHIFT = SENDING_SHIFT + SENDING_BITS };
_Static_assert(UST_MAX_REMOTE_ASKS == 1 << SLOT_BITS && MOST_ATTEMPTS == 1 << ATTEMPT_BITS,
               "a number has room for each");

struct call_slot {
    struct call *call; /* or NULL */
    uint32_t next_free;
};

/* ---- Slots ---- */

static bool has_free_slot(struct calls *calls) {
    if (!calls->first_free && calls->count < UST_MAX_REMOTE_ASKS) {
        uint32_t count = MAX(2 * calls->count, 64);
        struct call_slot *slots = realloc(calls->slots, count * sizeof *slots);
        if (!slots)
            return false;
        for (calls->slots = slots; calls->count < count; calls->first_free = ++calls->count)
            slots[calls->count] = (struct call_slot){.next_free = calls->first_free};
    }
    return calls->first_free;
}

static struct call *begin(struct node_state *node, struct service *service,
                          const struct post *post) {
    struct calls *calls = &node->calls;
    size_t size = sizeof *post + post->size;
    struct call *call = malloc(sizeof *call + post->attempts * sizeof(struct attempt) + size);
    if (!call)
        return NULL;
    *call = (struct call){.key = random_next(&node->random) >> KEY_SHIFT | 1,
                          .slot = calls->first_free - 1,
                          .began_at = node->now,
                          .service = service};
    call->post = memcpy(call->attempts + post->attempts, post, size);
    calls->first_free = calls->slots[call->slot].next_free;
    calls->slots[call->slot].call = call;
    list_append(&calls->open, &call->node);
    calls->sweep_at = MIN(calls->sweep_at, node->now + SOONEST_LOOK);
    node_add(node, VALUE_OPEN, 1);
    service->users++;
    retry_earn(call);
    return call;
}

/* One that went to the queue group may be with any node that exports its name. */
static void cancel(struct node_state *node, const struct call *call,
                   const struct attempt *attempt) {
    const struct envelope notice = {
        .kind = KIND_SEND, .code = CONTROL_CANCEL, .call = attempt->number};
    if (attempt->incarnation)
        traffic_tell_node(node, attempt->incarnation, &notice);
    else if (node->placement.access != ACCESS_ASKED)
        for (size_t i = 0; i < call->service->count; i++)
            traffic_tell_node(node, call->service->servers[i]->peer->incarnation, &notice);
}

/* An attempt that is still open is cancelled, unless its own deadline is about to do that. */
static void end(struct node_state *node, struct call *call, ust_status status, const void *data,
                size_t size) {
    struct calls *calls = &node->calls;
    node_add(node, VALUE_OPEN, -1);
    ust_status problem = ust_reply(node->system, call->post->request, status, data, size);
    if (problem == UST_E_NO_MEMORY || problem == UST_E_LIMIT)
        ust_reply(node->system, call->post->request, problem, NULL, 0);
    for (struct attempt *attempt = call->attempts; attempt < call->attempts + call->made;
         attempt++) {
        if (attempt->is_open && node->now < call->heeded_until)
            cancel(node, call, attempt);
        placement_close(node, attempt, NULL);
    }
    call->service->users--;
    list_remove(&calls->open, &call->node);
    calls->slots[call->slot] = (struct call_slot){.next_free = calls->first_free};
    calls->first_free = call->slot + 1;
    free(call);
}

/* ---- Waiting for the next attempt ---- */

static void wait_until(struct node_state *node, struct call *call, int state, ust_duration due) {
    call->state = state;
    call->due = due;
    node->calls.sweep_at = MIN(node->calls.sweep_at, due);
}

/* The latest attempt was not served. A retry adds to an overload, and to nothing else. */
static void fail_attempt(struct node_state *node, struct call *call, ust_status status,
                         const void *data, size_t size) {
    if (!retry_is_left(node, call)) {
        end(node, call, status, data, size);
        return;
    }
    if (status == UST_E_FULL || status == UST_E_OVERLOADED || status == UST_E_TIMEOUT)
        call->refusal = status;
    call->has_paid = false;
    wait_until(node, call, CALL_PAUSED, node->now + retry_backoff(node, call));
}

/* The latest attempt has reached nobody. */
static void fail_unreached(struct node_state *node, struct call *call) {
    if (!retry_waits_out_outage(node, call)) {
        fail_attempt(node, call, UST_E_UNREACHABLE, NULL, 0);
        return;
    }
    call->made--;
    wait_until(node, call, CALL_HELD, node->now + retry_pause_in_outage(node));
}

/* ---- Sending ---- */

static const char *subject_for(const struct node_state *node, const struct target *target,
                               const struct server *server, char *room) {
    if (server)
        return server->subject;
    return target->incarnation ? subject_of_export(node, room, target->incarnation, target->serial)
                               : subject_of_service(node, room, target->name);
}

/* A node may answer for as long as the call may last, and not only this attempt. Otherwise a slow
 * verdict of poison would be thrown away, and the request would go round every node. */
static void set_times(struct node_state *node, struct call *call) {
    const struct post *post = call->post;
    ust_duration left = post->deadline - node->now;
    ust_duration attempts_left = post->attempts - call->made;
    ust_duration allowed = post->attempt_timeout;
    if (!allowed)
        allowed = post->deadline == UST_FOREVER ? PATIENCE : left / attempts_left;
    allowed = MIN(allowed, left);
    call->heeded_until =
        clock_add(node->now, allowed < left / attempts_left ? allowed * attempts_left : left);
    wait_until(node, call, CALL_SENT, clock_add(node->now, allowed));
}

/* Only a first sending is joined, so that the calls of one message have begun together. */
static ust_status publish(struct node_state *node, struct call *call, const struct server *server,
                          const struct envelope *request) {
    char room[SUBJECT_SIZE], reply_to[SUBJECT_SIZE];
    bool joins = server && server->may_join && call->sendings == 1 && call->began_at == node->now;
    const char *subject = subject_for(node, &call->post->target, server, room);
    subject_of_reply(node, reply_to, joins ? '+' : 0, request->call);
    return joins ? connection_join(node->connection, subject, reply_to, request, &call->parcel)
                 : connection_publish(node->connection, subject, reply_to, request);
}

static void send_attempt(struct node_state *node, struct call *call) {
    const struct post *post = call->post;
    struct server *server = NULL;
    bool has_route =
        post->target.incarnation ||
        placement_choose(node, call->service, call->attempts, call->made, &server) != ROUTE_NONE;
    struct attempt *attempt = &call->attempts[call->made];
    *attempt = (struct attempt){.number = call->key << KEY_SHIFT |
                                          (uint64_t)call->sendings++ << SENDING_SHIFT |
                                          call->made << SLOT_BITS | call->slot,
                                .incarnation = post->target.incarnation,
                                .sent_at = node->now};
    set_times(node, call);
    call->made++;
    if ((!has_route || !node_is_up(node)) && retry_waits_out_outage(node, call)) {
        fail_unreached(node, call); /* and nothing counts as dropped */
        return;
    }
    struct envelope envelope = {
        .kind = KIND_REQUEST,
        .flags = REQUEST_QUICK_REPLY | (server ? REQUEST_PLACED : 0),
        .code = post->type,
        .stamp = (uint64_t)clock_add(node->now + node->to_unix, call->heeded_until - node->now),
        .call = attempt->number,
        .payload = post->payload,
        .size = post->size};
    ust_status status = has_route ? publish(node, call, server, &envelope) : UST_E_UNREACHABLE;
    if (!traffic_count(node, status, post->target.name))
        placement_open(attempt, server);
    else if (status == UST_E_UNREACHABLE)
        fail_unreached(node, call);
    else
        end(node, call, status, NULL, 0);
}

static void send_again(struct node_state *node, struct call *call) {
    if (node_holds_mail(node) || placement_must_wait(node, call->service, &call->post->target))
        wait_until(node, call, CALL_HELD, node->now + SWEEP_GAP);
    else
        send_attempt(node, call);
}

/* One that is placed has a reply subject, only so that the server can say that nobody is there. */
static void send_plain(struct node_state *node, struct service *service, const struct post *post) {
    char subject[SUBJECT_SIZE], reply_to[SUBJECT_SIZE];
    struct server *server = NULL;
    enum route route =
        post->target.incarnation ? ROUTE_OTHER : placement_choose(node, service, NULL, 0, &server);
    /* With no deadline, one from before this connection could be any age. */
    if (route == ROUTE_NONE || post->made_at < node->session.connected_at) {
        traffic_drop(node, DROP_UNSENT, post->target.name);
        return;
    }
    if (route == ROUTE_GROUP)
        placement_note_grouped(node, service);
    struct envelope envelope = {
        .kind = KIND_SEND, .code = post->type, .payload = post->payload, .size = post->size};
    traffic_count(
        node,
        connection_publish(node->connection, subject_for(node, &post->target, server, subject),
                           server ? subject_of_reply(node, reply_to, '-', server->peer->incarnation)
                                  : NULL,
                           &envelope),
        post->target.name);
}

void calls_abandon(struct node_state *node, const struct post *post) {
    traffic_drop(node, DROP_UNSENT, post->target.name);
    if (post->request.system)
        ust_reply(node->system, post->request, UST_E_SHUTDOWN, NULL, 0);
}

bool calls_post(struct node_state *node, const struct post *post) {
    bool asks = post->request.system;
    bool has_waited = node->now - node->caught_up_at >= BRIEF_WAIT;
    if (asks && (node->now >= post->deadline ||
                 (has_waited && !ust_request_is_pending(node->system, post->request))))
        return true;
    struct service *service = placement_service(node, post->target.name);
    if (service && placement_must_wait(node, service, &post->target))
        return false;
    if (!asks) {
        if (service)
            send_plain(node, service, post);
        else
            traffic_drop(node, DROP_UNSENT, post->target.name);
        return true;
    }
    if (!has_free_slot(&node->calls) && node->now - node->calls.swept_at >= SOONEST_LOOK)
        calls_sweep(node); /* for those that have been cancelled */
    struct call *call = service && node->calls.first_free ? begin(node, service, post) : NULL;
    if (call)
        send_attempt(node, call);
    else
        ust_reply(node->system, post->request,
                  node->calls.first_free ? UST_E_NO_MEMORY : UST_E_FULL, NULL, 0);
    return true;
}

/* ---- Replies ---- */

/* These say nothing against the request. Poison ends as UST_E_FAULT or UST_E_DEADLINE. */
static bool is_unserved(ust_status status) {
    return status == UST_E_UNREACHABLE || status == UST_E_TIMEOUT || status == UST_E_DEAD ||
           status == UST_E_SHUTDOWN || status == UST_E_FULL || status == UST_E_OVERLOADED ||
           status == UST_E_DEVICE_FAILED;
}

static void log_poison(struct node_state *node, const struct call *call, uint64_t number,
                       const struct envelope *reply) {
    char name[TOKEN_SIZE];
    if (throttle_allows(&node->calls.log, node->now, MOST_LOGGED))
        ust_log(node->system, UST_LOG_WARNING,
                "node %s: call %016" PRIx64 " for %s has ended with %s on node %s", node->name,
                number, call->service->name, ust_status_name((ust_status)reply->code),
                peers_name(node, reply->stamp, name));
}

/* Whichever has the slot of that number now, or NULL. */
static struct call *call_at(const struct calls *calls, uint64_t number) {
    uint64_t slot = number % UST_MAX_REMOTE_ASKS;
    return slot < calls->count ? calls->slots[slot].call : NULL;
}

void calls_conclude(struct node_state *node, uint64_t number, const struct envelope *reply) {
    uint64_t index = (number >> SLOT_BITS) % MOST_ATTEMPTS;
    struct call *call = call_at(&node->calls, number);
    struct attempt *attempt = call && index < call->made ? &call->attempts[index] : NULL;
    if (!attempt || attempt->number != number || !attempt->is_open)
        return; /* it is over, or never was */
    ust_status status = (ust_status)reply->code;
    bool was_placed = attempt->server;
    bool is_redirected = (reply->kind ? reply->flags & REPLY_NOT_STARTED : was_placed) &&
                         !call->post->target.incarnation && call->redirects < MOST_REDIRECTS;
    placement_close(node, attempt, reply);
    attempt->incarnation = reply->stamp ? reply->stamp : attempt->incarnation;
    if (status == UST_E_FAULT || status == UST_E_DEADLINE)
        log_poison(node, call, number, reply);
    if (!is_unserved(status)) {                                              /* from any attempt */
        call->service->retries += call->has_paid && index + 1 == call->made; /* it was of use */
        end(node, call, status, reply->payload, reply->size);
    } else if (index + 1 != call->made || call->state == CALL_HELD ||
               (call->state == CALL_PAUSED && !is_redirected)) {
        return;
    } else if (is_redirected && ust_request_is_pending(node->system, call->post->request)) {
        call->made--;
        call->redirects++;
        node_add(node, VALUE_REDIRECTS, 1);
        wait_until(node, call, CALL_HELD, node->now);
        if (node->now < call->post->deadline)
            send_again(node, call);
    } else if (!reply->kind) {
        fail_unreached(node, call);
    } else {
        fail_attempt(node, call, status, reply->payload, reply->size);
    }
}

/* The calls of a parcel are near one another among the open ones, but its first may have ended. */
void calls_on_unreached(struct node_state *node, uint64_t parcel) {
    struct call *first = call_at(&node->calls, parcel);
    const struct list from_first = {.first = first ? &first->node : NULL};
    const struct list *list =
        first && first->key == parcel >> KEY_SHIFT ? &from_first : &node->calls.open;
    ust_duration sent_at = UST_FOREVER;
    LIST_EACH (call, list, struct call, node) {
        if (call->began_at > sent_at)
            break;
        if (call->parcel != parcel)
            continue;
        sent_at = call->began_at;
        calls_conclude(node, call->key << KEY_SHIFT | call->slot,
                       &(struct envelope){.code = UST_E_UNREACHABLE});
    }
}

/* A call with no attempt left goes on waiting: its node may yet answer. */
void calls_on_loss(struct node_state *node, uint64_t incarnation) {
    LIST_EACH (call, &node->calls.open, struct call, node)
        if (call->state == CALL_SENT && retry_is_left(node, call) &&
            (!incarnation || call->attempts[call->made - 1].incarnation == incarnation))
            wait_until(node, call, CALL_PAUSED, node->now);
}

/* If this node is only just back too, the loss was the same one. What it has sent since has either
 * arrived, or been refused by the server. */
void calls_on_return(struct node_state *node, uint64_t incarnation) {
    if (!retry_is_after_outage(node))
        calls_on_loss(node, incarnation);
}

/* ---- Time ---- */

/* A call that may not be tried again now misses its turn. One that has been refused ends so when it
 * has no more, and one that has had no answer waits on for it. */
static void on_due(struct node_state *node, struct call *call) {
    bool is_sent = call->state == CALL_SENT;
    if (!retry_is_left(node, call) || (is_sent && node->now >= call->heeded_until)) {
        end(node, call, call->refusal ? call->refusal : UST_E_TIMEOUT, NULL, 0);
    } else if (is_sent && !retry_may_pass_over(node, call)) {
        ust_duration waited = node->now - call->attempts[call->made - 1].sent_at;
        wait_until(node, call, CALL_SENT, MIN(node->now + waited, call->heeded_until));
    } else if (call->refusal && !retry_spend(node, call)) {
        if (call->made + ++call->denied < call->post->attempts)
            wait_until(node, call, CALL_PAUSED, node->now + retry_backoff(node, call));
        else
            end(node, call, call->refusal, NULL, 0);
    } else {
        node_add(node, VALUE_RETRIES, call->state != CALL_HELD);
        call->refusal = UST_OK;
        send_again(node, call);
    }
}

void calls_sweep(struct node_state *node) {
    struct calls *calls = &node->calls;
    calls->sweep_at = UST_FOREVER;
    calls->swept_at = node->now;
    LIST_EACH (call, &calls->open, struct call, node) {
        ust_duration look = MIN(MAX((node->now - call->began_at) / 4, SOONEST_LOOK), LATEST_LOOK);
        bool is_due = call->due <= node->now;
        calls->sweep_at = MIN(calls->sweep_at, node->now + look);
        if (is_due && call->state == CALL_SENT)
            placement_note_timeout(node, &call->attempts[call->made - 1]);
        if (!ust_request_is_pending(node->system, call->post->request))
            end(node, call, UST_E_CANCELLED, NULL, 0);
        else if (is_due)
            on_due(node, call);
        else
            calls->sweep_at = MIN(calls->sweep_at, call->due);
    }
    calls->sweep_at = MAX(calls->sweep_at, node->now + SWEEP_GAP);
}

void calls_end_all(struct node_state *node) {
    LIST_EACH (call, &node->calls.open, struct call, node)
        end(node, call, UST_E_SHUTDOWN, NULL, 0);
}
