/* A TCP server on 127.0.0.1 with a supervised actor for each connection. It sends each line back
 * behind its number; connection.c lists the lines that do something else.
 *
 *     root
 *      +- connections: a temporary child for each client
 *      +- acceptor
 *
 * A connection is temporary because a fresh state could not know where in the stream it is. The
 * acceptor comes last, under rest-for-one, so it runs only while there is somewhere to put
 * clients. A second port serves /metrics and /healthz. */
#ifndef LINE_SERVER_H
#define LINE_SERVER_H

#include <errno.h>

#include <understudy/understudy.h>

#define ACCEPT_PAUSE UST_MS(500)

/* After a call on a socket has failed. */
static inline bool try_later(void) {
    return errno == EAGAIN || errno == EINTR;
}

/* The acceptor's state. It is not copied, so it outlives a restart, as the clients do. */
struct acceptor {
    ust_system *system;
    ust_actor actor, connections;
    int listener;
    ust_ticket watch;    /* its own; zeroed while there is none */
    _Atomic size_t room; /* for more clients: it takes, and connections give back */
    _Atomic bool paused; /* its own; /healthz reads this and `room` */
};

/* On success it owns `fd`, and calls acceptor_make_room once that is closed. */
ust_status connection_spawn(struct acceptor *acceptor, int fd);

/* `self` must outlive the system. */
ust_status acceptor_spawn(struct acceptor *self, ust_system *system, ust_actor root,
                          ust_actor connections, int listener);
/* Any thread. */
void acceptor_make_room(struct acceptor *self);

#endif
