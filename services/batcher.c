/* The batcher. Requests wait in one queue, and a batch is the run at its front that has one `part`
 * number. A batch that must run again goes back to the front, as one part or several.
 *
 * Completions go to an actor of their own, because those addressed to the batcher would be lost
 * with its incarnation, and the next would never learn that their slots are free. */
#include <stdatomic.h>
#include <string.h>

#include <understudy/batcher.h>

#include "actor/ticket/ticket.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/status.h"
#include "gpu/job/retry.h"
#include "gpu/job/room.h"

#define DEFAULT_WAIT UST_MS(1)
#define RETRY_AFTER UST_MS(1) /* where nothing will announce room */
#define SWEEP_PAUSE 100       /* ns for each request, several times what the sweep takes */

enum {
    DEFAULT_SIZE = 64,
    DEFAULT_SLOTS = 2,
    DEFAULT_WAITING_BATCHES = 64,
    DEFAULT_PARTS = 256,
    DEFAULT_ATTEMPTS = 3
};

struct request {
    struct node node;
    ust_message message;
    ust_duration due;     /* when it stops waiting for company */
    uint64_t part;        /* 0 until it has been put back */
    struct attempts lost; /* after one, its batch runs with no other in flight */
    uint64_t payload[];
};

struct slot {
    ust_batch batch; /* its count is 0 once an incarnation's end has answered the requests */
    const ust_message **requests;
    ust_outcome outcome; /* the completion actor writes these two, and then `ended` */
    ust_status status;
};

/* It outlasts incarnations. The batcher writes all but what is marked. */
struct batcher {
    ust_system *system;
    ust_batcher_options options;
    ust_actor actor, completions;
    _Atomic uint32_t owners; /* of those two */
    _Atomic uint64_t ended;  /* a bit for each slot, which the completion actor sets */

    struct list queue;
    uint32_t waiting;
    uint64_t last_part;
    uint64_t busy;  /* a bit for each slot whose job has not been seen to end */
    bool exclusive; /* the one in flight runs alone */
    ust_duration retry_at, timer_at, sweep_at; /* 0 for none */
    ust_ticket timer;
    struct slot slots[];
};

static uint64_t bit_of(uint64_t slot) {
    return (uint64_t)1 << slot;
}

static struct request *request_at(const struct slot *slot, uint32_t index) {
    return OWNER(slot->requests[index], struct request, message);
}

static void disown(void *state) {
    struct batcher *batcher = state;
    if (atomic_fetch_sub(&batcher->owners, 1) == 1)
        heap_free(&batcher->system->heap, batcher);
}

/* ---- The completion actor ---- */

static ust_status on_completion(ust_system *system, void *state, const ust_message *message) {
    struct batcher *batcher = state;
    if (message->type == UST_MSG_COMPLETION && message->tag < batcher->options.slots) {
        const ust_completion *completion = message->data;
        batcher->slots[message->tag].outcome = completion->outcome;
        batcher->slots[message->tag].status = completion->status;
        atomic_fetch_or_explicit(&batcher->ended, bit_of(message->tag), /* to `collect` */
                                 memory_order_release);
        /* A contained fault is as cheap as a request, so a client could flood the log with them. */
        if (!completion->fault &&
            (completion->outcome == UST_FAILED || completion->outcome == UST_NOT_STARTED))
            system_log_later(system, UST_LOG_WARNING, "a batch failed: %s", completion->detail);
    }
    ust_status sent = ust_send(system, batcher->actor, 0, NULL, 0); /* any mail makes it look */
    if (sent && sent != UST_E_DEAD)
        (void)ust_after(system, RETRY_AFTER, 0, NULL);
    return UST_OK;
}

/* ---- Requests ---- */

static void reply(const struct batcher *batcher, const ust_message *request, ust_status status,
                  const void *data, size_t size) {
    ust_status sent = ust_reply(batcher->system, request->request, status, data, size);
    if (sent && sent != UST_E_STALE) /* with no payload, it cannot fail */
        (void)ust_reply(batcher->system, request->request, sent, NULL, 0);
}

static void forget_batch(const struct batcher *batcher, struct slot *slot) {
    while (slot->batch.count)
        heap_free(&batcher->system->heap, request_at(slot, --slot->batch.count));
}

static void fail_batch(const struct batcher *batcher, struct slot *slot, ust_status status) {
    for (uint32_t i = 0; i < slot->batch.count; i++)
        reply(batcher, slot->requests[i], status, NULL, 0);
    forget_batch(batcher, slot);
}

/* All stay until the last is answered, since a callback may look at any. */
static void answer_batch(const struct batcher *batcher, struct slot *slot) {
    for (uint32_t i = 0; i < slot->batch.count; i++) {
        const void *data = NULL;
        size_t size = 0;
        ust_status status =
            batcher->options.answer(batcher->options.context, &slot->batch, i, &data, &size);
        reply(batcher, slot->requests[i], status, data, size);
    }
    forget_batch(batcher, slot);
}

/* Its caller has timed out, cancelled it or died. */
static bool is_abandoned(const struct batcher *batcher, const ust_message *request,
                         ust_duration now) {
    return now >= request->deadline ||
           !ticket_is(batcher->system, request->request.id, TICKET_ARMED);
}

static void drop(struct batcher *batcher, struct request *request, ust_status status) {
    reply(batcher, &request->message, status, NULL, 0);
    list_remove(&batcher->queue, &request->node);
    batcher->waiting--;
    heap_free(&batcher->system->heap, request);
}

/* Abandoned requests keep no other out. Under overload, the queue is swept only so often. */
static bool has_room(struct batcher *batcher, ust_duration now) {
    if (batcher->waiting >= batcher->options.max_waiting && now >= batcher->sweep_at) {
        LIST_EACH (request, &batcher->queue, struct request, node)
            if (is_abandoned(batcher, &request->message, now))
                drop(batcher, request, UST_E_TIMEOUT);
        batcher->sweep_at = now + (ust_duration)batcher->waiting * SWEEP_PAUSE;
    }
    return batcher->waiting < batcher->options.max_waiting;
}

static ust_status admit(struct batcher *batcher, const ust_message *message) {
    const ust_batcher_options *options = &batcher->options;
    ust_status status = options->check ? options->check(options->context, message) : UST_OK;
    if (status)
        return status;
    if (!has_room(batcher, clock_now()))
        return UST_E_FULL;
    struct request *request = heap_alloc(&batcher->system->heap, sizeof *request + message->size);
    if (!request)
        return UST_E_NO_MEMORY;
    *request = (struct request){.message = *message, .due = clock_deadline(options->max_wait)};
    request->message.data = request->payload;
    if (message->size)
        memcpy(request->payload, message->data, message->size);
    list_append(&batcher->queue, &request->node);
    batcher->waiting++;
    return UST_OK;
}

/* ---- Batches that have ended ---- */

static void put_back(struct batcher *batcher, struct slot *slot, uint32_t parts) {
    uint32_t count = slot->batch.count;
    for (uint32_t i = count; i--;) {
        struct request *request = request_at(slot, i);
        request->part = batcher->last_part + 1 + (uint64_t)i * parts / count;
        list_prepend(&batcher->queue, &request->node);
    }
    batcher->last_part += parts;
    batcher->waiting += count;
    slot->batch.count = 0;
}

/* A request may be what ends the worker, so each makes its last attempt alone. */
static void retry(struct batcher *batcher, struct slot *slot, ust_status last_reply) {
    for (uint32_t i = 0; i < slot->batch.count; i++)
        attempt_count(&request_at(slot, i)->lost);
    uint32_t left = attempts_left(request_at(slot, 0)->lost, batcher->options.max_attempts);
    if (left)
        put_back(batcher, slot, left == 1 ? slot->batch.count : 1);
    else
        fail_batch(batcher, slot, last_reply);
}

static void resolve(struct batcher *batcher, struct slot *slot) {
    ust_status status = slot->status;
    enum job_result result = result_of(slot->outcome, status);
    /* Whether some of the requests, or their number, can be the cause. */
    bool divisible =
        means_poison(status) || status == UST_E_OPERATION || status == UST_E_DEVICE_MEMORY;
    if (result == RESULT_DONE)
        answer_batch(batcher, slot);
    else if (result == RESULT_FAILED && slot->batch.count > 1 && divisible)
        put_back(batcher, slot, MIN(batcher->options.parts, slot->batch.count));
    else if (result == RESULT_LOST) /* not its status, which may be that of another's fault */
        retry(batcher, slot, UST_E_WORKER_LOST);
    else if (status == UST_E_SUSPECT ||
             (result == RESULT_DEVICE_GONE && slot->outcome != UST_NOT_STARTED))
        retry(batcher, slot, status); /* `submit` can mend a buffer, and a pool has other members */
    else
        fail_batch(batcher, slot, status);
}

static void collect(struct batcher *batcher) {
    uint64_t ended = atomic_exchange_explicit(&batcher->ended, 0, /* from `on_completion` */
                                              memory_order_acquire);
    for (uint64_t left = ended & batcher->busy; left; left &= left - 1) {
        struct slot *slot = &batcher->slots[__builtin_ctzll(left)];
        if (slot->batch.count)
            resolve(batcher, slot);
        batcher->busy &= ~bit_of(slot->batch.slot);
        batcher->exclusive = false;
        batcher->retry_at = 0;
    }
}

/* ---- Starting batches ---- */

static struct slot *slot_for(struct batcher *batcher, const struct request *first) {
    if (batcher->exclusive || (first->lost.made && batcher->busy))
        return NULL;
    for (uint32_t i = 0; i < batcher->options.slots; i++)
        if (!(batcher->busy & bit_of(i)))
            return &batcher->slots[i];
    return NULL;
}

/* Leaves the slot empty if some were abandoned, since the rest may have to wait for company. */
static void gather(struct batcher *batcher, struct slot *slot, uint64_t part, ust_duration now) {
    uint32_t before = batcher->waiting;
    LIST_EACH (request, &batcher->queue, struct request, node) {
        if (request->part != part || slot->batch.count == batcher->options.max_size)
            break;
        if (is_abandoned(batcher, &request->message, now))
            drop(batcher, request, UST_E_TIMEOUT);
        else
            slot->requests[slot->batch.count++] = &request->message;
    }
    if (batcher->waiting != before)
        slot->batch.count = 0;
}

static void offer(struct batcher *batcher, struct slot *slot, bool may_wait) {
    struct room_watch watch;
    room_watch_begin(&watch, UST_TO(batcher->actor, 0));
    watch.for_batch = true;
    ust_status status = batcher->options.submit(batcher->options.context, &slot->batch);
    bool will_be_told = room_watch_end(&watch);
    if (status == UST_E_FULL && may_wait) {
        slot->batch.count = 0;
        batcher->retry_at = will_be_told ? UST_FOREVER : clock_deadline(RETRY_AFTER);
        return;
    }
    for (uint32_t i = 0; i < slot->batch.count; i++)
        list_shift(&batcher->queue);
    batcher->waiting -= slot->batch.count;
    if (status) {
        fail_batch(batcher, slot, status);
        return;
    }
    batcher->busy |= bit_of(slot->batch.slot);
    batcher->exclusive = request_at(slot, 0)->lost.made > 0;
}

static bool wake_by(struct batcher *batcher, ust_duration when, ust_duration now) {
    if (when == UST_FOREVER || (batcher->timer_at && batcher->timer_at <= when))
        return true;
    if (batcher->timer_at)
        (void)ust_cancel(batcher->system, batcher->timer);
    bool set = ust_after(batcher->system, when - now, 0, &batcher->timer) == UST_OK;
    batcher->timer_at = set ? when : 0;
    return set;
}

/* With no memory for a timer, a batch goes early and has only that one try. */
static void dispatch(struct batcher *batcher) {
    for (;;) {
        const struct request *first = OWNER(batcher->queue.first, struct request, node);
        struct slot *slot = first ? slot_for(batcher, first) : NULL;
        if (!slot)
            return;
        bool complete = first->part || batcher->waiting >= batcher->options.max_size;
        ust_duration due = MAX(complete ? 0 : first->due, batcher->retry_at);
        ust_duration now = clock_now();
        if (now < due && wake_by(batcher, due, now))
            return;
        gather(batcher, slot, first->part, now);
        if (slot->batch.count)
            offer(batcher, slot, now >= due);
    }
}

/* ---- The actor ---- */

static ust_status start(ust_system *system, void *state) {
    struct batcher *batcher = state;
    if (!batcher->actor.system) /* only once, since the completion actor reads it from then on */
        batcher->actor = ust_self(system);
    return UST_OK;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct batcher *batcher = state;
    collect(batcher);
    if (message->request.system) {
        ust_status refusal = admit(batcher, message);
        if (refusal)
            (void)ust_reply(system, message->request, refusal, NULL, 0);
    } else if (message->type == UST_MSG_TIMER) {
        batcher->timer_at = 0;
    } else if (message->type == UST_MSG_ROOM) {
        batcher->retry_at = 0;
    }
    dispatch(batcher);
    return UST_OK;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system;
    struct batcher *batcher = state;
    ust_status status = reason == UST_OK || reason == UST_E_SHUTDOWN ? UST_E_SHUTDOWN : UST_E_DEAD;
    collect(batcher);
    for (uint32_t i = 0; i < batcher->options.slots; i++)
        fail_batch(batcher, &batcher->slots[i], status);
    LIST_EACH (request, &batcher->queue, struct request, node)
        drop(batcher, request, status);
    batcher->timer_at = batcher->retry_at = 0;
}

static void release(void *state) {
    struct batcher *batcher = state;
    (void)ust_stop(batcher->system, batcher->completions, UST_OK);
    disown(batcher);
}

static ust_status read_options(ust_batcher_options *options, const ust_batcher_options *given) {
    ust_status status = options_read(options, sizeof *options, given);
    if (status || (status = CHECK_DURATION(options, max_wait)))
        return status;
    if (!options->submit || !options->answer)
        return refuse(UST_E_INVALID, "submit or answer is NULL");
    if (options->max_size > UST_MAX_BATCH_SIZE)
        return refuse(UST_E_LIMIT, "max_size is above UST_MAX_BATCH_SIZE");
    if (options->slots > UST_MAX_BATCH_SLOTS)
        return refuse(UST_E_LIMIT, "slots is above UST_MAX_BATCH_SLOTS");
    options->max_wait = option_or(options->max_wait, DEFAULT_WAIT);
    options->max_size = (uint32_t)option_or(options->max_size, DEFAULT_SIZE);
    options->slots = (uint32_t)option_or(options->slots, DEFAULT_SLOTS);
    options->max_waiting = (uint32_t)option_or(
        options->max_waiting, (int64_t)DEFAULT_WAITING_BATCHES * options->max_size);
    options->parts = (uint32_t)option_or(options->parts, DEFAULT_PARTS);
    options->max_attempts = (uint32_t)option_or(options->max_attempts, DEFAULT_ATTEMPTS);
    if (options->max_wait < 0)
        return refuse(UST_E_INVALID, "max_wait is negative");
    if (options->max_waiting < options->max_size)
        return refuse(UST_E_INVALID, "max_waiting is below max_size, so no batch could fill");
    return options->parts < 2 ? refuse(UST_E_INVALID, "parts is 1, which splits nothing") : UST_OK;
}

/* The slots' arrays of requests follow the slots. */
static void lay_out_slots(struct batcher *batcher) {
    const ust_message **requests = (const ust_message **)&batcher->slots[batcher->options.slots];
    for (uint32_t i = 0; i < batcher->options.slots; i++, requests += batcher->options.max_size)
        batcher->slots[i] =
            (struct slot){.batch = UST_INIT(ust_batch, .slot = i, .requests = requests,
                                            .address = UST_TO(batcher->completions, i)),
                          .requests = requests};
}

ust_status ust_batcher_spawn(ust_system *system, const ust_batcher_options *options,
                             ust_actor *batcher) {
    if (!system)
        return refuse_null_system();
    ust_batcher_options read;
    ust_status status = read_options(&read, options);
    if (status)
        return status;
    size_t each = sizeof(struct slot) + read.max_size * sizeof(const ust_message *);
    struct batcher *own = heap_zalloc(&system->heap, sizeof *own + read.slots * each);
    if (!own)
        return refuse_plainly(UST_E_NO_MEMORY);
    own->system = system;
    own->options = read;
    atomic_init(&own->owners, 2);
    status = ust_spawn(system, UST_ACTOR(.receive = on_completion, .state = own, .release = disown),
                       &own->completions);
    if (status) {
        heap_free(&system->heap, own);
        return status;
    }
    lay_out_slots(own);
    status =
        ust_spawn(system,
                  UST_ACTOR(.start = start, .receive = receive, .stop = stop, .release = release,
                            .state = own, .name = read.name, .supervisor = read.supervisor),
                  batcher);
    if (status)
        release(own);
    return status;
}
