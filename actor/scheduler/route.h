/* Getting an addressed message on its way to its receiver's mailbox, whatever the state of that. If
 * the receiver has died, the message goes to dead letters. Any thread, outside its home. */
#ifndef ACTOR_SCHEDULER_ROUTE_H
#define ACTOR_SCHEDULER_ROUTE_H

#include "actor/core/system.h"

/* Causally: it arrives after the messages that have led to this call. From a handler it travels in
 * a batch. `also_needed` is for struct batch_reference. */
void route_send(ust_system *system, struct message *message, const void *also_needed);
/* In a total order: it also arrives after all that was sent before this call, and before all that
 * is sent after it. That is for a caller that shares memory with other senders. */
void route_post(ust_system *system, struct message *message);
/* The first message of an actor, whose word names the home that route_home_of_spawn gave. */
void route_start(ust_system *system, struct message *message);
uint32_t route_home_of_spawn(ust_system *system);

/* For a thread that is inside its home and holds it. Writes a small plain message into a batch.
 * Returns false, having sent nothing, unless that is the way for it. */
bool route_copy(struct scheduler_thread *thread, uint64_t to, uint32_t type, const void *data,
                size_t size);

#endif
