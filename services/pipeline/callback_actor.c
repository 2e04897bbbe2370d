/* The two actors that call the source and the sink. Each request is for the callback actor's next
 * chunk, and the answer is left in the slot, since a reply with a payload can be refused. */
#include "base/clock.h"
#include "services/pipeline/run.h"

enum { MSG_CALL = 1 };

#define KILL_AGAIN UST_MS(100) /* a kill needs memory, so it can fail */

/* Returns whether the callback actor has work after this chunk. */
static bool fill(const struct callback_actor *self, struct slot *slot) {
    const ust_pipeline_options *options = &self->run->options;
    slot->chunk.index = self->chunks;
    slot->chunk.offset = self->bytes;
    ust_chunk lent = UST_INIT(ust_chunk, .index = self->chunks, .offset = self->bytes,
                              .input = slot->chunk.input, .size = options->chunk_size);
    slot->answer = options->source(options->context, &lent);
    slot->chunk.size = lent.size;
    return !slot->answer && lent.size && lent.size <= options->chunk_size;
}

static bool drain(const struct callback_actor *self, struct slot *slot) {
    const ust_pipeline_options *options = &self->run->options;
    slot->answer = options->sink(options->context, &slot->chunk);
    return !slot->answer;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct callback_actor *self = state;
    if (message->type != MSG_CALL || !ust_actor_equal(message->from, self->run->actor))
        return UST_OK;
    struct slot *slot = slot_of(self->run, self->chunks);
    if (!self->done)
        self->done = !(self == &self->run->source ? fill(self, slot) : drain(self, slot));
    if (!self->done) {
        self->chunks++;
        self->bytes += slot->chunk.size;
    }
    (void)ust_reply(system, message->request, UST_OK, NULL, 0); /* stale once the run is over */
    return UST_OK;
}

static void release(void *state) {
    struct callback_actor *self = state;
    sem_post(&self->gone);
}

static ust_status spawn(struct run *run, struct callback_actor *callee) {
    callee->run = run;
    sem_init(&callee->gone, 0, 0);
    return ust_spawn(
        run->system,
        UST_ACTOR(.receive = receive, .release = release, .state = callee, .pinned = true),
        &callee->actor);
}

ust_status callback_actors_spawn(struct run *run) {
    ust_status status = spawn(run, &run->source);
    return status ? status : spawn(run, &run->sink);
}

ust_status callback_actor_ask(const struct callback_actor *callee, uint64_t index) {
    return ust_ask(callee->run->system, callee->actor, MSG_CALL, NULL, 0, UST_FOREVER,
                   address_for(callee->run, index).tag, NULL);
}

void callback_actor_dismiss(struct callback_actor *callee) {
    if (!callee->actor.system)
        return;
    while (ust_kill(callee->run->system, callee->actor) == UST_E_NO_MEMORY) {
        struct timespec pause = clock_timespec(KILL_AGAIN);
        nanosleep(&pause, NULL);
    }
    while (sem_wait(&callee->gone) != 0) {
    }
    sem_destroy(&callee->gone);
}
