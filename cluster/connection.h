/* A connection to the server, driven by its owner's own poll loop.
 *
 * The client's threads would cost each message two more wake-ups, and its reconnection would
 * deliver old messages late, so both are off: a connection that breaks is dialled anew. With TLS
 * the client can wait inside a read or a write all the same, and then another thread's
 * connection_cut ends the wait. */
#ifndef CLUSTER_CONNECTION_H
#define CLUSTER_CONNECTION_H

#include <nats/nats.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "cluster/envelope.h"

enum { WHY_SIZE = 256, MOST_TAKEN = 1024, LONGEST_SUBJECT = 512, MOST_JOINED = 16 << 10 };
enum { PARCELS = 8 };

/* Envelopes for one subject, which will share a NATS message. */
struct parcel {
    size_t size;
    uint64_t first; /* the `call` of its first envelope */
    char subject[LONGEST_SUBJECT + 1], reply_to[LONGEST_SUBJECT + 1];
    unsigned char bytes[MOST_JOINED];
};

struct connection {
    natsConnection *client;   /* NULL while it is down */
    natsSock socket;          /* the client's own */
    _Atomic bool wants_write; /* a thread that drains a subscription sets it too */
    bool broken;
    size_t max_payload; /* after the envelope */
    unsigned char *frame;
    size_t frame_room;
    struct parcel parcels[PARCELS];
    size_t parcel_count;        /* those in use come first */
    size_t queued;              /* about how many bytes await the socket */
    natsMsg *taken[MOST_TAKEN]; /* by connection_take, and yet to be destroyed */
    size_t taken_count, taken_bytes;
    natsSubscription *counted; /* has at least so many more to take; each count costs a lock */
    uint64_t counted_left;
    natsSubscription *listener;
    sem_t listener_done;

    char forbidden[WHY_SIZE]; /* the latest that connection_forbidden gave */

    /* The socket's counts, as of the latest connection_has_moved, and its caller's alone. */
    uint64_t bytes_received, bytes_acked;
    bool had_backlog;

    pthread_mutex_t lock; /* held to change `fd`, and by other threads to use it */
    int fd;               /* our own duplicate, since the client closes its socket when it likes */
};

/* The connection must not move afterwards. */
void connection_init(struct connection *connection);
void connection_destroy(struct connection *connection);

/* Words for a failure of the client's. `why` has WHY_SIZE bytes, here and below. */
void connection_explain(natsStatus status, const char *what, char *why);
/* Blocks, for up to a second a server. */
ust_status connection_dial(struct connection *connection, natsOptions *options, char *why);
/* Once its subscriptions are freed. Says what broke it, if anything did. */
void connection_hang_up(struct connection *connection, char *why);
/* Any thread. */
void connection_cut(struct connection *connection);
/* Whether bytes have come since the last call, or some that were waiting for room have gone. Others
 * prove nothing, since the kernel of a frozen server takes them. Any one thread. */
bool connection_has_moved(struct connection *connection);
/* The server's words for the last thing that its permissions forbade, if that is news; or NULL. */
const char *connection_forbidden(struct connection *connection);

/* For when `fd` is readable. The messages go to their subscriptions. */
void connection_read(struct connection *connection);
void connection_flush(struct connection *connection);
bool connection_is_congested(const struct connection *connection);

/* NULL if the connection is down, or breaks. `group` may be NULL. */
natsSubscription *connection_subscribe(struct connection *connection, const char *subject,
                                       const char *group);
/* Throws away what is on its way to the subscription. */
void connection_unsubscribe(natsSubscription **subscription);
/* Has the server send it no more, and keeps it open for what is on its way. */
void connection_stop_subscription(natsSubscription *subscription);
/* Returns false if nothing is left of what has been read, also for NULL. The message lasts until
 * the next call. It is NULL for a "no responders" notice, which the client hands only to a
 * listener. */
bool connection_take(struct connection *connection, natsSubscription *subscription,
                     natsMsg **message);

/* The one subscription whose messages a thread of the client hands to `hear`, which must not block,
 * until connection_hang_up returns. */
void connection_listen(struct connection *connection, const char *subject, natsMsgHandler hear,
                       void *context);
bool connection_has_unheard(const struct connection *connection);

/* Queues it, or gives UST_E_UNREACHABLE, UST_E_LIMIT or UST_E_NO_MEMORY. `reply_to` may be NULL. */
ust_status connection_publish(struct connection *connection, const char *subject,
                              const char *reply_to, const struct envelope *envelope);
/* The same, but it may share one NATS message with others of its subject, and pass what is joined
 * for another. That message has the `reply_to` of its first envelope, whose `call` goes to `first`.
 */
ust_status connection_join(struct connection *connection, const char *subject, const char *reply_to,
                           const struct envelope *envelope, uint64_t *first);

#endif
