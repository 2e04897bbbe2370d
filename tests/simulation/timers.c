/* A timer's entry stays open until its last tick. */
#include "timers.h"

#include "bench/simulator/simulator.h"
#include "traffic.h"

struct entry *timers_start(struct agent *self) {
    struct entry *timer = self->timer = ledger_open(ENTRY_TIMER, self, self);
    ust_duration delay = some_time(50, 15);
    timer->deadline = sim_now() + delay;
    timer->period = one_in(2) ? delay : 0;
    if (!ledger_sent(timer, (timer->period ? ust_every : ust_after)(traffic.system, delay,
                                                                    timer->id, &timer->ticket)))
        sim_fail("refused: a timer");
    return timer->period ? NULL : timer;
}

static void cancel(struct agent *self, struct entry *timer) {
    if (ust_cancel(traffic.system, timer->ticket))
        sim_fail("refused: the cancelling of timer %u", timer->id);
    ledger_receive(self, timer);
}

void timers_cancel(struct agent *self) {
    if (self->timer && self->timer->open)
        cancel(self, self->timer);
}

void timers_receive(struct agent *self, const ust_message *message) {
    struct entry *timer = ledger_entry(message->tag);
    if (ust_now() < timer->deadline)
        sim_fail("early: a tick of timer %u", timer->id);
    timer->deadline += timer->period;
    if (!timer->period || !timer->open)
        ledger_receive(self, timer);
    else if (one_in(3))
        cancel(self, timer);
}
