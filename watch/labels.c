/* These words are part of the formats, so they stay as they are. */
#include "watch/labels.h"

const char *label_of_role(ust_actor_role role) {
    static const char *const labels[] = {"actor", "supervisor", "device", "context", "stream"};
    return labels[role];
}

const char *label_of_state(ust_actor_state state) {
    static const char *const labels[] = {"idle", "ready", "running", "stuck", "restarting"};
    return labels[state];
}

const char *label_of_health(ust_health health) {
    static const char *const labels[] = {"ready", "recovering", "failed", "closed"};
    return labels[health - UST_HEALTH_READY];
}

const char *label_of_backend(ust_backend backend) {
    return backend == UST_BACKEND_CUDA ? "cuda" : "host";
}

const char *label_of_component(enum component_kind kind) {
    return kind == COMPONENT_BATCHER ? "batcher" : "node";
}
