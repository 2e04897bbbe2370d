/* What the holder of a request can do with it, besides answering. */
#include "actor/ticket/ticket.h"

bool ust_request_is_pending(ust_system *system, ust_request request) {
    return system && request.system == system->id && id_index(request.id) < system->tickets.end &&
           ticket_is(system, request.id, TICKET_ARMED);
}
