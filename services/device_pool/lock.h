/* The pool's lock, and what is put off until it is released. */
#ifndef SERVICES_DEVICE_POOL_LOCK_H
#define SERVICES_DEVICE_POOL_LOCK_H

#include "services/device_pool/pool.h"

/* Part of something that has left the tables. */
struct freed {
    struct node node;
    void (*destroy)(const ust_device_pool *pool, struct freed *freed);
};

static inline void pool_lock(ust_device_pool *pool) {
    pthread_mutex_lock(&pool->lock);
}

/* Then destroys what was freed, posts the completions, and wakes whoever has something to do. */
void pool_unlock(ust_device_pool *pool);

#endif
