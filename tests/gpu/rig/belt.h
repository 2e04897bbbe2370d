/* A pipeline for a test, one at a time. Its kernel inverts each byte after playing the chunk's
 * part, and its sink checks every byte and the order of the chunks. */
#ifndef GPU_RIG_BELT_H
#define GPU_RIG_BELT_H

#include <stdatomic.h>

#include <understudy/pipeline.h>

#include "gpu/rig/rig.h"

enum { CHUNK = 1000, SLOTS = 4, MOST_CHUNKS = 256 };

/* What happens at one chunk. The test may clear the waits during the run. */
struct station {
    struct part part;
    ust_duration deadline;
    ust_status source_says, compute_says, sink_says;
    atomic_bool source_waits, sink_waits;
};

struct belt {
    /* Set by the test before the start. */
    size_t bytes;
    size_t piece;     /* that the source gives at a time; default CHUNK */
    bool halves;      /* compute sets each result's size to half of its chunk's */
    bool chatters;    /* each callback gets itself a message, a reply and a completion */
    ust_buffer table; /* also named by each job, unless zeroed */
    struct station at[MOST_CHUNKS];

    ust_actor actor;
    volatile struct record *records; /* one for each chunk */
    atomic_uint source_calls, sink_calls, sunk, interrupts, in_callbacks;
};
extern struct belt belt;

/* After `equip`. */
void belt_open(void);
/* Forgets the last run. */
void belt_reset(size_t bytes);
/* Gives the options whatever they lack of the callbacks, CHUNK and SLOTS. */
ust_status belt_spawn(const ust_pipeline_options *options);
/* Spawns it, and asks from the fixture's inbox, which must get nothing else until the reply. */
void belt_start(const ust_pipeline_options *options);
#define START(...) belt_start(UST_PIPELINE(__VA_ARGS__))

/* Waits for the report, and checks it against these and against what the sink got. */
const ust_pipeline_report *check_end(struct site site, ust_status status, ust_outcome outcome,
                                     uint64_t chunks);
#define expect_end(status, outcome, chunks) check_end(SITE(#status), (status), (outcome), (chunks))
#define expect_whole(chunks) check_end(SITE("the run"), UST_OK, UST_DONE, (chunks))

#endif
