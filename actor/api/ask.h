/* Requests: a message that carries a ticket of the asker's. */
#ifndef ACTOR_API_ASK_H
#define ACTOR_API_ASK_H

#include "actor/ticket/ticket.h"

ust_status request_send(const struct ticket_owner *owner, ust_actor to, uint32_t type,
                        const void *data, size_t size, ust_duration timeout, uint64_t tag,
                        ust_ticket *handle);
/* Sends an envelope of send_prepare's as a request, or abandons it. */
ust_status request_post(const struct ticket_owner *owner, ust_actor to, struct message *message,
                        ust_duration deadline, bool timed, uint64_t tag, ust_ticket *handle);
/* For an asker that keeps the time itself. */
ust_status request_send_untimed(const struct ticket_owner *owner, ust_actor to, uint32_t type,
                                const void *data, size_t size, ust_duration deadline);
/* Answers with the payload of `answer`, an envelope that this takes over, or with none for NULL. */
ust_status request_answer(ust_system *system, uint64_t request, ust_status status,
                          struct envelope *answer);

#endif
