/* A group's request to all its members, and the reply that their answers make up. Everything here
 * is called in the group's handler. */
#ifndef SERVICES_PATTERNS_GATHER_H
#define SERVICES_PATTERNS_GATHER_H

#include <understudy/group.h>

#include "base/list.h"

struct gather;

/* Added to the tag of the monitor that a gather keeps on its asker. The rest is its address. */
enum { TAG_ASKER = 1 };

/* Makes one for `count` members, in `gathers`. Each is then asked, and the last step is
 * gather_review. */
ust_status gather_create(ust_system *system, struct list *gathers, const ust_message *request,
                         size_t count, const ust_group_options *options, struct gather **gather);
void gather_ask(struct gather *gather, ust_actor member, const ust_message *request);
/* Replies, and frees it, if it has no more to wait for. */
void gather_review(struct gather *gather);

/* For a UST_MSG_REPLY, and a UST_MSG_DOWN with TAG_ASKER. */
void gather_receive(const ust_message *message);
void gathers_abandon(struct list *gathers);

static inline void *tag_address(uint64_t tag) {
    return (void *)(uintptr_t)(tag & ~(uint64_t)TAG_ASKER); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
