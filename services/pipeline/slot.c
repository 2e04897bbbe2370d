/* A slot's buffers, and the jobs on them. */
#include "base/status.h"
#include "services/pipeline/run.h"

/* One call of `compute`. */
struct call {
    ust_chunk chunk;
    const struct run *run;
    struct slot *slot;
    ust_status answer; /* the device's */
};

static _Thread_local struct call *this_call;

static size_t result_room(const struct run *run) {
    return run->options.result_size ? run->options.result_size : run->options.chunk_size;
}

static uint64_t count_faults(const struct run *run) {
    ust_device_info info = {.struct_size = sizeof info};
    (void)ust_device_query(run->device, &info);
    return info.faults;
}

static void drop(const struct run *run, ust_buffer *buffer) {
    if (buffer->device)
        (void)ust_buffer_free(run->device, *buffer);
    *buffer = (ust_buffer){0};
}

static ust_status allocate_pair(const struct run *run, ust_memory memory, ust_buffer *input,
                                ust_buffer *result) {
    ust_status status =
        ust_buffer_alloc(run->device, memory, run->options.chunk_size, UST_NOWHERE, input);
    return status ? status
                  : ust_buffer_alloc(run->device, memory, result_room(run), UST_NOWHERE, result);
}

ust_status slot_renew(const struct run *run, struct slot *slot) {
    drop(run, &slot->device_input);
    drop(run, &slot->device_result);
    slot->faults = count_faults(run);
    return allocate_pair(run, UST_MEMORY_DEVICE, &slot->device_input, &slot->device_result);
}

bool slot_may_be_stale(const struct run *run, const struct slot *slot) {
    return count_faults(run) != slot->faults;
}

ust_status slot_open(const struct run *run, struct slot *slot) {
    void *input = NULL;
    void *result = NULL;
    ust_status status = slot_renew(run, slot);
    if (!status)
        status = allocate_pair(run, UST_MEMORY_HOST, &slot->host_input, &slot->host_result);
    if (!status)
        status = ust_buffer_data(run->device, slot->host_input, &input);
    if (!status)
        status = ust_buffer_data(run->device, slot->host_result, &result);
    slot->chunk = (ust_chunk)UST_INIT(ust_chunk, .input = input, .result = result);
    return status;
}

void slot_close(const struct run *run, struct slot *slot) {
    drop(run, &slot->host_input);
    drop(run, &slot->host_result);
    drop(run, &slot->device_input);
    drop(run, &slot->device_result);
}

/* No job is marked idempotent: its buffers do not outlast a context, so the device could not run it
 * again. */
static ust_status submit(const struct run *run, struct slot *slot, const ust_job *job) {
    ust_status status = ust_submit(run->device, run->streams[slot->stage], job,
                                   address_for(run, slot->chunk.index));
    slot->submitted = !status;
    return status;
}

static ust_status copy(const struct run *run, struct slot *slot, ust_buffer to, ust_buffer from,
                       size_t size) {
    return submit(run, slot, UST_JOB(UST_STEPS(UST_COPY(.to = to, .from = from, .size = size))));
}

ust_status ust_chunk_submit(ust_chunk *chunk, const ust_job *job) {
    struct call *call = this_call;
    if (!call || chunk != &call->chunk)
        return refuse(UST_E_INVALID,
                      "the chunk is not the one that this call of compute was given");
    if (call->slot->submitted)
        return refuse(UST_E_INVALID, "the chunk already has its job");
    ust_job own;
    call->answer =
        job ? options_read(&own, sizeof own, job) : refuse(UST_E_INVALID, "the job is NULL");
    if (call->answer)
        return call->answer;
    own.struct_size = sizeof own;
    own.idempotent = own.warm_up = false;
    own.alone |= call->slot->accused;
    own.coalesce = UST_COALESCE_NEVER;
    return call->answer = submit(call->run, call->slot, &own);
}

static ust_status compute(const struct run *run, struct slot *slot, const char **blame) {
    struct call call = {.chunk = slot->chunk, .run = run, .slot = slot};
    call.chunk.result = NULL;
    call.chunk.result_size = run->options.result_size ? run->options.result_size : call.chunk.size;
    call.chunk.device_input = slot->device_input;
    call.chunk.device_result = slot->device_result;
    this_call = &call;
    ust_status status = run->options.compute(run->options.context, &call.chunk);
    this_call = NULL;
    slot->chunk.result_size = call.chunk.result_size;
    if (status && status != call.answer) {
        *blame = "compute failed";
        return status;
    }
    if (call.answer)
        return call.answer;
    if (!slot->submitted)
        *blame = "compute did not call ust_chunk_submit";
    else if (call.chunk.result_size > result_room(run))
        *blame = "compute set a result_size that does not fit";
    return *blame ? UST_E_INVALID : UST_OK;
}

ust_status slot_submit(const struct run *run, struct slot *slot, const char **blame) {
    *blame = NULL;
    if (slot->stage == STAGE_UPLOAD)
        return copy(run, slot, slot->device_input, slot->host_input, slot->chunk.size);
    if (slot->stage == STAGE_COMPUTE)
        return compute(run, slot, blame);
    return copy(run, slot, slot->host_result, slot->device_result, slot->chunk.result_size);
}
