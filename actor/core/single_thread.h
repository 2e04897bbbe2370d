/* Single-thread mode: a pool thread that has the system to itself uses no atomic instruction on
 * mailboxes and its ring.
 *
 * Every thread that touches those is present while it does: a pool thread while it steals or is
 * busy, a pinned one while it runs turns, and any other for the length of a post. One that finds
 * itself the only one present writes its token to `word`, and then counts again. One that arrives
 * counts itself, and then reads the word. All of that is sequentially consistent, so either the
 * owner sees the arrival and gives up, or the arrival sees the token and revokes it
 * (base/restartable.h). That costs it a system call, so the mode is entered only after a quiet
 * time. */
#ifndef ACTOR_CORE_SINGLE_THREAD_H
#define ACTOR_CORE_SINGLE_THREAD_H

#include <understudy/base.h>

#include "base/restartable.h"

enum { PRESENCE_COUNTERS = 8 };

struct single_thread {
    _Alignas(CACHE_LINE) _Atomic uint64_t word; /* 0, a token, or one that is being revoked */
    _Atomic bool possible;
    struct {
        /* Threads present in the low half, and arrivals so far in the high half. */
        _Alignas(CACHE_LINE) _Atomic uint64_t count;
    } presence[PRESENCE_COUNTERS];
};

/* A thread's own. */
struct single_thread_owner {
    struct ownership_token token;
    uint64_t arrivals; /* as last seen, which was first so at `quiet_since` */
    ust_duration quiet_since;
    ust_duration quiet_time; /* that it waits for; longer each time the mode was cut short */
    ust_duration began_at;   /* when it last entered the mode, until the next try; else 0 */
};

void single_thread_init_owner(struct single_thread_owner *owner, const struct single_thread *mode,
                              uint32_t index);

/* `who` spreads threads over the counters, and is the same in both calls. */
void single_thread_arrive(struct single_thread *mode, size_t who);
void single_thread_depart(struct single_thread *mode, size_t who);

/* For a pool thread that is present. */
void single_thread_try(struct single_thread *mode, struct single_thread_owner *owner);
void single_thread_end(struct single_thread *mode, const struct single_thread_owner *owner);

#endif
