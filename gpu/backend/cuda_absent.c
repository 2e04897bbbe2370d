/* The `cuda` backend of a build without the CUDA toolkit. It never opens. */
#include <stdio.h>

#include "gpu/backend/backend.h"

static struct backend_error explain(const struct backend *backend, int error) {
    (void)backend;
    (void)error;
    return (struct backend_error){.status = UST_E_NO_DEVICE, .name = "CUDA_ERROR_NO_DEVICE"};
}

static int open_absent(struct backend **backend, uint32_t ordinal, struct backend_facts *facts,
                       char *detail) {
    enum { CUDA_ERROR_NO_DEVICE = 100 };
    (void)ordinal;
    (void)facts;
    *backend = NULL;
    snprintf(detail, DETAIL_SIZE, "Understudy was built without the CUDA toolkit");
    return CUDA_ERROR_NO_DEVICE;
}

const struct backend_ops cuda_backend = {
    .kind = UST_BACKEND_CUDA, .explain = explain, .open = open_absent};
