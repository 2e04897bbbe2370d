/* Conversations with caches on the card, and one client that sends a token outside the vocabulary.
 *
 * With guards, its turn fails and nobody else notices. With `--guard off`, the fault takes every
 * cache with it. A completion's `blame` then tells the client to refuse from those to retry. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/console.h"
#include "service.h"

enum { CONVERSATIONS = 8, TURNS = 10, BAD_CLIENT = 0, BAD_TURN = 5 };
#define BAD_TOKEN 4000000000U

/* A conversation's host buffer. */
struct page {
    vector answer;
    uint32_t tokens[TURNS];
};

struct conversation {
    unsigned number;
    ust_buffer page_buffer, cache;
    struct page *page;
    uint32_t length, cached;         /* tokens on the page, and in the cache */
    unsigned right, refused, harmed; /* turns */
};

static void make_cache(const struct service *service, struct conversation *talk) {
    must(ust_buffer_alloc(service->device, UST_MEMORY_DEVICE, TURNS * sizeof(vector), UST_NOWHERE,
                          &talk->cache));
    talk->cached = 0;
}

/* The next job fills the new one from the page. */
static void replace_cache(const struct service *service, struct conversation *talk) {
    must(ust_buffer_free(service->device, talk->cache));
    make_cache(service, talk);
}

/* The arguments are all that the guards need to know: what may be read, and what written. */
static ust_status submit(const struct service *service, const struct conversation *talk,
                         bool alone) {
    return ust_submit(
        service->device, service->stream,
        UST_JOB(UST_STEPS(
                    UST_LAUNCH(.kernel = service->reply, .grid = {1}, .block = {WIDTH},
                               UST_ARGS(UST_IN(service->embeddings),
                                        UST_IN(talk->page_buffer,
                                               .offset = offsetof(struct page, tokens)),
                                        UST_VALUE(talk->cached), UST_VALUE(talk->length),
                                        UST_INOUT(talk->cache), UST_OUT(UST_SCRATCH))),
                    UST_COPY(.to = talk->page_buffer, .from = UST_SCRATCH, .size = sizeof(vector))),
                .scratch_size = sizeof(vector), .alone = alone),
        UST_TO(ust_inbox_actor(service->inbox), talk->number));
}

static void retry(const struct service *service, struct conversation *talk, bool alone) {
    say("conversation %u %s, and has lost its cache of %" PRIu32 " tokens", talk->number,
        alone ? "is a suspect" : "is innocent", talk->cached);
    talk->harmed++;
    do
        replace_cache(service, talk);
    while (submit(service, talk, alone) == UST_E_STALE);
}

static void begin_turn(const struct service *service, struct conversation *talk, uint32_t token) {
    talk->page->tokens[talk->length++] = token;
    ust_status status = submit(service, talk, false);
    if (status == UST_E_STALE) /* the cache was lost between two turns */
        retry(service, talk, false);
    else
        must(status);
}

static bool cpu_agrees(const struct conversation *talk) {
    for (uint32_t place = 0; place < WIDTH; place++) {
        uint32_t sum = 0;
        for (uint32_t i = 0; i < talk->length; i++)
            sum = attend(sum, embedding(talk->page->tokens[i], place));
        if (sum != talk->page->answer.at[place])
            return false;
    }
    return true;
}

/* Returns whether the turn is over. */
static bool on_completion(const struct service *service, struct conversation *talk,
                          const ust_completion *job) {
    if (job->outcome == UST_DONE) {
        talk->cached = talk->length;
        talk->right += cpu_agrees(talk);
        return true;
    }
    if (job->blame == UST_BLAME_NONE)
        quit(EXIT_FAILURE, "%s", job->detail);
    if (job->blame == UST_BLAME_GUILTY) {
        say("conversation %u is guilty, and its token is refused: %s", talk->number, job->detail);
        talk->refused++;
        talk->length--;
        replace_cache(service, talk); /* the job may have written half of it */
        return true;
    }
    /* A suspect runs alone, so that another fault is known to be its own. */
    retry(service, talk, job->blame != UST_BLAME_INNOCENT);
    return false;
}

static void take_turns(const struct service *service, struct conversation *talks, unsigned turn) {
    for (unsigned i = 0; i < CONVERSATIONS; i++) {
        bool bad = i == BAD_CLIENT && turn == BAD_TURN;
        if (bad)
            say("conversation %u sends token %u, of a vocabulary of %d", i, BAD_TOKEN, VOCABULARY);
        begin_turn(service, &talks[i], bad ? BAD_TOKEN : (i * 131 + turn * 17) % VOCABULARY);
    }
    for (unsigned over = 0; over < CONVERSATIONS;) {
        const ust_message *message;
        must(ust_inbox_receive(service->inbox, UST_FOREVER, &message));
        over += on_completion(service, &talks[message->tag], message->data);
    }
}

static bool report(const struct conversation *talks, const ust_device_info *device) {
    unsigned right = 0, harmed = 0;
    for (unsigned i = 0; i < CONVERSATIONS; i++) {
        right += talks[i].right;
        harmed += i != BAD_CLIENT && talks[i].harmed;
    }
    say("%u of %d replies equal the CPU's", right, CONVERSATIONS * TURNS - 1);
    say("%u of %d innocent conversations were harmed; faults contained: %" PRIu64
        ", contexts lost: %" PRIu64,
        harmed, CONVERSATIONS - 1, device->contained, device->faults);
    return right == CONVERSATIONS * TURNS - 1 && talks[BAD_CLIENT].refused == 1;
}

int main(int argc, char **argv) {
    console_open(stdout);
    struct service service = service_open(argc, argv);
    struct conversation talks[CONVERSATIONS];
    for (unsigned i = 0; i < CONVERSATIONS; i++) {
        void *page;
        ust_buffer buffer;
        must(ust_buffer_alloc(service.device, UST_MEMORY_HOST, sizeof(struct page), UST_NOWHERE,
                              &buffer));
        must(ust_buffer_data(service.device, buffer, &page));
        talks[i] = (struct conversation){.number = i, .page_buffer = buffer, .page = page};
        make_cache(&service, &talks[i]);
    }

    for (unsigned turn = 0; turn < TURNS; turn++)
        take_turns(&service, talks, turn);

    ust_device_info device = {.struct_size = sizeof device};
    must(ust_device_query(service.device, &device));
    must(ust_system_destroy(service.system));
    bool passed = report(talks, &device);
    console_close();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
