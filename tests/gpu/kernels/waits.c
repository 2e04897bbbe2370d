/* Native operations that wait, and keep a record as the kernel `play` does. They queue nothing, and
 * a host buffer has one address for the card and the worker, so they serve on either backend. */
#include <stdlib.h>
#include <unistd.h>

#include <understudy/native.h>

#include "kernels.h"

UST_NATIVE_MODULE(NULL, NULL, NULL);

static int act(ust_native_call *call) {
    enum { NAP = 200 /* microseconds */ };
    struct record *own = UST_NATIVE_ARG(struct record *, 0);
    struct part role = UST_NATIVE_ARG(struct part, 1);
    uint32_t execution = __atomic_add_fetch(&own->begun, 1, __ATOMIC_SEQ_CST);
    for (int64_t naps = 0; execution <= role.hold && !own->gave_up &&
                           !__atomic_load_n(&own->released, __ATOMIC_SEQ_CST);
         usleep(NAP))
        own->gave_up = ++naps * NAP * 1000 > LONGEST_HOST_HOLD;
    if (role.deed != BEHAVE)
        abort();
    __atomic_add_fetch(&own->ended, 1, __ATOMIC_SEQ_CST);
    return (int)role.digit;
}

UST_NATIVE_BLOCKING_OPERATION(wait_aside, sizeof(void *), sizeof(struct part)) {
    return act(call);
}

UST_NATIVE_OPERATION(wait_in_the_way, sizeof(void *), sizeof(struct part)) {
    return act(call);
}
