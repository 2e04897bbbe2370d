/* The one thread that waits for time and descriptors. It runs no handler. */
#ifndef ACTOR_TICKET_REACTOR_H
#define ACTOR_TICKET_REACTOR_H

#include "actor/core/system.h"

struct ticket;

void reactor_init(struct reactor *reactor);
ust_status reactor_open(ust_system *system);
/* Fires the tickets of ready descriptors, once there is one, a wake-up, or the deadline. */
void reactor_wait(ust_system *system, ust_duration deadline);
void reactor_stop(ust_system *system);
void reactor_destroy(ust_system *system);

/* After a timer has been queued. */
void reactor_wake_by(ust_system *system, ust_duration deadline);
/* For the ticket's owner. */
ust_status reactor_watch_fd(ust_system *system, struct ticket *ticket, int fd);
void reactor_rearm_fd(ust_system *system, struct ticket *ticket);
void reactor_forget_fd(ust_system *system, struct ticket *ticket);

#endif
