/* What becomes of a message that is not handled on the fast path. */
#ifndef ACTOR_RUN_DELIVER_H
#define ACTOR_RUN_DELIVER_H

#include "actor/message/envelope.h"

/* Takes over an unlinked message of the thread's actor, whose word is `word`. */
void deliver(struct scheduler_thread *thread, uint64_t word, struct message *message);

#endif
