/* The one clock: monotonic nanoseconds. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <time.h>

#include <understudy/base.h>

static inline ust_duration clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return UST_SECONDS(now.tv_sec) + now.tv_nsec;
}

/* `time + span` for a span that is not negative, stopping at UST_FOREVER. */
static inline ust_duration clock_add(ust_duration time, ust_duration span) {
    return span > UST_FOREVER - time ? UST_FOREVER : time + span;
}

static inline ust_duration clock_deadline(ust_duration timeout) {
    return timeout == UST_FOREVER ? UST_FOREVER : clock_add(clock_now(), timeout);
}

static inline struct timespec clock_timespec(ust_duration time) {
    return (struct timespec){.tv_sec = time / UST_SECONDS(1), .tv_nsec = time % UST_SECONDS(1)};
}

/* A signal may cut it short. */
static inline void clock_sleep(ust_duration span) {
    struct timespec time = clock_timespec(span);
    nanosleep(&time, NULL);
}

#endif
