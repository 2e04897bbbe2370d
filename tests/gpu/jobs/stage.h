/* The module of kinds.h, and a buffer of words for it. */
#ifndef GPU_JOBS_STAGE_H
#define GPU_JOBS_STAGE_H

#include "gpu/kernels/kinds.h"
#include "gpu/rig/offence.h"

enum { WORDS = 1024 };

extern ust_module kinds;
extern ust_kernel mix_kernel;

/* After `equip`. Skips the test on a card that is older than its kernels. */
void load_kinds(ust_guard guard);
/* A host buffer of WORDS zeroes. */
ust_buffer make_words(uint32_t **words);

/* `given` is an lvalue. */
#define MIX(buffer, given, ...)                                                                 \
    UST_LAUNCH(.kernel = mix_kernel, ONE_THREAD, UST_ARGS(UST_INOUT(buffer), UST_VALUE(given)), \
               __VA_ARGS__)

#endif
