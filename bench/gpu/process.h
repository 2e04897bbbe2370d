/* This process: the files beside its program, its shared memory and its descendants. Failures end
 * the run. */
#ifndef BENCH_GPU_PROCESS_H
#define BENCH_GPU_PROCESS_H

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "suite.h"

enum { INHERITED_FD = 3 };

/* The path of `name`, which is relative to this program's folder. */
void path_beside_program(char path[PATH_MAX], const char *name);

/* The bytes of such a file, for free(). */
void *read_beside_program(const char *name, size_t *size);

/* A program that writes doubles to its output. */
struct sampler {
    pid_t pid;
    FILE *output;
    const char *mode; /* its first argument */
};

/* Unless `fd` is negative, the program gets it as INHERITED_FD. */
struct sampler sampler_start(char *const *argv, int fd);
/* Reads `count` doubles, and waits for its end. */
void sampler_finish(struct sampler sampler, void *samples, size_t count);

/* A memfd of `size` bytes, and a writable mapping of one. */
int create_shared(size_t size);
void *map_shared(int fd, size_t size);

/* Alive, stopped or waiting to be reaped. */
size_t count_descendants(void);

#endif
