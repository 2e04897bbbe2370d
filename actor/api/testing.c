/* The calls that step a test system, and the clock, which such a system replaces. */
#include <understudy/testing.h>

#include "actor/run/stepper.h"

ust_duration ust_now(void) {
    return this_thread ? system_now(this_thread->system) : clock_now();
}

ust_duration ust_test_now(const ust_system *system) {
    return system ? system_now(system) : clock_now();
}

static ust_status check(const ust_system *system, ust_duration span) {
    ust_status status = check_blocking(system, span);
    if (!status && !system->stepper)
        return refuse(UST_E_INVALID, "the system has no test_seed");
    return status;
}

ust_status ust_test_step(ust_system *system) {
    ust_status status = check(system, 0);
    if (!status && !stepper_step(system))
        return refuse(UST_E_NOT_FOUND, "no actor has mail");
    return status;
}

ust_status ust_test_run(ust_system *system, ust_duration span) {
    ust_status status = check(system, span);
    if (status)
        return status;
    for (ust_duration deadline = system_deadline(system, span); stepper_advance(system, deadline);)
        continue;
    return UST_OK;
}
