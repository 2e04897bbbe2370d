/* The batcher's actor, which starts batches and sees to their ends.
 *
 * Completions go to an actor of their own, because those addressed to the batcher would be lost
 * with its incarnation, and the next would never learn that their slots are free. */
#include <stdio.h>

#include <understudy/device_pool.h>

#include "actor/core/system.h"
#include "base/clock.h"
#include "gpu/job/completion.h"
#include "services/batcher/queue.h"
#include "services/batcher/report.h"

#define DEFAULT_WAIT UST_MS(1)
#define RETRY_AFTER UST_MS(1) /* where nothing will announce room */
#define LOOK_EVERY UST_MS(20) /* for requests that have been abandoned, of which nothing tells */

enum { TAG_DUE, TAG_LOOK };

enum {
    DEFAULT_SIZE = 64,
    DEFAULT_SLOTS = 2,
    DEFAULT_WAITING_BATCHES = 64,
    DEFAULT_PARTS = 256,
    DEFAULT_ATTEMPTS = 3
};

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
        struct slot *slot = &batcher->slots[message->tag];
        slot->outcome = completion->outcome;
        slot->status = completion->status;
        slot->member = message->from;
        slot->is_contained = completion->fault;
        if (completion->status) {
            snprintf(slot->driver_name, sizeof slot->driver_name, "%s", completion->driver_name);
            snprintf(slot->detail, sizeof slot->detail, "%s", completion->detail);
        }
        atomic_fetch_or_explicit(&batcher->ended, bit_of(message->tag), /* to `collect` */
                                 memory_order_release);
    }
    ust_status sent = ust_send(system, batcher->actor, 0, NULL, 0); /* any mail makes it look */
    if (sent && sent != UST_E_DEAD)
        (void)ust_after(system, RETRY_AFTER, 0, NULL);
    return UST_OK;
}

/* ---- Batches that have ended ---- */

/* A request may be what ends the worker, so each makes its last attempt alone. */
static void retry(struct batcher *batcher, struct slot *slot, ust_status last_reply) {
    for (uint32_t i = 0; i < slot->batch.count; i++)
        attempt_count(&request_at(slot, i)->lost);
    uint32_t left = attempts_left(request_at(slot, 0)->lost, batcher->options.max_attempts);
    if (left)
        queue_put_back(batcher, slot, left == 1 ? slot->batch.count : 1);
    else
        batch_fail_by_job(batcher, slot, last_reply);
}

static void resolve(struct batcher *batcher, struct slot *slot) {
    ust_status status = slot->status;
    enum job_result result = result_of(slot->outcome, status);
    /* Whether some of the requests, or their number, can be the cause. */
    bool divisible =
        means_poison(status) || status == UST_E_OPERATION || status == UST_E_DEVICE_MEMORY;
    bool splits = result == RESULT_FAILED && slot->batch.count > 1 && divisible;
    if (splits || (result == RESULT_FAILED && means_poison(status)))
        batcher_count(batcher, splits ? VALUE_SPLITS : VALUE_POISON);
    if (result == RESULT_DONE)
        batch_answer(batcher, slot);
    else if (splits)
        queue_put_back(batcher, slot, MIN(batcher->options.parts, slot->batch.count));
    else if (result == RESULT_LOST) /* not its status, which may be that of another's fault */
        retry(batcher, slot, UST_E_WORKER_LOST);
    else if (status == UST_E_SUSPECT ||
             (result == RESULT_DEVICE_GONE && slot->outcome != UST_NOT_STARTED))
        retry(batcher, slot, status); /* `submit` can mend a buffer, and a pool has other members */
    else
        batch_fail_by_job(batcher, slot, status);
}

static void collect(struct batcher *batcher) {
    uint64_t ended = atomic_exchange_explicit(&batcher->ended, 0, /* from `on_completion` */
                                              memory_order_acquire);
    for (uint64_t left = ended & batcher->busy; left; left &= left - 1) {
        struct slot *slot = &batcher->slots[__builtin_ctzll(left)];
        if (slot->status)
            report_failure(batcher, slot);
        if (slot->batch.count)
            resolve(batcher, slot);
        batcher->busy &= ~bit_of(slot->batch.slot);
        batcher->exclusive = false;
        batcher->retry_at = 0;
    }
}

/* ---- Starting batches ---- */

static struct slot *slot_for(struct batcher *batcher, const struct entry *first) {
    if (batcher->exclusive || (first->lost.made && batcher->busy))
        return NULL;
    for (uint32_t i = 0; i < batcher->options.slots; i++)
        if (!(batcher->busy & bit_of(i)))
            return &batcher->slots[i];
    return NULL;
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
    queue_take(batcher, slot);
    if (status) {
        batch_fail(batcher, slot, status);
        return;
    }
    slot->number = ++batcher->last_batch;
    slot->submitted_at = clock_now();
    slot->jobs = watch.jobs;
    slot->is_cancelled = false;
    component_observe(&batcher->component, VALUE_SIZES, slot->batch.count);
    batcher->busy |= bit_of(slot->batch.slot);
    batcher->exclusive = request_at(slot, 0)->lost.made > 0;
}

static bool wake_by(struct batcher *batcher, ust_duration when, ust_duration now) {
    if (when == UST_FOREVER || (batcher->timer_at && batcher->timer_at <= when))
        return true;
    if (batcher->timer_at)
        (void)ust_cancel(batcher->system, batcher->timer);
    bool set = ust_after(batcher->system, when - now, TAG_DUE, &batcher->timer) == UST_OK;
    batcher->timer_at = set ? when : 0;
    return set;
}

/* With no memory for a timer, a batch goes early and has only that one try. */
static void dispatch(struct batcher *batcher) {
    for (;;) {
        const struct entry *first = OWNER(batcher->queue.first, struct entry, node);
        struct slot *slot = first ? slot_for(batcher, first) : NULL;
        if (!slot)
            return;
        bool complete = first->part || batcher->waiting >= batcher->options.max_size;
        ust_duration due = MAX(complete ? 0 : first->due, batcher->retry_at);
        ust_duration now = clock_now();
        if (now < due && wake_by(batcher, due, now))
            return;
        queue_gather(batcher, slot, first->part, now);
        if (slot->batch.count)
            offer(batcher, slot, now >= due);
    }
}

/* ---- What nobody waits for ---- */

/* A batch of several jobs runs on, as does one that is not idempotent: `submit` may count on it. */
static void cancel_if_abandoned(const struct batcher *batcher, struct slot *slot,
                                ust_duration now) {
    const struct submitted *jobs = &slot->jobs;
    ust_address address = slot->batch.address;
    if (slot->is_cancelled || jobs->count != 1 || !jobs->is_idempotent ||
        !address_equal(jobs->address, address))
        return;
    for (uint32_t i = 0; i < slot->batch.count; i++)
        if (!is_abandoned(batcher, slot->requests[i], now))
            return;
    /* One that may have run is left to its device, which may be about to convict it. */
    slot->is_cancelled =
        !(jobs->pool ? ust_device_pool_cancel(jobs->pool, address, UST_CANCEL_UNSTARTED)
                     : ust_job_cancel(jobs->device, address, UST_CANCEL_UNSTARTED));
}

static void look_for_abandoned(struct batcher *batcher) {
    ust_duration now = clock_now();
    batcher->will_look = false;
    queue_sweep(batcher, now);
    for (uint64_t left = batcher->busy; left; left &= left - 1)
        cancel_if_abandoned(batcher, &batcher->slots[__builtin_ctzll(left)], now);
}

/* ---- The actor ---- */

static void show_figures(struct batcher *batcher) {
    component_set(&batcher->component, VALUE_WAITING, batcher->waiting);
    component_set(&batcher->component, VALUE_IN_FLIGHT,
                  (uint64_t)__builtin_popcountll(batcher->busy));
}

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
        ust_status refusal = queue_admit(batcher, message);
        if (refusal)
            (void)ust_reply(system, message->request, refusal, NULL, 0);
    } else if (message->type == UST_MSG_TIMER && message->tag == TAG_LOOK) {
        look_for_abandoned(batcher);
    } else if (message->type == UST_MSG_TIMER) {
        batcher->timer_at = 0;
    } else if (message->type == UST_MSG_ROOM) {
        batcher->retry_at = 0;
    }
    dispatch(batcher);
    if (!batcher->will_look && (batcher->busy || batcher->waiting))
        batcher->will_look = !ust_after(system, LOOK_EVERY, TAG_LOOK, NULL);
    show_figures(batcher);
    return UST_OK;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system;
    struct batcher *batcher = state;
    ust_status status = reason == UST_OK || reason == UST_E_SHUTDOWN ? UST_E_SHUTDOWN : UST_E_DEAD;
    collect(batcher);
    for (uint32_t i = 0; i < batcher->options.slots; i++)
        batch_fail(batcher, &batcher->slots[i], status);
    queue_fail(batcher, status);
    batcher->timer_at = batcher->retry_at = 0;
    batcher->will_look = false;
    show_figures(batcher);
}

static void release(void *state) {
    struct batcher *batcher = state;
    ust_private_component_remove(batcher->system, &batcher->component);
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
    report_begin(own);
    status =
        ust_spawn(system,
                  UST_ACTOR(.start = start, .receive = receive, .stop = stop, .release = release,
                            .state = own, .name = read.name, .supervisor = read.supervisor),
                  batcher);
    if (status)
        release(own);
    return status;
}
