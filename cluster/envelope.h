/* The wire format, version 1, as docs/cluster.md describes it. Nothing here trusts its input. */
#ifndef CLUSTER_ENVELOPE_H
#define CLUSTER_ENVELOPE_H

#include <understudy/cluster.h>

enum {
    ENVELOPE_SIZE = 32,
    TOKEN_SIZE = UST_MAX_CLUSTER_NAME + 1,
    LARGEST_OFFER = 6 + UST_MAX_CLUSTER_NAME,
    LARGEST_ROLL = TOKEN_SIZE + UST_MAX_EXPORTS * LARGEST_OFFER
};

enum kind { KIND_SEND = 1, KIND_REQUEST, KIND_REPLY, KIND_HEARTBEAT, KIND_ENDED };
enum {
    /* If its reply subject has ".reply." in it, the reply may go to that subject less the last
     * token, joined with others. */
    REQUEST_QUICK_REPLY = 1,
    /* It is for whoever serves the name, and its sender has chosen this export. */
    REQUEST_PLACED = 2
};
enum {
    REPLY_NOT_STARTED = 1, /* the node has refused it, and another may take it */
    REPLY_MAY_JOIN = 2     /* placed requests for this export may share a NATS message */
};
/* These flags are in its code. */
enum {
    HEARTBEAT_IS_NEW = 1,     /* others should send theirs at once */
    HEARTBEAT_AFTER_LOSS = 2, /* the first since it lost a connection, and what was on the way */
    HEARTBEAT_MOVING = 4      /* it is changing servers: hold its mail until its next heartbeat */
};
/* Serial 0 is no export's. A request to it is refused, which shows that the node lives, and a
 * message to it is for the node itself, with one of these types. */
enum {
    CONTROL_ACCESS, /* from the node itself, with its incarnation in `call` */
    CONTROL_CANCEL  /* the request whose number is in `call` */
};

struct envelope {
    enum kind kind;
    uint32_t code; /* a message's type, a status, or a heartbeat's flags */
    uint64_t
        stamp; /* a request's deadline, in nanoseconds of Unix time or 0; else an incarnation */
    const unsigned char *payload;
    size_t size;
    unsigned char flags;
    uint64_t call; /* the asker's own number for a request, which the reply repeats */
    uint16_t load; /* in the reply to a placed request: the answers that the export still owes */
};

/* An export, as a heartbeat lists it. */
struct offer {
    uint32_t serial; /* never 0, and never used twice in an incarnation */
    bool serving;
    char name[TOKEN_SIZE];
    bool sick; /* it is not serving, but takes placed requests */
};

/* What is left to read of a heartbeat's payload. */
struct roll {
    const unsigned char *at, *end;
};

bool token_is_plain(const char *token);
#define NOT_A_TOKEN "is not 1 to UST_MAX_CLUSTER_NAME letters, digits, '-' or '_'"

/* Writes ENVELOPE_SIZE bytes, which the payload is to follow. */
void envelope_write(unsigned char *into, const struct envelope *envelope);
/* Returns false unless all of it is well formed, a heartbeat's roll included. */
bool envelope_read(const void *bytes, size_t size, struct envelope *envelope);
/* The size of the first of several that are joined, with its payload. At most `size`. */
size_t envelope_extent(const void *bytes, size_t size);

/* Each returns the end of what it wrote. A roll is the node's name and then its offers. */
unsigned char *roll_write_name(unsigned char *into, const char *name);
unsigned char *roll_write_offer(unsigned char *into, const struct offer *offer);
/* Each returns false, and leaves the roll as it was, at its end or at what is malformed. */
bool roll_read_name(struct roll *roll, char *name);
bool roll_read_offer(struct roll *roll, struct offer *offer);

/* The payload of KIND_ENDED: the serial of an export, or 0 for the whole node. */
enum { SERIAL_SIZE = 4 };
void serial_write(unsigned char *into, uint32_t serial);
uint32_t serial_read(const unsigned char *bytes);

#endif
