/* Jobs as a worker gets them.
 *
 * A record in a ring is a wire_job, then each wire_step, each followed by its wire_args. A prepared
 * job is sent once, as a plan: a wire_plan, its steps in the same form, and its patches. A
 * submission of it is a record with one step, STEP_PLAN. */
#ifndef GPU_IPC_WIRE_H
#define GPU_IPC_WIRE_H

#include "base/compiler.h"
#include "gpu/backend/backend.h"

#define SLOT_VALUE UINT32_MAX
#define SLOT_SCRATCH (UINT32_MAX - 1)
#define SLOT_PARAMETER (SLOT_SCRATCH - UST_MAX_ARGS) /* in a plan, plus the parameter's index */
#define LANE_PADDING UINT32_MAX /* a record that only fills the end of the ring */

/* Besides the overlap tracker's. The second gives no spans, only the time of the whole job. */
#define STAMP_OF_TRACE UINT32_MAX
#define STAMP_OF_JOB (UINT32_MAX - 1)

struct wire_job {
    uint32_t size, lane;
    uint64_t number; /* in its lane, so that an old record is never taken for a new one */
    uint8_t step_count;
    bool fills_sealed : 1; /* nothing else is in flight */
    bool guarded : 1;      /* some launch of it is, so it may get a verdict */
    bool counts_steps : 1; /* its stream writes `progress` after each */
    uint16_t batch;        /* in a batch's first record, its length; the others follow at once */
    uint32_t timed;        /* likewise: the batch's spans are wanted, with this stamp; or 0 */
    uint64_t scratch_size;
};

/* `size` bytes follow, padded to a multiple of 8. They are a value. Or they are how much of a
 * buffer is meant, and then a wire_field and a ust_tensor_map if it has them. */
struct wire_arg {
    uint32_t slot;
    uint16_t size;
    uint8_t access;
    bool is_sized : 1; /* by the job, and not as all the rest */
    bool has_field : 1, has_map : 1;
    uint64_t offset;
};

/* Where a further buffer's address or tensor map goes. */
struct wire_field {
    uint32_t arg, offset;
};

/* After the kinds of ust_step_kind. Its `kernel` is the plan, and its `size` that one's number of
 * steps. Its arguments are the parameters, and last a value with a byte for each of the plan's
 * kernels and variables, which is its `in_guarded_form`. */
enum { STEP_PLAN = UST_STEP_ZERO + 1 };

static inline const char *step_kind_name(uint32_t kind) {
    return kind == STEP_PLAN ? "prepared job" : kind == UST_STEP_COPY ? "copy" : "zero";
}

/* A copy has two arguments, to and from, and a zero has one. */
struct wire_step {
    uint8_t kind;
    uint8_t cluster[3];
    uint8_t arg_count;
    uint8_t further_count; /* the last of those, which the kernel is not given */
    bool in_guarded_form;  /* its kernel, or the variable that it copies from */
    bool cooperative : 1, programmatic : 1;
    bool has_fills : 1; /* some argument has a field or a map */
    uint32_t kernel, shared_bytes;
    ust_dim3 grid, block;
    uint64_t size;
};

struct wire_plan {
    uint32_t step_count, parameter_count, form_count, patch_count;
    uint64_t steps_size, largest_step, parameter_bytes, scratch_size;
};

/* In the order of their steps. Part of the parameter's value goes `at` bytes past the step's start.
 * For PATCH_FORM, which is a step's first, `at` is the index of its form instead. */
struct wire_patch {
    uint32_t step, at, parameter;
    uint16_t from, size;
};
#define PATCH_FORM UINT32_MAX

static inline size_t wire_arg_size(const struct wire_arg *arg) {
    return sizeof *arg + round_up(arg->size, sizeof(uint64_t));
}

static inline uint64_t wire_arg_extent(const struct wire_arg *arg) {
    return *(const uint64_t *)(arg + 1);
}

static inline const struct wire_field *wire_arg_field(const struct wire_arg *arg) {
    return (const struct wire_field *)((const uint64_t *)(arg + 1) + 1);
}

static inline const ust_tensor_map *wire_arg_map(const struct wire_arg *arg) {
    return (const ust_tensor_map *)(wire_arg_field(arg) + arg->has_field);
}

static inline const struct wire_arg *wire_next_arg(const struct wire_arg *arg) {
    return (const struct wire_arg *)((const char *)arg + wire_arg_size(arg));
}

static inline const struct wire_step *wire_first_step(const struct wire_job *job) {
    return (const struct wire_step *)(job + 1);
}

static inline const struct wire_arg *wire_first_arg(const struct wire_step *step) {
    return (const struct wire_arg *)(step + 1);
}

/* Or, for `arg_count`, what follows the step. */
static inline const struct wire_arg *wire_arg_at(const struct wire_step *step, uint32_t index) {
    const struct wire_arg *arg = wire_first_arg(step);
    while (index--)
        arg = wire_next_arg(arg);
    return arg;
}

static inline const struct wire_step *wire_next_step(const struct wire_step *step) {
    return (const struct wire_step *)wire_arg_at(step, step->arg_count);
}

static inline bool wire_is_parameter(const struct wire_arg *arg) {
    return arg->slot - SLOT_PARAMETER < UST_MAX_ARGS;
}

/* Turns a copy of a plan's argument, and of its extent, into what a submission makes of them. */
static inline void wire_bind(struct wire_arg *arg, uint64_t *extent,
                             const struct wire_step *submission) {
    if (!wire_is_parameter(arg))
        return;
    const struct wire_arg *given = wire_arg_at(submission, arg->slot - SLOT_PARAMETER);
    if (!arg->is_sized)
        *extent = wire_arg_extent(given) - arg->offset;
    arg->slot = given->slot;
    arg->offset += given->offset;
}

static inline const uint8_t *wire_forms(const struct wire_step *submission) {
    return (const uint8_t *)(wire_arg_at(submission, submission->arg_count - 1U) + 1);
}

#endif
