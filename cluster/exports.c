#include "cluster/exports.h"

#include <stdlib.h>
#include <string.h>

#include "cluster/heartbeats.h"
#include "cluster/probe.h"
#include "cluster/serving.h"
#include "cluster/traffic.h"

#define LOOK_AGAIN UST_MS(5) /* while a change waits for a lull or a time */

/* A command that has been carried out, and is answered once it has taken effect. */
struct wait {
    struct node node;
    enum command_type type;
    ust_request request;
    ust_duration until;
    uint64_t barrier;
    uint64_t place;                   /* of the last request that a swapped actor got */
    struct export_command *successor; /* an export that awaits the news of this one's death */
};

/* ---- Actors and devices ---- */

static ust_device *device_at(const struct export_command *options, uint32_t index) {
    if (options->pool)
        return ust_device_pool_member(options->pool, index);
    return index ? NULL : options->device;
}

static bool can_serve(const struct export_command *options) {
    ust_device *device = NULL;
    uint32_t count = 0;
    for (; (device = device_at(options, count)); count++) {
        ust_device_info info = UST_INIT(ust_device_info);
        if (!ust_device_query(device, &info) && info.health <= UST_HEALTH_RECOVERING)
            return true;
    }
    return !count;
}

/* The address differs with the options, so that old and new can name one device during a swap. */
static ust_address notices_for(const struct node_state *node,
                               const struct export_command *options) {
    return UST_TO(ust_inbox_actor(node->answers), (uintptr_t)options);
}

static void unsubscribe(struct node_state *node, const struct export_command *options) {
    ust_device *device = NULL;
    for (uint32_t i = 0; (device = device_at(options, i)); i++)
        ust_device_unsubscribe(device, notices_for(node, options));
}

static void detach(struct node_state *node, struct exported *exported) {
    probe_reset(node, exported);
    ust_inbox_cancel(node->answers, exported->monitor);
    unsubscribe(node, exported->options);
}

/* Gives the export these options, in place of any that it has. On failure it is as it was. */
static ust_status attach(struct node_state *node, struct exported *exported,
                         struct export_command *options) {
    ust_ticket monitor;
    ust_status status =
        ust_inbox_monitor(node->answers, options->actor, exported->offer.serial, &monitor);
    if (status)
        return status;
    ust_device *device = NULL;
    for (uint32_t i = 0; !status && (device = device_at(options, i)); i++)
        status = ust_device_subscribe(device, notices_for(node, options));
    if (status) {
        ust_inbox_cancel(node->answers, monitor);
        unsubscribe(node, options);
        return status;
    }
    if (exported->options)
        detach(node, exported);
    free(exported->options);
    exported->options = options;
    exported->monitor = monitor;
    exported->has_device = can_serve(options);
    admission_start_over(&exported->admission);
    return UST_OK;
}

/* ---- Beginnings and ends ---- */

static struct exported *find(const struct node_state *node, const char *name) {
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        if (exported->state != EXPORT_ENDED && strcmp(exported->offer.name, name) == 0)
            return exported;
    return NULL;
}

static bool fits_in_heartbeat(const struct node_state *node, const struct offer *offer) {
    unsigned char roll[LARGEST_ROLL];
    unsigned char *end = roll_write_offer(heartbeats_write_roll(node, roll), offer);
    return (size_t)(end - roll) <= node->max_payload;
}

/* Takes over `options` if it succeeds. */
static ust_status add(struct node_state *node, struct export_command *options,
                      struct exported **made) {
    struct offer offer = {.serial = node->exports.last_serial + 1};
    memcpy(offer.name, options->name, sizeof offer.name);
    if (find(node, offer.name))
        return UST_E_NAME_TAKEN;
    if (node_value(node, VALUE_EXPORTS) == UST_MAX_EXPORTS || !offer.serial ||
        !fits_in_heartbeat(node, &offer))
        return UST_E_LIMIT;
    struct exported *exported = *made = calloc(1, sizeof *exported);
    if (!exported)
        return UST_E_NO_MEMORY;
    exported->offer = offer;
    ust_status status = attach(node, exported, options);
    if (status) {
        free(exported);
        return status;
    }
    node->exports.last_serial++;
    list_append(&node->exports.all, &exported->node);
    node_add(node, VALUE_EXPORTS, 1);
    return UST_OK;
}

static void end(struct node_state *node, struct exported *exported, ust_status reason) {
    detach(node, exported);
    exported->state = EXPORT_ENDED;
    node_add(node, VALUE_EXPORTS, -1);
    heartbeats_tell_end(node, exported->offer.serial, reason);
    node->exports.review_at = node->now;
}

static void remove_export(struct node_state *node, struct exported *exported) {
    list_remove(&node->exports.all, &exported->node);
    free(exported->options);
    free(exported);
}

/* ---- Commands ---- */

static void begin_wait(struct node_state *node, struct exported *exported, struct wait *wait) {
    wait->barrier = barrier_raise(node);
    wait->place = exported->admission.last;
    list_append(&exported->waits, &wait->node);
    node->exports.review_at = node->now;
}

static void end_wait(struct node_state *node, struct wait *wait, ust_status status) {
    ust_reply(node->system, wait->request, status, NULL, 0);
    free(wait->successor);
    free(wait);
}

/* A join may return before this node has heard of the death, and the name is free from then on. */
static ust_status begin_export(struct node_state *node, struct wait *wait,
                               struct export_command *options, struct exported **exported) {
    *exported = find(node, options->name);
    if (!*exported || ust_join(node->system, (*exported)->options->actor, 0, NULL))
        return add(node, options, exported);
    wait->successor = options;
    return UST_OK;
}

static ust_status carry_out(struct node_state *node, struct wait *wait,
                            struct export_command *options, struct exported **exported) {
    if (node->leaving || node->component.must_drain)
        return UST_E_SHUTDOWN;
    if (wait->type == COMMAND_EXPORT)
        return begin_export(node, wait, options, exported);
    *exported = find(node, options->name);
    if (!*exported || (*exported)->state == EXPORT_CLOSING)
        return UST_E_NOT_FOUND;
    if (wait->type == COMMAND_SWAP)
        return attach(node, *exported, options);
    (*exported)->state = wait->type == COMMAND_PAUSE    ? EXPORT_PAUSED
                         : wait->type == COMMAND_RESUME ? EXPORT_OPEN
                                                        : EXPORT_CLOSING;
    free(options);
    return UST_OK;
}

/* Takes over both. */
static void obey(struct node_state *node, struct wait *wait, struct export_command *options) {
    struct exported *exported = NULL;
    ust_status status = carry_out(node, wait, options, &exported);
    if (status) {
        free(options);
        end_wait(node, wait, status);
        return;
    }
    if (wait->type == COMMAND_EXPORT || wait->type == COMMAND_RESUME)
        wait->until = node->now + node->silence;
    begin_wait(node, exported, wait);
}

void exports_obey(struct node_state *node, const ust_message *command) {
    struct export_command *options = malloc(command->size);
    struct wait *wait = options ? malloc(sizeof *wait) : NULL;
    if (!wait) {
        free(options);
        ust_reply(node->system, command->request, UST_E_NO_MEMORY, NULL, 0);
        return;
    }
    memcpy(options, command->data, command->size);
    *wait =
        (struct wait){.type = command->type, .request = command->request, .until = options->until};
    obey(node, wait, options);
    exports_review(node);
}

/* ---- The review ---- */

static bool is_withdrawn(const struct node_state *node, const struct exported *exported) {
    return subscription_is_closed(&exported->group) && !exported->owed_by_name &&
           traffic_has_paused(node, exported->withdrawn_at, exported->arrived_at);
}

/* Returns UST_E_WOULD_BLOCK while it goes on. */
static ust_status outcome_of(struct node_state *node, struct exported *exported,
                             const struct wait *wait) {
    bool is_known = barrier_is_passed(node, wait->barrier), is_late = node->now >= wait->until;
    ust_status unfinished = is_late ? UST_E_TIMEOUT : UST_E_WOULD_BLOCK;
    switch (wait->type) {
    case COMMAND_SWAP:
        return serving_owes_up_to(exported, wait->place) ? unfinished : UST_OK;
    case COMMAND_PAUSE:
        if (exported->state == EXPORT_OPEN)
            return UST_E_CANCELLED;
        return is_known && is_withdrawn(node, exported) ? UST_OK : unfinished;
    case COMMAND_UNEXPORT: {
        bool is_idle = is_known && is_withdrawn(node, exported) && !exported->owed;
        if (!is_idle && !is_late)
            return UST_E_WOULD_BLOCK;
        ust_status status = exported->owed ? UST_E_TIMEOUT : UST_OK;
        serving_cut_short(node, exported);
        if (exported->state != EXPORT_ENDED)
            end(node, exported, UST_E_SHUTDOWN);
        return status;
    }
    default:
        return is_known || is_late ? UST_OK : UST_E_WOULD_BLOCK;
    }
}

static void review_waits(struct node_state *node, struct exported *exported) {
    LIST_EACH (wait, &exported->waits, struct wait, node) {
        struct export_command *successor = wait->successor;
        ust_status status = UST_E_WOULD_BLOCK;
        if (successor && exported->state == EXPORT_ENDED) {
            list_remove(&exported->waits, &wait->node);
            wait->successor = NULL;
            obey(node, wait, successor);
        } else if (!successor && (status = outcome_of(node, exported, wait)) != UST_E_WOULD_BLOCK) {
            list_remove(&exported->waits, &wait->node);
            end_wait(node, wait, status);
        }
    }
}

/* Returns whether its queue group is as it should be. */
static bool review_offer(struct node_state *node, struct exported *exported) {
    struct offer *offer = &exported->offer;
    char subject[SUBJECT_SIZE];
    bool is_willing = exported->state == EXPORT_OPEN && exported->has_device &&
                      !node->drain.stage && node_value(node, VALUE_CONNECTED);
    bool serving = is_willing && !exported->probe.is_sick, sick = is_willing && !serving;
    if (serving != offer->serving || sick != offer->sick) {
        traffic_beat_soon(node);
        exported->withdrawn_at = node->now;
    }
    offer->serving = serving;
    offer->sick = sick;
    return subscription_steer(node, &exported->group, serving && !node_holds_mail(node),
                              subject_of_service(node, subject, offer->name), offer->name);
}

/* The offers come first, so that whoever is answered finds them counted. */
static void review_once(struct node_state *node) {
    struct exports *exports = &node->exports;
    uint64_t serving = 0, sick = 0;
    exports->review_at = UST_FOREVER;
    exports->are_changing = false;
    LIST_EACH (exported, &exports->all, struct exported, node) {
        ust_duration probe_at = probe_review(node, exported);
        exports->review_at = MIN(exports->review_at, probe_at);
        exports->are_changing |= !review_offer(node, exported);
        serving += exported->offer.serving;
        sick += exported->probe.is_sick;
    }
    node_set(node, VALUE_SERVING, serving);
    node_set(node, VALUE_SICK, sick);
    LIST_EACH (exported, &exports->all, struct exported, node) {
        review_waits(node, exported);
        bool has_ended = exported->state == EXPORT_ENDED, waits = !list_empty(&exported->waits);
        if (has_ended && !waits && !exported->owed && subscription_is_closed(&exported->group))
            remove_export(node, exported);
        else
            exports->are_changing |= has_ended || waits;
    }
    if (exports->are_changing)
        exports->review_at = MIN(exports->review_at, node->now + LOOK_AGAIN);
}

/* A wait may end an export or begin one, and the next heartbeat must find that done. */
void exports_review(struct node_state *node) {
    do
        review_once(node);
    while (node->exports.review_at <= node->now);
}

void exports_on_notice(struct node_state *node, const ust_message *notice) {
    struct exported *exported = NULL;
    if (notice->type == UST_MSG_REPLY) {
        (tag_is_probe(notice->tag) ? probe_on_reply : serving_on_reply)(node, notice);
    } else if (notice->type == UST_MSG_DEVICE) {
        LIST_EACH (each, &node->exports.all, struct exported, node)
            if ((uintptr_t)each->options == notice->tag)
                each->has_device = can_serve(each->options);
        node->exports.review_at = node->now;
    } else if (notice->type == UST_MSG_DOWN && (exported = exported_find(node, notice->tag))) {
        end(node, exported, notice->status);
    } else if (notice->request.system) {
        ust_reply(node->system, notice->request, UST_E_INVALID, NULL, 0);
    } else if (notice->type == MSG_BLAME && notice->size == sizeof(struct blame_notice)) {
        serving_on_blame(node, notice->data);
    }
}

bool exports_have_left_groups(const struct node_state *node) {
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        if (!subscription_is_closed(&exported->group))
            return false;
    return true;
}

void exports_drop_groups(struct node_state *node) {
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        subscription_drop(&exported->group);
}

void exports_cut_short(struct node_state *node) {
    LIST_EACH (exported, &node->exports.all, struct exported, node)
        serving_cut_short(node, exported);
}

void exports_close(struct node_state *node) {
    exports_cut_short(node);
    LIST_EACH (exported, &node->exports.all, struct exported, node) {
        LIST_EACH (wait, &exported->waits, struct wait, node)
            end_wait(node, wait, UST_E_SHUTDOWN);
        if (exported->state != EXPORT_ENDED)
            detach(node, exported);
        remove_export(node, exported);
    }
    free(node->serving.unanswered);
}
