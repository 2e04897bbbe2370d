/* The raw subjects' counter. */
#include "counter.h"

#include "process.h"

enum { SPINS_PER_QUERY = 1 << 20, COUNTER_BYTES = 4096 };

struct counter counter_make(const struct card *card) {
    void *word = card_map_pinned(card, create_shared(COUNTER_BYTES), COUNTER_BYTES);
    struct counter counter = {.card = card, .word = word};
    CARD_MUST(card, cuMemHostGetDevicePointer(&counter.on_card, word, 0));
    return counter;
}

void counter_advance(struct counter *counter) {
    const struct card *card = counter->card;
    counter->counted++;
    CARD_MUST(card, cuStreamWriteValue64(card->streams[0], counter->on_card, counter->counted, 0));
}

/* After an error the counter would never move, hence the rare query. */
void counter_await(const struct counter *counter, uint64_t number) {
    const struct card *card = counter->card;
    for (uint64_t spins = 1; atomic_load(counter->word) < number; spins++)
        if (spins % SPINS_PER_QUERY == 0)
            card_is_ready(card, card->cuStreamQuery(card->streams[0]), "cuStreamQuery");
}

double counter_run(struct counter *counter, uint64_t count, uint64_t depth,
                   void (*issue)(void *context, uint64_t number), void *context) {
    ust_duration began_at = ust_now();
    for (uint64_t i = 0; i < count; i++) {
        if (i >= depth)
            counter_await(counter, counter->counted + 1 - depth);
        issue(context, i);
        counter_advance(counter);
    }
    counter_await(counter, counter->counted);
    return (double)(ust_now() - began_at) / (double)count;
}
