/* Why a request or a worker failed. */
#ifndef GPU_JOB_FAILURE_H
#define GPU_JOB_FAILURE_H

#include "gpu/ipc/program.h"
#include "gpu/ipc/protocol.h"

enum { CAUSE_SIZE = WHY_SIZE };

struct failure {
    ust_status status;
    int32_t raw;
    enum blame blame;
    const ust_fault *fault; /* NULL, but while a job ends with its verdict */
    bool of_doubt;          /* the job has not run, since its input is in doubt */
    char name[NAME_SIZE];
    char cause[CAUSE_SIZE]; /* in words */
};

/* The status's own words. */
void failure_set(struct failure *failure, ust_status status);
void failure_say(struct failure *failure, ust_status status, const char *format, ...) PRINTF(3, 4);
/* Checks what a worker has said. `error` and `reason` are the parent's own copies. */
void failure_from_worker(struct failure *failure, const struct wire_error *error,
                         const char *reason, size_t reason_size);
/* Copies text that a worker may have left unterminated. */
void text_from_worker(char *into, size_t size, const char *from, size_t from_size);

#endif
