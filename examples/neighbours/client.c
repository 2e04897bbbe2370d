/* The client: an actor that keeps a window of requests open, one query in each, and grades every
 * reply. It knows nothing of batches, devices or faults. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/console.h"
#include "neighbours.h"

#define POISON_TAG UINT64_MAX /* any other is the number of a query */

struct client {
    ust_actor batcher;
    const struct reference *reference;
    float *poison;
    uint64_t innocents, poisons; /* to send */
    uint64_t innocents_sent, poisons_sent;
    uint32_t window, open;
    struct tally tally;
};

/* The poison is spread evenly among the rest. */
static bool poison_is_due(const struct client *client) {
    return client->poisons_sent < client->poisons &&
           client->innocents_sent >=
               client->innocents * (client->poisons_sent + 1) / (client->poisons + 1);
}

static ust_status fill_window(ust_system *system, void *state) {
    struct client *client = state;
    const struct vectors *queries = client->reference->queries;
    for (; client->open < client->window; client->open++) {
        uint64_t tag = POISON_TAG;
        if (poison_is_due(client))
            client->poisons_sent++;
        else if (client->innocents_sent < client->innocents)
            tag = client->innocents_sent++ % queries->count;
        else
            break;
        must(ust_ask(system, client->batcher, 0,
                     tag == POISON_TAG ? client->poison : vector_at(queries, tag),
                     queries->dimension * sizeof(float), UST_FOREVER, tag, NULL));
    }
    return client->open ? UST_OK : UST_EXIT;
}

static ust_status on_reply(ust_system *system, void *state, const ust_message *reply) {
    struct client *client = state;
    struct tally *tally = &client->tally;
    uint32_t k = client->reference->k;
    if (reply->tag == POISON_TAG) {
        tally->poisoned += reply->status == UST_E_FAULT;
        say("a poison query has ended with %s", ust_status_name(reply->status));
    } else if (reply->status) {
        if (!tally->innocent_failed++)
            say("an innocent query has failed with %s", ust_status_name(reply->status));
    } else {
        tally->grades[reference_grade(client->reference, (uint32_t)reply->tag, reply->data)]++;
        tally->hits += reference_hits(client->reference, (uint32_t)reply->tag, reply->data);
        memcpy(&tally->answers[reply->tag * k], reply->data, k * sizeof(struct neighbour));
    }
    client->open--;
    return fill_window(system, client);
}

struct tally client_run(ust_system *system, ust_actor batcher, uint32_t window,
                        const struct options *options, const struct reference *reference) {
    const struct vectors *queries = reference->queries;
    size_t all_answers = sizeof(struct neighbour) * reference->k * queries->count;
    struct client client = {.batcher = batcher,
                            .reference = reference,
                            .poison = reallocate(NULL, queries->dimension * sizeof(float)),
                            .innocents = (uint64_t)queries->count * options->repeat,
                            .poisons = options->poison,
                            .window = window,
                            .tally.answers =
                                memset(reallocate(NULL, all_answers), -1, all_answers)};
    for (uint32_t i = 0; i < queries->dimension; i++)
        client.poison[i] = NAN;

    ust_actor actor;
    ust_duration began_at = ust_now();
    must(ust_spawn(system, UST_ACTOR(.start = fill_window, .receive = on_reply, .state = &client),
                   &actor));
    must(ust_join(system, actor, UST_FOREVER, NULL));
    client.tally.elapsed = ust_now() - began_at;
    free(client.poison);
    return client.tally;
}
