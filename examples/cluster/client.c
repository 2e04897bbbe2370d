/* Asks whoever serves the search for counts until it is told to end, and checks every answer. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "member.h"

static const char usage[] =
    "client --url URL [--attempts N] [--watch NODE]... [--patterns LIST] [FILE]";

#define ATTEMPT_TIME UST_MS(500)

enum { TICK_ASK, TICK_TELL, MSG_FINISH, BURST = 8, WINDOW = 1024 };

struct asker {
    const struct member *member;
    struct patterns patterns;
    uint64_t *expected; /* for each pattern */
    ust_actor search;
    uint64_t awaited[WINDOW]; /* each open request's number, which is from 1, modulo WINDOW */
    uint64_t asked, right, wrong, unanswered, strays;
    ust_request finish;
};

static uint64_t open_requests(const struct asker *self) {
    return self->asked - self->right - self->wrong - self->unanswered;
}

static ust_status start(ust_system *system, void *state) {
    struct asker *self = state;
    const struct member *member = self->member;
    must(ust_node_import(system, member->node,
                         UST_IMPORT(.name = SERVICE, .max_attempts = member->attempts,
                                    .attempt_timeout = ATTEMPT_TIME),
                         &self->search));
    for (size_t i = 0; member->watched[i]; i++) {
        ust_actor one;
        must(ust_node_import(system, member->node,
                             UST_IMPORT(.name = SERVICE, .node = member->watched[i]), &one));
        must(ust_monitor(system, one, i, NULL));
    }
    must(ust_every(system, UST_MS(20), TICK_ASK, NULL));
    return ust_every(system, UST_MS(500), TICK_TELL, NULL);
}

static void ask_more(ust_system *system, struct asker *self) {
    for (size_t i = 0; i < BURST && !self->awaited[(self->asked + 1) % WINDOW]; i++) {
        uint64_t number = ++self->asked;
        struct bytes pattern = self->patterns.each[number % self->patterns.count];
        self->awaited[number % WINDOW] = number;
        must(ust_ask(system, self->search, MSG_SEARCH, pattern.data, pattern.size,
                     self->member->attempts * ATTEMPT_TIME, number, NULL));
    }
}

static void on_reply(struct asker *self, const ust_message *reply) {
    const uint64_t *expected = &self->expected[reply->tag % self->patterns.count];
    if (self->awaited[reply->tag % WINDOW] != reply->tag) {
        self->strays++;
        return;
    }
    self->awaited[reply->tag % WINDOW] = 0;
    if (reply->status)
        self->unanswered++;
    else if (reply->size == sizeof *expected && memcmp(reply->data, expected, reply->size) == 0)
        self->right++;
    else
        self->wrong++;
}

static void tell(const struct asker *self) {
    say("%" PRIu64 " right, %" PRIu64 " wrong, %" PRIu64 " unanswered, %" PRIu64 " open",
        self->right, self->wrong, self->unanswered, open_requests(self));
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct asker *self = state;
    if (message->type == UST_MSG_REPLY)
        on_reply(self, message);
    else if (message->type == UST_MSG_DOWN)
        say("%s is gone: %s", self->member->watched[message->tag],
            ust_status_name(message->status));
    else if (message->type == MSG_FINISH)
        self->finish = message->request;
    else if (message->tag == TICK_TELL)
        tell(self);
    else if (!self->finish.system)
        ask_more(system, self);
    if (!self->finish.system || open_requests(self))
        return UST_OK;
    ust_reply(system, self->finish, UST_OK, NULL, 0);
    return UST_EXIT;
}

static bool check(const struct asker *self, uint64_t retries) {
    tell(self);
    printf("\nrequests: %" PRIu64 ", retries: %" PRIu64 "\n\n", self->asked, retries);
    bool passed = verdict(self->right && !self->wrong, "the counts equal the CPU's");
    passed &= verdict(!self->strays && !open_requests(self), "every request ended exactly once");
    if (self->member->attempts > 1)
        passed &= verdict(!self->unanswered, "every request was answered");
    return passed;
}

int main(int argc, char **argv) {
    struct member member = member_join(argc, argv, usage);
    struct asker asker = {.member = &member, .patterns = patterns_read(member.search.patterns)};
    asker.expected = reallocate(NULL, asker.patterns.count * sizeof *asker.expected);
    for (size_t i = 0; i < asker.patterns.count; i++)
        asker.expected[i] = count_on_cpu(member.text, asker.patterns.each[i]);

    ust_actor actor;
    ust_node_info node;
    size_t size = sizeof node;
    must(ust_spawn(member.system, UST_ACTOR(.start = start, .receive = receive, .state = &asker),
                   &actor));
    member_await_end();
    /* If this times out, a request has never ended, and the check says so. */
    ust_ask_wait(member.system, actor, MSG_FINISH, NULL, 0, UST_SECONDS(20), NULL, NULL);
    must(ust_ask_wait(member.system, member.node, UST_ASK_NODE_INFO, &size, sizeof size,
                      UST_FOREVER, &node, &size));
    member_leave(&member);

    bool passed = check(&asker, node.retries);
    free(asker.expected);
    patterns_free(&asker.patterns);
    console_close();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
