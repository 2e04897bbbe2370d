/* A chat server on 127.0.0.1. session.c lists its commands.
 *
 *     root
 *      +- room: a group, whose members are the sessions
 *      +- names: lends each nickname to one session
 *      +- workers: a child for each thread, which factors numbers
 *      +- factoring: a router over those
 *      +- sessions: a temporary child for each client
 *      +- acceptor
 *
 * Each needs those above it, hence rest-for-one. The acceptor is significant, and SIGTERM or SIGINT
 * ends it. The root then stops the others from the bottom up, so a session still gets the answers
 * that it is waiting for. */
#ifndef CHAT_H
#define CHAT_H

#include <understudy/understudy.h>

enum {
    SAID,   /* to the room, and so to each session: a line */
    WHO,    /* likewise, as a request: each answers with its nickname */
    CLAIM,  /* a request to `names`, with a struct nickname */
    FACTOR, /* a request to `factoring`, with a uint64_t; the reply is text */
    SIGNAL  /* to the acceptor */
};

struct nickname {
    char text[17];
};

struct server {
    ust_actor room, names, factoring, sessions;
};

/* Each gives the options of its actor, for the caller to add a supervisor to. */
ust_actor_options names_options(void);
ust_actor_options factorer_options(void);

/* On success it owns `fd`. */
ust_status session_spawn(ust_system *system, const struct server *server, int fd, unsigned number);

/* The acceptor's state, which outlives a restart. */
struct acceptor {
    struct server server;
    uint16_t port; /* 0 is replaced by the one that was chosen */
    int listener;
    int error; /* why it could not listen */
    unsigned clients;
};

ust_actor_options acceptor_options(struct acceptor *self);

#endif
