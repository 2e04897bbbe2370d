/* The memory that a guarded kernel shares with whoever launches it. support.c has the card's side.
 *
 * Nothing here is ever cleared. Each job has a ticket, which is never 0 and never used again, and a
 * word speaks of a job only while it holds that job's ticket. */
#ifndef PTX_CONTRACT_H
#define PTX_CONTRACT_H

#include <stdint.h>

enum {
    PTX_MAX_ARGS = 64,    /* later parameters have no range of their own */
    PTX_MAX_FURTHER = 64, /* buffers that a launch may reach besides its arguments */
    PTX_SHARED_BITS = 18
};

/* One for each stream, in device memory, zeroed once. Only kernels touch it. */
struct ptx_lane {
    uint64_t stopped; /* the last job to get a verdict; whoever puts it here writes the verdict */
    uint64_t looked;  /* when a thread last read a verdict's `stop` across the bus */
};

/* One for each job in flight, in host memory that the card has mapped. The host may write `stop` at
 * any time. The first offender writes the rest, which is whole once its launch has ended. */
struct ptx_verdict {
    uint64_t stop;   /* the job's ticket, to end it */
    uint64_t ticket; /* the job's, if there is a verdict */
    uint32_t site, step;
    uint32_t block[3], thread[3];
    uint64_t address; /* in a variable or in shared memory: the offset. Of an assertion: its line */
    uint64_t extent;  /* what the access's size has beyond the site's */
    uint32_t dynamic_shared, unused;
    char text[128], file[64]; /* of an assertion: the start of the one, the end of the other */
    uint64_t running;         /* the job's ticket, once it has looked at `stop` */
};

struct ptx_range {
    uint64_t base, read_end, write_end;
};

enum ptx_entry {
    PTX_ENTRY_RUN,
    PTX_ENTRY_FOLLOW, /* do nothing if an earlier launch of the job got a verdict */
    PTX_ENTRY_POLL    /* as that, and the grid is so large that each block looks for a stop */
};

/* A guarded kernel's last parameter, of which it takes only as much as it needs. */
struct ptx_launch {
    uint64_t lane, verdict; /* addresses on the card */
    uint64_t ticket;
    uint32_t
        step_and_shared; /* the step, above PTX_SHARED_BITS of the static shared memory's size */
    uint8_t entry, unused, own_count, further_count;
    /* One for each parameter that could be a pointer. Then the further buffers by rising base, each
     * with the highest ends so far, so that a search by halves copes with overlaps. */
    struct ptx_range ranges[PTX_MAX_ARGS + PTX_MAX_FURTHER];
};

#endif
