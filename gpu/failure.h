/* Why something failed, and the completion that says so. */
#ifndef GPU_FAILURE_H
#define GPU_FAILURE_H

#include "actor/message/envelope.h"
#include "gpu/ipc/program.h"
#include "gpu/protocol.h"

enum { CAUSE_SIZE = WHY_SIZE };

struct failure {
    ust_status status;
    int32_t raw;
    enum blame blame;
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

/* Whether its actor lives, and keeps up with what it is sent. */
ust_status address_check(ust_system *system, ust_address address);
/* Allocates the completion of a request, with `room` bytes for its strings. `*completion` is NULL
 * if the address is nowhere. */
ust_status completion_create(ust_system *system, ust_address address, size_t room,
                             struct envelope **completion);

struct verdict {
    ust_outcome outcome;
    uint64_t generation;
    uint32_t attempts;
    const struct failure *failure; /* NULL with UST_DONE */
    const char *kernel, *detail;   /* may be NULL */
};

/* Posts and clears `*completion`, if there is one. */
void completion_post(ust_system *system, struct envelope **completion,
                     const struct verdict *verdict);

/* The incarnation that mail to `actor` is bound to: the caller's if it is the caller, else any. */
uint32_t incarnation_for(ust_system *system, ust_actor actor);

#endif
