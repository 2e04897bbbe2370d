/* A device's workers, each a process or a thread: starting one, hearing from it, killing it and
 * learning how it ended.
 *
 * A worker has a place, which is a socket and a channel. The next worker uses both again, so a
 * failover asks the program for no descriptor, no addresses and no memory.
 *
 * One thread owns all this. Any thread may call process_kill and process_is_stopped, between a
 * worker's start and its release. */
#ifndef GPU_IPC_PROCESS_H
#define GPU_IPC_PROCESS_H

#include "gpu/ipc/spawner.h"

struct process {
    /* For the caller to read, from the start to the release. */
    pid_t pid;  /* 0 for a thread */
    int socket; /* also readable once the worker has ended */
    struct channel *channel;

    struct processes *all;
    struct place *place; /* NULL until it is made */
    pid_t known_to;      /* the spawner that has the place */
    uint32_t index;
    bool reserved; /* it stays made between workers */
    bool taken, has_thread;
    pthread_t thread;
};

struct processes {
    struct spawner spawner;
    /* Readable while the socket of any worker is. Watch this one, from the open on: a watch that is
     * made at a failover would need a descriptor. */
    int news;
    bool in_process;
    void *(*thread_main)(void *channel); /* the worker, if it is in process */
    struct process places[MAX_PLACES];
};

/* Reads `worker_path`, `worker_arguments`, `backend`, `in_process` and `standbys`, which has its
 * default filled in. Starts the spawner, but for a device in process, and makes the places that
 * failovers need. Blocks until the program answers. Close it even if this fails; closing twice is
 * harmless. */
ust_status processes_open(struct processes *all, struct heap *heap,
                          const ust_device_options *options, void *(*thread_main)(void *channel),
                          char *why);
/* After every worker's release. */
void processes_close(struct processes *all);

/* Fills in the greeting's `version` and `parent`, and starts the lanes at its `origin`. Blocks for
 * as long as a fork takes. UST_E_FULL means that every place is taken, and that no more can be made
 * now: try again after a release. */
ust_status process_start(struct processes *all, struct greeting greeting, struct process **started,
                         char *why);
/* Returns the next packet's whole size, 0 if none will come, and -1 if there is none yet. */
ssize_t process_receive(struct process *process, struct response *response, int *fd);
/* With all that it has started. A thread is only asked to end. Never blocks. */
void process_kill(struct process *process);
/* By a signal, and not by a debugger. */
bool process_is_stopped(struct process *process);
/* The fence: true once the worker can write no more. It discards packets, so it is for a worker
 * that has been given up. Never blocks. A thread's socket is readable a little before this holds.
 */
bool process_has_ended(struct process *process);
/* Once it has ended. */
struct ending process_ending(const struct process *process);
/* Frees the place. A thread that has not ended is left behind with
 * its channel, and nothing else of ours. */
void process_release(struct process *process);

#endif
