/* How a router or a group ends a message that it does not pass on. */
#ifndef SERVICES_PATTERNS_CONCLUDE_H
#define SERVICES_PATTERNS_CONCLUDE_H

#include "actor/lifecycle/life.h"

/* Answers a request with `status`. Any other message that has failed is a dead letter. */
static inline void message_conclude(ust_system *system, const ust_message *message,
                                    ust_status status) {
    if (message->request.system)
        ust_reply(system, message->request, status, NULL, 0);
    else if (status)
        dead_letter_report(system, ust_self(system), message);
}

#endif
