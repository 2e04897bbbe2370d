/* The public calls on supervisors. */
#include "actor/api/send.h"
#include "actor/api/spawn.h"
#include "supervision/supervisor.h"

ust_status supervisor_spawn(ust_system *system, const ust_supervisor_options *options, bool quiet,
                            ust_actor *handle) {
    struct settings *settings = NULL;
    ust_status status = settings_create(system, options, &settings);
    if (status)
        return status;
    struct supervisor *supervisor = heap_alloc(&system->heap, sizeof *supervisor);
    if (!supervisor) {
        settings_free(settings);
        return UST_E_NO_MEMORY;
    }
    *supervisor =
        (struct supervisor){.system = system,
                            .settings = settings,
                            .is_quiet = quiet,
                            .phase = options->supervisor.system ? SUPERVISOR_DOWN : SUPERVISOR_UP,
                            .reason = UST_E_SHUTDOWN};
    ust_actor_options actor = UST_INIT(
        ust_actor_options, .receive = supervisor_receive, .state = supervisor,
        .release = supervisor_release, .name = options->name, .supervisor = options->supervisor,
        .restart_policy = options->restart_policy,
        .shutdown_timeout = options->shutdown_timeout ? options->shutdown_timeout : UST_FOREVER,
        .stopped = options->stopped, .significant = options->significant);
    status = actor_spawn(system, &actor, ACTOR_SYSTEM | ACTOR_SUPERVISOR, handle);
    if (status)
        supervisor_release(supervisor);
    return status;
}

ust_status ust_supervisor_spawn(ust_system *system, const ust_supervisor_options *options,
                                ust_actor *supervisor) {
    ust_supervisor_options read;
    ust_status status = system ? options_read(&read, sizeof read, options) : refuse_null_system();
    return status ? status : supervisor_spawn(system, &read, false, supervisor);
}

static ust_status check_supervisor(const ust_system *system, ust_actor supervisor) {
    uint64_t word = 0;
    ust_status status = actor_check(system, supervisor, &word);
    if (!status && !(word & ACTOR_SUPERVISOR))
        status = refuse(UST_E_INVALID, "supervisor names an actor that is not a supervisor");
    return status;
}

ust_status ust_supervisor_configure(ust_system *system, ust_actor supervisor,
                                    const ust_supervisor_options *options) {
    ust_supervisor_options read;
    struct settings *settings = NULL;
    struct message *message = NULL;
    ust_status status = check_supervisor(system, supervisor);
    if (!status)
        status = options_read(&read, sizeof read, options);
    if (!status)
        status = settings_create(system, &read, &settings);
    if (status)
        return status;
    status = message_create(system, MSG_CONFIGURE, MESSAGE_ENVELOPE | MESSAGE_CONTROL, 0,
                            POOL_UNLIMITED, &message);
    if (!status && (status = payload_move(system, message, settings, 0, settings_free)))
        message_free(system, message);
    if (status)
        settings_free(settings);
    else
        message_post(system, supervisor.id, message);
    return status;
}

ust_status ust_supervisor_remove(ust_system *system, ust_actor supervisor, ust_actor child) {
    uint64_t word = 0;
    ust_status status = check_supervisor(system, supervisor);
    if (!status)
        status = actor_check(system, child, &word);
    if (status)
        return status;
    if (!(word & ACTOR_SUPERVISED) ||
        atomic_load(&shared_at(system, child.id)->parent) != supervisor.id)
        return refuse(UST_E_NOT_FOUND, "the actor is not a child of this supervisor");
    return control_post(system, supervisor.id, MSG_REMOVE, child.id, UST_OK);
}
