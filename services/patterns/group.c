/* A group's members, and publishing to them. Its state outlives a restart. */
#include "base/random.h"
#include "services/patterns/conclude.h"
#include "services/patterns/gather.h"
#include "services/patterns/quiet.h"

#define STOP_TIME UST_SECONDS(5)

/* The tag of its monitor is its address. */
struct member {
    struct hash_entry entry;
    struct node node;
    ust_actor actor;
    ust_ticket monitor;
};

struct group {
    ust_system *system;
    ust_group_options options; /* its pointers are not kept up */
    struct hash table;
    struct list members, gathers;
};

static struct member *find(const struct group *group, ust_actor actor) {
    for (struct hash_entry *entry = hash_chain(&group->table, random_mix(actor.id)); entry;
         entry = entry->next)
        if (ust_actor_equal(OWNER(entry, struct member, entry)->actor, actor))
            return OWNER(entry, struct member, entry);
    return NULL;
}

static ust_status add(struct group *group, ust_actor actor, struct member **added) {
    const struct heap *heap = &group->system->heap;
    struct member *member = *added = heap_alloc(heap, sizeof *member);
    if (!member)
        return UST_E_NO_MEMORY;
    *member = (struct member){.entry.hash = random_mix(actor.id), .actor = actor};
    if (!hash_insert(&group->table, heap, &member->entry)) {
        heap_free(heap, member);
        return UST_E_NO_MEMORY;
    }
    list_append(&group->members, &member->node);
    return UST_OK;
}

static void drop(struct group *group, struct member *member) {
    hash_remove(&group->table, &member->entry);
    list_remove(&group->members, &member->node);
    heap_free(&group->system->heap, member);
}

static ust_status monitor(const struct group *group, struct member *member) {
    return watch_quietly(group->system, watch_death, member->actor, (uintptr_t)member,
                         &member->monitor);
}

static ust_status join(struct group *group, ust_actor actor) {
    uint64_t word = 0;
    struct member *member = NULL;
    ust_status status = actor_check(group->system, actor, &word);
    if (!status && ust_actor_equal(actor, ust_self(group->system)))
        status = UST_E_INVALID;
    if (status || find(group, actor) || (status = add(group, actor, &member)))
        return status;
    if ((status = monitor(group, member)))
        drop(group, member);
    return status;
}

static ust_status leave(struct group *group, ust_actor actor) {
    struct member *member = find(group, actor);
    if (!member)
        return UST_E_NOT_FOUND;
    (void)ust_cancel(group->system, member->monitor);
    drop(group, member);
    return UST_OK;
}

static ust_status list_members(const struct group *group, ust_request request) {
    ust_system *system = group->system;
    ust_actor *actors = heap_alloc(&system->heap, (group->table.count + 1) * sizeof *actors);
    if (!actors)
        return UST_E_NO_MEMORY;
    size_t count = 0;
    LIST_EACH (member, &group->members, struct member, node)
        if (!actor_is_gone(system, member->actor.id)) /* its notice may be behind this request */
            actors[count++] = member->actor;
    ust_status status = ust_reply(system, request, UST_OK, actors, count * sizeof *actors);
    heap_free(&system->heap, actors);
    return status;
}

static void publish(const struct group *group, const ust_message *message) {
    LIST_EACH (member, &group->members, struct member, node) {
        ust_status status =
            ust_send(group->system, member->actor, message->type, message->data, message->size);
        if (status && status != UST_E_DEAD)
            dead_letter_report(group->system, member->actor, message);
    }
}

static ust_status ask_all(struct group *group, const ust_message *message) {
    struct gather *gather = NULL;
    ust_status status = gather_create(group->system, &group->gathers, message, group->table.count,
                                      &group->options, &gather);
    if (status)
        return status;
    LIST_EACH (member, &group->members, struct member, node)
        gather_ask(gather, member->actor, message);
    gather_review(gather);
    return UST_OK;
}

static void on_membership(struct group *group, const ust_message *message) {
    const ust_actor *actor = UST_PAYLOAD(group->system, message, ust_actor);
    if (actor)
        message_conclude(group->system, message,
                         message->type == UST_JOIN_GROUP ? join(group, *actor)
                                                         : leave(group, *actor));
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct group *group = state;
    ust_status status = UST_OK;
    if (message->type == UST_MSG_DOWN && !(message->tag & TAG_ASKER))
        drop(group, tag_address(message->tag));
    else if (message->type == UST_MSG_DOWN || message->type == UST_MSG_REPLY)
        gather_receive(message);
    else if (message->type == UST_JOIN_GROUP || message->type == UST_LEAVE_GROUP)
        on_membership(group, message);
    else if (message->type == UST_ASK_MEMBERS)
        status = list_members(group, message->request);
    else if (message->request.system)
        status = ask_all(group, message);
    else
        publish(group, message);
    if (status)
        message_conclude(system, message, status);
    return UST_OK;
}

static ust_status start(ust_system *system, void *state) {
    (void)system;
    const struct group *group = state;
    ust_status status = UST_OK;
    LIST_EACH (member, &group->members, struct member, node)
        if (!status)
            status = monitor(group, member);
    return status;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system, (void)reason;
    gathers_abandon(&((struct group *)state)->gathers);
}

static void release(void *state) {
    struct group *group = state;
    LIST_EACH (member, &group->members, struct member, node)
        drop(group, member);
    hash_destroy(&group->table, &group->system->heap);
    heap_free(&group->system->heap, group);
}

static ust_status check(const ust_system *system, const ust_group_options *options) {
    if (options->gather_timeout < 0)
        return refuse(UST_E_INVALID, "gather_timeout is negative");
    if (options->member_count && !options->members)
        return refuse(UST_E_INVALID, "members is NULL but has a count");
    for (size_t i = 0; i < options->member_count; i++) {
        ust_actor member = options->members[i];
        ust_status status = handle_check(system, &system->actors, member.system, member.id);
        if (status)
            return refuse(status, "a member's handle is zeroed, or of another system");
    }
    return CHECK_DURATION(options, gather_timeout);
}

ust_status ust_group_spawn(ust_system *system, const ust_group_options *options, ust_actor *group) {
    ust_group_options read;
    ust_status status = system ? options_read(&read, sizeof read, options) : refuse_null_system();
    if (status || (status = check(system, &read)))
        return status;
    struct group *made = heap_alloc(&system->heap, sizeof *made);
    if (!made)
        return UST_E_NO_MEMORY;
    *made = (struct group){.system = system, .options = read};
    made->options.gather_timeout = option_or(read.gather_timeout, UST_FOREVER);
    struct member *member = NULL;
    for (size_t i = 0; !status && i < read.member_count; i++)
        if (!find(made, read.members[i]))
            status = add(made, read.members[i], &member);
    ust_duration stop_time = clock_add(read.gather_timeout, STOP_TIME);
    if (!status)
        status =
            ust_spawn(system,
                      UST_ACTOR(.receive = receive, .state = made, .start = start, .stop = stop,
                                .release = release, .name = read.name, .capacity = read.capacity,
                                .restart_policy = UST_TRANSIENT, .supervisor = read.supervisor,
                                .shutdown_timeout = stop_time, .drain_timeout = stop_time),
                      group);
    if (status)
        release(made);
    return status;
}
