/* What the compiler's process makes of a module that is to be guarded, for every worker to load. */
#ifndef GPU_WORKER_BUNDLE_H
#define GPU_WORKER_BUNDLE_H

#include "gpu/ipc/protocol.h"

enum form { FORM_PLAIN, FORM_GUARDED, FORMS };

/* The forms follow, in that order. A size of 0 means that there is none. */
struct bundle {
    uint64_t sizes[FORMS];
    char why[PTX_REASON_SIZE]; /* there is no guarded one */
};

/* As a backend's `compile`. */
void bundle_make(const struct backend_ops *ops, struct compilation compilation, unsigned guarding);
/* A descriptor of one form, as `module_load` takes it; or -1. */
int bundle_open(int fd, const struct bundle *bundle, enum form form);

#endif
