/* Native operations: your own host code, which runs in the worker and queues work on a stream. This
 * is the way to cuBLAS, cuFFT, cuDNN, TensorRT and launches with <<<>>>. Build a shared object,
 * which needs no library of ours, and give its bytes to ust_module_load; then ust_kernel_find finds
 * an operation, and UST_CALL is a step that calls it.
 *
 *     static int set_up(ust_native_call *call) {
 *         return cublasCreate((cublasHandle_t *)&call->state);
 *     }
 *     UST_NATIVE_MODULE(set_up, NULL, NULL);
 *
 *     UST_NATIVE_OPERATION(scale, sizeof(float *), sizeof(int), sizeof(float)) {
 *         cublasSetStream(call->state, call->stream);
 *         return cublasSscal(call->state, UST_NATIVE_ARG(int, 1), &UST_NATIVE_ARG(float, 2),
 *                            UST_NATIVE_ARG(float *, 0), 1);
 *     }
 *
 * All of it runs on the worker's one thread, with the device's primary context current. No other
 * job is queued meanwhile, so queue the work and return, or see UST_NATIVE_BLOCKING_OPERATION. Use
 * no stream but the one given, and leave no work on another. A crash or an exit is a fault of the
 * device, and an endless loop a missed deadline. */
#ifndef UNDERSTUDY_NATIVE_H
#define UNDERSTUDY_NATIVE_H

#include "job.h"

typedef struct ust_native_call {
    size_t struct_size;
    ust_backend backend;
    /* A CUstream, which is a cudaStream_t. On `host` it is NULL: the stream's earlier work has
     * finished, and the code does its own at once. */
    void *stream;
    void *state;       /* the module's in this worker, as `set_up` left it */
    void *const *args; /* of an operation: a pointer to each one's value, aligned for its type */
    char *why;         /* for words on a failure */
    size_t why_size;
} ust_native_call;

/* Returns 0, or a code of your own: the request then fails with UST_E_OPERATION, and with that code
 * as its `driver_error`. */
typedef int (*ust_native_fn)(ust_native_call *call);

/* Each may be NULL. */
typedef struct ust_native_hooks {
    size_t struct_size;
    ust_native_fn set_up; /* once in each worker, standbys included */
    /* Does once whatever is slow the first time. It runs after `set_up`, and again for each stream
     * of an idle standby whenever streams or modules have been added. If such a repeat ends the
     * standby, that is logged, and no hook is repeated until a module is freed. */
    ust_native_fn warm_up;
    /* When the module is freed, or its warm-up fails. A worker that is lost is just killed. */
    ust_native_fn tear_down;
} ust_native_hooks;

/* What the worker looks up, as the symbol ust_native_operation_NAME. */
typedef struct ust_native_operation {
    size_t struct_size;
    ust_native_fn run;
    uint32_t sizes[UST_MAX_ARGS]; /* of the parameters, up to the first 0 */
    uint64_t blocks;              /* a flag */
} ust_native_operation;

/* Once in the shared object. */
#define UST_NATIVE_MODULE(set_up, warm_up, tear_down)                                            \
    UST_API const ust_native_hooks ust_native_module_entry;                                      \
    const ust_native_hooks ust_native_module_entry = {sizeof(ust_native_hooks), set_up, warm_up, \
                                                      tear_down}

/* For the two below, not for programs. */
#define UST_NATIVE_DEFINE(call_name, entry_name, blocks, ...)            \
    static int call_name(ust_native_call *call);                         \
    UST_API const ust_native_operation entry_name;                       \
    const ust_native_operation entry_name = {                            \
        sizeof(ust_native_operation), call_name, {__VA_ARGS__}, blocks}; \
    static int call_name(ust_native_call *call __attribute__((unused)))

/* One with no parameters is declared with a single size of 0. */
#define UST_NATIVE_OPERATION(name, ...) \
    UST_NATIVE_DEFINE(ust_call_##name, ust_native_operation_##name, 0, __VA_ARGS__)

/* One that may wait, and holds up only its own stream. It is called on a thread of that stream,
 * once the stream's earlier work has finished. So it runs beside other operations and hooks, its
 * own module's too, and must guard what it shares with them. */
#define UST_NATIVE_BLOCKING_OPERATION(name, ...) \
    UST_NATIVE_DEFINE(ust_call_##name, ust_native_operation_##name, 1, __VA_ARGS__)

#define UST_NATIVE_ARG(type, index) (*(__typeof__(type) const *)call->args[index])

#endif
