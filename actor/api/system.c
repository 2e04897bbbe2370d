/* Creating and destroying a system. */
#include "actor/api/inbox.h"
#include "actor/lifecycle/life.h"
#include "actor/run/stepper.h"
#include "actor/run/threads.h"
#include "actor/scheduler/collect.h"
#include "base/machine.h"
#include "base/random.h"

enum { DEFAULT_SLOTS = 1 << 23, MOST_SLOTS = 1 << 30 };
/* Bytes are counted by the page, so the pages that idle in caches would fill a lower ceiling. */
enum { LOWEST_CEILING = 32 * POOL_PAGE };
/* So that under `ulimit -v` the default tables take about a tenth of the addresses. */
enum { ADDRESSES_PER_SLOT = 4096 };

void ust_log(ust_system *system, ust_log_level level, const char *format, ...) {
    if (!system || !format)
        return;
    va_list arguments;
    va_start(arguments, format);
    log_vprintf(&system->log, LOG_NOW, level, format, arguments);
    va_end(arguments);
}

static ust_status read_options(ust_system_options *options, const ust_system_options *given) {
    ust_status status = options_read(options, sizeof *options, given);
    if (status)
        return status;
    if (options->threads > UST_MAX_THREADS)
        return refuse(UST_E_LIMIT, "threads is above UST_MAX_THREADS");
    if (options->max_actors > MOST_SLOTS || options->max_tickets > MOST_SLOTS)
        return refuse(UST_E_LIMIT, "max_actors or max_tickets is above 2^30");
    if (options->max_queued_bytes && options->max_queued_bytes < LOWEST_CEILING)
        return refuse(UST_E_INVALID, "max_queued_bytes is below 1 MiB");
    if ((unsigned)options->log_level > UST_LOG_OFF)
        return refuse(UST_E_INVALID, "log_level is not a ust_log_level");
    if (options->stuck_after < 0)
        return refuse(UST_E_INVALID, "stuck_after is negative");
    if (CHECK_DURATION(options, stuck_after))
        return UST_E_INVALID;
    if (!options->allocate != !options->deallocate)
        return refuse(UST_E_INVALID, "allocate and deallocate must be given together");
    if (options->test_seed)
        options->threads = 1;
    if (!options->threads) {
        uint32_t cpus = machine_cpus();
        options->threads = MIN(cpus, UST_MAX_THREADS);
    }
    if (!options->max_queued_bytes)
        options->max_queued_bytes = machine_memory() / 2;
    uint64_t slots = MIN(machine_addresses() / ADDRESSES_PER_SLOT, DEFAULT_SLOTS);
    options->max_actors = (uint32_t)option_or(options->max_actors, (int64_t)slots);
    options->max_tickets = (uint32_t)option_or(options->max_tickets, (int64_t)slots);
    options->stuck_after = option_or(options->stuck_after, UST_SECONDS(5));
    options->log_level = (ust_log_level)option_or(options->log_level, UST_LOG_WARNING);
    return UST_OK;
}

static void init_locks(ust_system *system) {
    pthread_mutex_t *locks[] = {&system->idle.lock,   &system->names.lock, &system->links.lock,
                                &system->pinned.lock, &system->lock,       &system->trace_lock,
                                &system->walk_lock};
    for (size_t i = 0; i < COUNT_OF(locks); i++)
        pthread_mutex_init(locks[i], NULL);
    pthread_mutex_init(&system->work_trace.lock, NULL);
    pthread_mutex_init(&system->fault_trace.lock, NULL);
    for (size_t i = 0; i < SLOT_LOCKS; i++)
        pthread_mutex_init(&system->slot_locks[i].lock, NULL);
    for (size_t i = 0; i < SHARED_CACHES; i++) {
        pthread_mutex_init(&system->shared_caches[i].lock, NULL);
        pool_cache_init(&system->shared_caches[i].cache.pool, &system->pool);
    }
}

static size_t shared_parts_size(const ust_system *system) {
    return (system->options.max_actors + (size_t)1) * sizeof(struct actor_shared);
}

static size_t words_size(const ust_system *system) {
    return (system->options.max_actors + (size_t)1) * sizeof *system->words;
}

static ust_status start(ust_system *system) {
    system->id = random_identity(system);
    pool_init(&system->pool, &system->heap, system->options.max_queued_bytes);
    log_init(&system->log, &system->options, &system->heap);
    init_locks(system);
    reactor_init(&system->reactor);
    system->shared_parts = pages_reserve(shared_parts_size(system));
    system->words = pages_reserve(words_size(system));
    if (!system->shared_parts || !system->words ||
        !table_init(&system->actors, system->options.max_actors, sizeof(struct actor)) ||
        !table_init(&system->tickets, system->options.max_tickets, sizeof(struct ticket)))
        return refuse(UST_E_NO_MEMORY, "no address space for max_actors and max_tickets");
    return threads_start(system);
}

/* Messages that raced with the end of the threads lie in homes that nobody holds. */
static void discard_mail(struct scheduler_thread *thread) {
    ust_system *system = thread->system;
    struct home *home = &thread->home;
    do {
        collect(system, home, &thread->cache.pool, READ_ALL);
        for (uint32_t index; (index = run_queue_take_woken(&home->queue)) ||
                             (index = run_queue_take_spawned(&home->queue, STACK_OLDEST));) {
            struct message_queue mail = mailbox_take_all(&actor_at(system, index)->mailbox);
            message_queue_prepend_all(&home->dead, &mail);
        }
        for (struct message *message; (message = message_queue_shift(&home->dead));)
            dead_letter(system, message);
    } while (home_has_mail(home));
}

static void flush_thread(struct scheduler_thread *thread) {
    cache_flush(thread->system, &thread->cache);
}

static void destroy_cache(ust_system *system, struct pool_cache *cache) {
    if (!pool_cache_destroy(cache))
        ust_log(system, UST_LOG_ERROR, "a message has leaked");
}

static void free_thread(struct scheduler_thread *thread) {
    destroy_cache(thread->system, &thread->cache.pool);
    thread_free(thread);
}

static void free_system(ust_system *system) {
    inbox_close_all(system);
    system_each_thread(system, discard_mail);
    LIST_EACH (attachment, &system->attachments, struct attachment, node)
        attachment->destroy(attachment);
    LIST_EACH (attachment, &system->abandoned, struct attachment, node)
        attachment->destroy(attachment);

    log_stop(&system->log); /* an attachment may have logged */
    trace_clear_all(system);
    system_each_thread(system, flush_thread);
    for (size_t i = 0; i < SHARED_CACHES; i++)
        cache_flush(system, &system->shared_caches[i].cache);
    for (size_t i = 0; i < SHARED_CACHES; i++)
        destroy_cache(system, &system->shared_caches[i].cache.pool);
    system_each_thread(system, free_thread);

    struct heap heap = system->heap;
    reactor_destroy(system);
    stepper_destroy(system);
    hash_destroy(&system->names.table, &heap);
    hash_destroy(&system->links.table, &heap);
    table_destroy(&system->actors);
    table_destroy(&system->tickets);
    pages_release(system->shared_parts, shared_parts_size(system));
    pages_release((void *)system->words, words_size(system));
    heap_free(&heap, system->threads);
    heap_free(&heap, system);
}

ust_status ust_system_create(const ust_system_options *options, ust_system **system) {
    if (!system)
        return refuse(UST_E_INVALID, "the result is NULL");
    ust_system_options read;
    ust_status status = read_options(&read, options);
    if (status)
        return status;
    struct heap heap = {read.allocate, read.deallocate, read.context};
    ust_system *created = heap_zalloc_aligned(&heap, sizeof *created);
    if (!created)
        return UST_E_NO_MEMORY;
    created->options = read;
    created->heap = heap;
    status = start(created);
    if (status) {
        threads_stop(created);
        free_system(created);
        return status;
    }
    *system = created;
    return UST_OK;
}

ust_status ust_system_destroy(ust_system *system) {
    if (!system)
        return UST_OK;
    ust_status status = ust_system_shutdown(system, UST_SECONDS(5));
    if (status == UST_E_TIMEOUT)
        status = ust_system_shutdown(system, UST_FOREVER);
    if (!status)
        free_system(system);
    return status;
}
