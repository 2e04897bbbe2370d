/* The saboteur really breaks the device, and tells what follows. A service needs none of this, but
 * it shows how to follow a device's health. */
#include <inttypes.h>
#include <signal.h>

#include "common/console.h"
#include "search.h"

#define HANG_DEADLINE UST_MS(200)

struct saboteur {
    const struct setup *setup;
    enum fault fault;
    ust_request request;
    enum { RESTING, AIMING, AWAITING_JOB, AWAITING_RECOVERY, CONTAINED } stage;
    ust_device_info device;    /* the latest news */
    uint64_t ready_generation; /* the latest that was ready */
    uint64_t faults_before;    /* the strike */
};

static ust_status submit_bad_job(ust_system *system, const struct saboteur *self) {
    const uint64_t unmapped_address = 8;
    /* A crash strikes at once, beside the searches. A hang holds up those queued behind it. */
    bool hangs = self->fault == FAULT_HANG;
    ust_stream stream = hangs ? self->setup->streams[0] : self->setup->fault_stream;
    say("one more request launches the kernel '%s'", fault_names[self->fault]);
    return ust_submit(
        self->setup->device, stream,
        UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = self->setup->fault, .grid = {.x = 1},
                                     .block = {.x = 1}, UST_ARGS(UST_VALUE(unmapped_address)))),
                .idempotent = true, .deadline = hangs ? HANG_DEADLINE : 0),
        UST_TO(ust_self(system), 0));
}

static ust_status strike(ust_system *system, struct saboteur *self) {
    ust_device_info now = {.struct_size = sizeof now};
    ust_status status = ust_device_query(self->setup->device, &now);
    if (status || now.health != UST_HEALTH_READY || now.worker_pid <= 0)
        return status; /* someone else struck first; try again on the next news */
    self->faults_before = now.faults;
    if (self->fault != FAULT_KILL) {
        self->stage = AWAITING_JOB;
        return submit_bad_job(system, self);
    }
    self->stage = AWAITING_RECOVERY;
    say("SIGKILL goes to the worker, process %" PRId32, now.worker_pid);
    kill(now.worker_pid, SIGKILL);
    return UST_OK;
}

static void on_news(struct saboteur *self, const ust_device_info *now) {
    if (self->device.generation && now->faults > self->device.faults)
        say("generation %" PRIu64 " is lost with %" PRIu32 " jobs outstanding: %s%s%s",
            now->generation, now->pending, now->driver_name, *now->driver_name ? ", " : "",
            ust_explain(now->cause));
    if (now->health == UST_HEALTH_READY) {
        if (self->ready_generation && now->generation > self->ready_generation)
            say("generation %" PRIu64 " -> %" PRIu64
                ": recovered in %.3f ms, with the text in place",
                self->ready_generation, now->generation,
                milliseconds(now->ready_at - now->lost_at));
        self->ready_generation = now->generation;
    }
    self->device = *now;
}

static ust_status on_completion(struct saboteur *self, const ust_completion *job) {
    self->stage = job->fault ? CONTAINED : AWAITING_RECOVERY;
    if (job->fault) {
        say("a guard ends the bad request: %s", job->detail);
        return UST_OK;
    }
    if (job->outcome == UST_DONE) {
        say("the bad request did no harm");
        return UST_E_FAILED;
    }
    say("the bad request %s: %s", job->outcome == UST_FAILED ? "is found guilty" : "is given up",
        job->detail);
    return UST_OK;
}

static ust_status try_old_buffer(const struct setup *setup, bool contained) {
    ust_status status =
        ust_submit(setup->device, setup->fault_stream,
                   UST_JOB(UST_STEPS(UST_ZERO(.to = setup->doomed, .size = 1))), UST_NOWHERE);
    if (contained) {
        say("a device buffer from before the fault is %s",
            status ? ust_status_name(status) : "still good");
        return status;
    }
    say("a device buffer from before the fault is %s: %s",
        status == UST_E_STALE ? "refused as stale" : "not stale", ust_status_name(status));
    return status == UST_E_STALE ? UST_OK : UST_E_FAILED;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct saboteur *self = state;
    ust_status status = UST_OK;
    switch (message->type) {
    case MSG_BREAK:
        self->request = message->request;
        self->stage = AIMING;
        break;
    case UST_MSG_DEVICE:
        on_news(self, message->data);
        break;
    case UST_MSG_COMPLETION:
        status = on_completion(self, message->data);
        break;
    }
    if (self->stage == AIMING)
        status = strike(system, self);
    bool recovered = self->stage == AWAITING_RECOVERY && self->device.health == UST_HEALTH_READY &&
                     self->device.faults > self->faults_before;
    if (!status && !recovered && self->stage != CONTAINED)
        return UST_OK;
    self->stage = RESTING;
    if (!status)
        status = try_old_buffer(self->setup, !recovered);
    return ust_reply(system, self->request, status, NULL, 0);
}

ust_status saboteur_spawn(ust_system *system, const struct setup *setup, enum fault fault,
                          ust_actor *actor) {
    struct saboteur self = {.setup = setup, .fault = fault};
    ust_status status = ust_spawn(system,
                                  UST_ACTOR(.receive = receive, .state = &self,
                                            .state_size = sizeof self, .name = "saboteur"),
                                  actor);
    return status ? status : ust_device_subscribe(setup->device, UST_TO(*actor, 0));
}
