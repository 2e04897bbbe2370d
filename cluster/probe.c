#include "cluster/probe.h"

#include "cluster/traffic.h"

#define FIRST_GAP                                                                  \
    UST_MS(100) /* between probes. Each that faults may cost a worker, so it grows \
                 */

enum { SUSPICIOUS_RUN = 3, SICK_RUN = 2, MOST_DOUBLINGS = 7 };

static void review_by(struct node_state *node, ust_duration time) {
    node->exports.review_at = MIN(node->exports.review_at, time);
}

void probe_note_request(struct node_state *node, struct exported *exported) {
    if (exported->owed || !exported->options->probe_timeout)
        return;
    exported->probe.progress_at = node->now;
    review_by(node, clock_add(node->now, exported->options->probe_timeout));
}

static void note_success(struct node_state *node, struct exported *exported) {
    struct probe *probe = &exported->probe;
    if (probe->is_sick) {
        ust_log(node->system, UST_LOG_INFO, "node %s: %s is well again", node->name,
                exported->offer.name);
        review_by(node, node->now);
    }
    probe->is_sick = false;
    probe->failed_requests = probe->failed_probes = 0;
    probe->progress_at = node->now;
}

/* Only a success clears it: what an actor refuses by itself says nothing of its device. */
void probe_note_end(struct node_state *node, struct exported *exported, ust_status status) {
    if (!exported->options->probe_timeout)
        return;
    if (!status)
        note_success(node, exported);
    else if (means_sickness(status) && ++exported->probe.failed_requests == SUSPICIOUS_RUN)
        review_by(node, node->now);
}

void probe_on_reply(struct node_state *node, const ust_message *reply) {
    struct exported *exported = exported_find(node, reply->tag >> 1);
    struct probe *probe = &exported->probe;
    /* Behind a queue that moves, it was only slow. */
    bool was_passed = (reply->status == UST_E_TIMEOUT || reply->status == UST_E_FULL ||
                       reply->status == UST_E_OVERLOADED) &&
                      probe->progress_at > node->now - exported->options->probe_timeout &&
                      !probe->failed_probes && probe->failed_requests < SUSPICIOUS_RUN;
    probe->ticket = (ust_ticket){0};
    if (!reply->status) {
        note_success(node, exported);
    } else if (!was_passed && ++probe->failed_probes == SICK_RUN) {
        probe->is_sick = true;
        ust_log(node->system, UST_LOG_ERROR, "node %s: %s is sick: its probe has ended with %s",
                node->name, exported->offer.name, ust_status_name(reply->status));
    }
    probe->next_at = node->now + (FIRST_GAP << MIN(probe->failed_probes, MOST_DOUBLINGS));
    review_by(node, node->now);
}

ust_duration probe_review(struct node_state *node, struct exported *exported) {
    const struct export_command *options = exported->options;
    struct probe *probe = &exported->probe;
    if (!options->probe_timeout || probe->ticket.system || exported->state != EXPORT_OPEN ||
        node->drain.stage)
        return UST_FOREVER;
    ust_duration due =
        exported->owed ? clock_add(probe->progress_at, options->probe_timeout) : UST_FOREVER;
    if (probe->failed_probes || probe->failed_requests >= SUSPICIOUS_RUN)
        due = node->now;
    due = MAX(due, probe->next_at);
    if (node->now < due)
        return due;
    ust_status status = ust_inbox_ask(node->answers, options->actor, options->probe_type,
                                      options->probe, options->probe_size, options->probe_timeout,
                                      (uint64_t)exported->offer.serial << 1 | 1, &probe->ticket);
    if (status) /* a mailbox that a stuck actor has let fill, above all */
        probe_on_reply(node, UST_REF(ust_message, .status = status,
                                     .tag = (uint64_t)exported->offer.serial << 1));
    return status ? node->now : UST_FOREVER;
}

void probe_reset(struct node_state *node, struct exported *exported) {
    if (exported->probe.ticket.system)
        ust_inbox_cancel(node->answers, exported->probe.ticket);
    exported->probe = (struct probe){.progress_at = node->now};
}
