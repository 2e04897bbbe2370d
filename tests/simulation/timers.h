/* Timers, and the cancelling of tickets. For handlers. */
#ifndef SIMULATION_TIMERS_H
#define SIMULATION_TIMERS_H

#include "ledger.h"

/* Returns what to wait for, or NULL. */
struct entry *timers_start(struct agent *self);
/* Cancels the actor's latest timer, if its message is still to come. */
void timers_cancel(struct agent *self);
/* For a UST_MSG_TIMER. */
void timers_receive(struct agent *self, const ust_message *message);

#endif
