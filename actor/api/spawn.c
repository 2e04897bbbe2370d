/* Spawning acquires all that can fail first. Then it pushes MSG_START, and the actor exists. */
#include "actor/api/spawn.h"

#include <string.h>

#include "actor/core/registry.h"
#include "actor/lifecycle/child.h"
#include "actor/lifecycle/deferral.h"
#include "actor/lifecycle/life.h"
#include "actor/run/threads.h"
#include "actor/scheduler/pinned.h"

static ust_status check_supervisor(const ust_system *system, ust_actor supervisor, unsigned roles) {
    uint64_t word = 0;
    ust_status status = actor_check(system, supervisor, &word);
    if (status)
        return refuse(status, "supervisor has ended, or is of another system");
    if (!(word & ACTOR_SUPERVISOR) && !(word & roles & ACTOR_SYSTEM))
        return refuse(UST_E_INVALID, "supervisor names an actor that is not a supervisor");
    return UST_OK;
}

static NOINLINE ust_status check_stopping(const ust_actor_options *options) {
    if (options->drain_timeout < UST_NONE)
        return refuse(UST_E_INVALID, "drain_timeout is negative");
    if ((options->stopped || options->significant) && !options->supervisor.system)
        return refuse(UST_E_INVALID, "stopped and significant are for a supervisor's children");
    if (options->significant && options->restart_policy == UST_PERMANENT)
        return refuse(UST_E_INVALID, "a permanent child cannot be significant");
    return CHECK_DURATION(options, drain_timeout);
}

static ust_status check(const ust_system *system, const ust_actor_options *options,
                        unsigned roles) {
    if (!options->receive)
        return refuse(UST_E_INVALID, "receive is NULL");
    if (options->state_size > UST_MAX_COPY)
        return refuse(UST_E_LIMIT, "state_size is above UST_MAX_COPY");
    if ((unsigned)options->restart_policy > UST_TEMPORARY)
        return refuse(UST_E_INVALID, "restart_policy is not a ust_restart");
    if (options->shutdown_timeout < UST_NONE)
        return refuse(UST_E_INVALID, "shutdown_timeout is negative");
    if (CHECK_DURATION(options, shutdown_timeout))
        return UST_E_INVALID;
    if (UNLIKELY(options->drain_timeout | options->stopped | options->significant) &&
        check_stopping(options))
        return UST_E_INVALID;
    if (options->pinned && options->pinned_with.system)
        return refuse(UST_E_INVALID, "pinned and pinned_with exclude each other");
    if (options->pinned && roles & ACTOR_SYSTEM && system->stepper)
        return refuse(UST_E_INVALID, "a system with a test_seed cannot have devices");
    if ((options->link || options->monitor) && !thread_in_actor(system))
        return refuse(UST_E_NOT_IN_ACTOR, "link and monitor are for spawns from a handler");
    ust_status status = options->name ? registry_check_name(options->name) : UST_OK;
    if (!status && options->supervisor.system)
        status = check_supervisor(system, options->supervisor, roles);
    return status;
}

static void copy_state(void *into, const ust_actor_options *options) {
    if (options->state)
        memcpy(into, options->state, options->state_size);
    else
        memset(into, 0, options->state_size);
}

static struct actor_private *create_record(ust_system *system, const ust_actor_options *options,
                                           unsigned roles) {
    size_t state_size = options->restart_policy == UST_TEMPORARY ? 0 : options->state_size;
    struct child_record *record = heap_alloc(&system->heap, sizeof *record + state_size);
    if (!record)
        return NULL;
    *record =
        (struct child_record){.parent = options->supervisor.id,
                              .receive = options->receive,
                              .start = options->start,
                              .restart = options->restart,
                              .stop = options->stop,
                              .state_size = state_size,
                              .can_restart = options->restart_policy != UST_TEMPORARY,
                              .is_system_actor = roles & ACTOR_SYSTEM,
                              .is_supervisor = roles & ACTOR_SUPERVISOR,
                              .reason = UST_E_SHUTDOWN,
                              .priv = {.record = record},
                              .status = {.shutdown_timeout = option_or(options->shutdown_timeout,
                                                                       DEFAULT_SHUTDOWN_TIMEOUT),
                                         .policy = options->restart_policy,
                                         .stopped = options->stopped,
                                         .significant = options->significant}};
    if (state_size)
        copy_state(record->initial_state, options);
    return &record->priv;
}

static ust_status allocate(ust_system *system, const ust_actor_options *options, unsigned roles,
                           struct start_arguments *arguments) {
    if (options->state_size) {
        if (!(arguments->state = heap_alloc(&system->heap, options->state_size)))
            return UST_E_NO_MEMORY;
        copy_state(arguments->state, options);
    }
    if (!options->supervisor.system && !options->release && options->drain_timeout <= 0)
        return UST_OK;
    arguments->priv = options->supervisor.system
                          ? create_record(system, options, roles)
                          : heap_zalloc(&system->heap, sizeof *arguments->priv);
    if (!arguments->priv)
        return UST_E_NO_MEMORY;
    arguments->priv->release = options->release;
    if (options->drain_timeout > 0) {
        struct deferral *deferral = heap_zalloc(&system->heap, sizeof *deferral);
        if (!(arguments->priv->deferral = deferral))
            return UST_E_NO_MEMORY;
        deferral->drain_timeout = options->drain_timeout;
    }
    return UST_OK;
}

static void free_arguments(ust_system *system, const ust_actor_options *options,
                           struct start_arguments *arguments) {
    if (options->state_size)
        heap_free(&system->heap, arguments->state);
    if (arguments->priv && arguments->priv->deferral)
        heap_free(&system->heap, arguments->priv->deferral);
    if (arguments->priv)
        heap_free(&system->heap,
                  arguments->priv->record ? (void *)arguments->priv->record : arguments->priv);
}

/* Writes what senders and watchers must see as soon as they have the handle. */
static ust_status describe(ust_system *system, const ust_actor_options *options, unsigned roles,
                           uint64_t id, struct child_record *record) {
    uint32_t home = route_home_of_spawn(system);
    ust_status status = UST_OK;
    if (options->pinned && !system->stepper)
        status = pinned_thread_start(system, &home);
    else if (options->pinned_with.system && !system->stepper)
        status = pinned_join(system, options->pinned_with, &home);
    struct actor_shared *shared = shared_at(system, id);
    uint32_t flags = roles | home << ACTOR_HOME_SHIFT | (options->trap_exits ? ACTOR_TRAPS : 0) |
                     (options->name ? ACTOR_NAMED : 0) |
                     (options->drain_timeout > 0 ? ACTOR_DEFERS : 0);
    if (options->capacity || system->options.count_mail || roles & ACTOR_COUNTS_CURRENT) {
        flags |= ACTOR_BOUNDED;
        atomic_store_explicit(&shared->depth, id & WORD_GENERATION, memory_order_relaxed);
        atomic_store(&shared->capacity, options->capacity ? options->capacity : CAPACITY_UNLIMITED);
    }
    if (record) {
        flags |= ACTOR_SUPERVISED;
        record->id = id;
        atomic_store(&shared->parent, record->parent);
        /* A snapshot that sees these must see that the slot's last owner is gone. */
        atomic_store_explicit(&shared->restarts, 0, memory_order_release);
        atomic_store_explicit(&shared->last_failure, UST_OK, memory_order_release);
        atomic_store_explicit(&shared->down, record->is_supervisor, memory_order_release);
        atomic_store(&shared->record, record);
    }
    /* Releases all that to actor_word. */
    atomic_store_explicit(word_at(system, id), id_make(id_generation(id), flags),
                          memory_order_release);
    return status;
}

/* A lookup must not find the name before MSG_START and MSG_ADOPT are in their mailboxes, so the
 * registry stays locked across the pushes. */
static ust_status publish(ust_system *system, const char *name, uint64_t id, struct message *start,
                          struct child_record *record, ust_actor *handle) {
    ust_status status = UST_OK;
    if (name) {
        pthread_mutex_lock(&system->names.lock);
        status = registry_insert(system, name, id);
    }
    if (!status) {
        if (handle)
            *handle = actor_handle(system, id);
        start->to = id;
        route_start(system, start);
        if (record) {
            envelope_embed(&record->report_message, MSG_ADOPT, record);
            message_post(system, record->parent, &record->report_message.header);
        }
        if (name || record) /* a plain spawn is too cheap to pay for this */
            actor_mark(system, id, ACTOR_LISTED);
    }
    if (name)
        pthread_mutex_unlock(&system->names.lock);
    return status;
}

static ust_status place_in_slot(ust_system *system, const ust_actor_options *options,
                                unsigned roles, struct message *start, struct child_record *record,
                                ust_actor *handle) {
    uint64_t id = 0;
    ust_status status = actor_reserve(system, &id);
    if (status)
        return status;
    ust_actor self = actor_handle(system, id);
    ust_ticket monitor = {0};
    status = describe(system, options, roles, id, record);
    if (!status && options->monitor)
        status = ust_monitor(system, self, 0, &monitor);
    if (!status && options->link)
        status = ust_link(system, self);
    if (!status)
        status = publish(system, options->name, id, start, record, handle);
    if (status) {
        if (monitor.system)
            ust_cancel(system, monitor);
        if (options->link)
            ust_unlink(system, self);
        actor_vacate(system, id, status);
        actor_give_slot(system, actor_at(system, id));
    }
    return status;
}

static ust_status spawn(ust_system *system, const ust_actor_options *options, unsigned roles,
                        ust_actor *handle) {
    if (system_phase(system) != PHASE_OPEN)
        return UST_E_SHUTDOWN;
    ust_status status = check(system, options, roles);
    if (status)
        return status;
    struct start_arguments arguments = {.receive = options->receive,
                                        .start = options->start,
                                        .stop = options->stop,
                                        .state = (void *)options->state};
    struct message *start = NULL;
    unsigned flags = MESSAGE_CONTROL | (options->state_size ? MESSAGE_OWNS_STATE : 0);
    status = allocate(system, options, roles, &arguments);
    if (!status)
        status = message_create(system, MSG_START, flags, sizeof arguments, POOL_UNLIMITED, &start);
    if (!status) {
        memcpy(start + 1, &arguments, sizeof arguments);
        status = place_in_slot(system, options, roles, start,
                               arguments.priv ? arguments.priv->record : NULL, handle);
    }
    if (status) {
        if (start)
            message_free(system, start);
        free_arguments(system, options, &arguments);
    }
    return status;
}

ust_status actor_spawn(ust_system *system, const ust_actor_options *options, unsigned roles,
                       ust_actor *actor) {
    if (!system)
        return refuse_null_system();
    /* A shutdown waits for busy threads. For other threads it waits for this count. */
    bool plain = !thread_of(system);
    if (plain)
        atomic_fetch_add(&system->plain_spawns, 1);
    ust_status status = spawn(system, options, roles, actor);
    if (plain)
        atomic_fetch_sub(&system->plain_spawns, 1);
    return status;
}

ust_status ust_spawn(ust_system *system, const ust_actor_options *options, ust_actor *actor) {
    if (LIKELY(options && options->struct_size == sizeof *options))
        return actor_spawn(system, options, 0, actor);
    enum { FIRST_SIZE = offsetof(ust_actor_options, drain_timeout) };
    ust_actor_options read;
    ust_status status = UST_OK;
    if (options && options->struct_size == FIRST_SIZE) { /* a copy of known size is far faster */
        memcpy(&read, options, FIRST_SIZE);
        memset((char *)&read + FIRST_SIZE, 0, sizeof read - FIRST_SIZE);
    } else {
        status = options_read(&read, sizeof read, options);
    }
    return status ? status : actor_spawn(system, &read, 0, actor);
}
