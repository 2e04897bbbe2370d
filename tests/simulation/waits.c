/* An agent that is waited for does not wait itself, and one thread of the pool always stays free.
 */
#include "waits.h"

#include "bench/simulator/simulator.h"
#include "mail.h"
#include "traffic.h"

enum manner { BLOCK, COMPUTE, FLOOD, MANNERS };
enum { DENSE_SENDS = 200 };

static bool may_wait(const struct agent *self, const struct entry *entry) {
    return entry && entry->open && entry->accepted && entry->to != self && !entry->to->waits &&
           entry->to->kind != PLAIN_THREAD && !self->awaited_by && !self->shares_thread &&
           (self->kind != POOL_ACTOR || traffic.waiting + 1 < traffic.threads);
}

void wait_for(struct agent *self, const struct entry *entry) {
    if (!may_wait(self, entry))
        return;
    self->waits = true;
    entry->to->awaited_by++;
    traffic.waiting += self->kind == POOL_ACTOR;
    enum manner manner = below(MANNERS);
    struct agent *flooded = &ledger.agents[below(traffic.residents)];
    ust_duration began = sim_now();
    for (unsigned round = 0; entry->open; round++) {
        ust_duration waited = sim_now() - began;
        if (waited > PATIENCE)
            ledger_fail_stranded("behind a handler that waits for one of them");
        if (manner == FLOOD)
            mail_send(self, flooded, NOTE, (struct header){0});
        if (manner == BLOCK)
            sim_sleep(waited / 8);
        else if (manner == COMPUTE || round > DENSE_SENDS)
            sim_compute(UST_US(1) + waited / 16);
    }
    traffic.waiting -= self->kind == POOL_ACTOR;
    entry->to->awaited_by--;
    self->waits = false;
}
