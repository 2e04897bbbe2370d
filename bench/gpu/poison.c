/* Jobs that really break the device, unless it has guards. */
#include "poison.h"

#include <stdio.h>
#include <string.h>

#define HANG_DEADLINE UST_MS(50)
#define SHARED_HANG_DEADLINE UST_MS(250) /* innocent jobs must meet it, on a busy machine too */

static const struct {
    enum kernel kernel;
    ust_fault_kind caught_as;
} poisons[POISONS] = {
    [POISON_ILLEGAL] = {KERNEL_POKE, UST_FAULT_BOUNDS},
    [POISON_TRAP] = {KERNEL_HALT, UST_FAULT_TRAP},
    [POISON_HANG] = {KERNEL_HANG, UST_FAULT_STOPPED},
    [POISON_MISALIGNED] = {KERNEL_POKE, UST_FAULT_MISALIGNED},
    [POISON_SEALED_WRITE] = {KERNEL_POKE, UST_FAULT_READ_ONLY},
    [POISON_ASSERT] = {KERNEL_INSIST, UST_FAULT_ASSERT},
    [POISON_OVERRUN] = {KERNEL_POKE, UST_FAULT_BOUNDS},
    [POISON_READ_ONLY_WRITE] = {KERNEL_POKE, UST_FAULT_READ_ONLY},
};

ust_duration poison_deadline(struct dose dose) {
    if (dose.poison != POISON_HANG)
        return 0;
    return dose.in_burst ? SHARED_HANG_DEADLINE : HANG_DEADLINE;
}

void poison_submit(const struct rig *rig, struct dose dose, size_t stream) {
    static const uint64_t unmapped = 16, falsehood = 0;
    bool scratch = dose.poison == POISON_MISALIGNED && !dose.in_burst; /* a graph has none */
    ust_buffer target = rig->targets[stream].buffer;
    /* What is read lies before all that is written, which a contained fault leaves in doubt. */
    const ust_arg args[POISONS] = {
        [POISON_ILLEGAL] = UST_VALUE(unmapped),
        [POISON_MISALIGNED] = UST_OUT(scratch ? UST_SCRATCH : target, .offset = 12),
        [POISON_SEALED_WRITE] = UST_IN(rig->sealed),
        [POISON_ASSERT] = UST_VALUE(falsehood),
        [POISON_OVERRUN] = UST_OUT(target, .offset = 2 * WORD, .size = WORD - 1),
        [POISON_READ_ONLY_WRITE] = UST_IN(target, .size = WORD)};
    const ust_step step =
        UST_LAUNCH(.kernel = rig->kernels[poisons[dose.poison].kernel], .grid = {1}, .block = {1},
                   .args = &args[dose.poison], .arg_count = args[dose.poison].struct_size != 0);
    const ust_job *job =
        UST_JOB(.steps = &step, .step_count = 1, .scratch_size = scratch ? 64 : 0,
                .idempotent = dose.idempotent,
                .coalesce = dose.in_burst ? UST_COALESCE_ALWAYS : UST_COALESCE_AUTO,
                .deadline = poison_deadline(dose));
    BENCH_MUST(ust_submit(rig->device, rig->streams[stream], job, dose.address));
}

/* A hang beside another long job cannot be told from a job that this has held up. */
static bool was_contained(enum poison poison, const ust_completion *completion) {
    bool is_blamed = completion->blame == UST_BLAME_GUILTY ||
                     (poison == POISON_HANG && completion->blame == UST_BLAME_UNKNOWN);
    return is_blamed && completion->attempts == 1 && completion->fault &&
           completion->fault->kind == poisons[poison].caught_as;
}

bool poison_was_blamed(const struct rig *rig, enum poison poison,
                       const ust_completion *completion) {
    static const char *const names[KERNELS] = KERNEL_NAMES;
    return completion->outcome == UST_FAILED &&
           completion->status == (poison == POISON_HANG ? UST_E_DEADLINE : UST_E_FAULT) &&
           strcmp(completion->kernel, names[poisons[poison].kernel]) == 0 &&
           (!rig->guarded || was_contained(poison, completion));
}

void poison_complain(enum poison poison, const ust_completion *completion) {
    (void)fprintf(stderr, "a bad job of kind %d ended with outcome %d and %s, at attempt %u: %s\n",
                  poison, completion->outcome, ust_status_name(completion->status),
                  completion->attempts, completion->detail);
}
