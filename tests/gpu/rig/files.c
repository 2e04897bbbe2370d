/* By /proc/self/exe, so that a build folder works wherever it is copied to. */
#include "gpu/rig/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *path_beside(const char *name) {
    static char path[PATH_MAX + NAME_MAX];
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX);
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
    snprintf(slash ? slash + 1 : path, NAME_MAX, "%s", name);
    return path;
}

static void prefer_beside(const char *variable, const char *folder) {
    char path[4 * PATH_MAX];
    const char *rest = getenv(variable);
    snprintf(path, sizeof path, "%s%s%s", path_beside(folder), rest ? ":" : "", rest ? rest : "");
    setenv(variable, path, 1);
}

void prefer_libraries_beside(const char *folder) {
    prefer_beside("LD_LIBRARY_PATH", folder);
}

bool use_clang_as_cc(void) {
    prefer_beside("PATH", "guards");
    return access(path_beside("guards/cc"), X_OK) == 0;
}

struct image image_beside(const char *name) {
    int fd = open(path_beside(name), O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct image){0};
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    return bytes == MAP_FAILED ? (struct image){0} : (struct image){bytes, size};
}

struct image kernels_for(ust_backend backend) {
    return image_beside(backend == UST_BACKEND_CUDA ? "kernels.fatbin" : "kernels.so");
}
