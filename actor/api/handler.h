/* What handlers and inboxes share. */
#ifndef ACTOR_API_HANDLER_H
#define ACTOR_API_HANDLER_H

#include "actor/message/envelope.h"

/* As ust_take. */
ust_status payload_take(struct message *message, void **data);

#endif
