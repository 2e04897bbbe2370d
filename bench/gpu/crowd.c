/* The clients. Each has a desk, since jobs that share a written buffer would run one by one, and
 * gives each job the next slot. The kernel counts its executions there. A slot is looked at on
 * completion, and again before its reuse, so that a late execution is seen too.
 *
 * A client's turn is one job, or a burst of short launches, which the library can coalesce. */
#include "crowd.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define USUAL_BUSY UST_US(100)

enum { MOST_COMPLAINTS = 20, TURNS_PER_BURST = 8, SHORTEST_POISONED_BURST = 32 };

enum errand { ERRAND_NONE, ERRAND_IDEMPOTENT, ERRAND_ONCE };

/* How a job ended, to explain a write that comes later. */
struct ending {
    ust_outcome outcome;
    uint32_t attempts;
    uint64_t generation;
};

/* Its actor's, except for `served`. A job's question is also its tag. */
struct client {
    uint64_t asked;    /* jobs so far */
    uint64_t answered; /* the question of the latest that was done */
    size_t in_flight;
    ust_duration submitted_at;
    struct desk desk;
    enum errand errands[DESK_SLOTS]; /* the job in flight at each slot */
    struct slot left[DESK_SLOTS];    /* as they were at their job's completion */
    struct ending endings[DESK_SLOTS];
    bool served; /* under the lock */
};

static struct {
    const struct rig *rig;
    uint64_t seed;
    struct client clients[CLIENTS];

    pthread_mutex_t lock; /* for the rest; never held across a call to the library */
    bool stopping;
    size_t stopped;
    struct dose planted[MOST_PLANTED];
    size_t planted_count;
    struct crowd_counts counts;
    struct crowd_lap lap;
    uint64_t lap_generation;
    ust_duration heard_at;
} crowd = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void count_miss(uint64_t *count, uint64_t question, const char *what, const char *detail) {
    pthread_mutex_lock(&crowd.lock);
    if (++*count <= MOST_COMPLAINTS)
        (void)fprintf(stderr, "job %" PRIu64 " of client %" PRIu64 " %s%s\n", question / CLIENTS,
                      question % CLIENTS, what, detail);
    pthread_mutex_unlock(&crowd.lock);
}

static void check_untouched(const struct client *client, size_t slot) {
    const struct slot *left = &client->left[slot], *now = &client->desk.slots[slot];
    if (memcmp(now, left, sizeof *left) == 0)
        return;
    const struct ending *ending = &client->endings[slot];
    char detail[192];
    (void)snprintf(detail, sizeof detail,
                   "outcome %d at attempt %" PRIu32 " in generation %" PRIu64 ", with %" PRIu64
                   " executions then and %" PRIu64 " now",
                   ending->outcome, ending->attempts, ending->generation, left->executions,
                   now->executions);
    count_miss(&crowd.counts.duplicated, left->question, "wrote after its completion: ", detail);
}

static uint64_t question_of(const struct client *client, uint64_t job) {
    return job * CLIENTS + (uint64_t)(client - crowd.clients);
}

static size_t slot_of(uint64_t question) {
    return question / CLIENTS % DESK_SLOTS;
}

static size_t stream_of(const struct client *client) {
    return (size_t)(client - crowd.clients) % STREAMS;
}

/* Readies the slots of a turn, all before any job of it can run. */
static void begin_turn(struct client *client, size_t jobs) {
    for (size_t i = 1; i <= jobs; i++) {
        uint64_t question = question_of(client, client->asked + i);
        check_untouched(client, slot_of(question));
        client->desk.slots[slot_of(question)] = (struct slot){.question = question};
    }
    client->in_flight = jobs;
    pthread_mutex_lock(&crowd.lock);
    crowd.counts.submitted += jobs;
    pthread_mutex_unlock(&crowd.lock);
    client->submitted_at = ust_now();
}

static struct lookup next_lookup(struct client *client, bool idempotent, uint64_t *question) {
    *question = question_of(client, ++client->asked);
    client->errands[slot_of(*question)] = idempotent ? ERRAND_IDEMPOTENT : ERRAND_ONCE;
    return (struct lookup){.desk = &client->desk,
                           .slot = slot_of(*question),
                           .stream = stream_of(client),
                           .idempotent = idempotent};
}

static void ask_one(ust_system *system, struct client *client, uint64_t dice) {
    uint64_t question = 0;
    begin_turn(client, 1);
    struct lookup lookup = next_lookup(client, !crowd.seed || dice & 1, &question);
    lookup.busy = USUAL_BUSY;
    if (crowd.seed) {
        lookup.staged = dice & 2;
        lookup.busy = dice & 4 ? 0 : (dice >> 3) % (4 * USUAL_BUSY);
    }
    rig_look_up(crowd.rig, lookup, UST_TO(ust_self(system), question));
}

/* A burst is all idempotent, not at all, or mixed. `dose` may be NULL. */
static void ask_burst(ust_system *system, struct client *client, uint64_t dice,
                      const struct dose *dose) {
    size_t shortest = dose ? SHORTEST_POISONED_BURST : 2;
    size_t jobs = shortest + (dice >> 2) % (DESK_SLOTS - shortest + 1);
    size_t poisoned = scramble(dice) % jobs;
    ust_duration deadline = dose ? poison_deadline(*dose) : 0;
    begin_turn(client, jobs);
    for (size_t i = 0; i < jobs; i++) {
        if (dose && i == poisoned)
            poison_submit(crowd.rig, *dose, stream_of(client));
        uint64_t question = 0;
        struct lookup lookup =
            next_lookup(client, (dice & 2 ? scramble(dice + i) : dice) & 1, &question);
        rig_glance(crowd.rig, lookup, question, deadline, UST_TO(ust_self(system), question));
    }
}

static ust_status take_turn(ust_system *system, void *state) {
    struct client *client = state;
    struct dose dose = {0};
    pthread_mutex_lock(&crowd.lock);
    bool stops = crowd.stopping;
    crowd.stopped += stops;
    if (crowd.planted_count)
        dose = crowd.planted[--crowd.planted_count];
    pthread_mutex_unlock(&crowd.lock);
    if (stops)
        return UST_OK;
    uint64_t dice = scramble(crowd.seed ^ question_of(client, client->asked));
    if (dose.in_burst)
        ask_burst(system, client, dice, &dose);
    else if (crowd.seed && (dice >> 32) % TURNS_PER_BURST == 0)
        ask_burst(system, client, dice, NULL);
    else
        ask_one(system, client, dice);
    return UST_OK;
}

/* A client's jobs all write to its desk, so those that are done must be done in order. */
static void judge(struct client *client, uint64_t question, bool idempotent,
                  const ust_completion *completion) {
    const struct slot *slot = &client->left[slot_of(question)];
    struct crowd_counts *counts = &crowd.counts;
    if (slot->executions > completion->attempts || (!idempotent && slot->executions > 1))
        count_miss(&counts->duplicated, question, "was executed too often", "");
    if (completion->outcome == UST_DONE) {
        if (!slot->executions || slot->answer != right_answer(question, crowd.rig->words))
            count_miss(&counts->wrong, question, "is done, with a wrong answer", "");
        if (question < client->answered)
            count_miss(&counts->wrong, question, "is done after a later one", "");
        client->answered = question;
    } else if (idempotent || completion->outcome != UST_UNKNOWN) {
        count_miss(&counts->innocent_failed, question, "failed: ", completion->detail);
    }
}

/* Under the lock. */
static void add_to_lap(struct client *client, const ust_completion *completion, ust_duration now) {
    struct crowd_lap *lap = &crowd.lap;
    lap->longest_wait = MAX(lap->longest_wait, now - client->submitted_at);
    lap->longest_silence = MAX(lap->longest_silence, now - crowd.heard_at);
    crowd.heard_at = MAX(crowd.heard_at, now);
    if (client->served || client->in_flight || completion->outcome != UST_DONE ||
        completion->generation <= crowd.lap_generation)
        return;
    client->served = true;
    lap->first_served_at = lap->served++ ? MIN(lap->first_served_at, now) : now;
    lap->last_served_at = MAX(lap->last_served_at, now);
}

static ust_status on_completion(ust_system *system, void *state, const ust_message *message) {
    ust_duration now = ust_now();
    struct client *client = state;
    const ust_completion *completion = message->data;
    size_t place = slot_of(message->tag);
    if (client->errands[place] == ERRAND_NONE ||
        client->desk.slots[place].question != message->tag) {
        count_miss(&crowd.counts.duplicated, message->tag, "was completed twice", "");
        return UST_OK;
    }
    bool idempotent = client->errands[place] == ERRAND_IDEMPOTENT;
    client->errands[place] = ERRAND_NONE;
    client->in_flight--;
    client->left[place] = client->desk.slots[place];
    client->endings[place] =
        (struct ending){completion->outcome, completion->attempts, completion->generation};
    judge(client, message->tag, idempotent, completion);

    pthread_mutex_lock(&crowd.lock);
    add_to_lap(client, completion, now);
    crowd.counts.completed++;
    crowd.counts.unknown += !idempotent && completion->outcome == UST_UNKNOWN;
    crowd.counts.replayed += idempotent && client->left[place].executions > 1;
    pthread_mutex_unlock(&crowd.lock);
    return client->in_flight ? UST_OK : take_turn(system, client);
}

void crowd_start(const struct rig *rig, uint64_t seed) {
    crowd.rig = rig;
    crowd.seed = seed;
    crowd.stopping = false;
    crowd.stopped = 0;
    for (size_t i = 0; i < CLIENTS; i++)
        crowd.clients[i] = (struct client){.desk = rig_make_desk(rig)};
    for (size_t i = 0; i < CLIENTS; i++)
        BENCH_MUST(ust_spawn(
            rig->system,
            UST_ACTOR(.start = take_turn, .receive = on_completion, .state = &crowd.clients[i]),
            NULL));
}

void crowd_plant(struct dose dose) {
    dose.in_burst = true;
    pthread_mutex_lock(&crowd.lock);
    crowd.planted[crowd.planted_count++] = dose;
    pthread_mutex_unlock(&crowd.lock);
}

static bool all_have(const size_t *count) {
    pthread_mutex_lock(&crowd.lock);
    bool all = *count == CLIENTS;
    pthread_mutex_unlock(&crowd.lock);
    return all;
}

void crowd_stop(void) {
    pthread_mutex_lock(&crowd.lock);
    crowd.stopping = true;
    pthread_mutex_unlock(&crowd.lock);
    AWAIT(all_have(&crowd.stopped), "the clients' last jobs");
}

void crowd_check_desks(void) {
    for (size_t i = 0; i < CLIENTS; i++)
        for (size_t slot = 0; slot < DESK_SLOTS; slot++)
            check_untouched(&crowd.clients[i], slot);
}

void crowd_dismiss(void) {
    crowd_stop();
    crowd_check_desks();
    struct crowd_counts counts = crowd_counts();
    if (counts.duplicated || counts.wrong || counts.innocent_failed)
        bench_quit(BENCH_FAILED, "innocent jobs came to harm");
}

/* Under the lock. */
static void forget_served(void) {
    crowd.lap.served = 0;
    for (size_t i = 0; i < CLIENTS; i++)
        crowd.clients[i].served = false;
}

void crowd_begin_lap(uint64_t generation) {
    ust_duration now = ust_now();
    pthread_mutex_lock(&crowd.lock);
    crowd.lap = (struct crowd_lap){0};
    crowd.lap_generation = generation;
    crowd.heard_at = now;
    forget_served();
    pthread_mutex_unlock(&crowd.lock);
}

void crowd_extend_lap(void) {
    pthread_mutex_lock(&crowd.lock);
    forget_served();
    pthread_mutex_unlock(&crowd.lock);
}

struct crowd_lap crowd_await_lap(void) {
    AWAIT(all_have(&crowd.lap.served), "every client to have a job done");
    pthread_mutex_lock(&crowd.lock);
    struct crowd_lap lap = crowd.lap;
    pthread_mutex_unlock(&crowd.lock);
    return lap;
}

struct crowd_counts crowd_counts(void) {
    pthread_mutex_lock(&crowd.lock);
    struct crowd_counts counts = crowd.counts;
    pthread_mutex_unlock(&crowd.lock);
    return counts;
}
