/* The reply is a count, an entry for each member, and then the payloads. It holds offsets and no
 * pointers, so that it can be copied. */
#include "services/patterns/gather.h"

#include <string.h>

#include "actor/core/system.h"
#include "base/clock.h"
#include "services/patterns/quiet.h"

enum { ALIGNMENT = 8 };

struct entry {
    ust_actor from;
    ust_status status;
    uint32_t size;
    uint64_t offset;
};

/* The tag of a member's request is the address of its part. */
struct part {
    struct gather *gather;
    ust_ticket ticket; /* zeroed once it has an answer */
};

struct gather {
    ust_system *system;
    struct node node;
    struct list *list;
    ust_request request;
    ust_ticket asker;
    ust_duration deadline;
    size_t asked, waiting, agreed, quorum;
    char *reply;
    size_t size, allocated;
    struct part parts[];
};

static size_t entry_offset(size_t index) {
    return sizeof(uint64_t) + index * sizeof(struct entry);
}

static struct entry *entry_at(const struct gather *gather, size_t index) {
    return (struct entry *)(gather->reply + entry_offset(index));
}

static void destroy(struct gather *gather) {
    for (size_t i = 0; i < gather->asked; i++)
        if (gather->parts[i].ticket.id)
            (void)ust_cancel(gather->system, gather->parts[i].ticket);
    (void)ust_cancel(gather->system, gather->asker);
    list_remove(gather->list, &gather->node);
    heap_free(&gather->system->heap, gather->reply);
    heap_free(&gather->system->heap, gather);
}

ust_status gather_create(ust_system *system, struct list *gathers, const ust_message *request,
                         size_t count, const ust_group_options *options, struct gather **gather) {
    size_t size = entry_offset(count);
    if (size > UST_MAX_COPY)
        return UST_E_LIMIT;
    struct gather *made = heap_alloc(&system->heap, sizeof *made + count * sizeof(struct part));
    if (!made)
        return UST_E_NO_MEMORY;
    ust_duration deadline = system_deadline(system, options->gather_timeout);
    *made = (struct gather){.system = system,
                            .list = gathers,
                            .request = request->request,
                            .deadline = MIN(deadline, request->deadline),
                            .quorum = options->quorum,
                            .reply = heap_alloc(&system->heap, size),
                            .size = size,
                            .allocated = size};
    list_append(gathers, &made->node);
    ust_status status = made->reply ? watch_quietly(system, watch_incarnation, request->from,
                                                    (uintptr_t)made + TAG_ASKER, &made->asker)
                                    : UST_E_NO_MEMORY;
    if (status) {
        destroy(made);
        return status;
    }
    *(uint64_t *)made->reply = count;
    *gather = made;
    return UST_OK;
}

void gather_ask(struct gather *gather, ust_actor member, const ust_message *request) {
    struct part *part = &gather->parts[gather->asked];
    *part = (struct part){.gather = gather};
    ust_duration left = gather->deadline;
    if (left != UST_FOREVER)
        left -= system_now(gather->system);
    ust_status status = ust_ask(gather->system, member, request->type, request->data, request->size,
                                MAX(left, 0), (uintptr_t)part, &part->ticket);
    *entry_at(gather, gather->asked++) =
        (struct entry){.from = member, .status = status ? status : UST_E_CANCELLED};
    gather->waiting += !status;
}

void gather_review(struct gather *gather) {
    bool has_quorum = gather->quorum && gather->agreed >= gather->quorum;
    if (gather->waiting && !has_quorum && ust_request_is_pending(gather->system, gather->request))
        return;
    ust_status status = gather->quorum && !has_quorum ? UST_E_FAILED : UST_OK;
    if (ust_reply(gather->system, gather->request, status, gather->reply, gather->size) ==
        UST_E_NO_MEMORY)
        ust_reply(gather->system, gather->request, UST_E_NO_MEMORY, NULL, 0);
    destroy(gather);
}

static ust_status append(struct gather *gather, size_t index, const ust_message *answer) {
    if (answer->size > UST_MAX_COPY - gather->size)
        return UST_E_LIMIT;
    size_t end = gather->size + (answer->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (end > gather->allocated) {
        size_t allocated = MAX(end, 2 * gather->allocated);
        char *larger = heap_alloc(&gather->system->heap, allocated);
        if (!larger)
            return UST_E_NO_MEMORY;
        memcpy(larger, gather->reply, gather->size);
        heap_free(&gather->system->heap, gather->reply);
        gather->reply = larger;
        gather->allocated = allocated;
    }
    memset(gather->reply + end - ALIGNMENT, 0, ALIGNMENT);
    memcpy(gather->reply + gather->size, answer->data, answer->size);
    entry_at(gather, index)->offset = gather->size;
    entry_at(gather, index)->size = (uint32_t)answer->size;
    gather->size = end;
    return UST_OK;
}

void gather_receive(const ust_message *message) {
    if (message->type == UST_MSG_DOWN) {
        destroy(tag_address(message->tag));
        return;
    }
    struct part *part = tag_address(message->tag);
    struct gather *gather = part->gather;
    size_t index = (size_t)(part - gather->parts);
    ust_status status = message->size ? append(gather, index, message) : UST_OK;
    entry_at(gather, index)->status = status ? status : message->status;
    gather->agreed += !status && !message->status;
    gather->waiting--;
    part->ticket = (ust_ticket){0};
    gather_review(gather);
}

void gathers_abandon(struct list *gathers) {
    LIST_EACH (gather, gathers, struct gather, node)
        destroy(gather);
}

ust_status ust_group_read_answer(const void *reply, size_t size, size_t index,
                                 ust_message *answer) {
    const char *malformed = "the payload is not a group's whole reply";
    uint64_t count = 0;
    struct entry entry;
    if (!reply || size < sizeof count)
        return refuse(UST_E_INVALID, malformed);
    memcpy(&count, reply, sizeof count);
    if (count > (size - sizeof count) / sizeof entry)
        return refuse(UST_E_INVALID, malformed);
    if (index >= count)
        return refuse_plainly(UST_E_NOT_FOUND);
    memcpy(&entry, (const char *)reply + entry_offset(index), sizeof entry);
    if (entry.offset > size || entry.size > size - entry.offset)
        return refuse(UST_E_INVALID, malformed);
    ust_message read = UST_INIT(ust_message, .type = UST_MSG_REPLY, .status = entry.status,
                                .data = entry.size ? (const char *)reply + entry.offset : NULL,
                                .size = entry.size, .from = entry.from);
    return options_write(answer, &read, sizeof read);
}
