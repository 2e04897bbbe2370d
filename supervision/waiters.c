/* The requests that wait for a child to have started, or to be down. */
#include "supervision/supervisor.h"

struct waiter {
    struct waiter *next;
    ust_request request;
    bool for_start;
    ust_status answer; /* once the child is down */
};

bool waiters_add(const struct supervisor *supervisor, struct child_record *child,
                 ust_request request, bool for_start) {
    if (!request.system)
        return true;
    /* An asker that times out and tries again takes its old place. */
    struct waiter *waiter = child->status.waiters;
    if (!waiter || ust_request_is_pending(supervisor->system, waiter->request)) {
        if (!(waiter = heap_alloc(&supervisor->system->heap, sizeof *waiter)))
            return false;
        waiter->next = child->status.waiters;
    }
    *waiter = (struct waiter){.next = waiter->next, .request = request, .for_start = for_start};
    child->status.waiters = waiter;
    return true;
}

static void answer(const struct supervisor *supervisor, struct child_record *child,
                   bool for_start) {
    for (struct waiter **place = &child->status.waiters, *waiter; (waiter = *place);) {
        if (waiter->for_start != for_start) {
            place = &waiter->next;
            continue;
        }
        *place = waiter->next;
        ust_reply(supervisor->system, waiter->request, waiter->answer, NULL, 0);
        heap_free(&supervisor->system->heap, waiter);
    }
}

void waiters_note_started(const struct supervisor *supervisor, struct child_record *child) {
    answer(supervisor, child, true);
}

void waiters_note_down(const struct supervisor *supervisor, struct child_record *child) {
    answer(supervisor, child, false);
}

/* Each stop request calls this, so only the newest waiter can be ahead of those for a start. */
void waiters_fail_start(struct child_record *child, ust_status reason) {
    struct waiter *waiter = child->status.waiters;
    if (waiter && !waiter->for_start)
        waiter = waiter->next;
    for (; waiter && waiter->for_start; waiter = waiter->next) {
        waiter->for_start = false;
        waiter->answer = reason;
    }
}
