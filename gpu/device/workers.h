/* The set of workers: which there are to be, and what others are told of them. */
#ifndef GPU_DEVICE_WORKERS_H
#define GPU_DEVICE_WORKERS_H

#include "gpu/device/state.h"

/* The only way in which `state` changes. */
void worker_move(struct worker *worker, enum worker_state to);

/* Notes why a live worker is to be given up, and returns that for more to be added; NULL if it is
 * not live. Only the update in device_actor.c then loses it, so no caller finds its jobs moved. */
struct loss *worker_condemn(struct device_actor *device, struct worker *worker, enum loss_kind kind,
                            const struct failure *failure);
/* LOSS_DEATH, for this reason. */
struct loss *worker_condemn_for(struct device_actor *device, struct worker *worker,
                                const char *reason);
void worker_condemn_corrupt(struct device_actor *device, struct worker *worker);
/* Condemns it if its channel shows a fault or a death. Returns whether it is still live. */
bool worker_check(struct device_actor *device, struct worker *worker);
void worker_kill(struct worker *worker);

/* The standby that is furthest along, or NULL. */
struct worker *workers_best_standby(struct device_actor *device);
bool workers_have_lost(struct device_actor *device);
/* Finds an active worker if there is none, and offers it to the ContextActor once it is ready. */
void workers_choose_active(struct device_actor *device);
void workers_refill(struct device_actor *device);

/* Hold the internal stream's lock. */
void workers_publish_gates(struct device_actor *device);
/* Hold the health lock. */
void workers_publish_info(struct device_actor *device);

/* Whether it has everything that has been made. */
bool worker_is_in_step(const struct device_actor *device, const struct worker *worker);

static inline struct resource *worker_next_in_log(const struct device_actor *device,
                                                  const struct worker *worker) {
    const struct node *followed = worker->follower.followed;
    return OWNER(followed ? followed->next : device->log.first, struct resource, replica.logged);
}

#endif
