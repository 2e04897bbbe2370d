/* A system that a test steps by hand. Give ust_system_options a `test_seed` to get one.
 *
 * It has no threads. Handlers run on the thread that makes these calls, one message at a time, and
 * the seed picks which of the actors that have mail goes next: the same seed and the same calls
 * give the same run. Its time is virtual, and passes only when no actor has mail. In its handlers,
 * ust_now gives that time.
 *
 * The blocking calls step it too, until they have their result, and their timeouts are virtual. One
 * that would wait for ever, because no mail or timer is left, gives UST_E_TIMEOUT.
 *
 * Only one thread at a time may step it, and not from a handler. `threads` and `pinned` are
 * ignored. It cannot have devices or nodes, which need threads and the real clock. On any other
 * system these calls give UST_E_INVALID. */
#ifndef UNDERSTUDY_TESTING_H
#define UNDERSTUDY_TESTING_H

#include "system.h"

/* Has one actor take one message, which may be one of the runtime's own, such as its start. No time
 * passes. Gives UST_E_NOT_FOUND if no actor has mail and no watched descriptor is ready. */
UST_API ust_status ust_test_step(ust_system *system);

/* Lets `span` pass, and steps until no actor has mail, before each timer and at the end. With a
 * `span` of 0 it only does the latter. It does not return while actors keep each other busy. */
UST_API ust_status ust_test_run(ust_system *system, ust_duration span);

/* The time that the system's timers and deadlines use; for an ordinary system, ust_now. Any
 * thread. */
UST_API ust_duration ust_test_now(const ust_system *system);

#endif
