/* The requests that start, stop and configure one child. */
#include "supervision/supervisor.h"

/* In place of a status: the child's waiters have the request. */
#define LATER UST_EXIT

static ust_status start(struct supervisor *supervisor, struct child_record *child,
                        ust_request request) {
    if (child->status.leaving)
        return UST_E_SHUTDOWN;
    if (child_state(supervisor, child) == UST_CHILD_RUNNING)
        return UST_OK;
    if (!waiters_add(supervisor, child, request, true))
        return UST_E_NO_MEMORY;
    if (child->status.stopped)
        child_start_on_request(supervisor, child);
    return LATER;
}

static ust_status stop(struct supervisor *supervisor, struct child_record *child,
                       ust_request request) {
    if (child_state(supervisor, child) == UST_CHILD_STOPPED)
        return UST_OK;
    if (!waiters_add(supervisor, child, request, false))
        return UST_E_NO_MEMORY;
    waiters_fail_start(child, UST_E_CANCELLED);
    child_keep_stopped(supervisor, child);
    return LATER;
}

static bool allows(const struct child_record *child, const ust_child_options *options) {
    return (unsigned)options->restart_policy <= UST_TEMPORARY &&
           (child->can_restart || options->restart_policy == UST_TEMPORARY) &&
           !(options->significant && options->restart_policy == UST_PERMANENT) &&
           options->shutdown_timeout >= UST_NONE && options->shutdown_timeout != UST_UNLIMITED;
}

static ust_status configure(struct supervisor *supervisor, struct child_record *child,
                            const ust_child_options *options) {
    if (!allows(child, options))
        return UST_E_INVALID;
    struct child_status *status = &child->status;
    status->policy = options->restart_policy;
    status->significant = options->significant;
    status->shutdown_timeout = option_or(
        options->shutdown_timeout, child->is_system_actor ? UST_FOREVER : DEFAULT_SHUTDOWN_TIMEOUT);
    child_recount(supervisor, child);
    return UST_OK;
}

/* The others name their child as if in options of their own. */
static bool read_payload(const ust_message *message, ust_child_options *options) {
    if (message->type != UST_CONFIGURE_CHILD) {
        if (message->size == sizeof options->child)
            options->child = *(const ust_actor *)message->data;
        return message->size == sizeof options->child;
    }
    return message->size >= sizeof(size_t) && *(const size_t *)message->data == message->size &&
           options_read(options, sizeof *options, message->data) == UST_OK;
}

static ust_status carry_out(struct supervisor *supervisor, const ust_message *message) {
    ust_system *system = supervisor->system;
    ust_child_options options = {0};
    if (message->type < UST_START_CHILD || message->type > UST_CONFIGURE_CHILD ||
        !read_payload(message, &options))
        return UST_E_INVALID;
    uint64_t word = 0;
    ust_status status = actor_check(system, options.child, &word);
    if (status)
        return status;
    struct child_record *child = child_find(supervisor, options.child.id);
    if (!child)
        return actor_is_gone(system, options.child.id) ? UST_E_DEAD : UST_E_NOT_FOUND;
    if (message->type == UST_CONFIGURE_CHILD)
        return configure(supervisor, child, &options);
    return message->type == UST_START_CHILD ? start(supervisor, child, message->request)
                                            : stop(supervisor, child, message->request);
}

void child_request(struct supervisor *supervisor, const ust_message *message) {
    ust_status status = carry_out(supervisor, message);
    if (status != LATER && message->request.system)
        ust_reply(supervisor->system, message->request, status, NULL, 0);
}
