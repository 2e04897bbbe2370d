/* This process: the files beside its program, its shared memory and its descendants. */
#include "process.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

void path_beside_program(char path[PATH_MAX], const char *name) {
    char program[PATH_MAX] = "";
    char *slash =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    if (!slash ||
        snprintf(path, PATH_MAX, "%.*s/%s", (int)(slash - program), program, name) >= PATH_MAX)
        bench_quit(BENCH_FAILED, "cannot find %s from /proc/self/exe", name);
}

void *read_beside_program(const char *name, size_t *size) {
    char path[PATH_MAX];
    path_beside_program(path, name);
    struct stat facts;
    FILE *file = fopen(path, "re");
    if (!file || fstat(fileno(file), &facts) != 0)
        bench_quit(BENCH_FAILED, "cannot open %s: %s", path, strerror(errno));
    *size = (size_t)facts.st_size;
    void *bytes = bench_allocate(*size, 1);
    if (fread(bytes, 1, *size, file) != *size)
        bench_quit(BENCH_FAILED, "cannot read all of %s", path);
    (void)fclose(file);
    return bytes;
}

struct sampler sampler_start(char *const *argv, int fd) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        bench_quit(BENCH_FAILED, "cannot make a pipe: %s", strerror(errno));
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (!error && fd >= 0)
        error = posix_spawn_file_actions_adddup2(&actions, fd, INHERITED_FD);
    if (!error)
        error = posix_spawn(&child, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *output = error ? NULL : fdopen(ends[0], "r");
    if (!output)
        bench_quit(BENCH_FAILED, "cannot run %s: %s", argv[0], strerror(error ? error : errno));
    return (struct sampler){child, output, argv[1]};
}

void sampler_finish(struct sampler sampler, void *samples, size_t count) {
    size_t got = fread(samples, sizeof(double), count, sampler.output);
    (void)fclose(sampler.output);
    int status = 0;
    if (waitpid(sampler.pid, &status, 0) != sampler.pid || status != 0 || got != count)
        bench_quit(BENCH_FAILED, "the raw subject '%s' failed, after %zu of %zu samples",
                   sampler.mode, got, count);
}

int create_shared(size_t size) {
    int fd = memfd_create("raw", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0)
        bench_quit(BENCH_FAILED, "cannot create shared memory: %s", strerror(errno));
    return fd;
}

void *map_shared(int fd, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        bench_quit(BENCH_FAILED, "cannot map shared memory: %s", strerror(errno));
    return memory;
}

/* Returns 0 if the process has gone. */
static long parent_of(const char *pid) {
    char path[PATH_MAX], line[256];
    (void)snprintf(path, sizeof path, "/proc/%s/stat", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    (void)fclose(file);
    return name_end ? strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

static bool is_descendant(const char *pid) {
    long parent = parent_of(pid);
    for (char name[24]; parent > 1 && parent != getpid(); parent = parent_of(name))
        (void)snprintf(name, sizeof name, "%ld", parent);
    return parent == getpid();
}

size_t count_descendants(void) {
    DIR *all = opendir("/proc");
    if (!all)
        bench_quit(BENCH_FAILED, "cannot list /proc: %s", strerror(errno));
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(all));)
        count += isdigit((unsigned char)entry->d_name[0]) && is_descendant(entry->d_name);
    closedir(all);
    return count;
}
