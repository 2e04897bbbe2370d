/* Mapping whole files. Bad input ends the program, with a line that names the cause. */
#ifndef COMMON_FILE_H
#define COMMON_FILE_H

#include <understudy/device.h>

struct bytes {
    const unsigned char *data; /* never NULL */
    size_t size;
};

/* Maps a regular file. */
struct bytes file_map(const char *path);
/* Maps a file that the build put beside the program. */
struct bytes file_map_installed(const char *name);
/* The name of the one that has the program's kernels. */
const char *kernels_file(ust_backend backend, ust_guard guard);
void file_unmap(struct bytes file);

#endif
