/* Caches of memory and slots: giving them back, and lending one to a thread that has none. */
#include "actor/core/system.h"
#include "base/thread.h"

struct thread_cache *shared_cache_enter(ust_system *system) {
    size_t own = thread_spread() % SHARED_CACHES;
    for (size_t i = 0; i < SHARED_CACHES; i++) {
        struct shared_cache *shared = &system->shared_caches[(own + i) % SHARED_CACHES];
        if (pthread_mutex_trylock(&shared->lock) == 0)
            return &shared->cache;
    }
    pthread_mutex_lock(&system->shared_caches[own].lock);
    return &system->shared_caches[own].cache;
}

void cache_flush(ust_system *system, struct thread_cache *cache) {
    pool_cache_flush(&cache->pool);
    for (; cache->spare_count; cache->spare_count--) {
        struct message *spare = cache->spare_envelopes;
        cache->spare_envelopes = link_next(&spare->link);
        heap_free(&system->heap, spare);
    }
    table_spill(&system->actors, &cache->actors, 0);
    table_spill(&system->tickets, &cache->tickets, 0);
}
