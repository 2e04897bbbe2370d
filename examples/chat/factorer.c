/* A worker that factors by trial division, which can take long. So it has a thread of its own, and
 * gives up when nobody waits for the answer any more. */
#include <inttypes.h>
#include <stdio.h>

#include "chat.h"

enum { LOOK_UP_EVERY = 1 << 16, LONGEST_ANSWER = 256 /* 2^63 has the most factors */ };

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    (void)state;
    const uint64_t *number = UST_PAYLOAD(system, message, uint64_t);
    if (!number)
        return UST_OK;
    if (*number < 2) /* it lets itself crash, and the asker gets this status */
        return UST_E_INVALID;

    char text[LONGEST_ANSWER];
    size_t size = (size_t)sprintf(text, "%" PRIu64 " =", *number);
    uint64_t left = *number;
    for (uint64_t factor = 2; factor <= left / factor; factor++) {
        if (factor % LOOK_UP_EVERY == 0 && !ust_request_is_pending(system, message->request))
            return UST_OK;
        for (; left % factor == 0; left /= factor)
            size += (size_t)sprintf(text + size, " %" PRIu64, factor);
    }
    if (left > 1)
        size += (size_t)sprintf(text + size, " %" PRIu64, left);
    ust_reply(system, message->request, UST_OK, text, size);
    return UST_OK;
}

ust_actor_options factorer_options(void) {
    return (ust_actor_options)UST_INIT(ust_actor_options, .receive = receive, .pinned = true,
                                       .capacity = 2);
}
