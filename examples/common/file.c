/* Mapping whole files. */
#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "console.h"

static const char unknown_size[] = "its size is unknown; copy it to a regular file first";

/* Returns what is wrong, or NULL. */
static const char *map_descriptor(int fd, struct bytes *file) {
    struct stat facts;
    if (fd < 0 || fstat(fd, &facts))
        return strerror(errno);
    if (S_ISDIR(facts.st_mode))
        return strerror(EISDIR);
    /* A file in /proc claims to be empty, and one in /sys cannot be mapped. */
    char byte;
    if (!S_ISREG(facts.st_mode) || (!facts.st_size && read(fd, &byte, 1) != 0))
        return unknown_size;
    if (!facts.st_size)
        return NULL;
    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED && errno == ENOMEM)
        return "it is too large to map";
    if (data == MAP_FAILED)
        return errno == ENODEV ? unknown_size : strerror(errno);
    *file = (struct bytes){data, (size_t)facts.st_size};
    return NULL;
}

static struct bytes map_or_quit(const char *path, int exit_status) {
    struct bytes file = {(const unsigned char *)"", 0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
    const char *problem = map_descriptor(fd, &file);
    if (problem)
        quit(exit_status, "cannot read '%s': %s", path, problem);
    close(fd);
    return file;
}

struct bytes file_map(const char *path) {
    return map_or_quit(path, EXIT_BAD_INPUT);
}

struct bytes file_map_installed(const char *name) {
    char path[PATH_MAX + NAME_MAX];
    if (!realpath("/proc/self/exe", path))
        quit(EXIT_FAILURE, "cannot find this program's folder: %s", strerror(errno));
    snprintf(strrchr(path, '/'), NAME_MAX, "/%s", name);
    return map_or_quit(path, EXIT_FAILURE);
}

/* A fatbin serves with guards and without. On `host`, the compiler puts the checks in. */
const char *kernels_file(ust_backend backend, ust_guard guard) {
    if (backend == UST_BACKEND_CUDA)
        return "kernels.fatbin";
    return guard == UST_GUARD_ALWAYS ? "kernels-guarded.so" : "kernels.so";
}

void file_unmap(struct bytes file) {
    if (file.size)
        munmap((void *)file.data, file.size);
}
