/* A supervised object's calls as jobs, singly or through a batcher. */
#include "python/native/runtime.h"

#include <understudy/batcher.h>

#include "base/compiler.h"

/* To the collector, which alone can ask, and from there to the batcher. */
struct batched_call {
    ust_actor batcher;
    ust_duration deadline;
    uint32_t slot;
};

/* The worker runs one call at a time in any case. Marked `alone`, the others wait where they can be
 * cancelled, and a completion is not held up by the next call. */
static ust_status submit(const struct runtime *self, ust_kernel operation, ust_arg *args,
                         size_t count, bool idempotent, ust_duration deadline,
                         ust_address address) {
    static const uint64_t nowhere = 0;
    const struct target *target = &self->target;
    args[0] = target->sealed.device ? (ust_arg)UST_IN(target->sealed) : (ust_arg)UST_VALUE(nowhere);
    return ust_submit(
        self->batches_device, target->stream,
        UST_JOB(UST_STEPS(UST_CALL(.kernel = operation, .args = args, .arg_count = count)),
                .idempotent = idempotent, .alone = true, .deadline = deadline),
        address);
}

PyObject *runtime_aim(struct runtime *self, PyObject *args) {
    struct target *target = &self->target;
    if (!PyArg_ParseTuple(args, "O&O&O&|O&", as_handle, &target->stream, as_handle, &target->call,
                          as_handle, &target->batch, as_handle, &target->sealed))
        return NULL;
    Py_RETURN_NONE;
}

PyObject *runtime_call(struct runtime *self, PyObject *args) {
    uint32_t slot = 0;
    int idempotent = 0;
    long long deadline = 0;
    if (!PyArg_ParseTuple(args, "O&pL", as_slot, &slot, &idempotent, &deadline) ||
        !runtime_is_open(self))
        return NULL;
    ust_arg values[] = {{0}, UST_VALUE(slot), UST_VALUE(idempotent)};
    ust_status status = submit(self, self->target.call, values, COUNT_OF(values), idempotent,
                               deadline, runtime_expect(self, slot));
    return runtime_accepted(self, slot, status, NULL);
}

/* ---- Batches ---- */

static ust_status submit_batch(void *context, const ust_batch *batch) {
    const struct runtime *self = context;
    struct batch_slots slots = {.count = (uint16_t)batch->count};
    ust_duration deadline = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct batched_call *call = batch->requests[i]->data;
        slots.slots[i] = (uint16_t)call->slot;
        deadline = MAX(deadline, call->deadline);
    }
    ust_arg values[] = {{0}, UST_VALUE(slots)};
    return submit(self, self->target.batch, values, COUNT_OF(values), true, deadline,
                  batch->address);
}

/* The result is in the call's slot. */
static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    (void)context, (void)batch, (void)index;
    *data = NULL;
    *size = 0;
    return UST_OK;
}

PyObject *runtime_batcher(struct runtime *self, PyObject *args) {
    ust_batcher_options options = UST_INIT(
        ust_batcher_options, .submit = submit_batch, .answer = answer, .context = self, .slots = 1,
        .max_waiting = SLOTS, .parts = MOST_IN_BATCH, .explain_failures = true);
    ust_actor batcher;
    if (!PyArg_ParseTuple(args, "sIl", &options.name, &options.max_size, &options.max_wait) ||
        !runtime_is_open(self))
        return NULL;
    ust_status status = options.max_size > MOST_IN_BATCH
                            ? ust_refuse(UST_E_LIMIT, "the batch is too large")
                            : ust_batcher_spawn(self->system, &options, &batcher);
    return status ? raise_refusal(status, NULL)
                  : PyBytes_FromStringAndSize((char *)&batcher, sizeof batcher);
}

PyObject *runtime_call_in_batch(struct runtime *self, PyObject *args) {
    struct batched_call call = {0};
    if (!PyArg_ParseTuple(args, "O&O&l", as_slot, &call.slot, as_handle, &call.batcher,
                          &call.deadline) ||
        !runtime_is_open(self))
        return NULL;
    ust_actor collector = runtime_expect(self, call.slot).actor;
    return runtime_accepted(self, call.slot,
                            ust_send(self->system, collector, 0, &call, sizeof call), NULL);
}

/* ---- The collector ---- */

/* A batcher fails a request with one of these two only when it has faulted or hung by itself. */
static void end_by_reply(struct results *results, const ust_message *reply) {
    bool is_guilty = reply->status == UST_E_FAULT || reply->status == UST_E_DEADLINE;
    ust_completion completion = {.outcome = is_guilty ? UST_FAILED : UST_UNKNOWN,
                                 .blame = is_guilty ? UST_BLAME_GUILTY : UST_BLAME_NONE};
    if (reply->size) {
        completion.driver_name = reply->data;
        completion.detail = completion.driver_name + strlen(reply->data) + 1;
    }
    result_end(results, (uint32_t)reply->tag, reply->status, reply->size ? &completion : NULL);
}

ust_status runtime_collect(ust_system *system, void *state, const ust_message *message) {
    if (message->type == UST_MSG_COMPLETION) {
        result_end(state, (uint32_t)message->tag, message->status, message->data);
    } else if (message->type == UST_MSG_REPLY) {
        end_by_reply(state, message);
    } else {
        const struct batched_call *call = message->data;
        ust_status status =
            ust_ask(system, call->batcher, 0, call, sizeof *call, UST_FOREVER, call->slot, NULL);
        if (status)
            result_end(state, call->slot, status, NULL);
    }
    return UST_OK;
}
