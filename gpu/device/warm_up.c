#include "gpu/device/warm_up.h"

#include <string.h>

#include "gpu/device/replication.h"
#include "gpu/device/workers.h"

static bool has_lapsed(const struct device_actor *device, struct job *kept) {
    EACH_USE (use, kept) {
        uint64_t word = handle_slot(&device->resources->table, id_index(use->id))->word;
        if (id_generation(word) != id_generation(use->id) || !(word & SLOT_HAS_HANDLE))
            return true;
    }
    return false;
}

void warm_ups_prune(struct device_actor *device, bool all) {
    LIST_EACH (kept, &device->warm_ups, struct job, node) {
        if (kept->strikes >= MOST_STRIKES)
            system_log_later(device->core->system, UST_LOG_WARNING,
                             "a warm-up has ended a worker, and is dropped");
        else if (!all && !has_lapsed(device, kept))
            continue;
        list_remove(&device->warm_ups, &kept->node);
        heap_free(core_heap(device->core), kept);
    }
}

void warm_ups_take(struct device_actor *device) {
    for (struct job *job; (job = job_of(list_shift(&device->streams->warm_ups)));) {
        job->serial = ++device->core->last_serial;
        job->strikes = 0;
        list_append(&device->warm_ups, &job->node);
        device->seen++;
    }
}

void warm_up_strike(struct device_actor *device, const struct job *copy, uint32_t strikes) {
    LIST_EACH (kept, &device->warm_ups, struct job, node)
        kept->strikes += kept->serial == copy->serial ? strikes : 0;
}

static struct job *copy_of(struct resources *all, struct job *kept) {
    struct job *job = job_allocate(all, kept->use_count, kept->wire->size);
    if (!job)
        return NULL;
    job->origin = JOB_OF_WARM_UP;
    job->serial = kept->serial;
    job->accepted_in = kept->accepted_in;
    job->deadline = kept->deadline;
    job->kernel = kept->kernel;
    job->prepared = kept->prepared;
    memcpy(job->wire, kept->wire, kept->wire->size);
    EACH_USE (use, kept) {
        struct resource *resource = handle_retain(&all->table, use->id, true);
        if (resource)
            job->uses[job->use_count++] = (struct use){.job = job, .resource = resource};
    }
    struct failure failure;
    if (job->use_count == kept->use_count && !job_is_doomed(all, job, &failure))
        return job;
    job_discard(all, job);
    return NULL;
}

static bool send_copy(struct device_actor *device, struct worker *worker, struct job *job) {
    struct stream *internal = job->home = streams_internal(device->streams);
    stream_lock(internal);
    stream_adopt(internal, job);
    job_move(job, JOB_QUEUED);
    list_append(&internal->queue, &job->node);
    internal->queued++;
    bool sent = lane_send(internal, &worker->lanes, job, 1, true);
    if (!sent) {
        job_unlist(job);
        job_end(job, UST_NOT_STARTED, NULL, ANY_STEP);
    }
    stream_unlock(internal);
    device->again |= sent;
    return sent;
}

/* If one cannot be run, the worker is slow at first, and no worse. */
void warm_ups_advance(struct device_actor *device, struct worker *worker) {
    if (!worker_is_up(worker) || (worker->state == WORKER_READY && worker == device->active) ||
        worker->lanes.busy || !worker_is_in_step(device, worker))
        return;
    const struct job *latest = job_of(device->warm_ups.last);
    if (latest && latest->serial > worker->follower.warmed) {
        LIST_EACH (kept, &device->warm_ups, struct job, node) {
            if (kept->serial <= worker->follower.warmed)
                continue;
            worker->follower.warmed = kept->serial;
            struct job *job = copy_of(device->resources, kept);
            if (job && send_copy(device, worker, job))
                return;
        }
    }
    if (worker->state == WORKER_LOADING) {
        worker_move(worker, WORKER_READY);
        device->standby_failures = 0;
        device->again = true;
    } else if (!(device->core->gates & (GATE_SUSPECTS | GATE_FENCING))) {
        replication_prime(device, worker);
    }
}
