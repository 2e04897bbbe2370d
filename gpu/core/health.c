/* Notices are made under the lock and posted outside it, by one thread at a time, to keep their
 * order. */
#include "gpu/core/health.h"

struct subscriber {
    struct node node;
    ust_address address;
    uint32_t incarnation;
    uint64_t news; /* the latest that it was told */
};

static ust_device_info current(const struct health *health) {
    const struct core *core = health->core;
    ust_device_info info = health->info;
    info.pending = core->pending;
    info.memory_used = core->memory_used;
    info.jobs_coalesced = core->jobs_coalesced;
    info.contained = core->contained;
    if (core->unseen)
        info.standbys_ready = 0;
    return info;
}

static void drop(struct health *health, struct subscriber *subscriber) {
    list_remove(&health->subscribers, &subscriber->node);
    heap_free(core_heap(health->core), subscriber);
}

static bool is_dead(const struct health *health, const struct subscriber *subscriber) {
    return actor_check(health->core->system, subscriber->address.actor, &(uint64_t){0});
}

/* Without memory, or if it does not read its mail, it is told later, of the state then. */
static bool tell(struct health *health, struct subscriber *subscriber) {
    ust_system *system = health->core->system;
    uint64_t to = subscriber->address.actor.id;
    struct envelope *notice =
        receiver_is_overloaded(system, to)
            ? NULL
            : envelope_create(system, to, UST_MSG_DEVICE, sizeof(ust_device_info));
    if (!notice)
        return false;
    *(ust_device_info *)notice->data = current(health);
    notice->tag = subscriber->address.tag;
    notice->from = health->core->device_actor.actor;
    notice->incarnation = subscriber->incarnation;
    subscriber->news = health->news;
    message_queue_append(&health->notices, &notice->header);
    return true;
}

static void publish(struct health *health) {
    ust_device_info *info = &health->info;
    ust_health now = core_health(health->core);
    if (now != info->health || info->generation != health->core->generation) {
        info->health = now;
        info->generation = health->core->generation;
        health->news++;
        health->has_untold = true;
    }
    if (!health->has_untold)
        return;
    health->has_untold = false;
    LIST_EACH (subscriber, &health->subscribers, struct subscriber, node) {
        if (is_dead(health, subscriber))
            drop(health, subscriber);
        else if (subscriber->news != health->news && !tell(health, subscriber))
            health->has_untold = true;
    }
}

void health_unlock(struct health *health) {
    publish(health);
    while (!health->posting && health->notices.first) {
        struct envelope *notice = envelope_of(message_queue_shift(&health->notices));
        health->posting = true;
        pthread_mutex_unlock(&health->lock);
        envelope_post_counted(health->core->system, notice);
        health_lock(health);
        health->posting = false;
    }
    pthread_mutex_unlock(&health->lock);
    pthread_cond_broadcast(&health->changed);
}

ust_device_info health_info(struct health *health) {
    health_lock(health);
    publish(health);
    ust_device_info info = current(health);
    health_unlock(health);
    return info;
}

ust_status health_revive(struct health *health) {
    struct core *core = health->core;
    ust_status status = UST_OK;
    health_lock(health);
    while (health->failing)
        pthread_cond_wait(&health->changed, &health->lock);
    if (core->phase > DEVICE_FAILED)
        status = UST_E_SHUTDOWN;
    else if (core->phase == DEVICE_FAILED && core->options.in_process)
        status =
            refuse(UST_E_DEVICE_FAILED, "a device whose worker is in process cannot be revived");
    else if (core->phase == DEVICE_FAILED && health->info.ready_at)
        core->phase = DEVICE_OPEN;
    health_unlock(health);
    core_wake(core);
    return status;
}

/* It drops the dead ones on its way. */
static struct subscriber *find(struct health *health, ust_address address) {
    LIST_EACH (subscriber, &health->subscribers, struct subscriber, node) {
        if (address_equal(subscriber->address, address))
            return subscriber;
        if (is_dead(health, subscriber))
            drop(health, subscriber);
    }
    return NULL;
}

/* A start hook that subscribes again after a restart replaces its old subscription. */
ust_status health_subscribe(struct health *health, ust_address address) {
    ust_system *system = health->core->system;
    ust_status status = address_check(system, address);
    if (status)
        return status;
    struct subscriber *subscriber = heap_alloc(&system->heap, sizeof *subscriber);
    if (!subscriber)
        return UST_E_NO_MEMORY;
    *subscriber = (struct subscriber){.address = address,
                                      .incarnation = incarnation_for(system, address.actor)};
    health_lock(health);
    publish(health);
    struct subscriber *old = find(health, address);
    list_append(&health->subscribers, &subscriber->node);
    bool told = tell(health, subscriber);
    if (!told || old)
        drop(health, told ? old : subscriber);
    health_unlock(health);
    if (told || (status = address_check(system, address)))
        return status;
    return UST_E_NO_MEMORY;
}

ust_status health_unsubscribe(struct health *health, ust_address address) {
    health_lock(health);
    struct subscriber *subscriber = find(health, address);
    if (subscriber)
        drop(health, subscriber);
    health_unlock(health);
    return subscriber ? UST_OK : UST_E_NOT_FOUND;
}

void health_destroy(struct health *health) {
    LIST_EACH (subscriber, &health->subscribers, struct subscriber, node)
        drop(health, subscriber);
}
