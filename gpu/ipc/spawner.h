/* A device's spawner: a process that starts at the open, forks every worker and compiler, and kills
 * and reaps them. So each has the code, identity, limits and surroundings of that moment, whatever
 * the program or the disk has changed since. This is the program's side; see also orders.h.
 *
 * One thread at a time may start or close it. Any thread may do the rest. */
#ifndef GPU_IPC_SPAWNER_H
#define GPU_IPC_SPAWNER_H

#include <pthread.h>

#include "gpu/ipc/orders.h"
#include "gpu/ipc/program.h"

struct spawner {
    struct heap *heap;
    ust_backend backend;
    struct program program;
    _Atomic pid_t pid; /* 0 until it starts */
    int socket;        /* keeps its number if the spawner is replaced */
    pthread_mutex_t asking;
};

/* Starts one unless one runs. Finds the usual program, if none has been found. */
ust_status spawner_start(struct spawner *spawner, char *why);
/* Whether the spawner with this pid still runs. One that is stopped is continued. */
bool spawner_runs(struct spawner *spawner, pid_t pid);
/* An order that has no answer. Never blocks. */
void spawner_tell(const struct spawner *spawner, struct spawner_order order);
/* Returns the answer, which is minus an errno on failure. */
int spawner_ask(struct spawner *spawner, struct spawner_order order, const int *fds, size_t count);
/* Ends it and all that it has started. Waits for that, but not for a process that cannot die. */
void spawner_close(struct spawner *spawner);

#endif
