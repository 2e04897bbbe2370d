#include "tests/cluster/crowd.h"

enum { OPEN = 16, MOST = 1 << 20 };

static struct {
    ust_actor remote;
    _Atomic uint32_t asked, ended, failed;
    _Atomic ust_status failure;
    _Atomic bool stops;
    _Atomic uint8_t runs[MOST];
} crowd;

/* A request is all in its id, which fits a timer's tag. */
static ust_status work(ust_system *system, void *state, const ust_message *message) {
    ust_request *latest = state;
    if (message->type == UST_MSG_TIMER) {
        ust_reply(system, (ust_request){latest->system, message->tag}, UST_OK, NULL, 0);
        return UST_OK;
    }
    *latest = message->request;
    crowd.runs[*(const uint32_t *)message->data]++;
    return ust_after(system, UST_MS(1), message->request.id, NULL);
}

ust_actor spawn_worker(void) {
    return PUPPET(.receive = work, .state_size = sizeof(ust_request));
}

static ust_status keep_asking(ust_system *system, void *state, const ust_message *message) {
    if (message->status) {
        crowd.failure = message->status;
        crowd.failed++;
    }
    uint32_t number = crowd.asked;
    if (!crowd.stops && number < MOST) {
        crowd.asked++;
        expect_ok(
            ust_ask(system, crowd.remote, NUMBER, &number, sizeof number, PATIENCE / 2, 0, NULL));
    }
    crowd.ended += message->type == UST_MSG_REPLY;
    return UST_OK;
}

void crowd_start(ust_actor remote) {
    crowd.remote = remote;
    ust_actor asker = PUPPET(.receive = keep_asking);
    for (int i = 0; i < OPEN; i++)
        say(asker, 0);
    crowd_go_on();
}

void crowd_go_on(void) {
    uint32_t wanted = crowd.ended + 4 * OPEN;
    wait_until(crowd.ended >= wanted);
}

void crowd_stop(void) {
    crowd.stops = true;
    wait_until(crowd.ended == crowd.asked);
    uint32_t once = 0;
    for (uint32_t i = 0; i < crowd.asked; i++)
        once += crowd.runs[i] == 1;
    cr_expect(!crowd.failed && once == crowd.asked, "of %u, %u have run once and %u failed (%s)",
              crowd.asked, once, crowd.failed, ust_status_name(crowd.failure));
}
