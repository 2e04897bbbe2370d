/* Streams and the jobs on them. */
#include "gpu/api/device.h"
#include "gpu/resource/outcome.h"
#include "gpu/stream/cancel.h"
#include "gpu/stream/encode.h"
#include "gpu/stream/kernel_actor.h"
#include "gpu/stream/prepared.h"

/* In a stream's `handle`. Whoever moves it from free to opening has it to itself. */
enum stream_use { STREAM_FREE, STREAM_OPENING, STREAM_OPEN };

static ust_status find_stream(const ust_device *device, ust_stream handle, struct stream **stream) {
    uint32_t lane = id_index(handle.id);
    if (!handle.device)
        return refuse(UST_E_NULL_HANDLE, "the stream's handle is null");
    if (handle.device != device->core.id || lane == INTERNAL_LANE || lane >= LANES)
        return UST_E_FOREIGN;
    *stream = device->streams.at[lane];
    return *stream && (*stream)->handle == id_make(id_generation(handle.id), STREAM_OPEN)
               ? UST_OK
               : UST_E_FREED;
}

static bool take(struct stream *stream, bool only_idle) {
    uint64_t word = stream->handle;
    if (id_index(word) != STREAM_FREE || id_generation(word) == LAST_GENERATION)
        return false;
    stream_lock(stream);
    stream_gather(stream);
    bool is_idle = !stream->job_count;
    stream_unlock(stream);
    return (is_idle || !only_idle) &&
           atomic_compare_exchange_strong(&stream->handle, &word, word | STREAM_OPENING);
}

/* A stream that could not be made, or has another priority, is asked for again by its new owner. */
static ust_status open_stream(ust_device *device, struct stream *stream, uint32_t priority) {
    struct resource *old = stream->resource;
    if (!old || old->state == RESOURCE_REFUSED || old->priority != priority) {
        struct resource *made = NULL;
        ust_status status =
            resource_create(&device->resources, RESOURCE_STREAM, NULL, UST_NOWHERE, &made);
        if (status)
            return status;
        made->extent.offset = stream->lane;
        made->priority = priority;
        if ((status = resource_request(&device->resources, made, &(uint64_t){0}, &(uint64_t){0})))
            return status;
        stream_lock(stream);
        stream->resource = made;
        stream_unlock(stream);
        resource_release(&device->resources, old);
    }
    return stream->actor.actor ? UST_OK : kernel_actor_spawn(stream);
}

/* Best one whose earlier owner's jobs are over, or the new stream would wait for them. */
ust_status ust_stream_create_with(ust_device *device, const ust_stream_options *given,
                                  ust_stream *stream) {
    ust_stream_options options;
    ust_status status =
        stream ? device_admit(device, UST_NOWHERE) : refuse(UST_E_INVALID, "the result is NULL");
    if (status || (status = options_read(&options, sizeof options, given)))
        return status;
    if (options.priority > UST_MAX_PRIORITY)
        return refuse(UST_E_LIMIT, "priority is above UST_MAX_PRIORITY");
    for (uint32_t i = 0; i < 2 * UST_MAX_STREAMS; i++) {
        struct stream *found = stream_make(&device->streams, 1 + i % UST_MAX_STREAMS);
        if (!found)
            return UST_E_NO_MEMORY;
        if (!take(found, i < UST_MAX_STREAMS))
            continue;
        uint32_t generation = id_generation(found->handle);
        if (!(status = open_stream(device, found, (uint32_t)options.priority)))
            *stream = (ust_stream){device->core.id, id_make(generation, found->lane)};
        found->handle = id_make(generation, status ? STREAM_FREE : STREAM_OPEN);
        return status;
    }
    return refuse(UST_E_LIMIT, "the device has UST_MAX_STREAMS streams");
}

ust_status ust_stream_create(ust_device *device, ust_stream *stream) {
    return ust_stream_create_with(device, NULL, stream);
}

ust_status ust_stream_free(ust_device *device, ust_stream stream) {
    struct stream *found = NULL;
    ust_status status = device_check(device);
    if (status || (status = find_stream(device, stream, &found)))
        return status;
    uint64_t open = id_make(id_generation(stream.id), STREAM_OPEN);
    return atomic_compare_exchange_strong(&found->handle, &open,
                                          id_make(id_generation(stream.id) + 1, STREAM_FREE))
               ? UST_OK
               : UST_E_FREED;
}

/* Room may appear between the look and the refusal. */
static ust_status take_place(struct core *core, bool restores) {
    for (uint32_t pending = core->pending; pending < core->options.max_pending || restores;)
        if (atomic_compare_exchange_weak(&core->pending, &pending, pending + 1))
            return UST_OK;
    room_refuse(&core->room, core->system);
    if (core->pending < core->options.max_pending || core->phase != DEVICE_OPEN)
        room_announce(&core->room, core->system);
    return UST_E_FULL;
}

/* The id is written before the job can complete, and is put back if the job is refused. */
static ust_status accept_with_id(struct stream *stream, struct job *job, ust_job_id *id) {
    struct resources *all = stream->streams->resources;
    if (!id)
        return stream_accept(stream, job);
    ust_job_id before = *id;
    *id = outcome_publish(all, job->outcome);
    ust_status status = stream_accept(stream, job);
    if (status) {
        outcome_end(all, job->outcome, true);
        *id = before;
    }
    return status;
}

/* The job has its place, so a device that is still open keeps its metrics. */
static ust_status enter(ust_device *device, struct stream *stream, struct job *job,
                        ust_job_id *id) {
    ust_status status = core_admits(&device->core);
    if (status)
        return status;
    job->accepted_at = clock_now();
    if (!(job->tally = metrics_tally(&device->streams.metrics, core_heap(&device->core),
                                     stream->lane, job->kernel)))
        return UST_E_NO_MEMORY;
    room_watch_note((struct submitted){.device = device,
                                       .address = job->address,
                                       .is_idempotent = job->idempotent && !job->warm_up});
    return accept_with_id(stream, job, id);
}

ust_status ust_submit(ust_device *device, ust_stream stream, const ust_job *job,
                      ust_address address) {
    struct stream *found = NULL;
    ust_status status =
        job ? device_admit(device, address) : refuse(UST_E_INVALID, "the job is NULL");
    if (status || (status = find_stream(device, stream, &found)))
        return status;
    struct core *core = &device->core;
    bool restores = core_is_restoring_here(core);
    struct job *made = NULL;
    ust_job_id *id = NULL;
    if ((status = take_place(core, restores)))
        return status;
    if (!(status = job_encode(&device->resources, job, address, &made, &id))) {
        made->origin = restores ? JOB_OF_RESTORE : JOB_OF_USER;
        if ((status =
                 enter(device, restores ? streams_internal(&device->streams) : found, made, id)))
            job_discard(&device->resources, made);
    }
    if (status) {
        core->pending--;
        room_announce(&core->room, core->system);
    }
    return status;
}

ust_status ust_job_prepare(ust_device *device, const ust_job *job, ust_address address,
                           ust_prepared *prepared) {
    struct resource *made = NULL;
    ust_status status =
        prepared ? device_admit(device, address) : refuse(UST_E_INVALID, "the result is NULL");
    if (status ||
        (status = resource_create(&device->resources, RESOURCE_PREPARED, NULL, address, &made)))
        return status;
    device->resources.table.visitors++;
    status = job_prepare(&device->resources, job, made);
    device->resources.table.visitors--;
    return status ? device_release(device, made, status)
                  : resource_request(&device->resources, made, &prepared->device, &prepared->id);
}

ust_status ust_prepared_free(ust_device *device, ust_prepared prepared) {
    struct resource *found = NULL;
    ust_status status = device_find(device, prepared.device, prepared.id, KINDS_PREPARED, &found);
    if (status)
        return status;
    return device_release(device, found,
                          resource_free_handle(&device->resources, found) ? UST_OK : UST_E_FREED);
}

ust_status ust_job_cancel(ust_device *device, ust_address address, ust_cancel_mode mode) {
    if ((unsigned)mode > UST_CANCEL_UNSTARTED)
        return refuse(UST_E_INVALID, "mode is not a ust_cancel_mode");
    ust_status status = address.actor.system ? device_check(device) : UST_E_NULL_HANDLE;
    if (status)
        return status;
    return streams_cancel(&device->streams, address, mode) ? UST_OK : UST_E_NOT_FOUND;
}
