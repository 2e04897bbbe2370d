/* One run of a compiler. That can crash, hang or take gigabytes, so it is a process, which has
 * ended when its log does. One thread at a time uses a run, and starts it as the spawner's owner.
 */
#ifndef GPU_IPC_COMPILATION_H
#define GPU_IPC_COMPILATION_H

#include "gpu/ipc/spawner.h"

struct compiler_run;

/* Checks and copies a source whose `text` is not NULL. Refuses as a public call does, with
 * ust_refuse. The deadline is the caller's to keep. */
ust_status compilation_create(struct heap *heap, const ust_source *source,
                              struct compiler_run **made);
/* The same for a run that only guards an image. */
ust_status compilation_of_image(struct heap *heap, const void *image, size_t size,
                                struct compiler_run **made);
/* Has the result be a bundle, with the plain form too if that is to run first. */
void compilation_guard(struct compiler_run *run, bool keeps_plain);
const char *compilation_name(const struct compiler_run *run);
/* And not an image. Only such runs can be compared. */
bool compilation_has_source(const struct compiler_run *run);
/* Whether it reads no file but the compiler's own, so that its result lasts. Once it has started.
 */
bool compilation_is_self_contained(const struct compiler_run *run);
uint64_t compilation_hash(const struct compiler_run *run);
bool compilation_is_same(const struct compiler_run *one, const struct compiler_run *other);
/* The bytes that it takes of the heap. */
size_t compilation_size(const struct compiler_run *run);
/* Blocks for as long as a fork takes. `*log` is the descriptor to watch, and stays the run's. One
 * that fails may be tried again. */
ust_status compilation_start(struct compiler_run *run, struct spawner *spawner,
                             const ust_device_info *device, int *log, char *why);
/* Reads some of the log, and returns whether the compiler has ended. Never blocks. */
bool compilation_poll(struct compiler_run *run);
/* Once it has ended. `*image` becomes the caller's: a sealed memfd of `*size` bytes and a zero. */
ust_status compilation_take_image(struct compiler_run *run, int *image, size_t *size, char *why);
/* For UST_E_COMPILE, whose `why` has its first line. It fits DETAIL_SIZE, if need be by leaving out
 * the warnings. */
const char *compilation_log(const struct compiler_run *run);
/* Kills a compiler that still runs, without waiting for it, and closes the descriptors. Stop
 * watching the log first. */
void compilation_end(struct compiler_run *run);
/* Ends it too. */
void compilation_destroy(struct compiler_run *run);

#endif
