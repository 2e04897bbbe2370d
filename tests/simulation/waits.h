/* Handlers that do not return until something has arrived elsewhere. */
#ifndef SIMULATION_WAITS_H
#define SIMULATION_WAITS_H

#include "ledger.h"

/* Waits, computes or floods until `entry`, which may be NULL, has arrived. Does nothing if that
 * could be a deadlock of the test's own making. */
void wait_for(struct agent *self, const struct entry *entry);

#endif
