/* The bad jobs of a guarded run, and the checks on how each ends. A job's tag is its number. */
#include "storm.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "gpu/crowd.h"
#include "score.h"

/* A hang holds up its stream until the deadline, and a burst takes as long as 80 jobs. */
enum { FAULTS_PER_HANG = 4000, FIRST_HANG = 100, FAULTS_PER_BURST = 8 };
enum { AT_ONCE = MOST_PLANTED, MOST_COMPLAINTS = 20, UNTOUCHED = 0xa5 };

static struct {
    const struct rig *rig;
    ust_inbox *verdicts;
    uint64_t dice;
    struct bad_job {
        enum poison poison;
        bool pending;
        uint64_t tag;
    } jobs[AT_ONCE];
} storm;

static uint64_t roll(uint64_t sides) {
    return scramble(storm.dice++) % sides;
}

static void inject(void) {
    static const enum poison quick[] = {POISON_ILLEGAL,     POISON_MISALIGNED,      POISON_OVERRUN,
                                        POISON_TRAP,        POISON_READ_ONLY_WRITE, POISON_ASSERT,
                                        POISON_SEALED_WRITE};
    uint64_t tag = (uint64_t)score.submitted++;
    bool hangs = tag % FAULTS_PER_HANG == FIRST_HANG;
    struct dose dose = {.poison = hangs ? POISON_HANG : quick[roll(BENCH_COUNT(quick))],
                        .idempotent = roll(2),
                        .address = to_inbox(storm.verdicts, tag)};
    storm.jobs[tag % AT_ONCE] = (struct bad_job){dose.poison, true, tag};
    if (hangs ? tag / FAULTS_PER_HANG % 2 == 0 : roll(FAULTS_PER_BURST) == 0) {
        crowd_plant(dose);
        score.in_bursts++;
    } else {
        poison_submit(storm.rig, dose, roll(STREAMS));
    }
    score.faults++;
}

static void judge(const ust_message *message) {
    const ust_completion *verdict = message->data;
    struct bad_job *job = &storm.jobs[message->tag % AT_ONCE];
    if (!job->pending || job->tag != message->tag) {
        (void)fprintf(stderr, "bad job %" PRIu64 " was completed twice\n", message->tag);
        score.duplicated++;
        return;
    }
    job->pending = false;
    score.completed++;
    if (!poison_was_blamed(storm.rig, job->poison, verdict) &&
        ++score.poison_missed <= MOST_COMPLAINTS)
        poison_complain(job->poison, verdict);
}

void storm_fire(uint64_t most) {
    for (uint64_t i = 0; i < most && i < AT_ONCE; i++)
        inject();
    while (score.completed < score.submitted)
        judge(await_message(storm.verdicts, "a bad job to end"));
}

void storm_open(const struct rig *rig, uint64_t seed) {
    storm.rig = rig;
    storm.dice = scramble(seed);
    BENCH_MUST(ust_inbox_open(rig->system, &storm.verdicts));
    for (size_t i = 0; i < STREAMS; i++)
        memset(rig->targets[i].slots, UNTOUCHED, DESK_SLOTS * sizeof(struct slot));
}

void storm_close(void) {
    for (const ust_message *late; ust_inbox_receive(storm.verdicts, 0, &late) == UST_OK;)
        judge(late);
    int64_t changed = 0;
    for (size_t i = 0; i < STREAMS; i++)
        for (size_t at = 0; at < DESK_SLOTS * sizeof(struct slot); at++)
            changed += ((const unsigned char *)storm.rig->targets[i].slots)[at] != UNTOUCHED;
    if (changed)
        (void)fprintf(stderr, "bad jobs have changed %" PRId64 " bytes\n", changed);
    score.wrong += changed;
}
