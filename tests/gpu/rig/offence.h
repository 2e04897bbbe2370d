/* Jobs of the kernel `offend`, and what it noted under each job's tag. */
#ifndef GPU_RIG_OFFENCE_H
#define GPU_RIG_OFFENCE_H

#include "gpu/kernels/offences.h"
#include "gpu/rig/cue.h"

enum { TARGET_ARGUMENT = 2, OTHER_ARGUMENT, SHARED_BYTES = 200 };
enum { ACTING_BLOCK = 2, ACTING_THREAD = 37 }; /* on a card */

/* See struct act and ust_job. */
struct offence {
    enum verb verb;
    uint32_t value;
    int32_t offset;
    ust_arg target, other, further; /* may be zeroed */
    ust_kernel kernel;              /* default `offender` */
    size_t stream;
    bool idempotent, warm_up;
    ust_coalesce coalesce;
    ust_duration deadline;
};
#define OFFENCE(...) (&(struct offence){__VA_ARGS__})

extern ust_kernel offender;

/* The image of offences.c, in a form that can be guarded. */
struct image offences_image(void);
/* These wait for their completions. */
ust_module load_image(struct image image, ust_guard guard);
ust_module compile_beside(const char *file, ust_guard guard);
ust_kernel kernel_of(ust_module owner, const char *name);
ust_kernel_info info_on(ust_kernel kernel);

/* After `equip`. Makes the notes, and loads `offender` in this mode. */
void hire_offender(ust_guard guard);
/* The rig's own kernels stay unguarded. */
#define OPEN_GUARDED(...) (OPEN(__VA_ARGS__), hire_offender(UST_GUARD_ALWAYS))

/* What a step points to. */
struct step_room {
    struct act act;
    ust_arg args[4], further;
};
/* With a tag of 0 the note is the job's scratch, of NOTE_IN_SCRATCH. Any thread. */
ust_step offence_step(const struct offence *offence, uint64_t tag, struct step_room *room);
#define STEP(tag, ...) offence_step(OFFENCE(__VA_ARGS__), tag, &(struct step_room){.act.verb = 0})
#define NOTE_IN_SCRATCH .scratch_size = sizeof(struct note)

ust_status submit_offence(const struct offence *offence, ust_address address);
/* Returns the tag. */
uint64_t offend(const struct offence *offence);
#define OFFEND(...) offend(OFFENCE(__VA_ARGS__))
volatile struct note *note_of(uint64_t tag);
/* Returns once it waits in the kernel. */
uint64_t offend_held(struct offence offence);
#define OFFEND_HELD(...) offend_held((struct offence){__VA_ARGS__})

/* Waits for the completion, and leaves the test unless a guard ended the job's only attempt. */
const struct result *check_contained(struct site site, uint64_t tag, ust_status status,
                                     ust_fault_kind kind);
#define assert_contained(tag, kind) check_contained(SITE(#tag), (tag), UST_E_FAULT, (kind))
#define assert_stopped(tag, status) check_contained(SITE(#tag), (tag), (status), UST_FAULT_STOPPED)

/* Checks that the device has contained just so many, and lost no context. */
void expect_only_contained(uint64_t count);

#endif
