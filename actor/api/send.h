/* Accepting a user's message. */
#ifndef ACTOR_API_SEND_H
#define ACTOR_API_SEND_H

#include "actor/message/envelope.h"

ust_status payload_check(const void *data, size_t size);

/* Checks everything, takes a place in a bounded mailbox, and makes an addressed message of a copy
 * of `data`. The caller then posts it, or calls send_abandon. */
ust_status send_prepare(ust_system *system, ust_actor to, uint32_t type, const void *data,
                        size_t size, unsigned flags, struct message **message);
void send_abandon(ust_system *system, struct message *message);

/* Gives an envelope that has no payload a moved one, which counts against the ceiling. */
ust_status payload_move(ust_system *system, struct message *message, void *data, size_t size,
                        void (*release)(void *data));
/* Frees a message that was not accepted. A moved payload is the caller's again. */
void message_abandon(ust_system *system, struct message *message);

#endif
