#include "cluster/drain.h"

#include "cluster/exports.h"
#include "cluster/traffic.h"

#define DRAIN_STEP UST_MS(2)

static void set_stage(struct node_state *node, int stage) {
    node->drain.stage = stage;
    node_set(node, VALUE_DRAINING, stage != DRAIN_NONE);
    exports_review(node);
}

static void begin(struct node_state *node) {
    node->drain = (struct drain){.began_at = node->now,
                                 .until = node->now + node->drain_timeout,
                                 .barrier = barrier_raise(node)};
    set_stage(node, node->exports.last_serial ? DRAIN_ANSWERING : DRAIN_DONE);
}

static void advance(struct node_state *node) {
    struct drain *drain = &node->drain;
    if ((drain->ran_out = node->now >= drain->until))
        exports_cut_short(node);
    bool is_idle = !node_value(node, VALUE_OWED) && exports_have_left_groups(node);
    if (!node_is_up(node) || node->now >= drain->until + LAST_ECHO ||
        (drain->stage == DRAIN_UNSUBSCRIBING && is_idle &&
         subscription_is_closed(&node->session.direct)))
        set_stage(node, DRAIN_DONE);
    else if (drain->stage == DRAIN_ANSWERING && is_idle &&
             barrier_is_passed(node, drain->barrier) &&
             (drain->ran_out ||
              traffic_has_paused(node, drain->began_at, node->serving.arrived_at)))
        set_stage(node, DRAIN_UNSUBSCRIBING);
}

ust_duration drain_review(struct node_state *node) {
    uint64_t starts_and_stops = node->starts_and_stops;
    bool must_drain = node->component.must_drain;
    if (!(starts_and_stops & 1) && !must_drain && !node->leaving) {
        if (node->drain.stage)
            set_stage(node, DRAIN_NONE);
        return UST_FOREVER;
    }
    if (!node->drain.stage)
        begin(node);
    if (node->drain.stage != DRAIN_DONE)
        advance(node);
    if (node->drain.stage != DRAIN_DONE)
        return node->now + DRAIN_STEP;
    node->drained_for = starts_and_stops;
    node->component.has_drained = must_drain;
    return UST_FOREVER;
}
