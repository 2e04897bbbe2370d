/* A limit on log lines that a client can cause as fast as it can ask. */
#ifndef SERVICES_THROTTLE_H
#define SERVICES_THROTTLE_H

#include <understudy/base.h>

#define THROTTLE_PERIOD UST_SECONDS(10)

/* Zeroed at first. */
struct throttle {
    ust_duration until;
    uint32_t passed;
};

/* Lets `most` pass in each period. */
static inline bool throttle_allows(struct throttle *throttle, ust_duration now, uint32_t most) {
    if (now >= throttle->until)
        *throttle = (struct throttle){.until = now + THROTTLE_PERIOD};
    if (throttle->passed == most)
        return false;
    throttle->passed++;
    return true;
}

#endif
