/* What a node's actors and calls send to its I/O thread. */
#ifndef CLUSTER_COMMAND_H
#define CLUSTER_COMMAND_H

#include "cluster/envelope.h"

enum { MOST_ATTEMPTS = 16 };

/* To the node's actor. */
#define ASK_CONTACT (UST_MSG_LIBRARY + 0x8000)
/* A struct post of a proxy that has ended before it had the contact. It is moved, as nothing that
 * comes from another node can be. */
#define MSG_EARLY_POST (ASK_CONTACT + 1)

struct contact {
    ust_actor io;
    ust_actor outbox; /* takes COMMAND_POST alone, and leaves it waiting while the connection is
                         congested */
    ust_duration silence;
};

enum command_type {
    COMMAND_WAKE, /* 0, which is what a shutdown sends */
    /* Requests, with a struct export_command. The last three need only its name and time. */
    COMMAND_EXPORT,
    COMMAND_SWAP,
    COMMAND_PAUSE,
    COMMAND_RESUME,
    COMMAND_UNEXPORT,
    COMMAND_LIST, /* a struct list_command */
    /* A request, with a struct target. It is answered at the next heartbeat that offers that, or at
     * its end, with a struct sighting; if the incarnation is 0, by any node of the name. */
    COMMAND_WATCH,
    COMMAND_POST, /* a struct post */
    COMMAND_REPLY /* a struct relayed */
};

struct export_command {
    char name[TOKEN_SIZE];
    ust_actor actor;
    ust_device *device;
    ust_device_pool *pool;
    ust_duration until; /* the end of its wait */
    ust_duration probe_timeout;
    uint32_t probe_type, probe_size;
    unsigned char probe[];
};

/* Answers `request` with the name's servers, in structs of `room` bytes. With a `room` of 0 the
 * command is itself the request, and is answered with their digest once that is not the `known`
 * one. */
struct list_command {
    char name[TOKEN_SIZE];
    ust_request request;
    size_t room;
    uint64_t known;
};

/* With no `node`, it is whoever serves the name. */
struct target {
    uint64_t incarnation;
    uint32_t serial;
    char name[TOKEN_SIZE], node[TOKEN_SIZE];
};

struct sighting {
    uint64_t incarnation;
    uint32_t serial;
    bool has_ended;
    ust_status reason;
};

/* What a reply needs comes first, to share a cache line with the attempts that precede it. */
struct post {
    ust_request request; /* zeroed in a plain message */
    uint32_t type, attempts;
    ust_duration made_at; /* in a plain message */
    ust_duration deadline, attempt_timeout;
    size_t size;
    struct target target;
    unsigned char payload[];
};

struct relayed {
    uint64_t call, peer; /* one is 0: what is sent to a peer outside a call has its incarnation */
    ust_status refusal;  /* in place of a reply */
    bool is_joined;      /* `call` is the first of its message */
    size_t size;
    unsigned char bytes[];
};

#endif
