/* Jobs of the kernel `play`, and what it recorded under each job's tag. */
#ifndef GPU_RIG_CUE_H
#define GPU_RIG_CUE_H

#include "gpu/rig/rig.h"

/* See struct part and ust_job. */
struct cue {
    size_t stream;
    ust_duration lasts, deadline;
    uint32_t hold, digit;
    enum deed deed;
    ust_buffer from, to; /* may be zeroed */
    size_t word;         /* of `to` */
    bool staged;         /* the kernel writes to scratch, and a copy follows */
    bool lies;           /* it declares that it only reads `to` */
    bool idempotent, warm_up, alone, timed;
    ust_coalesce coalesce;
    uint32_t max_attempts;
};
#define CUE(...) (&(struct cue){__VA_ARGS__})

/* The launch alone, with the record of this tag. It points into `room`. */
struct cue_room {
    struct part part;
    ust_arg args[4];
};
ust_step cue_step(const struct cue *cue, uint64_t tag, struct cue_room *room);
#define CUE_STEP(tag, ...) cue_step(CUE(__VA_ARGS__), tag, &(struct cue_room){.part.lasts = 0})

/* Uses the record of the address's tag. Any thread. */
ust_status submit_cue(const struct cue *cue, ust_address address);
/* Returns the tag. */
uint64_t play(const struct cue *cue);
#define PLAY(...) play(CUE(__VA_ARGS__))
/* Returns once it is running and held. `hold` defaults to 1. */
uint64_t play_held(const struct cue *cue);
#define HOLD(...) play_held(CUE(__VA_ARGS__))

void release(uint64_t tag);
volatile struct record *record_of(uint64_t tag);
#define begun(tag) (record_of(tag)->begun)
#define ended(tag) (record_of(tag)->ended)

/* Checks that the device has never lost a context, and that it computes. */
void expect_unharmed(void);

/* For the rig. */
/* A word of the buffer as an argument; NULL for a zeroed buffer. */
ust_arg pointer_to(ust_buffer buffer, size_t offset, ust_access access);
void records_open(void);
void records_close(void);

#endif
