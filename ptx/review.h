/* Whether a function, with all that it may call, can be guarded. */
#ifndef PTX_REVIEW_H
#define PTX_REVIEW_H

#include "ptx/opcode.h"

enum { MAX_CALL_DEPTH = 64, MAX_POINTED_TO = 256 };

struct review {
    const char *refusal;
    bool under_way;
    unsigned depth;        /* of the calls beneath it */
    struct vector callees; /* of struct function * */
    /* These include its callees. The emitter sets `searches` and `flags`. */
    uint64_t fixed_shared;
    uint32_t counted_barriers, whole_barriers; /* a bit for each that may be used so */
    uint32_t flags;
    bool sets_up_mbarrier, searches, emitted;
    const struct review *counted_by; /* the last caller to count its shared memory */
};

/* What holds for the whole module. */
struct survey {
    struct module *module;
    struct function *pointed_to[MAX_POINTED_TO];
    size_t pointed_to_count; /* may be more than fit */
    uint32_t shared_alignment, dynamic_alignment;
    bool sets_up_mbarrier, has_variables; /* the latter in global memory, other than strings */
};

struct call {
    struct span results, callee, arguments; /* the lists without their brackets */
    struct function *function;              /* or the prototype, if it is indirect */
    bool indirect, assertion, print;
};

struct survey *survey_module(struct module *module);
/* Returns why it cannot be guarded, or NULL once it and its callees are reviewed and decoded. */
const char *review_kernel(const struct survey *survey, struct function *kernel);
/* Its `function` is NULL if it has no form that is known. */
struct call read_call(const struct instruction *instruction);

static inline bool is_counted_barrier(const struct instruction *instruction) {
    return instruction->traits & BARRIER && instruction->operand_count == 2;
}

static inline bool is_mbarrier_init(const struct instruction *instruction) {
    return is_op(instruction, "mbarrier") && modifier(instruction, ".init ");
}

#endif
