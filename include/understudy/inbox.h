/* An inbox gives a plain thread an address. Only one thread at a time may use an inbox; any thread
 * may send to it. */
#ifndef UNDERSTUDY_INBOX_H
#define UNDERSTUDY_INBOX_H

#include "actor.h"

typedef struct ust_inbox ust_inbox;

/* Opens an inbox, which lasts until it is closed or the system is destroyed. Any thread. */
UST_API ust_status ust_inbox_open(ust_system *system, ust_inbox **inbox);

/* Frees the inbox. Its mail goes to dead letters and its monitors fire. NULL is allowed. */
UST_API void ust_inbox_close(ust_inbox *inbox);

/* The handle to send to. Any thread. */
UST_API ust_actor ust_inbox_actor(const ust_inbox *inbox);

/* A descriptor for poll or epoll, readable while mail waits and once the system has shut down. It
 * is the inbox's: do not read or close it. When edge-triggered, receive until UST_E_TIMEOUT. Any
 * thread. */
UST_API int ust_inbox_fd(const ust_inbox *inbox);

/* Takes the next message, which lasts until the next receive or the close. Blocks, unless `timeout`
 * is 0. Once the system has shut down, an empty inbox gives UST_E_SHUTDOWN. */
UST_API ust_status ust_inbox_receive(ust_inbox *inbox, ust_duration timeout,
                                     const ust_message **message);

/* As ust_ask, ust_monitor and ust_cancel, with the inbox as the receiver. */
UST_API ust_status ust_inbox_ask(ust_inbox *inbox, ust_actor to, uint32_t type, const void *data,
                                 size_t size, ust_duration timeout, uint64_t tag,
                                 ust_ticket *ticket);
UST_API ust_status ust_inbox_monitor(ust_inbox *inbox, ust_actor actor, uint64_t tag,
                                     ust_ticket *ticket);
UST_API ust_status ust_inbox_cancel(ust_inbox *inbox, ust_ticket ticket);

/* As ust_ask_owned, and as ust_take for the message that was last received. */
UST_API ust_status ust_inbox_ask_owned(ust_inbox *inbox, ust_actor to, uint32_t type, void *data,
                                       size_t size, void (*release)(void *data),
                                       ust_duration timeout, uint64_t tag, ust_ticket *ticket);
UST_API ust_status ust_inbox_take(ust_inbox *inbox, void **data);

#endif
