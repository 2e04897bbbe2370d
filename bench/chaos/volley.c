/* The injections, and the checks on how each ends. */
#include "volley.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#include "gpu/crowd.h"
#include "gpu/poison.h"
#include "score.h"

_Static_assert((int)VOLLEY_MOST <= MOST_PLANTED, "a whole volley can wait for bursts");

enum target { ACTIVE = 1, STANDBY = 2, BOTH = ACTIVE | STANDBY };

struct bad_job {
    enum poison poison;
    bool idempotent, pending;
    uint64_t tag;
};

struct volley {
    struct bad_job jobs[VOLLEY_MOST];
    size_t job_count;
    pid_t signalled[2 * VOLLEY_MOST];
    size_t signalled_count;
};

static struct {
    const struct rig *rig;
    ust_inbox *verdicts;
    ust_duration start_time;
    uint64_t dice;
} volleys;

static uint64_t roll(uint64_t sides) {
    return scramble(volleys.dice++) % sides;
}

static void submit_poison(struct volley *volley, enum poison poison) {
    struct bad_job *job = &volley->jobs[volley->job_count++];
    *job = (struct bad_job){poison, roll(4) != 0, true, (uint64_t)++score.submitted};
    struct dose dose = {.poison = poison,
                        .idempotent = job->idempotent,
                        .address = to_inbox(volleys.verdicts, job->tag)};
    if (roll(2)) {
        crowd_plant(dose);
        score.in_bursts++;
    } else {
        poison_submit(volleys.rig, dose, roll(STREAMS));
    }
}

/* One that may not run twice cannot be tried alone, so among other suspects it stays unknown. */
static void judge_poison(struct volley *volley, const ust_message *message) {
    const ust_completion *verdict = message->data;
    struct bad_job *job = volley->jobs;
    while (job < volley->jobs + volley->job_count && !(job->pending && job->tag == message->tag))
        job++;
    if (job == volley->jobs + volley->job_count) {
        (void)fprintf(stderr, "a bad job was completed twice\n");
        score.duplicated++;
        return;
    }
    job->pending = false;
    score.completed++;
    score.duplicated += !job->idempotent && verdict->attempts > 1;
    if (poison_was_blamed(volleys.rig, job->poison, verdict) ||
        (!job->idempotent && verdict->outcome == UST_UNKNOWN))
        return;
    poison_complain(job->poison, verdict);
    score.poison_missed++;
}

static void send_signal(struct volley *volley, pid_t worker, int signal) {
    if (kill(worker, signal) == 0) /* else it was lost to an earlier fault this instant */
        volley->signalled[volley->signalled_count++] = worker;
}

static bool finds_workers(enum target target, ust_device_info *info) {
    *info = rig_info(volleys.rig);
    return (!(target & ACTIVE) || info->worker_pid > 0) &&
           (!(target & STANDBY) || info->standby_pids[0] > 0);
}

static void signal_workers(struct volley *volley, enum target target, int signal) {
    ust_device_info info;
    AWAIT(finds_workers(target, &info), "a worker to signal");
    if (target & STANDBY)
        send_signal(volley, info.standby_pids[0], signal);
    if (target & ACTIVE)
        send_signal(volley, info.worker_pid, signal);
}

/* Asks for all that the device counts as free, until that is refused. On a card the driver refuses
 * the first request, since contexts take memory too. */
static void exhaust_memory(void) {
    enum { MOST_HOARDS = 8 };
    const uint64_t grain = 4 * MIB;
    const struct rig *rig = volleys.rig;
    ust_buffer hoards[MOST_HOARDS];
    size_t count = 0;
    ust_status status = UST_OK;
    while (status == UST_OK && count < MOST_HOARDS) {
        ust_device_info info = rig_info(rig);
        uint64_t size = MAX((info.memory - info.memory_used) / grain * grain, grain);
        status = ust_buffer_alloc(rig->device, UST_MEMORY_SEALED, size, to_inbox(rig->inbox, 0),
                                  &hoards[count]);
        if (status == UST_OK) {
            count++;
            status = await_message(rig->inbox, "an allocation that is too large")->status;
        }
    }
    if (status != UST_E_DEVICE_MEMORY) {
        (void)fprintf(stderr, "running out of memory gave %s\n", ust_status_name(status));
        score.wrong++;
    }
    while (count)
        BENCH_MUST(ust_buffer_free(rig->device, hoards[--count]));
}

static void inject(struct volley *volley) {
    enum { SIGNALLINGS = 2 * BOTH, BAD_JOBS = POISON_SEALED_WRITE + 1 };
    ust_device_info info = rig_info(volleys.rig);
    score.mid_recovery += info.health != UST_HEALTH_READY || !info.standbys_ready;
    uint64_t kind = roll(SIGNALLINGS + BAD_JOBS + 1);
    if (kind < SIGNALLINGS)
        signal_workers(volley, (enum target)(1 + kind / 2), kind % 2 ? SIGSTOP : SIGKILL);
    else if (kind < SIGNALLINGS + BAD_JOBS)
        submit_poison(volley, (enum poison)(kind - SIGNALLINGS));
    else
        exhaust_memory();
    score.faults++;
}

/* From no time to twice a worker's start, with each order of magnitude about as likely. */
static void pause_at_random(void) {
    ust_duration longest = 2 * volleys.start_time >> roll(10);
    bench_sleep(longest * (ust_duration)roll(1000) / 1000);
}

void volley_fire(uint64_t most) {
    struct volley volley = {0};
    if (roll(2))
        rig_settle(volleys.rig);
    uint64_t count = 1 + roll(VOLLEY_MOST);
    for (uint64_t i = 0; i < MIN(count, most); i++) {
        if (i)
            pause_at_random();
        inject(&volley);
    }
    while (score.completed < score.submitted)
        judge_poison(&volley, await_message(volleys.verdicts, "a bad job to end"));
    for (size_t i = 0; i < volley.signalled_count; i++)
        AWAIT(kill(volley.signalled[i], 0) != 0, "a killed or stopped worker to be reaped");
    crowd_begin_lap(0);
    crowd_await_lap();
}

void volleys_open(const struct rig *rig, uint64_t seed, ust_duration start_time) {
    volleys.rig = rig;
    volleys.start_time = start_time;
    volleys.dice = scramble(seed);
    BENCH_MUST(ust_inbox_open(rig->system, &volleys.verdicts));
}

void volleys_close(void) {
    for (const ust_message *late; ust_inbox_receive(volleys.verdicts, 0, &late) == UST_OK;)
        judge_poison(&(struct volley){0}, late);
}
