/* An event count wakes threads that wait for a condition: read it, test the condition, then wait
 * for it to differ from what was read. A signal makes a system call only if somebody sleeps. It
 * wraps CK's. A zeroed one is ready. It orders no memory for the condition itself. */
#ifndef BASE_EVENT_COUNT_H
#define BASE_EVENT_COUNT_H

#include <ck_ec.h>

#include <understudy/base.h>

struct event_count {
    struct ck_ec32 count;
};

uint32_t event_count_read(const struct event_count *wakeup);
void event_count_signal(struct event_count *wakeup);
/* Returns false if `deadline` passed first. */
bool event_count_wait(struct event_count *wakeup, uint32_t seen, ust_duration deadline);

#endif
