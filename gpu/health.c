/* A device's health, for those who ask and those who subscribe. */
#include "gpu/device.h"

struct subscriber {
    struct node node;
    ust_address address;
    uint32_t incarnation;
    uint64_t news; /* the latest that it was told */
};

static ust_health health_of(const ust_device *device) {
    if (device->phase == DEVICE_OPEN)
        return device->context == CONTEXT_SERVING ? UST_HEALTH_READY : UST_HEALTH_RECOVERING;
    return device->phase == DEVICE_FAILED ? UST_HEALTH_FAILED : UST_HEALTH_CLOSED;
}

ust_device_info health_info(ust_device *device) {
    ust_device_info info = device->info;
    size_t standbys = 0;
    EACH_WORKER (worker, device) {
        if (worker == device->active) {
            info.worker_pid = worker->pid;
        } else if (worker_is_live(worker) && worker->pid && standbys < UST_MAX_STANDBYS) {
            info.standby_pids[standbys++] = worker->pid;
            info.standbys_ready +=
                worker->primed && !worker->busy_lanes && plan_is_followed(device, worker);
        }
    }
    return info;
}

static void remove_subscriber(ust_device *device, struct subscriber *subscriber) {
    list_remove(&device->subscribers, &subscriber->node);
    heap_free(&device->system->heap, subscriber);
}

/* Without memory, or if it does not read its mail, it is told later, of the state then. */
static bool tell(ust_device *device, struct subscriber *subscriber) {
    if (receiver_is_overloaded(device->system, subscriber->address.actor.id))
        return false;
    struct envelope *envelope = envelope_create(device->system, subscriber->address.actor.id,
                                                UST_MSG_DEVICE, sizeof(ust_device_info));
    if (!envelope)
        return false;
    *(ust_device_info *)envelope->data = health_info(device);
    envelope->tag = subscriber->address.tag;
    envelope->from = device->actor.id;
    envelope->incarnation = subscriber->incarnation;
    subscriber->news = device->news;
    envelope_post_counted(device->system, envelope);
    return true;
}

void health_publish(ust_device *device) {
    ust_health health = health_of(device);
    if (health != device->info.health || device->generation_told != device->info.generation) {
        if (health == UST_HEALTH_READY) {
            device->info.ready_at = clock_now();
            journal_ready(device);
        }
        device->info.health = health;
        device->generation_told = device->info.generation;
        device->news++;
        device->has_untold = true;
        pthread_cond_broadcast(&device->opened);
    }
    if (!device->has_untold)
        return;
    device->has_untold = false;
    LIST_EACH (subscriber, &device->subscribers, struct subscriber, node) {
        uint64_t word = 0;
        if (actor_check(device->system, subscriber->address.actor, &word))
            remove_subscriber(device, subscriber);
        else if (subscriber->news != device->news && !tell(device, subscriber))
            device->has_untold = true;
    }
}

void health_forget_subscribers(ust_device *device) {
    LIST_EACH (subscriber, &device->subscribers, struct subscriber, node)
        remove_subscriber(device, subscriber);
}

ust_status ust_device_query(ust_device *device, ust_device_info *info) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    EACH_WORKER (worker, device)
        worker_check(device, worker);
    ust_device_info now = health_info(device);
    device_unlock(device);
    return options_write(info, &now, sizeof now);
}

static struct subscriber *find(const ust_device *device, ust_address address) {
    LIST_EACH (subscriber, &device->subscribers, struct subscriber, node)
        if (ust_actor_equal(subscriber->address.actor, address.actor) &&
            subscriber->address.tag == address.tag)
            return subscriber;
    return NULL;
}

/* A start hook that subscribes again after a restart replaces its old subscription. */
static ust_status subscribe(ust_device *device, ust_address address) {
    uint64_t word = 0;
    ust_status status = address_check(device->system, address);
    if (status)
        return status;
    LIST_EACH (other, &device->subscribers, struct subscriber, node)
        if (actor_check(device->system, other->address.actor, &word))
            remove_subscriber(device, other);
    struct subscriber *old = find(device, address);
    struct subscriber *subscriber = heap_alloc(&device->system->heap, sizeof *subscriber);
    if (!subscriber)
        return UST_E_NO_MEMORY;
    *subscriber = (struct subscriber){
        .address = address, .incarnation = incarnation_for(device->system, address.actor)};
    list_append(&device->subscribers, &subscriber->node);
    bool told = tell(device, subscriber);
    if (!told || old)
        remove_subscriber(device, told ? old : subscriber);
    return told ? UST_OK : UST_E_NO_MEMORY;
}

ust_status ust_device_subscribe(ust_device *device, ust_address address) {
    ust_status status = device_visit(device);
    return status ? status : device_leave(device, subscribe(device, address));
}

ust_status ust_device_unsubscribe(ust_device *device, ust_address address) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    struct subscriber *subscriber = find(device, address);
    if (subscriber)
        remove_subscriber(device, subscriber);
    return device_leave(device, subscriber ? UST_OK : UST_E_NOT_FOUND);
}
