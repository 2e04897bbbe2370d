/* What the program and its spawner say to each other. PROTOCOL_REVISION covers this file too. */
#ifndef GPU_IPC_ORDERS_H
#define GPU_IPC_ORDERS_H

#include <limits.h>

#include "gpu/ipc/protocol.h"

enum {
    MAX_PLACES = 16,
    /* The other descriptors that a worker process inherits. Its socket stays open for the next
     * worker, so a pipe tells the spawner when it has died, run another program or closed all. */
    WORKER_CHANNEL = WORKER_SOCKET + 1,
    WORKER_LIFELINE
};

/* The first packet, whose size tells it from a greeting. It carries the working folder. The answer
 * is PROTOCOL_VERSION. */
struct hello {
    uint32_t version;
    ust_backend backend;
    char path[PATH_MAX]; /* that was run, which may be a wrapper; empty for a launcher */
};

enum spawner_order_kind {
    /* Each of these is answered with an int. */
    SPAWNER_KEEP_PLACE,     /* carries the worker's end of the socket, and a struct place */
    SPAWNER_START_WORKER,   /* the answer is its pid */
    SPAWNER_START_COMPILER, /* likewise; carries the descriptors below */
    SPAWNER_CATCH_UP,       /* on what has become of the workers */
    /* These are not. */
    SPAWNER_KILL,
    SPAWNER_CLEAR_PLACE
};

/* The words are its arguments after the program's name, each with its zero. */
enum { COMPILER_INPUT, COMPILER_LOG, COMPILER_IMAGE, COMPILER_WORDS, COMPILER_FDS };
enum { MOST_WORDS = UST_MAX_SOURCE_OPTIONS + 4 };

struct spawner_order {
    enum spawner_order_kind kind;
    uint32_t place;
    int32_t pid; /* to kill */
};

enum process_state { PROCESS_RUNNING, PROCESS_STOPPED, PROCESS_ENDED };

/* A worker dies with its spawner, and then counts as ended by SIGKILL. */
struct ending {
    int signal; /* or 0 if it exited, with `code` */
    int code;
};

/* The worker maps only the channel. The spawner writes the rest, and after `has_hung_up` or
 * PROCESS_ENDED sends an empty packet on the place's socket. */
struct place {
    struct channel channel;
    _Atomic bool has_hung_up;
    _Atomic enum process_state state;
    struct ending ending; /* written before PROCESS_ENDED */
};

/* First in a worker program's main. If it was started as a spawner, this returns only in each
 * process that it forks. Returns the arguments to go on with. */
char **spawner_serve(char **arguments);
/* The same for a launcher that is the worker itself, and has threads or descriptors to add before
 * the first fork: `load` does that, and returns false to give up. Returns true in each worker that
 * it forks, and false if there will be none. */
bool spawner_serve_loaded(bool (*load)(void *context), void *context);

#endif
