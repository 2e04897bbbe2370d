#include "gpu/device/replication.h"

#include <string.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "gpu/device/workers.h"

void replica_move(struct device_actor *device, struct resource *resource, struct list *list) {
    struct replica *replica = &resource->replica;
    EACH_WORKER (worker, device)
        if (worker->follower.followed == &replica->logged)
            worker->follower.followed = replica->logged.prev;
    if (replica->list)
        list_remove(replica->list, &replica->logged);
    if ((replica->list = list))
        list_append(list, &replica->logged);
    if (list == &device->log && !replica->dropped)
        replica->position = ++device->log_position;
}

/* ---- Ending requests ---- */

/* No call frees a kernel, so the refused ones are freed here, but for the latest. */
static void forget_old_refusal(struct device_actor *device, uint64_t latest) {
    uint64_t *kept = &device->refused_kernels[device->refused_count++ % REFUSED_KERNELS_KEPT];
    struct resource *old = *kept ? handle_retain(&device->resources->table, *kept, true) : NULL;
    *kept = latest;
    if (old)
        resource_free_handle(device->resources, old);
    resource_release(device->resources, old);
}

/* No later worker has anything to do with a device buffer or a durable one. */
static void settle(struct device_actor *device, struct resource *resource,
                   const struct failure *failure, const char *log) {
    if (failure && resource_is_in_module(resource))
        forget_old_refusal(device, resource->id);
    if (!resource_is_replicated(resource)) {
        replica_move(device, resource, NULL);
    } else if (!failure) {
        device->core->unseen++;
        device->seen++;
    }
    device->has_made = true;
    resource_settle(device->resources, resource, failure, log);
}

/* What the resource stands on, if that is not made. */
static struct resource *lacking_for(const struct resource *resource) {
    for (uint32_t i = 0; resource->kind == RESOURCE_PREPARED && i < resource->prepared.kernel_count;
         i++)
        if (resource->prepared.kernels[i]->state != RESOURCE_MADE)
            return resource->prepared.kernels[i];
    return resource->parent && resource->parent->state == RESOURCE_REFUSED ? resource->parent
                                                                           : NULL;
}

/* A durable buffer exists when its slab does, and a kernel cannot without its module. Both come
 * after their parent in the log. A prepared job is put behind a kernel that waits for a compiler.
 * Returns false if it takes a worker to settle the request. */
static bool settle_by_parent(struct device_actor *device, struct resource *resource) {
    const struct resource *lacking = lacking_for(resource);
    struct failure failure;
    if (lacking && lacking->state == RESOURCE_REQUESTED) {
        replica_move(device, resource, lacking->replica.list);
    } else if (lacking) {
        failure_set(&failure, lacking->refused_with);
        settle(device, resource, lacking->refusal ? &lacking->refusal->failure : &failure,
               lacking->refusal ? lacking->refusal->detail : NULL);
    } else if (resource->kind == RESOURCE_VARIABLE && !resource->parent->module.variables) {
        /* Its kernels' jobs would not be ordered with this. */
        failure_say(&failure, UST_E_NOT_FOUND,
                    "the module has no variables, but for any whose names begin with __ or ust_");
        settle(device, resource, &failure, NULL);
    } else if (resource->kind == RESOURCE_DURABLE) {
        settle(device, resource, NULL, NULL);
    } else {
        return false;
    }
    return true;
}

/* Nobody waits for a stream, and a revived device needs them. */
void replication_refuse_all(struct device_actor *device) {
    LIST_EACH (resource, &device->log, struct resource, replica.logged)
        if (resource->state == RESOURCE_REQUESTED &&
            (resource->kind != RESOURCE_STREAM || device->refusal.status == UST_E_SHUTDOWN))
            settle(device, resource, &device->refusal, NULL);
}

/* ---- What other threads hand over ---- */

static bool has(const struct device_actor *device, const struct worker *worker,
                const struct resource *resource) {
    if (worker->follower.making == resource)
        return true;
    if (resource->kind == RESOURCE_DEVICE &&
        (worker != device->active || buffer_damage(device->resources, resource) == UST_E_STALE))
        return false;
    return resource->replica.was_made && lanes_have(&worker->lanes, resource);
}

static void let_go(struct device_actor *device, struct resource *resource, uint32_t holders) {
    if (!(resource->replica.holders &= ~holders)) {
        device->resources->drops_ended += resource_is_on_card(resource);
        device->has_made |= resource_is_on_card(resource);
        replica_move(device, resource, NULL);
        resource_destroy(device->resources, resource);
    }
}

static void drop(struct device_actor *device, struct resource *resource) {
    device->seen += resource_is_replicated(resource);
    EACH_WORKER (worker, device)
        if (worker->state > WORKER_UNUSED && worker->state < WORKER_LOST &&
            has(device, worker, resource))
            resource->replica.holders |= worker->lanes.bit;
    if (resource->state == RESOURCE_REQUESTED) /* for nobody, so that request is done */
        resource_settle(device->resources, resource, NULL, NULL);
    resource->replica.dropped = true;
    replica_move(device, resource, &device->log);
    let_go(device, resource, 0);
}

void replication_take(struct device_actor *device) {
    bool released = false;
    for (struct resource *resource; (resource = resources_take(device->resources, &released));) {
        struct list *list = &device->log;
        if (released) {
            drop(device, resource);
            continue;
        }
        if (resource->kind == RESOURCE_MODULE && resource->module.source)
            list = &device->sources;
        else if (resource_is_in_module(resource) && resource->parent->module.source)
            list = &resource->parent->module.parked;
        resource->replica.was_made = false; /* if it is renewed */
        resource->replica.attempts = 0;
        replica_move(device, resource, list);
    }
}

/* ---- Asking ---- */

/* Whether a standby has yet to drop memory that was freed before what the active worker is to make.
 */
static bool lags_with_memory(const struct device_actor *device, const struct worker *standby) {
    const struct resource *end = worker_next_in_log(device, device->active);
    for (const struct resource *each = worker_next_in_log(device, standby); each && each != end;
         each = OWNER(each->replica.logged.next, struct resource, replica.logged))
        if (each->replica.holders & standby->lanes.bit && resource_is_on_card(each))
            return true;
    return false;
}

/* Memory is on its way back: from a worker that is dying, or one that has yet to drop it. */
static bool memory_is_returning(struct device_actor *device, const struct worker *asker,
                                bool thorough) {
    EACH_WORKER (worker, device)
        if (worker != asker &&
            (worker->state == WORKER_LOST || (worker->follower.making && worker->follower.drops) ||
             (thorough && asker == device->active && worker_is_up(worker) &&
              lags_with_memory(device, worker))))
            return true;
    return false;
}

static void ask(struct device_actor *device, struct worker *worker, struct resource *resource,
                struct request *request, int fd) {
    struct follower *follower = &worker->follower;
    request->slot = id_index(resource->id);
    request->warms = !device->priming_is_fatal;
    follower->making = resource;
    follower->drops = request->kind == RESOURCE_NONE;
    follower->primes = request->primes;
    follower->asked_at = clock_now();
    follower->memory_was_returning = memory_is_returning(device, worker, false);
    follower->drops_ended = device->resources->drops_ended;
    if (packet_send(worker->process->socket, request, sizeof *request, fd, MSG_DONTWAIT) !=
        sizeof *request) {
        worker_condemn_for(device, worker, "its socket has closed");
        return;
    }
    worker->lanes.channel->requests_sent = ++follower->requests_sent;
    channel_ring(worker->lanes.channel);
}

/* With no descriptor to borrow it has just been released, and will be handed over for that. */
static void ask_to_make(struct device_actor *device, struct worker *worker,
                        struct resource *resource) {
    if (!resource_borrow_fd(resource))
        return;
    struct request request = {.kind = resource->kind,
                              .size = MAX(resource->size, 1),
                              .where = resource->extent.offset,
                              .sealed = resource->sealed,
                              .has_descriptor = resource->fd >= 0};
    if (resource->kind == RESOURCE_STREAM) {
        request.priority = resource->priority;
    } else if (resource_is_in_module(resource)) {
        request.where = id_index(resource->parent->id);
        request.in_guarded_form =
            resource->kind == RESOURCE_KERNEL && kernel_is_in_guarded_form(resource);
        memcpy(request.name, resource->name, strlen(resource->name));
    } else if (resource->kind == RESOURCE_MODULE) {
        request.where = module_label(resource);
        request.guard = resource->module.guard;
        request.guard_required = resource->module.guard_required;
        resource->module.users &= ~worker->lanes.bit;
    }
    /* A module may have a warm-up for each stream. */
    if (resource->kind == RESOURCE_STREAM || resource->kind == RESOURCE_MODULE)
        worker->follower.primed = false;
    ask(device, worker, resource, &request, resource->fd);
    resource_return_fd(resource);
}

static void pass(struct device_actor *device, struct worker *worker, struct resource *resource) {
    worker->follower.followed = &resource->replica.logged;
    if (!resource->replica.dropped)
        worker->lanes.position = resource->replica.position;
    device->has_made |= worker == device->active;
}

void replication_advance(struct device_actor *device, struct worker *worker) {
    struct follower *follower = &worker->follower;
    follower->awaits_memory = follower->awaits_memory && memory_is_returning(device, worker, true);
    bool makes = worker == device->active && context_exists(device->core->context);
    for (struct resource *next; worker_is_up(worker) && !follower->making &&
                                !follower->awaits_memory &&
                                (next = worker_next_in_log(device, worker));) {
        if (next->replica.holders & worker->lanes.bit) {
            device->priming_is_fatal &= next->kind != RESOURCE_MODULE;
            ask(device, worker, next, &(struct request){.kind = RESOURCE_NONE}, -1);
        } else if (next->replica.dropped || next->state == RESOURCE_REFUSED) {
            pass(device, worker, next);
        } else if (next->state == RESOURCE_MADE || (makes && !settle_by_parent(device, next))) {
            ask_to_make(device, worker, next);
            return;
        } else if (!makes) {
            return;
        }
    }
}

void replication_prime(struct device_actor *device, struct worker *worker) {
    if (worker->follower.primed)
        return;
    worker->follower.primed = true;
    ask(device, worker, streams_internal(device->streams)->resource,
        &(struct request){.kind = RESOURCE_STREAM, .primes = true}, -1);
}

/* ---- Answers ---- */

static void on_refusal(struct device_actor *device, struct worker *worker,
                       struct resource *resource, const struct response *response) {
    struct failure failure;
    char log[DETAIL_SIZE];
    text_from_worker(log, sizeof log, response->detail, sizeof response->detail);
    failure_from_worker(&failure, &response->error, log, sizeof log);
    if (failure.status == UST_E_DEVICE_MEMORY &&
        (worker->follower.memory_was_returning ||
         worker->follower.drops_ended != device->resources->drops_ended ||
         memory_is_returning(device, worker, true)))
        worker->follower.awaits_memory = true;
    else if (resource->state == RESOURCE_REQUESTED)
        settle(device, resource, &failure, log);
    else if (resource->state == RESOURCE_MADE) /* without what jobs rely on it is of no use */
        worker_condemn(device, worker, LOSS_DEATH, &failure);
}

static void note_kernel(struct device_actor *device, struct kernel *kernel,
                        const struct response *response) {
    kernel->native = response->native;
    kernel->guardable = response->guardable;
    memcpy(kernel->facts, response->kernel, sizeof kernel->facts);
    if (*response->detail &&
        (kernel->why_not = heap_alloc(core_heap(device->core), PTX_REASON_SIZE)))
        text_from_worker(kernel->why_not, PTX_REASON_SIZE, response->detail, DETAIL_SIZE);
}

static void on_made(struct device_actor *device, struct worker *worker, struct resource *resource,
                    const struct response *response, int *fd) {
    struct failure failure = {0};
    if (resource->kind == RESOURCE_KERNEL)
        note_kernel(device, &resource->kernel, response);
    else if (resource->kind == RESOURCE_MODULE)
        resource->module.variables = response->variables;
    else if (resource->kind == RESOURCE_VARIABLE)
        resource->parent->module.last_variable = resource->replica.position;
    else if (resource->kind == RESOURCE_PREPARED)
        resource->prepared.operations = MIN(response->operations, LANE_STEPS);
    if (resource->kind == RESOURCE_SLAB && *fd < 0) {
        failure_say(&failure, UST_E_OS, "out of file descriptors");
    } else if (resource->kind == RESOURCE_SLAB && resource_borrow_fd(resource)) {
        resource->fd = *fd;
        *fd = -1;
        resource_return_fd(resource);
    }
    if (device->core->context == CONTEXT_SERVING)
        worker->lanes.has_worked = true;
    settle(device, resource, failure.status ? &failure : NULL, NULL);
}

void replication_on_response(struct device_actor *device, struct worker *worker,
                             const struct response *response, int fd) {
    struct follower *follower = &worker->follower;
    struct resource *resource = follower->making;
    follower->making = NULL;
    if (resource)
        resource->replica.strikes = 0;
    if (!resource) {
        worker_condemn_for(device, worker, "it answered what was not asked");
    } else if (resource->replica.dropped) {
        if (follower->drops || response->error.status)
            let_go(device, resource, worker->lanes.bit);
    } else if (response->error.status) {
        on_refusal(device, worker, resource, response);
    } else if (resource->kind == RESOURCE_KERNEL && resource->state == RESOURCE_MADE &&
               resource->kernel.guardable != (response->guardable != 0)) {
        worker_condemn_for(device, worker, "it does not guard the kernels that the others do");
    } else if (!follower->primes) {
        pass(device, worker, resource);
        resource->replica.was_made = true;
        if (resource->state == RESOURCE_REQUESTED)
            on_made(device, worker, resource, response, &fd);
    }
    fd_close(&fd);
}

/* ---- A worker's loss ---- */

static bool is_undone(const struct resource *resource) {
    return resource->state == RESOURCE_MADE && resource->kind == RESOURCE_PREPARED &&
           lacking_for(resource);
}

static void withdraw(struct device_actor *device, uint64_t id, const struct failure *failure) {
    const struct resource *module = NULL;
    LIST_EACH (resource, &device->log, struct resource, replica.logged) {
        if (resource->replica.dropped || resource->state == RESOURCE_REFUSED ||
            (resource->id != id &&
             !(module && (resource->parent == module || is_undone(resource)))))
            continue;
        if (!module && resource->state == RESOURCE_MADE)
            system_log_later(device->core->system, UST_LOG_ERROR,
                             "a module ends its workers, and is withdrawn: %s", failure->cause);
        module = module ? module : resource;
        settle(device, resource, failure, NULL);
    }
}

/* A ready standby is replaced at once, so a hook that ends each would never let the device rest. */
static void judge_priming(struct device_actor *device, const struct worker *worker) {
    const struct loss *loss = &worker->loss;
    if (!loss->blames_hook && (loss->kind != LOSS_FAULT || worker->lanes.busy))
        return;
    device->priming_is_fatal = true;
    system_log_later(
        device->core->system, UST_LOG_WARNING,
        "a warm-up hook has ended a standby, so such hooks now run only after set-up: %s",
        loss->failure.cause);
}

void replication_forget(struct device_actor *device, struct worker *worker) {
    const struct loss *loss = &worker->loss;
    struct resource *making = worker->follower.making;
    if (making && worker->follower.primes)
        judge_priming(device, worker);
    else if (making && making->state == RESOURCE_REQUESTED && !loss->dismissed &&
             (++making->replica.attempts >= device->core->options.max_attempts ||
              loss->blames_hook))
        settle(device, making, &loss->failure, NULL);
    /* One that the active worker has goes on serving, whatever it does to standbys. */
    else if (making && making->kind == RESOURCE_MODULE && loss->was_active && loss->blames_hook)
        withdraw(device, making->id, &loss->failure);
    if (loss->module)
        withdraw(device, loss->module, &loss->failure);
    for (struct resource *next = worker_next_in_log(device, worker), *after; next; next = after) {
        after = OWNER(next->replica.logged.next, struct resource, replica.logged);
        if (next->replica.holders & worker->lanes.bit)
            let_go(device, next, worker->lanes.bit);
    }
    worker->follower = (struct follower){0};
}
