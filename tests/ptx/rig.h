/* Rewrites a module, and launches it on the machine as a worker would on a card. */
#ifndef TESTS_PTX_RIG_H
#define TESTS_PTX_RIG_H

#include "ptx/launch.h"
#include "ptx/rewrite.h"
#include "support/check.h"
#include "tests/ptx/machine.h"

#define HEADING ".version 8.0\n.target sm_80\n.address_size 64\n"
#define IN UINT64_C(0x7f0000100000)
#define OUT UINT64_C(0x7f0000300000)
enum { WORDS = 1024 };

struct rig {
    struct ptx_image *image;
    struct machine *plain, *guarded;
    int in[WORDS], out[WORDS * 2];
    struct ptx_buffer buffers[4]; /* `in`, which is read-only, and `out`; then a test's own */
    size_t buffer_count;
    struct ptx_lane lane;
    struct ptx_verdict verdict;
    struct ptx_request request;
    struct ptx_fault fault;
};

/* A file that the build made, with a zero after it, for free(). */
char *read_built(const char *name, size_t *size);
/* Fails the test if the text is refused. For free(). */
struct ptx_image *rewrite(const char *text);
/* NULL if it is guarded. */
const char *refusal_of(const struct ptx_image *image, const char *name);

/* With one thread. */
struct rig *rig_open(const char *text);
struct rig *rig_open_built(const char *name);
void rig_close(struct rig *rig);
void rig_shape(struct rig *rig, uint32_t grid, uint32_t block, uint32_t dynamic_shared);
/* The kernel takes `in`, `out`, and up to three numbers. `out` begins as zeroes. */
bool crashes_unguarded(struct rig *rig, const char *name, int n, int a, int b);
/* As a new job, unless `request.follows`. Fails the test at a crash. A verdict is put in `fault`.
 */
bool gets_verdict(struct rig *rig, const char *name, int n, int a, int b);

#endif
