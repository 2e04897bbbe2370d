/* A group is an actor that stands for its members. A message that is sent to it is published: each
 * member gets a copy, and all get the group's messages in one order. A request is put to every
 * member, and their answers come back together, under one deadline.
 *
 * A member leaves at its final death, so a restart keeps it in. A copy that a member cannot accept,
 * as when its mailbox is full, goes to the dead-letter hook, and holds up no other. */
#ifndef UNDERSTUDY_GROUP_H
#define UNDERSTUDY_GROUP_H

#include "actor.h"

typedef struct ust_group_options {
    size_t struct_size;
    const ust_actor *members; /* the first ones; copied */
    size_t member_count;

    /* A request is answered after this long with the answers so far. Make it less than the askers'
     * timeouts. Default: it waits for all, as long as the asker does. */
    ust_duration gather_timeout;
    /* Answer as soon as this many members have said UST_OK. If fewer do, the reply's status is
     * UST_E_FAILED; it still holds the answers. Default: wait for all, and reply UST_OK. */
    uint32_t quorum;

    /* As in ust_actor_options. The group is transient, and keeps its members through a restart. A
     * stop lets it finish its requests, for `gather_timeout` and 5 s more. */
    uint32_t capacity;
    const char *name;
    ust_actor supervisor;
} ust_group_options;
#define UST_GROUP(...) UST_REF(ust_group_options, __VA_ARGS__)

/* `options` may be NULL. ust_stop ends the group, and not its members. Any thread. */
UST_API ust_status ust_group_spawn(ust_system *system, const ust_group_options *options,
                                   ust_actor *group);

/* Send or ask a group these, with the ust_actor of an actor or inbox. Joining twice is joining
 * once. Leaving gives UST_E_NOT_FOUND for one that is no member. */
#define UST_JOIN_GROUP (UST_MSG_LIBRARY + 20)
#define UST_LEAVE_GROUP (UST_MSG_LIBRARY + 21)
/* The reply is an array of ust_actor, in the order of joining. */
#define UST_ASK_MEMBERS (UST_MSG_LIBRARY + 22)

/* Reads one member's answer out of the payload of a group's reply, as a UST_MSG_REPLY whose `data`
 * points into that payload. Set `answer->struct_size` first. Members are in the order of joining,
 * and past the last it gives UST_E_NOT_FOUND. One that has not answered has UST_E_TIMEOUT, or
 * UST_E_CANCELLED after a quorum. The whole reply is at most UST_MAX_COPY bytes, of which each
 * member takes 32; an answer that does not fit has UST_E_LIMIT. Any thread. */
UST_API ust_status ust_group_read_answer(const void *reply, size_t size, size_t index,
                                         ust_message *answer);

#endif
