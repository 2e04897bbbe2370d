/* The rules of model.h. */
#include "model.h"

static void bury(struct model *model, int index) {
    model->nodes[index].dead = true;
    for (int child = index + 1; child < MODEL_NODES; child++)
        if (model->nodes[child].parent == index)
            bury(model, child);
}

static void restart(struct model *model, int index) {
    struct model_node *node = &model->nodes[index];
    if (node->policy == UST_TEMPORARY)
        bury(model, index);
    if (node->dead)
        return;
    node->starts++;
    node->spent = 0;
    for (int child = index + 1; child < MODEL_NODES; child++)
        if (model->nodes[child].parent == index)
            restart(model, child);
}

static void restart_group(struct model *model, int failed) {
    int parent = model->nodes[failed].parent;
    ust_strategy strategy = model->nodes[parent].strategy;
    for (int i = 1; i < MODEL_NODES; i++)
        if (model->nodes[i].parent == parent && (i == failed || strategy == UST_ONE_FOR_ALL ||
                                                 (strategy == UST_REST_FOR_ONE && i > failed)))
            restart(model, i);
}

void model_end(struct model *model, int index, ust_status reason, bool in_handler) {
    if (index == 0) {
        bury(model, 0);
        return;
    }
    const struct model_node *node = &model->nodes[index];
    struct model_node *parent = &model->nodes[node->parent];
    ust_verdict verdict = model_verdict(reason);
    bool failed = reason != UST_OK && reason != UST_E_SHUTDOWN;
    if (verdict == UST_VERDICT_RESUME && in_handler)
        return;
    if (verdict == UST_VERDICT_ESCALATE) {
        model_end(model, node->parent, reason, false);
    } else if (verdict == UST_VERDICT_STOP || node->policy == UST_TEMPORARY ||
               (node->policy == UST_TRANSIENT && !failed)) {
        bury(model, index);
    } else if (verdict != UST_VERDICT_FORGIVE && parent->spent == parent->max_restarts) {
        model_end(model, node->parent, UST_E_RESTART_LIMIT, false);
    } else {
        parent->spent = verdict == UST_VERDICT_FORGIVE ? 0 : parent->spent + 1;
        restart_group(model, index);
    }
}

ust_verdict model_verdict(ust_status reason) {
    return reason >= UST_E_USER ? (ust_verdict)(reason - UST_E_USER) : UST_VERDICT_RESTART;
}
