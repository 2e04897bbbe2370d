/* The dispatcher keeps every client busy, collects the answers, and has the device broken midway.
 */
#include <inttypes.h>
#include <string.h>

#include "common/console.h"
#include "search.h"

enum { MOST_IDLE_SECONDS = 10 };
#define SABOTAGE_TAG UINT64_MAX /* any other tag is the number of a request */

struct dispatcher {
    struct run *run;
    ust_request caller;
    ust_actor saboteur, idle[CLIENTS];
    size_t idle_count;
    uint64_t sent, midway;
    enum { FAULT_AHEAD, FAULT_UNDER_WAY, FAULT_OVER } stage;
    unsigned idle_seconds;
};

/* The last request waits until the fault is over, so that even a short run reads the text after
 * it. */
static uint64_t sendable(const struct dispatcher *self) {
    if (self->stage == FAULT_AHEAD)
        return self->midway;
    return self->run->requests - (self->stage == FAULT_UNDER_WAY);
}

static ust_status dispatch(ust_system *system, struct dispatcher *self) {
    const struct patterns *patterns = self->run->patterns;
    ust_status status = UST_OK;
    for (; !status && self->idle_count && self->sent < sendable(self); self->sent++) {
        struct bytes pattern = patterns->each[self->sent % patterns->count];
        status = ust_ask(system, self->idle[--self->idle_count], MSG_SEARCH, pattern.data,
                         pattern.size, UST_FOREVER, self->sent, NULL);
    }
    if (status || self->stage != FAULT_AHEAD || self->sent < self->midway)
        return status;
    self->stage = FAULT_UNDER_WAY;
    return ust_ask(system, self->saboteur, MSG_BREAK, NULL, 0, UST_FOREVER, SABOTAGE_TAG, NULL);
}

static ust_status on_run(ust_system *system, struct dispatcher *self) {
    struct run *run = self->run;
    for (size_t i = 0; i < run->patterns->count; i++)
        run->counts[i] = UNANSWERED;
    self->stage = run->fault == FAULT_NONE ? FAULT_OVER : FAULT_AHEAD;
    self->midway = run->requests / 2 > CLIENTS ? run->requests / 2 : CLIENTS;
    if (self->midway >= run->requests)
        self->midway = run->requests - 1;
    say("%d clients on %d streams have %" PRIu64 " requests to send", CLIENTS, STREAMS,
        run->requests);

    ust_status status = saboteur_spawn(system, run->setup, run->fault, &self->saboteur);
    for (size_t i = 0; !status && i < CLIENTS; i++)
        status =
            client_spawn(system, &run->clients[i], run->setup, i, &self->idle[self->idle_count++]);
    return status ? status : ust_every(system, UST_SECONDS(1), 0, NULL);
}

static ust_status on_reply(struct dispatcher *self, const ust_message *reply) {
    struct run *run = self->run;
    if (reply->status)
        return reply->status;
    self->idle_seconds = 0;
    if (reply->tag == SABOTAGE_TAG) {
        self->stage = FAULT_OVER;
        return UST_OK;
    }
    uint64_t count, *first = &run->counts[reply->tag % run->patterns->count];
    memcpy(&count, reply->data, sizeof count);
    if (*first == UNANSWERED)
        *first = count;
    run->inconsistent += count != *first;
    run->answered++;
    self->idle[self->idle_count++] = reply->from;
    return UST_OK;
}

/* A completion that never came would otherwise leave the run waiting for ever. */
static ust_status on_tick(struct dispatcher *self) {
    ust_device_info device = {.struct_size = sizeof device};
    ust_status status = ust_device_query(self->run->setup->device, &device);
    bool busy = device.pending || device.health == UST_HEALTH_RECOVERING;
    self->idle_seconds = busy ? 0 : self->idle_seconds + 1;
    if (self->idle_seconds < MOST_IDLE_SECONDS)
        return status;
    say("the device is idle, yet %" PRIu64 " requests have no answer",
        self->run->requests - self->run->answered);
    return UST_E_TIMEOUT;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct dispatcher *self = state;
    ust_status status;
    if (message->type == MSG_RUN) {
        self->caller = message->request;
        status = on_run(system, self);
    } else {
        status = message->type == UST_MSG_REPLY ? on_reply(self, message) : on_tick(self);
    }
    if (!status)
        status = dispatch(system, self);
    if (!status && self->run->answered < self->run->requests)
        return UST_OK;
    if (!status)
        say("all %" PRIu64 " requests are answered", self->run->answered);
    ust_reply(system, self->caller, status, NULL, 0);
    return UST_EXIT;
}

ust_status dispatcher_spawn(ust_system *system, struct run *run, ust_actor *actor) {
    struct dispatcher self = {.run = run};
    return ust_spawn(system,
                     UST_ACTOR(.receive = receive, .state = &self, .state_size = sizeof self,
                               .name = "dispatcher"),
                     actor);
}
