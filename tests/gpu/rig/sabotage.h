/* What a test shares with its failing workers, which are real ones but for the calls named here. */
#ifndef GPU_RIG_SABOTAGE_H
#define GPU_RIG_SABOTAGE_H

#include <stdatomic.h>
#include <stdint.h>

/* Names the file that holds the struct. */
#define SABOTAGE_VARIABLE "UNDERSTUDY_TEST_SABOTAGE"

enum { SABOTAGE_ERROR = 1 }; /* EPERM, and CUDA_ERROR_INVALID_VALUE */

/* Every operation of a backend that can fail. */
enum call {
    CALL_OPEN,
    CALL_MAKE_CONTEXT,
    CALL_STREAM_CREATE,
    CALL_QUERY,
    CALL_SYNCHRONIZE,
    CALL_LAUNCH,
    CALL_COPY,
    CALL_ZERO,
    CALL_WRITE_COUNTER,
    CALL_ALLOC,
    CALL_FREE,
    CALL_MODULE_LOAD,
    CALL_KERNEL_FIND,
    CALL_PIN,
    CALL_ARENA_RESERVE,
    CALL_SLAB_CREATE,
    CALL_SLAB_MAP,
    CALL_SLAB_PROTECT,
    CALL_EVENT_CREATE,
    CALL_EVENT_RECORD,
    CALL_EVENT_QUERY,
    CALL_EVENT_AWAIT,
    CALL_EVENT_ELAPSED,
    CALL_HOST_FUNCTION,
    CALL_GRAPH_CREATE,
    CALL_GRAPH_SET,
    CALL_GRAPH_LAUNCH,
    CALLS
};

/* The workers count `made`, all together, and the test writes the rest. */
struct sabotage {
    _Atomic uint32_t made;
    _Atomic uint32_t fails_at;  /* counted from 1; 0 for none; or EVERY_CALL */
    _Atomic int error;          /* if not SABOTAGE_ERROR */
    _Atomic uint32_t kills;     /* the worker dies there instead */
    _Atomic uint32_t stalls;    /* each call waits until this is cleared */
    _Atomic uint32_t withholds; /* no event is reached, or no kernel that is found has its guards */
};
#define EVERY_CALL UINT32_MAX

/* Returns one for each call. Before any system starts, since it sets the environment. */
struct sabotage *sabotage_begin(void);
void sabotage_end(void);
#define FAILING_WORKER .worker_path = path_beside("failing-worker")

#endif
