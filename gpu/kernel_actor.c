/* The KernelActor: it feeds one stream. It is restarted with each context, and its waiting jobs are
 * kept in the device, so they and its handle outlast that. */
#include "actor/api/spawn.h"
#include "gpu/job.h"

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    (void)system;
    struct lane *lane = state;
    device_lock(lane->device);
    if (message->type == MSG_NUDGE)
        lane->nudge.queued = false;
    lane_pump(lane->device, lane);
    device_unlock(lane->device);
    return UST_OK;
}

/* A stream that could not be made is asked for again when its lane gets a new owner. */
static ust_status request_stream(ust_device *device, struct lane *lane, uint32_t index) {
    if (lane->stream && lane->stream->state != RESOURCE_REFUSED)
        return UST_OK;
    struct resource *stream = NULL;
    ust_status status = resource_create(device, RESOURCE_STREAM, NULL, UST_NOWHERE, &stream);
    if (status)
        return status;
    resource_release(device, lane->stream);
    lane->stream = stream;
    stream->extent.offset = index;
    if (index == SERVICE_LANE) /* no worker is of use without it */
        plan_touch(device, stream);
    else
        plan_request(device, stream);
    return UST_OK;
}

ust_status lane_open(ust_device *device, uint32_t index) {
    struct lane *lane = &device->lanes[index];
    if (!lane->device) /* its actor reads this without the lock */
        lane->device = device;
    ust_status status = request_stream(device, lane, index);
    if (!status && index != SERVICE_LANE && !lane->nudge.actor) {
        ust_actor actor = {0};
        status = actor_spawn(device->system,
                             UST_ACTOR(.receive = receive, .state = lane,
                                       .supervisor = device->supervisor,
                                       .shutdown_timeout = UST_FOREVER),
                             0, &actor);
        lane->nudge.actor = actor.id;
    }
    lane->taken = !status;
    device->lanes_used = MAX(device->lanes_used, index + 1);
    return status;
}

ust_status lane_find(const ust_device *device, ust_stream stream, uint32_t *lane) {
    if (!stream.device)
        return refuse(UST_E_NULL_HANDLE, "the stream's handle is null");
    *lane = id_index(stream.id);
    if (stream.device != device->id || *lane == SERVICE_LANE || *lane >= LANES)
        return UST_E_FOREIGN;
    const struct lane *found = &device->lanes[*lane];
    return found->taken && found->generation == id_generation(stream.id) ? UST_OK : UST_E_FREED;
}

/* Best one whose earlier owner's jobs are over, or the new stream would wait for them. */
static uint32_t free_lane(const ust_device *device) {
    uint32_t found = SERVICE_LANE;
    for (uint32_t i = 1; i < LANES; i++) {
        const struct lane *lane = &device->lanes[i];
        if (lane->taken || lane->generation == LAST_GENERATION)
            continue;
        found = i;
        if (list_empty(&lane->queue) && !(device->active && device->active->busy_lanes >> i & 1))
            break;
    }
    return found;
}

ust_status ust_stream_create(ust_device *device, ust_stream *stream) {
    ust_status status =
        stream ? device_enter(device, UST_NOWHERE) : refuse(UST_E_INVALID, "the result is NULL");
    if (status)
        return status;
    uint32_t index = free_lane(device);
    if (index == SERVICE_LANE)
        status = refuse(UST_E_LIMIT, "the device has UST_MAX_STREAMS streams");
    else if (!(status = lane_open(device, index)))
        *stream = (ust_stream){device->id, id_make(device->lanes[index].generation, index)};
    return device_leave(device, status);
}

ust_status ust_stream_free(ust_device *device, ust_stream stream) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    uint32_t index = 0;
    if (!(status = lane_find(device, stream, &index))) {
        device->lanes[index].taken = false;
        device->lanes[index].generation++;
    }
    return device_leave(device, status);
}
