/* Guards on `host`: the worker's side of gpu/backend/host_hooks.h. */
#ifndef GPU_BACKEND_HOST_GUARD_H
#define GPU_BACKEND_HOST_GUARD_H

#include <understudy/host_kernel.h>

#include "gpu/backend/host_hooks.h"
#include "gpu/backend/host_module.h"

extern const struct host_checks host_checks;

/* Runs the kernel to its end or its verdict. It may read `given`, which holds the launch and the
 * arguments. */
void host_guard_run(const struct host_module *module, const ust_host_kernel *kernel,
                    const ust_host_launch *launch, struct span given,
                    const struct ptx_request *request);
struct ptx_fault host_guard_explain(const struct backend_kernel *kernel,
                                    struct ptx_verdict *verdict, const struct ptx_buffer *buffers,
                                    size_t buffer_count);

#endif
