/* Steady requests with one attempt each, and actors that count how often each has run. */
#ifndef CLUSTER_CROWD_H
#define CLUSTER_CROWD_H

#include "tests/cluster/rig.h"

/* It answers a little later, so that it always owes some answers. */
ust_actor spawn_worker(void);

void crowd_start(ust_actor remote);
/* Returns once some more have ended. */
void crowd_go_on(void);
/* Waits for the rest, and expects every one to have run once and succeeded. */
void crowd_stop(void);

#endif
