/* An export, as the parts of the I/O thread that deal with one see it. */
#ifndef CLUSTER_EXPORTED_H
#define CLUSTER_EXPORTED_H

#include "cluster/node.h"
#include "services/admission.h"

/* OPEN <-> PAUSED, and from either through CLOSING, or at its actor's death, to ENDED. */
enum export_state {
    EXPORT_OPEN,
    EXPORT_PAUSED,
    EXPORT_CLOSING,
    EXPORT_ENDED /* no heartbeat lists it. It stays for what it owes, and for what is on its way */
};

struct probe {
    ust_ticket ticket; /* zeroed while none is out */
    ust_duration next_at;
    ust_duration progress_at; /* its actor's latest answer, or the first request after none */
    uint32_t failed_requests, failed_probes; /* in a row */
    bool is_sick;
};

struct exported {
    struct node node;
    enum export_state state;
    struct offer offer;
    struct export_command *options;
    ust_ticket monitor;
    bool has_device; /* that can serve, or needs none */
    struct subscription group;
    ust_duration withdrawn_at; /* when it last gave up its share */
    struct list waits;         /* commands that have yet to be answered */

    /* Serving's. */
    struct list served; /* oldest first */
    uint32_t owed, owed_by_name;
    ust_duration arrived_at; /* the latest mail for its name, or 0 */
    uint32_t unanswered;     /* requests that have ended since its actor last answered one */
    struct admission admission;

    struct probe probe;
};

/* One that has ended is not found. */
static inline struct exported *exported_find(const struct node_state *node, uint64_t serial) {
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        if (exported->offer.serial == serial && exported->state != EXPORT_ENDED)
            return exported;
    return NULL;
}

#endif
