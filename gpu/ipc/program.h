/* The worker program: finding it, holding it, and running it. */
#ifndef GPU_IPC_PROGRAM_H
#define GPU_IPC_PROGRAM_H

#include <limits.h>
#include <sys/types.h>

#include <understudy/base.h>

#include "base/compiler.h"
#include "base/heap.h"

/* The size of each `why` in this folder. It is written whenever the status is not UST_OK. */
enum { WHY_SIZE = 512 };

struct program {
    char path[PATH_MAX];
    char missed[WHY_SIZE]; /* the places that had none */
    /* As they were when it was found. */
    int file, folder;   /* the working folder */
    char **environment; /* NULL until then */
    char **arguments;   /* NULL unless it is a launcher */
};

/* Returns `status`. */
ust_status explain(char *why, ust_status status, const char *format, ...) PRINTF(3, 4);

/* `given` is NULL for the program that came with the library, and `arguments` for any but a
 * launcher. A zeroed one may be released. */
ust_status program_find(struct program *program, struct heap *heap, const char *given,
                        const char *const *arguments, char *why);
void program_release(struct program *program, struct heap *heap);
/* Whether its path still leads to it. */
bool program_is_in_place(const struct program *program);
/* Runs it with `socket` as WORKER_SOCKET, which must not be its number already. Returns 0 or an
 * errno. */
int program_run(const struct program *program, int socket, pid_t *pid);

/* UST_E_NO_WORKER, with words that name the program and every other place that was tried. `cause`
 * may be NULL. */
ust_status program_does_not_start(const struct program *program, const char *cause, char *why);
ust_status program_is_of_another_release(const struct program *program, char *why);

#endif
