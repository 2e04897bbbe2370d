/* Random trees, failures and sends, against the model. UST_TEST_SEED picks the first seed, and
 * UST_TEST_TREES how many to try. Every other seed has a test system, and so repeats exactly. */
#include <stdlib.h>
#include <string.h>

#include <understudy/testing.h>

#include "base/random.h"
#include "model.h"
#include "tree.h"

TestSuite(property, .timeout = 4 * SUITE_TIMEOUT);

enum { NODES = MODEL_NODES, TESTER = NODES, STEPS = 25, RUMOUR = 2, MOST_RUMOURS = 1 << 16 };

static uint64_t seed, dice;
static struct model model;
static ust_actor actors[NODES];
static _Atomic int starts[NODES], stops[NODES];
static _Atomic bool released[NODES];

static int roll(uint64_t *state, int sides) {
    return (int)(random_next(state) % (uint64_t)sides);
}

/* ---- Rumours: messages that spread at random, and carry their causal past ---- */

/* sent[a][b]: how many messages from a to b are known to have been accepted. */
struct knowledge {
    uint16_t sent[NODES + 1][NODES];
};

struct rumour {
    uint64_t dice;
    uint32_t id;
    int from, hops;
    struct knowledge past;
};

/* Each belongs to one actor, through all its incarnations. */
static struct mind {
    struct knowledge knows;
    uint16_t heard_from[NODES + 1];
} minds[NODES + 1];

static _Atomic uint32_t rumour_count;
/* Up when a rumour is accepted; down when it is handled or goes to dead letters. */
static _Atomic int balance[MOST_RUMOURS];
static _Atomic size_t handled, undelivered, overtaken;

static void spread(int from, uint64_t *state, int hops) {
    int to = roll(state, NODES);
    if (model.nodes[to].is_supervisor)
        return;
    struct knowledge *knows = &minds[from].knows;
    struct rumour rumour = {random_next(state), rumour_count++, from, hops, *knows};
    if (ust_send(sys, actors[to], RUMOUR, &rumour, sizeof rumour) == UST_OK) {
        knows->sent[from][to]++;
        balance[rumour.id]++;
    }
}

static void hear(int self, const struct rumour *rumour) {
    struct mind *mind = &minds[self];
    for (int a = 0; a <= NODES; a++) {
        overtaken += rumour->past.sent[a][self] > mind->heard_from[a];
        for (int b = 0; b < NODES; b++)
            if (rumour->past.sent[a][b] > mind->knows.sent[a][b])
                mind->knows.sent[a][b] = rumour->past.sent[a][b];
    }
    mind->heard_from[rumour->from]++;
    balance[rumour->id]--;
    handled++;
    uint64_t state = rumour->dice;
    for (int i = 0; rumour->hops && i < 2; i++)
        spread(self, &state, rumour->hops - 1);
}

static void note_dead_letter(void *context, ust_actor to, const ust_message *message) {
    if (message->type == RUMOUR) {
        balance[((const struct rumour *)message->data)->id]--;
        undelivered++;
    }
}

/* ---- The tree ---- */

static ust_status receive(ust_system *system, void *index, const ust_message *message) {
    if (message->type == UST_MSG_TIMER || message->type == UST_MSG_REPLY)
        return UST_OK;
    if (message->type != RUMOUR)
        return puppet_receive(system, NULL, message);
    hear(*(int *)index, message->data);
    uint64_t luck = ((const struct rumour *)message->data)->dice % 16;
    ust_ticket timer;
    if (luck == 0 && ust_after(system, UST_US(20), 0, &timer) == UST_OK)
        return ust_await(system, timer);
    if (luck < 4) /* something to drain, from one that may be down */
        (void)ust_ask(system, actors[*(int *)index - 1], PUPPET_ECHO, NULL, 0, UST_FOREVER, 0,
                      NULL);
    return UST_OK;
}

static ust_status count_start(ust_system *system, void *index) {
    starts[*(int *)index]++;
    return UST_OK;
}

static void count_stop(ust_system *system, void *index, ust_status reason) {
    stops[*(int *)index]++;
}

static void note_release(void *index) {
    released[*(int *)index] = true;
}

static ust_verdict decide(void *context, ust_actor child, ust_status reason) {
    return model_verdict(reason);
}

static void plan_node(int index) {
    static const ust_restart policies[] = {UST_PERMANENT, UST_PERMANENT, UST_PERMANENT,
                                           UST_TRANSIENT, UST_TRANSIENT, UST_TEMPORARY};
    struct model_node *node = &model.nodes[index];
    *node = (struct model_node){.parent = index ? roll(&dice, index) : -1, .starts = 1};
    while (index && !model.nodes[node->parent].is_supervisor)
        node->parent = roll(&dice, index);
    node->is_supervisor = !index || !roll(&dice, 4);
    node->strategy = (ust_strategy)roll(&dice, 3);
    node->max_restarts = index ? roll(&dice, 4) : 2 + roll(&dice, STEPS);
    node->policy = policies[roll(&dice, LENGTH(policies))];
}

static ust_actor spawn_node(int index) {
    const struct model_node *node = &model.nodes[index];
    ust_actor parent = index ? actors[node->parent] : (ust_actor){0};
    if (node->is_supervisor)
        return SUPERVISOR(.supervisor = parent, .restart_policy = node->policy,
                          .strategy = node->strategy, .decide = decide, .period = UST_FOREVER,
                          .stop_failed_first = roll(&dice, 2),
                          .parallel_stop = node->strategy == UST_ONE_FOR_ONE && roll(&dice, 2),
                          .max_restarts = node->max_restarts ? node->max_restarts : UST_NONE,
                          .backoff = UST_US(20) * !roll(&dice, 3), .max_backoff = UST_US(200));
    return PUPPET(.supervisor = parent, .restart_policy = node->policy, .receive = receive,
                  .state = &index, .state_size = sizeof index, .start = count_start,
                  .stop = count_stop, .release = note_release, .pinned = !roll(&dice, 10),
                  .capacity = roll(&dice, 4) ? 0 : 4, .drain_timeout = UST_US(200) * roll(&dice, 2),
                  .shutdown_timeout = roll(&dice, 3) ? 0 : UST_NONE);
}

static bool supervisor_matches(int index) {
    struct listing listing = list_children(actors[index]);
    size_t count = 0;
    for (int child = index + 1; child < NODES; child++) {
        const struct model_node *node = &model.nodes[child];
        if (node->parent != index || node->dead)
            continue;
        const ust_child_info *info = &listing.children[count++];
        if (!ust_actor_equal(info->actor, actors[child]) || info->state != UST_CHILD_RUNNING ||
            info->restarts != (uint64_t)node->starts - 1)
            return false;
    }
    return count == listing.count;
}

static bool node_matches(int index) {
    const struct model_node *node = &model.nodes[index];
    if (node->dead && ust_join(sys, actors[index], 0, NULL) != UST_OK)
        return false;
    if (node->is_supervisor)
        return node->dead || supervisor_matches(index);
    return starts[index] == node->starts && stops[index] == node->starts - !node->dead &&
           released[index] == node->dead;
}

static bool is_stepped(void) {
    return seed % 2 == 0;
}

static void await_model(void) {
    if (is_stepped())
        assert_ok(ust_test_run(sys, UST_SECONDS(1)));
    ust_duration deadline = ust_now() + PATIENCE;
    for (int index = 0; index < NODES; index++)
        while (!node_matches(index))
            if (!keep_waiting(SITE("the tree to match the model"), deadline))
                cr_assert_fail("seed %lu, node %d", seed, index);
}

/* Ends a random node in a random way, amid rumours. With `predict`, the tree must follow the model.
 */
static void disturb(bool predict) {
    static const ust_status reasons[] = {UST_OK,
                                         UST_E_SHUTDOWN,
                                         UST_E_FAILED,
                                         UST_E_FAILED,
                                         UST_E_FAILED,
                                         UST_E_KILLED,
                                         UST_E_USER + UST_VERDICT_RESUME,
                                         UST_E_USER + UST_VERDICT_FORGIVE,
                                         UST_E_USER + UST_VERDICT_STOP,
                                         UST_E_USER + UST_VERDICT_ESCALATE};
    for (int i = 0; i < 4; i++)
        spread(TESTER, &dice, 4);
    int index = 1 + roll(&dice, NODES - 1);
    ust_status reason = reasons[roll(&dice, LENGTH(reasons) - (roll(&dice, 3) ? 2 : 0))];
    bool in_handler = roll(&dice, 2) && !model.nodes[index].is_supervisor;
    ust_status returned = reason ? reason : UST_EXIT;
    ust_status status = UST_OK;
    if (in_handler)
        status = ust_send_wait(sys, actors[index], PUPPET_RETURN, &returned, sizeof returned,
                               predict ? PATIENCE : UST_MS(1));
    else if (reason == UST_E_KILLED)
        status = ust_kill(sys, actors[index]);
    else
        status = ust_stop(sys, actors[index], reason);
    if (predict)
        assert_status(status, model.nodes[index].dead ? UST_E_DEAD : UST_OK);
    if (predict && !status) {
        model_end(&model, index, reason, in_handler);
        if (in_handler &&
            model_verdict(reason) == UST_VERDICT_RESUME) /* nothing else would show it done */
            wait_until(ust_ask_wait(sys, actors[index], PUPPET_ECHO, NULL, 0, PATIENCE, NULL,
                                    NULL) == UST_OK);
        await_model();
    }
}

/* Stops or starts a random node, or changes its supervisor's options. Returns whether it asked. */
static bool meddle(void) {
    int index = 1 + roll(&dice, NODES - 1);
    ust_actor parent = actors[model.nodes[index].parent];
    if (roll(&dice, 3))
        return ust_inbox_ask(inbox, parent, roll(&dice, 2) ? UST_STOP_CHILD : UST_START_CHILD,
                             &actors[index], sizeof(ust_actor), UST_FOREVER, 0, NULL) == UST_OK;
    ust_strategy strategy = (ust_strategy)roll(&dice, 3);
    (void)ust_supervisor_configure(
        sys, parent,
        UST_SUPERVISOR(.strategy = strategy, .max_restarts = 1 + roll(&dice, STEPS),
                       .decide = decide, .backoff = UST_US(20), .max_backoff = UST_US(200),
                       .stop_failed_first = roll(&dice, 2),
                       .parallel_stop = strategy == UST_ONE_FOR_ONE && roll(&dice, 2)));
    return false;
}

static void expect_balanced_books(void) {
    size_t unbalanced = 0;
    for (uint32_t i = 0; i < rumour_count; i++)
        unbalanced += atomic_exchange(&balance[i], 0) != 0;
    for (int i = 0; i < NODES; i++)
        unbalanced += starts[i] != stops[i] || released[i] == model.nodes[i].is_supervisor;
    cr_assert(!unbalanced && !overtaken, "seed %lu: %zu unbalanced, %zu overtaken", seed,
              unbalanced, (size_t)overtaken);
}

static void try_tree(void) {
    dice = seed;
    rumour_count = 0;
    memset(minds, 0, sizeof minds);
    fixture_start_with(UST_SYSTEM(.threads = 1 + roll(&dice, 4), .dead_letter = note_dead_letter,
                                  .max_actors = 100, .max_tickets = 2000,
                                  .test_seed = is_stepped() ? seed : 0));
    for (int index = 0; index < NODES; index++) {
        starts[index] = 0;
        stops[index] = 0;
        released[index] = false;
        plan_node(index);
        actors[index] = spawn_node(index);
    }
    await_model();
    for (int step = 0; step < STEPS; step++)
        disturb(true);
    /* What overlapping failures lead to depends on timing, but the books must still balance. */
    int asked = 0;
    for (int step = 0; step < STEPS; step++) {
        disturb(false);
        asked += meddle();
        for (int left = is_stepped() ? roll(&dice, 40) : 0; left--;)
            (void)ust_test_step(sys);
    }
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    cr_assert_not(logged("did not stop within"), "seed %lu: a child missed its command", seed);
    while (asked--)
        next_message();
    fixture_stop();
    expect_balanced_books();
}

static uint64_t setting(const char *name, uint64_t fallback) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : fallback;
}

Test(property, restarts_follow_the_model_and_every_message_arrives_once_in_causal_order) {
    seed = setting("UST_TEST_SEED", 1);
    for (uint64_t left = setting("UST_TEST_TREES", 60); left--; seed++)
        try_tree();
    cr_expect_gt(handled, undelivered, "the rumours reached too few actors to show anything");
}
