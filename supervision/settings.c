/* Reading a supervisor's options. */
#include "supervision/settings.h"

#include "base/compiler.h"
#include "base/random.h"
#include "base/status.h"

static ust_status check(const ust_supervisor_options *options) {
    if ((unsigned)options->strategy > UST_REST_FOR_ONE)
        return refuse(UST_E_INVALID, "strategy is not a ust_strategy");
    if (options->parallel_stop && options->strategy != UST_ONE_FOR_ONE)
        return refuse(UST_E_INVALID, "parallel_stop is for UST_ONE_FOR_ONE");
    if ((unsigned)options->auto_shutdown > UST_AUTO_SHUTDOWN_ALL)
        return refuse(UST_E_INVALID, "auto_shutdown is not a ust_auto_shutdown");
    if (options->max_restarts < UST_NONE)
        return refuse(UST_E_INVALID, "max_restarts is negative");
    if (options->max_restarts > UST_MAX_RESTARTS && options->max_restarts != UST_UNLIMITED)
        return refuse(UST_E_LIMIT, "max_restarts is above UST_MAX_RESTARTS");
    if (options->period < 0)
        return refuse(UST_E_INVALID, "period is negative");
    if (options->backoff < UST_NONE || options->max_backoff < 0)
        return refuse(UST_E_INVALID, "backoff or max_backoff is negative");
    if (options->burst_window < UST_NONE)
        return refuse(UST_E_INVALID, "burst_window is negative");
    if (CHECK_DURATION(options, burst_window) || CHECK_DURATION(options, period) ||
        CHECK_DURATION(options, backoff) || CHECK_DURATION(options, max_backoff))
        return UST_E_INVALID;
    if (options->max_backoff && options->backoff > options->max_backoff)
        return refuse(UST_E_INVALID, "backoff is above max_backoff");
    return UST_OK;
}

ust_status settings_create(ust_system *system, const ust_supervisor_options *options,
                           struct settings **settings) {
    ust_status status = check(options);
    if (status)
        return status;
    const struct heap *heap = &system->heap;
    int32_t max_restarts = (int32_t)option_or(options->max_restarts, 3);
    struct settings *made = *settings =
        heap_alloc(heap, sizeof *made + budget_history(max_restarts) * sizeof(ust_duration));
    if (!made)
        return UST_E_NO_MEMORY;
    *made = (struct settings){
        .heap = heap,
        .strategy = options->strategy,
        .auto_shutdown = options->auto_shutdown,
        .parallel_stop = options->parallel_stop,
        .stop_failed_first = options->stop_failed_first,
        .decide = options->decide,
        .context = options->context,
        .budget = {.max_restarts = max_restarts,
                   .period = option_or(options->period, UST_SECONDS(60)),
                   .backoff = option_or(options->backoff, 0),
                   .max_backoff =
                       option_or(options->max_backoff, MAX(options->backoff, UST_SECONDS(30))),
                   .burst_window = option_or(options->burst_window, 0),
                   .random = system->stepper ? atomic_fetch_add(&system->stepper->jitter, 1)
                                             : random_identity(made),
                   .times = (ust_duration *)(made + 1)}};
    return UST_OK;
}

void settings_free(void *settings) {
    heap_free(((struct settings *)settings)->heap, settings);
}
