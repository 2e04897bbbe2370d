/* A link is one record, in the lists of both its ends and in a table by pair, so that making or
 * removing one costs the same however many an actor has. Only the first death is ever reported, so
 * one envelope serves both directions. */
#include "actor/lifecycle/link.h"

#include "actor/message/envelope.h"
#include "base/random.h"

struct link_end {
    struct node node;
    uint64_t actor;
    struct link *link;
};

struct link {
    struct hash_entry entry;
    struct link_end ends[2]; /* the lower id first */
    struct envelope *envelope;
};

static uint64_t hash_pair(uint64_t a, uint64_t b) {
    return random_mix(random_mix(MIN(a, b)) + MAX(a, b));
}

static struct link *find(const ust_system *system, uint64_t a, uint64_t b) {
    for (struct hash_entry *entry = hash_chain(&system->links.table, hash_pair(a, b)); entry;
         entry = entry->next) {
        struct link *link = OWNER(entry, struct link, entry);
        if (link->ends[0].actor == MIN(a, b) && link->ends[1].actor == MAX(a, b))
            return link;
    }
    return NULL;
}

static ust_status create(ust_system *system, uint64_t a, uint64_t b) {
    struct link *link = heap_alloc(&system->heap, sizeof *link);
    if (!link)
        return UST_E_NO_MEMORY;
    *link = (struct link){
        .entry.hash = hash_pair(a, b),
        .ends = {{.actor = MIN(a, b), .link = link}, {.actor = MAX(a, b), .link = link}},
        .envelope = envelope_create(system, 0, UST_MSG_LINK_DOWN, 0)};
    if (!link->envelope || !hash_insert(&system->links.table, &system->heap, &link->entry)) {
        heap_free(&system->heap, link->envelope);
        heap_free(&system->heap, link);
        return UST_E_NO_MEMORY;
    }
    for (size_t i = 0; i < COUNT_OF(link->ends); i++)
        list_append(&shared_at(system, link->ends[i].actor)->links, &link->ends[i].node);
    return UST_OK;
}

static struct envelope *dissolve(ust_system *system, struct link *link) {
    struct envelope *envelope = link->envelope;
    hash_remove(&system->links.table, &link->entry);
    for (size_t i = 0; i < COUNT_OF(link->ends); i++)
        list_remove(&shared_at(system, link->ends[i].actor)->links, &link->ends[i].node);
    heap_free(&system->heap, link);
    return envelope;
}

void link_notify_death(ust_system *system, uint64_t id, ust_status reason) {
    struct message_queue envelopes = {0};
    pthread_mutex_lock(&system->links.lock);
    LIST_EACH (end, &shared_at(system, id)->links, struct link_end, node) {
        uint64_t other = end->link->ends[end == end->link->ends].actor;
        struct envelope *envelope = dissolve(system, end->link);
        envelope->header.to = other;
        envelope->from = id;
        envelope->status = reason;
        message_queue_append(&envelopes, &envelope->header);
    }
    pthread_mutex_unlock(&system->links.lock);
    envelopes_post(system, &envelopes);
}

static ust_status check(ust_system *system, ust_actor other, uint64_t *self) {
    struct scheduler_thread *thread = thread_in_actor(system);
    if (!thread)
        return refuse_plainly(UST_E_NOT_IN_ACTOR);
    *self = thread->self;
    return handle_check(system, &system->actors, other.system, other.id);
}

ust_status ust_link(ust_system *system, ust_actor other) {
    uint64_t self = 0;
    ust_status status = check(system, other, &self);
    if (status || other.id == self)
        return status;
    actor_mark(system, self, ACTOR_LINKED);
    pthread_mutex_lock(&system->links.lock);
    if (!actor_mark(system, other.id, ACTOR_LINKED))
        status = refuse_plainly(UST_E_DEAD);
    else if (!find(system, self, other.id))
        status = create(system, self, other.id);
    pthread_mutex_unlock(&system->links.lock);
    return status;
}

ust_status ust_unlink(ust_system *system, ust_actor other) {
    uint64_t self = 0;
    ust_status status = check(system, other, &self);
    if (status)
        return status;
    pthread_mutex_lock(&system->links.lock);
    struct link *link = find(system, self, other.id);
    if (link)
        heap_free(&system->heap, dissolve(system, link));
    pthread_mutex_unlock(&system->links.lock);
    return UST_OK;
}
