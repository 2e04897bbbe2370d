/* Bringing each worker in step with the plan, one request at a time. */
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "gpu/device.h"
#include "gpu/ipc/descriptor.h"

static struct resource *planned(struct node *node) {
    return OWNER(node, struct resource, planned);
}

void plan_remove(ust_device *device, struct resource *resource) {
    struct list *plan = &device->resources.plan;
    if (!resource->planned.prev && plan->first != &resource->planned)
        return;
    for (size_t i = 0; i < MAX_WORKERS; i++)
        if (device->workers[i].followed == &resource->planned)
            device->workers[i].followed = resource->planned.prev;
    list_remove(plan, &resource->planned);
}

void plan_touch(ust_device *device, struct resource *resource) {
    plan_remove(device, resource);
    list_append(&device->resources.plan, &resource->planned);
}

void plan_request(ust_device *device, struct resource *resource) {
    resource->state = RESOURCE_REQUESTED;
    resource->references++; /* until resource_settle */
    device->resources.requested++;
    if (!resource->compiling && !(resource->parent && resource->parent->compiling))
        plan_touch(device, resource);
}

static struct resource *next_for(const ust_device *device, const struct worker *worker) {
    return planned(worker->followed ? worker->followed->next : device->resources.plan.first);
}

bool plan_is_followed(const ust_device *device, const struct worker *worker) {
    const struct resource *next = next_for(device, worker);
    return !worker->making && (!next || next->state == RESOURCE_REQUESTED);
}

/* Memory is on its way back: from a worker that is dying, or a standby that has yet to drop it. */
static bool memory_is_returning(const ust_device *device, const struct worker *asker) {
    for (size_t i = 0; i < MAX_WORKERS; i++) {
        const struct worker *worker = &device->workers[i];
        if (worker != asker && (worker->state == WORKER_LOST || (worker->making && worker->drops)))
            return true;
    }
    return false;
}

static void send_request(ust_device *device, struct worker *worker, struct resource *resource) {
    struct request request = {.slot = resource->slot};
    int fd = -1;
    worker->drops = resource->state == RESOURCE_DROPPING;
    if (!worker->drops) {
        fd = resource->fd;
        request.kind = resource->kind;
        request.size = MAX(resource->size, 1);
        request.where =
            resource->kind == RESOURCE_KERNEL ? resource->parent->slot : resource->extent.offset;
        if (resource->kind == RESOURCE_MODULE)
            request.where = module_label(device, resource);
        request.sealed = resource->sealed;
        request.has_descriptor = fd >= 0;
        request.warms = !device->priming_is_fatal;
        if (resource->kind == RESOURCE_STREAM)
            worker->primed = request.primes = resource->holders & worker_bit(device, worker);
        else if (resource->kind == RESOURCE_MODULE) /* it may have a warm-up for each stream */
            worker->primed = false;
        if (resource->kind == RESOURCE_KERNEL)
            memcpy(request.name, resource->name, strlen(resource->name));
        resource->holders |= worker_bit(device, worker); /* so that it outlasts the response */
    } else if (resource->kind == RESOURCE_MODULE) {
        device->priming_is_fatal = false;
    }
    worker->making = resource;
    worker->asked_at = clock_now();
    worker->memory_was_returning = memory_is_returning(device, worker);
    if (packet_send(worker->socket, &request, sizeof request, fd, MSG_DONTWAIT) != sizeof request) {
        worker_lose_to(device, worker, "its socket has closed");
        return;
    }
    atomic_store(&worker->channel->requests_sent, ++worker->requests_sent);
    channel_ring(worker->channel);
}

/* A durable buffer exists when its slab does, and a kernel cannot without its module. Both come
 * after their parent in the plan. Returns false if it takes a worker to settle the request. */
static bool settle_by_parent(ust_device *device, struct resource *resource) {
    const struct resource *parent = resource->parent;
    if (parent && parent->state == RESOURCE_REFUSED) {
        struct failure plain;
        failure_set(&plain, parent->refused_with);
        resource_settle(device, resource, parent->refusal ? &parent->refusal->failure : &plain,
                        parent->refusal ? parent->refusal->detail : NULL);
        return true;
    }
    if (resource->kind != RESOURCE_DURABLE)
        return false;
    if (resource->sealed) /* no worker and no loss has anything to do with it from here on */
        plan_remove(device, resource);
    resource_settle(device, resource, NULL, NULL);
    return true;
}

static bool is_due(const ust_device *device, const struct worker *worker,
                   const struct resource *resource) {
    if (resource->holders & worker_bit(device, worker))
        return resource->state == RESOURCE_DROPPING;
    return resource->state == RESOURCE_MADE && resource->kind != RESOURCE_DEVICE &&
           resource->kind != RESOURCE_DURABLE;
}

void plan_follow(ust_device *device, struct worker *worker) {
    worker->awaits_memory = worker->awaits_memory && memory_is_returning(device, worker);
    while (worker_is_up(worker) && !worker->making && !worker->awaits_memory) {
        struct resource *resource = next_for(device, worker);
        if (!resource)
            return;
        if (resource->state == RESOURCE_REQUESTED) {
            if (worker != device->active || device->context < CONTEXT_RESTORING)
                return;
            if (!settle_by_parent(device, resource))
                send_request(device, worker, resource);
        } else if (is_due(device, worker, resource)) {
            send_request(device, worker, resource);
        } else {
            worker->followed = &resource->planned;
        }
    }
}

void plan_prime(ust_device *device, struct worker *worker) {
    if (!worker->primed)
        send_request(device, worker, device->lanes[SERVICE_LANE].stream);
}

static void let_go(ust_device *device, const struct worker *worker, struct resource *resource) {
    resource->holders &= ~worker_bit(device, worker);
    resource->users &= resource->holders;
    if (resource->state == RESOURCE_DROPPING && !resource->holders)
        resource_destroy(device, resource);
}

static void on_refusal(ust_device *device, struct worker *worker, struct resource *resource,
                       const struct response *response) {
    struct failure failure;
    char log[DETAIL_SIZE];
    text_from_worker(log, sizeof log, response->detail, sizeof response->detail);
    failure_from_worker(&failure, &response->error, log, sizeof log);
    enum resource_state state = resource->state;
    let_go(device, worker, resource);
    if (failure.status == UST_E_DEVICE_MEMORY && worker->memory_was_returning)
        worker->awaits_memory = true;
    else if (state == RESOURCE_REQUESTED)
        resource_settle(device, resource, &failure, log);
    else if (state == RESOURCE_MADE) /* a worker that cannot have what jobs rely on is of no use */
        worker_lose(device, worker, LOSS_DEATH, &failure, clock_now());
}

static void on_made(ust_device *device, struct worker *worker, struct resource *resource,
                    const struct response *response, int *fd) {
    resource->native = resource->kind == RESOURCE_KERNEL && response->native;
    if (resource->kind == RESOURCE_MODULE && (resource->variables = response->variables))
        list_append(&device->resources.with_variables, &resource->sibling);
    worker->has_worked |= device->context == CONTEXT_SERVING;
    if (resource->kind == RESOURCE_SLAB && *fd < 0) {
        struct failure failure;
        failure_say(&failure, UST_E_OS, "out of file descriptors");
        resource_settle(device, resource, &failure, NULL);
        return;
    }
    if (resource->kind == RESOURCE_SLAB) {
        resource->fd = *fd;
        *fd = -1;
    }
    resource_settle(device, resource, NULL, NULL);
}

void plan_on_response(ust_device *device, struct worker *worker, const struct response *response,
                      int fd) {
    struct resource *resource = worker->making;
    worker->making = NULL;
    if (resource)
        resource->strikes = 0;
    if (!resource)
        worker_lose_to(device, worker, "it answered what was not asked");
    else if (worker->drops)
        let_go(device, worker, resource);
    else if (response->error.status)
        on_refusal(device, worker, resource, response);
    else if (resource->state == RESOURCE_REQUESTED)
        on_made(device, worker, resource, response, &fd);
    fd_close(&fd);
}

/* A ready standby is replaced at once, so a hook that ends each would never let the device rest. */
static void judge_priming(ust_device *device, const struct worker *worker) {
    bool was_priming = worker->primed && worker->making == device->lanes[SERVICE_LANE].stream;
    if (!was_priming ||
        !(worker->blames_hook || (worker->loss == LOSS_FAULT && !worker->busy_lanes)))
        return;
    device->priming_is_fatal = true;
    ust_log(device->system, UST_LOG_WARNING,
            "a warm-up hook has ended a standby, so such hooks now run only after set-up: %s",
            worker->failure.cause);
}

void plan_forget_worker(ust_device *device, struct worker *worker) {
    judge_priming(device, worker);
    struct resource *making = worker->making;
    worker->making = NULL;
    worker->followed = NULL;
    bool exhausted = making && making->state == RESOURCE_REQUESTED &&
                     (++making->attempts >= device->options.max_attempts || worker->blames_hook);
    /* One that the active worker has goes on serving, whatever it does to standbys. */
    bool bars_failover = making && making->kind == RESOURCE_MODULE &&
                         making->state == RESOURCE_MADE && worker->was_active &&
                         worker->blames_hook;
    LIST_EACH (resource, &device->resources.plan, struct resource, planned)
        if (resource->holders & worker_bit(device, worker))
            let_go(device, worker, resource);
    if (exhausted)
        resource_settle(device, making, &worker->failure, NULL);
    else if (bars_failover)
        module_withdraw(device, making, &worker->failure);
}
