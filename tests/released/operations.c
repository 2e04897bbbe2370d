/* A native module, built with the headers of release 0.1.0. */
#include <stdio.h>

#include <understudy/native.h>

static int set_up(ust_native_call *call) {
    static uint32_t base = 1000;
    call->state = &base;
    return call->backend != UST_BACKEND_HOST;
}

UST_NATIVE_MODULE(set_up, NULL, NULL);

UST_NATIVE_OPERATION(add_base, sizeof(uint32_t *), sizeof(uint32_t)) {
    *UST_NATIVE_ARG(uint32_t *, 0) = *(const uint32_t *)call->state + UST_NATIVE_ARG(uint32_t, 1);
    return 0;
}

UST_NATIVE_OPERATION(refuse, 0) {
    snprintf(call->why, call->why_size, "not today");
    return 17;
}
