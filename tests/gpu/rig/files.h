/* Files that the build puts beside the running program. */
#ifndef GPU_RIG_FILES_H
#define GPU_RIG_FILES_H

#include <understudy/device.h>

struct image {
    const char *bytes; /* NULL if the file cannot be read; else mapped for good */
    size_t size;
};

/* Lasts until the next call. */
const char *path_beside(const char *name);
/* Workers of devices opened from now on look for libraries in this folder first. */
void prefer_libraries_beside(const char *folder);
/* Before any system starts, since it sets the environment. False if there is no clang. */
bool use_clang_as_cc(void);
struct image image_beside(const char *name);
struct image kernels_for(ust_backend backend);

#endif
