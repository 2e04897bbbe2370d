/* What the parts of the mock driver share. */
#ifndef GPU_MOCK_DRIVER_H
#define GPU_MOCK_DRIVER_H

#include <errno.h>

#include "gpu/backend/cuda_driver.h"
#include "gpu/backend/host_context.h"
#include "gpu/mock/card.h"

struct CUfunc_st {
    struct backend_kernel kernel;
    char symbol[128];
    bool loaded, is_nothing;
    bool is_guarded, lacks_registers; /* a guarded one has a last parameter, which it ignores */
};

static const struct backend_ops *const ops = &host_backend;

#pragma GCC visibility push(hidden)
extern struct backend *host;
extern struct mock_card *card;
extern int lines_held;
extern const struct driver launch_functions;
#pragma GCC visibility pop

#define STREAM ((struct backend_stream *)stream)
#define IS(name) .name = (name)

/* The host backend hands back the card's errors as its fault. */
static inline CUresult result_of(int raw) {
    return raw == ENOMEM ? CUDA_ERROR_OUT_OF_MEMORY : (CUresult)raw;
}

#endif
