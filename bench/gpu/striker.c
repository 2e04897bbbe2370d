/* The striker. Its probe shares no written buffer with the bad job, so it needs no fence. After a
 * bad job the probe is submitted when the news of the loss comes. After a kill it is submitted at
 * once, as by a client that knows nothing, and again if the dying worker still answered it. */
#include "striker.h"

#include <signal.h>

enum { MSG_STRIKE, MSG_TIMES };
enum { PROBE_STREAM, POISON_STREAM };

static struct {
    const struct rig *rig;
    void (*probe)(ust_stream, ust_address); /* or NULL, for a look-up */
    ust_actor actor;
    ust_inbox *verdicts; /* the main thread's, for the bad jobs' completions */

    /* The actor's. */
    bool awaits_news;
    ust_device_info before;
    struct strike_times times;
    uint64_t question;
} striker;

static void probe(ust_system *system) {
    const struct rig *rig = striker.rig;
    if (striker.probe) {
        striker.probe(rig->streams[PROBE_STREAM], UST_TO(ust_self(system), 0));
        return;
    }
    rig->desk.slots[0] = (struct slot){.question = ++striker.question};
    rig_look_up(rig,
                (struct lookup){.desk = &rig->desk, .stream = PROBE_STREAM, .idempotent = true},
                UST_TO(ust_self(system), 0));
}

static void on_strike(ust_system *system, enum strike strike) {
    striker.before = rig_info(striker.rig);
    striker.times.struck_at = striker.times.lost_at = ust_now();
    striker.awaits_news = strike != STRIKE_KILL;
    if (strike != STRIKE_KILL) {
        struct dose dose = {.poison = (enum poison)strike,
                            .idempotent = true,
                            .address = to_inbox(striker.verdicts, 0)};
        poison_submit(striker.rig, dose, POISON_STREAM);
        return;
    }
    if (striker.before.worker_pid <= 0 || kill(striker.before.worker_pid, SIGKILL) != 0)
        bench_quit(BENCH_FAILED, "there is no worker to kill");
    probe(system);
}

static void on_news(ust_system *system, const ust_device_info *info) {
    if (!striker.awaits_news || info->faults <= striker.before.faults)
        return;
    striker.awaits_news = false;
    striker.times.lost_at = info->lost_at;
    probe(system);
}

static void on_answer(ust_system *system, const ust_message *message) {
    const struct rig *rig = striker.rig;
    const ust_completion *completion = message->data;
    striker.times.answered_at = ust_now();
    must_be_done(message, "the probe");
    if (!striker.probe && rig->desk.slots[0].answer != right_answer(striker.question, rig->words))
        bench_quit(BENCH_FAILED, "the probe gave a wrong answer");
    if (completion->generation == striker.before.generation)
        probe(system);
    else
        BENCH_MUST(ust_send(system, ust_inbox_actor(rig->inbox), MSG_TIMES, &striker.times,
                            sizeof striker.times));
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    (void)state;
    if (message->type == MSG_STRIKE)
        on_strike(system, *(const enum strike *)message->data);
    else if (message->type == UST_MSG_DEVICE)
        on_news(system, message->data);
    else
        on_answer(system, message);
    return UST_OK;
}

void striker_start(const struct rig *rig) {
    striker.rig = rig;
    BENCH_MUST(ust_inbox_open(rig->system, &striker.verdicts));
    BENCH_MUST(ust_spawn(rig->system, UST_ACTOR(.receive = receive), &striker.actor));
    BENCH_MUST(ust_device_subscribe(rig->device, UST_TO(striker.actor, 0)));
}

void striker_start_with(const struct rig *rig, void (*own_probe)(ust_stream, ust_address)) {
    striker.probe = own_probe;
    striker_start(rig);
}

struct strike_times striker_strike(enum strike strike) {
    const struct rig *rig = striker.rig;
    BENCH_MUST(ust_send(rig->system, striker.actor, MSG_STRIKE, &strike, sizeof strike));
    struct strike_times times =
        *(const struct strike_times *)await_message(rig->inbox, "an answer after the fault")->data;
    if (strike == STRIKE_KILL)
        return times;
    const ust_completion *verdict = await_message(striker.verdicts, "the bad job to end")->data;
    if (!poison_was_blamed(rig, (enum poison)strike, verdict))
        bench_quit(BENCH_FAILED, "the bad job ended with outcome %d and %s: %s", verdict->outcome,
                   ust_status_name(verdict->status), verdict->detail);
    return times;
}
