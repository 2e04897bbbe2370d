/* A search service that answers correctly through a fault of its device.
 *
 *     main --> dispatcher --> 50 clients --> 4 streams --> the text, in sealed memory
 *                   +-------> saboteur
 *
 * The service is setup.c, client.c and dispatcher.c. This header is what its parts share. */
#ifndef SEARCH_H
#define SEARCH_H

#include <understudy/understudy.h>

#include "input.h"
#include "options.h"

enum { CLIENTS = 50, STREAMS = 4 };
enum { MSG_RUN, MSG_SEARCH, MSG_BREAK }; /* requests to the dispatcher, a client, the saboteur */

/* What is on the device. Nothing here changes after setup, or needs to after a fault. */
struct setup {
    ust_device *device;
    ust_stream streams[STREAMS], fault_stream;
    ust_kernel count, fault;
    ust_buffer text;
    uint64_t text_size;
    unsigned uploads;
    ust_buffer trays[CLIENTS];
    ust_buffer doomed; /* plain device memory, which a lost context takes with it */
    bool guarded;
};

/* A client's host buffer. Jobs that share a written buffer run in turn, so each has its own. */
struct tray {
    uint64_t count;
    unsigned char pattern[];
};

/* Opens the device and loads the kernels and the text, or ends the program. Blocks. */
void setup_device(struct setup *setup, ust_system *system, const struct options *options,
                  struct bytes text, size_t longest_pattern);

/* Answers MSG_SEARCH, which carries a pattern, with its count. One request at a time. */
struct client {
    const struct setup *setup;
    ust_stream stream;
    ust_buffer tray_buffer;
    struct tray *tray;
    ust_request request;
    uint32_t length;
    uint64_t submitted, completed; /* jobs */
    uint64_t strays;               /* completions that no job was waiting for */
    uint64_t replayed;             /* jobs that the runtime began more than once */
};
ust_status client_spawn(ust_system *system, struct client *client, const struct setup *setup,
                        size_t number, ust_actor *actor);

/* Breaks the device on MSG_BREAK, and answers once it has recovered or contained the fault. */
ust_status saboteur_spawn(ust_system *system, const struct setup *setup, enum fault fault,
                          ust_actor *actor);

/* The dispatcher's orders and results. Read the results once the system is destroyed. */
struct run {
    const struct setup *setup;
    const struct patterns *patterns;
    uint64_t requests; /* request i is for pattern i modulo their number */
    enum fault fault;

    struct client clients[CLIENTS];
    uint64_t *counts; /* each pattern's first answer; UNANSWERED before that */
    uint64_t answered;
    uint64_t inconsistent; /* answers that differ from their pattern's first */
};
#define UNANSWERED UINT64_MAX

/* Answers MSG_RUN when every request has its answer, or with the first error. */
ust_status dispatcher_spawn(ust_system *system, struct run *run, ust_actor *actor);

uint64_t count_on_cpu(struct bytes text, struct bytes pattern);
/* Prints the claim as a check that has passed or failed, and returns `passed`. */
bool verdict(bool passed, const char *claim);
/* Checks and prints the results. Returns whether every check passed. */
bool report(const struct run *run, struct bytes text, const ust_device_info *device, bool json);

#endif
