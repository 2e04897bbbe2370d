/* Refusing a request that would miss its deadline in a queue, as it arrives.
 *
 * A queue that is served in order, and gets more than it can do, soon has every request wait until
 * it is of no use. But many open requests prove no queue: their server may work on all at once. So
 * nothing is refused until the answers show one, by taking a good part of their time and twice as
 * long as they did. Their pace then says how long a new request would wait.
 *
 * A request has a place in line, and only an answer that is further on than all before it counts.
 * So those that are set aside for long hold up nobody, and those that have timed out, but that
 * their server will still work through, are still in line. */
#ifndef SERVICES_ADMISSION_H
#define SERVICES_ADMISSION_H

#include <understudy/base.h>

/* Zeroed at first. For one thread at a time. */
struct admission {
    uint64_t last, head; /* places: the latest given, and the furthest answered */
    ust_duration head_at, refused_at;
    ust_duration refused_left; /* the most time that any of the latest refused had, or 0 */

    /* A slow spell lasts while answers take at least `floor`, which is otherwise 0. */
    ust_duration floor, quickest;
    bool has_queue;
    uint64_t paced_from; /* `head`, as of the next */
    ust_duration paced_since;
    ust_duration pace; /* the time for each place, or 0 */
};

struct admitted {
    uint64_t place;
    ust_duration at, deadline;
};

/* Whether a request that has `left` until its deadline should be refused. Do not ask while none is
 * open, so that some request always finds out whether the queue is gone. */
bool admission_refuses(struct admission *admission, ust_duration now, ust_duration left);

static inline struct admitted admission_enter(struct admission *admission, ust_duration now,
                                              ust_duration deadline) {
    return (struct admitted){++admission->last, now, deadline};
}

/* Its server has answered it, in time or not. */
void admission_note_answer(struct admission *admission, const struct admitted *request,
                           ust_duration now);
/* Another server takes the requests from now on. */
void admission_start_over(struct admission *admission);

#endif
