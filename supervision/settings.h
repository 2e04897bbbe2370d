/* What a supervisor's options say about its children, with the history that its budget needs. */
#ifndef SUPERVISION_SETTINGS_H
#define SUPERVISION_SETTINGS_H

#include <understudy/supervisor.h>

#include "actor/core/system.h"
#include "supervision/budget.h"

struct settings {
    const struct heap *heap;
    ust_strategy strategy;
    ust_auto_shutdown auto_shutdown;
    bool parallel_stop, stop_failed_first;
    ust_verdict (*decide)(void *context, ust_actor child, ust_status reason);
    void *context;
    struct budget budget;
};

/* Checks the options, and fills in their defaults. */
ust_status settings_create(ust_system *system, const ust_supervisor_options *options,
                           struct settings **settings);
void settings_free(void *settings);

#endif
