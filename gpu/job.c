/* Accepting, cancelling and ending jobs. */
#include "gpu/job.h"

#include <stdio.h>
#include <string.h>

enum { SHOWN_NAME = 160, DETAIL_ROOM = CAUSE_SIZE + 2 * SHOWN_NAME };

struct job *job_allocate(ust_device *device, uint32_t use_count, size_t wire_size) {
    struct job *job =
        heap_alloc(&device->system->heap, sizeof *job + use_count * sizeof(struct use) + wire_size);
    if (job)
        *job = (struct job){.wire = (struct wire_job *)&job->uses[use_count]};
    return job;
}

void job_free(ust_device *device, struct job *job) {
    for (uint32_t i = 0; i < job->use_count; i++)
        resource_release(device, job->uses[i].resource);
    heap_free(&device->system->heap, job);
}

bool job_names(const struct job *job, enum resource_kind kind) {
    for (uint32_t i = 0; i < job->use_count; i++)
        if (job->uses[i].resource->kind == kind)
            return true;
    return false;
}

bool job_is_doomed(const struct job *job, struct failure *failure) {
    for (uint32_t i = 0; i < job->use_count; i++) {
        const struct resource *resource = job->uses[i].resource;
        if (resource->state == RESOURCE_REFUSED && resource->refusal) {
            *failure = resource->refusal->failure;
        } else if (resource->state == RESOURCE_REFUSED) {
            failure_set(failure, resource->refused_with);
        } else if (resource_damage(resource)) {
            failure_set(failure, resource_damage(resource));
        } else if (job->uses[i].epoch < resource->good_since) {
            failure_set(failure, resource->kind == RESOURCE_DEVICE ? UST_E_STALE : UST_E_SUSPECT);
        } else {
            continue;
        }
        return true;
    }
    return false;
}

/* Each launch in the text follows a space, and is followed by one or by the end. */
static bool lists(const char *text, const char *launch) {
    size_t length = strlen(launch);
    for (const char *space = text; (space = strchr(space, ' ')); space++)
        if (strncmp(space + 1, launch, length) == 0 &&
            (space[1 + length] == ' ' || !space[1 + length]))
            return true;
    return false;
}

/* Writes the launches in question, each once, as CUDA C would, and returns the first one's kernel.
 */
static const char *describe(const ust_device *device, const struct job *job, uint32_t only,
                            char *text, size_t size) {
    const struct wire_step *step = wire_first_step(job->wire);
    const char *first = NULL;
    size_t length = 0;
    text[0] = '\0';
    for (uint32_t i = 0; i < job->wire->step_count; i++, step = wire_next_step(step)) {
        if (step->kind != UST_STEP_LAUNCH || (only < job->wire->step_count && i != only))
            continue;
        const struct resource *kernel = device->resources.slots[step->kernel].resource;
        const char *kind = kernel->native ? "operation " : "kernel ";
        char launch[2 * SHOWN_NAME];
        step_describe(step, kernel, SHOWN_NAME, launch, sizeof launch);
        if (length < size && !lists(text, launch))
            length += (size_t)snprintf(text + length, size - length, "%s%s", first ? " or " : kind,
                                       launch);
        first = first ? first : kernel->name;
    }
    return first;
}

const char *job_first_kernel(const struct job *job) {
    for (uint32_t i = 0; i < job->use_count; i++)
        if (job->uses[i].resource->kind == RESOURCE_KERNEL)
            return job->uses[i].resource->name;
    return NULL;
}

static void complete(ust_device *device, struct job *job, ust_outcome outcome,
                     const struct failure *failure, uint32_t step) {
    struct verdict verdict = {outcome, device->info.generation, job->attempts,
                              failure, job_first_kernel(job),   NULL};
    char launches[2 * SHOWN_NAME];
    char detail[sizeof launches + CAUSE_SIZE + 2];
    if (failure) {
        const char *kernel = describe(device, job, step, launches, sizeof launches);
        snprintf(detail, sizeof detail, "%s%s%s", launches, kernel ? ": " : "", failure->cause);
        verdict.kernel = kernel ? kernel : verdict.kernel;
        verdict.detail = detail;
    }
    completion_post(device->system, &job->completion, &verdict);
}

void job_distrust_output(const struct job *job) {
    for (const struct use *use = job->uses; use < job->uses + job->use_count; use++) {
        struct resource *buffer = use->resource;
        bool was_promised = job->origin == JOB_OF_RESTORE && buffer->kind == RESOURCE_DEVICE;
        if (use->writes && use->sent_epoch == buffer->epoch &&
            (was_promised || buffer->kind == RESOURCE_DURABLE))
            buffer_damage(buffer, UST_E_SUSPECT);
    }
}

static bool names_only_handles(const struct job *job) {
    for (uint32_t i = 0; i < job->use_count; i++)
        if (!job->uses[i].resource->has_handle)
            return false;
    return true;
}

void job_end(ust_device *device, struct job *job, ust_outcome outcome,
             const struct failure *failure, uint32_t step) {
    if (device->wants_quiet == job)
        device->wants_quiet = NULL;
    if (device->probe == job)
        device->probe = NULL;
    if (job->origin != JOB_OF_WARM_UP)
        device->info.pending--;
    room_announce(&device->room, device->system);
    device->restore_jobs -= job->origin == JOB_OF_RESTORE;
    if (outcome == UST_UNKNOWN || (failure && job->origin == JOB_OF_RESTORE) ||
        (failure && job->wire->fills_sealed && job->attempts))
        job_distrust_output(job);
    order_leave(job);
    complete(device, job, outcome, failure, step);
    if (job->warm_up && outcome == UST_DONE && names_only_handles(job)) {
        job->state = JOB_KEPT;
        job->serial = ++device->last_serial;
        list_append(&device->warm_ups, &job->node);
    } else {
        job_free(device, job);
    }
}

void job_abandon(ust_device *device, struct job *job, const struct failure *failure) {
    job_end(device, job, job->attempts ? UST_UNKNOWN : UST_NOT_STARTED, failure, ANY_STEP);
}

void job_requeue(ust_device *device, struct job *job) {
    struct failure failure;
    if (job->cancelled)
        failure_set(&failure, UST_E_CANCELLED);
    else if (!device_takes_work(device))
        device_refusal(device, &failure);
    else if (job->origin != JOB_OF_USER) /* the hook runs again, and so do the warm-ups */
        failure_set(&failure, UST_E_WORKER_LOST);
    else
        failure.status = UST_OK;
    if (failure.status) {
        job_abandon(device, job, &failure);
        return;
    }
    if (device->probe == job) {
        device->probe = NULL;
        suspects_add(device, job);
        return;
    }
    struct list *queue = &device->lanes[job->lane].queue;
    struct node *before = queue->first;
    while (before && job_of(before)->serial < job->serial)
        before = before->next;
    job->state = JOB_QUEUED;
    job->held = false;
    list_insert(queue, before, &job->node);
}

static size_t longest_name(const struct job *job) {
    size_t longest = 0;
    for (uint32_t i = 0; i < job->use_count; i++) {
        size_t length = strlen(job->uses[i].resource->name);
        longest = MAX(longest, length);
    }
    return longest;
}

static ust_status accept_job(ust_device *device, ust_stream stream, const ust_job *given,
                             ust_address address) {
    uint32_t lane = 0;
    struct job *job = NULL;
    bool restores = device_is_restoring_here(device);
    ust_status status = lane_find(device, stream, &lane);
    if (status)
        return status;
    if (device->info.pending >= device->options.max_pending && !restores) {
        room_refuse(&device->room, device->system);
        return UST_E_FULL;
    }
    if ((status = job_encode(device, given, &job)))
        return status;
    if ((status = completion_create(device->system, address, longest_name(job) + DETAIL_ROOM,
                                    &job->completion))) {
        heap_free(&device->system->heap, job);
        return status;
    }
    job->origin = restores ? JOB_OF_RESTORE : JOB_OF_USER;
    job->lane = restores ? SERVICE_LANE : lane;
    job->serial = ++device->last_serial;
    job->address = address;
    for (uint32_t i = 0; i < job->use_count; i++)
        job->uses[i].resource->references++;
    order_enter(job);
    device->info.pending++;
    device->restore_jobs += restores;
    struct lane *own = &device->lanes[job->lane];
    if (list_empty(&own->queue) || job->serial >= own->awaits)
        device_nudge(device, &own->nudge);
    list_append(&own->queue, &job->node);
    return UST_OK;
}

ust_status ust_submit(ust_device *device, ust_stream stream, const ust_job *job,
                      ust_address address) {
    ust_job given;
    ust_status status =
        job ? options_read(&given, sizeof given, job) : refuse(UST_E_INVALID, "the job is NULL");
    if (status || (status = device_enter(device, address)))
        return status;
    status = accept_job(device, stream, &given, address);
    device_unlock(device);
    return status;
}

static bool is_addressed(const struct job *job, ust_address address) {
    return job->origin != JOB_OF_WARM_UP && ust_actor_equal(job->address.actor, address.actor) &&
           job->address.tag == address.tag;
}

static bool cancel_waiting(ust_device *device, struct list *list, ust_address address,
                           ust_cancel_mode mode) {
    bool found = false;
    struct failure failure;
    failure_set(&failure, UST_E_CANCELLED);
    LIST_EACH (job, list, struct job, node) {
        if (is_addressed(job, address) && !(mode == UST_CANCEL_UNSTARTED && job->attempts)) {
            found = true;
            list_remove(list, &job->node);
            job_abandon(device, job, &failure);
        }
    }
    return found;
}

/* The DeviceActor kills the worker when it finds a cancelled job running. */
static bool cancel_sent(ust_device *device, const struct worker *worker, ust_address address) {
    bool found = false;
    for (size_t i = 0; i < LANES; i++)
        LIST_EACH (job, &worker->flights[i].jobs, struct job, node)
            if (is_addressed(job, address))
                found = job->cancelled = true;
    if (found)
        device_nudge(device, &device->device_nudge);
    return found;
}

ust_status ust_job_cancel(ust_device *device, ust_address address, ust_cancel_mode mode) {
    if ((unsigned)mode > UST_CANCEL_UNSTARTED)
        return refuse(UST_E_INVALID, "mode is not a ust_cancel_mode");
    ust_status status = address.actor.system ? device_visit(device) : UST_E_NULL_HANDLE;
    if (status)
        return status;
    bool found = cancel_waiting(device, &device->suspects, address, mode);
    for (size_t i = 0; i < LANES; i++)
        found |= cancel_waiting(device, &device->lanes[i].queue, address, mode);
    for (size_t i = 0; mode == UST_CANCEL_RUNNING && i < MAX_WORKERS; i++)
        found |= cancel_sent(device, &device->workers[i], address);
    return device_leave(device, found ? UST_OK : UST_E_NOT_FOUND);
}
