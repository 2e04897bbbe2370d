#include "services/batcher/queue.h"

#include <string.h>

#include "actor/core/system.h"
#include "base/clock.h"

#define SWEEP_PAUSE 100 /* ns for each request, several times what the sweep takes */

static void reply(const struct batcher *batcher, const ust_message *request, ust_status status,
                  const void *data, size_t size) {
    ust_status sent = ust_reply(batcher->system, request->request, status, data, size);
    if (sent && sent != UST_E_STALE) /* with no payload, it cannot fail */
        (void)ust_reply(batcher->system, request->request, sent, NULL, 0);
}

static void drop(struct batcher *batcher, struct entry *request, enum value value,
                 ust_status status) {
    batcher_count(batcher, value);
    reply(batcher, &request->message, status, NULL, 0);
    list_remove(&batcher->queue, &request->node);
    batcher->waiting--;
    heap_free(&batcher->system->heap, request);
}

void queue_sweep(struct batcher *batcher, ust_duration now) {
    if (now < batcher->sweep_at)
        return;
    LIST_EACH (request, &batcher->queue, struct entry, node)
        if (is_abandoned(batcher, &request->message, now))
            drop(batcher, request, VALUE_ABANDONED, UST_E_TIMEOUT);
    batcher->sweep_at = now + (ust_duration)batcher->waiting * SWEEP_PAUSE;
}

void queue_fail(struct batcher *batcher, ust_status status) {
    LIST_EACH (request, &batcher->queue, struct entry, node)
        drop(batcher, request, VALUE_FAILED, status);
}

static ust_status turn_away(struct batcher *batcher, enum value value, ust_status status) {
    batcher_count(batcher, value);
    return status;
}

ust_status queue_admit(struct batcher *batcher, const ust_message *message) {
    const ust_batcher_options *options = &batcher->options;
    batcher_count(batcher, VALUE_REQUESTS);
    ust_status status = options->check ? options->check(options->context, message) : UST_OK;
    if (status)
        return turn_away(batcher, VALUE_INVALID, status);
    ust_duration now = clock_now();
    if (batcher->waiting >= options->max_waiting) /* abandoned requests keep no other out */
        queue_sweep(batcher, now);
    if (batcher->waiting >= options->max_waiting)
        return turn_away(batcher, VALUE_FULL, UST_E_FULL);
    if (batcher->waiting >= options->max_size &&
        admission_refuses(&batcher->admission, now, message->deadline - now))
        return turn_away(batcher, VALUE_SHED, UST_E_OVERLOADED);
    struct entry *request = heap_alloc(&batcher->system->heap, sizeof *request + message->size);
    if (!request)
        return turn_away(batcher, VALUE_FULL, UST_E_NO_MEMORY);
    *request =
        (struct entry){.message = *message,
                       .admitted = admission_enter(&batcher->admission, now, message->deadline),
                       .due = clock_add(now, options->max_wait)};
    request->message.data = request->payload;
    if (message->size)
        memcpy(request->payload, message->data, message->size);
    list_append(&batcher->queue, &request->node);
    batcher->waiting++;
    return UST_OK;
}

/* One that would be late gives up its place only to another that waits for it. */
static bool is_too_late(const struct batcher *batcher, const struct entry *request,
                        ust_duration now) {
    return batcher->admission.has_queue && batcher->waiting > batcher->options.max_size &&
           !request->part && request->message.deadline - now < batcher->batch_time;
}

void queue_gather(struct batcher *batcher, struct slot *slot, uint64_t part, ust_duration now) {
    uint32_t before = batcher->waiting;
    LIST_EACH (request, &batcher->queue, struct entry, node) {
        if (request->part != part || slot->batch.count == batcher->options.max_size)
            break;
        if (is_abandoned(batcher, &request->message, now))
            drop(batcher, request, VALUE_ABANDONED, UST_E_TIMEOUT);
        else if (is_too_late(batcher, request, now))
            drop(batcher, request, VALUE_SHED, UST_E_OVERLOADED);
        else
            slot->requests[slot->batch.count++] = &request->message;
    }
    if (batcher->waiting != before)
        slot->batch.count = 0;
}

void queue_take(struct batcher *batcher, const struct slot *slot) {
    for (uint32_t i = 0; i < slot->batch.count; i++)
        list_shift(&batcher->queue);
    batcher->waiting -= slot->batch.count;
}

void queue_put_back(struct batcher *batcher, struct slot *slot, uint32_t parts) {
    uint32_t count = slot->batch.count;
    for (uint32_t i = count; i--;) {
        struct entry *request = request_at(slot, i);
        request->part = batcher->last_part + 1 + (uint64_t)i * parts / count;
        list_prepend(&batcher->queue, &request->node);
    }
    batcher->last_part += parts;
    batcher->waiting += count;
    slot->batch.count = 0;
}

static void forget_batch(const struct batcher *batcher, struct slot *slot) {
    while (slot->batch.count)
        heap_free(&batcher->system->heap, request_at(slot, --slot->batch.count));
}

/* All stay until the last is answered, since a callback may look at any. A batch that a failover
 * has held up says little of the next, so their time rises slowly and falls at once. */
void batch_answer(struct batcher *batcher, struct slot *slot) {
    ust_duration now = clock_now(), time = now - slot->submitted_at, before = batcher->batch_time;
    batcher->batch_time = before ? MIN(time, 2 * before) : time;
    for (uint32_t i = 0; i < slot->batch.count; i++) {
        const void *data = NULL;
        size_t size = 0;
        ust_status status =
            batcher->options.answer(batcher->options.context, &slot->batch, i, &data, &size);
        reply(batcher, slot->requests[i], status, data, size);
        admission_note_answer(&batcher->admission, &request_at(slot, i)->admitted, now);
    }
    forget_batch(batcher, slot);
}

static void fail_with(struct batcher *batcher, struct slot *slot, ust_status status,
                      const void *data, size_t size) {
    for (uint32_t i = 0; i < slot->batch.count; i++) {
        batcher_count(batcher, slot->is_cancelled && status == UST_E_CANCELLED ? VALUE_ABANDONED
                                                                               : VALUE_FAILED);
        reply(batcher, slot->requests[i], status, data, size);
    }
    forget_batch(batcher, slot);
}

void batch_fail(struct batcher *batcher, struct slot *slot, ust_status status) {
    fail_with(batcher, slot, status, NULL, 0);
}

void batch_fail_by_job(struct batcher *batcher, struct slot *slot, ust_status status) {
    char words[NAME_KEPT + DETAIL_KEPT];
    const char *end = stpcpy(stpcpy(words, slot->driver_name) + 1, slot->detail) + 1;
    bool explains = batcher->options.explain_failures;
    fail_with(batcher, slot, status, explains ? words : NULL, explains ? (size_t)(end - words) : 0);
}
