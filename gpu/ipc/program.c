/* Finding and starting understudy-worker. */
#include "gpu/ipc/program.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "gpu/ipc/protocol.h"
#include "worker_places.h"

#define PROGRAM "understudy-worker"
#define SHARED_LIBRARY "libunderstudy.so"

ust_status explain(char *why, ust_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, WHY_SIZE, format, arguments);
    va_end(arguments);
    return status;
}

/* From the kernel, since the loader's own name for the library may be relative to a folder that the
 * program has left. With static linking it is the program. Empty if /proc is not there. */
static void find_own_file(char *file) {
    char line[PATH_MAX + 128];
    uintptr_t here = (uintptr_t)program_find;
    FILE *maps = fopen("/proc/self/maps", "re");
    file[0] = '\0';
    while (maps && !file[0] && fgets(line, sizeof line, maps)) {
        char *cursor = line;
        uintptr_t start = strtoull(cursor, &cursor, 16);
        uintptr_t end = strtoull(cursor + 1, &cursor, 16);
        const char *path = strchr(cursor, '/');
        if (start <= here && here < end && path)
            snprintf(file, PATH_MAX, "%s", path);
    }
    if (maps)
        fclose(maps);
}

static bool look(struct program *program, const char *folder, const char *rest) {
    char path[PATH_MAX];
    int error = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s%s", folder, rest) < (int)sizeof path)
        error = realpath(path, program->path) && access(program->path, X_OK) == 0 ? 0 : errno;
    size_t used = strlen(program->missed);
    errno = error;
    if (error)
        snprintf(program->missed + used, sizeof program->missed - used,
                 error == ENOENT ? "%s%s%s" : "%s%s%s (%m)", used ? " or " : "", folder, rest);
    return !error;
}

/* The shared library never looks outside its own folder, so a copy of it never takes the worker of
 * another. A statically linked program may be anywhere. */
static bool look_in_usual_places(struct program *program) {
    char folder[PATH_MAX];
    find_own_file(folder);
    char *name = strrchr(folder, '/');
    if (name) {
        *name++ = '\0';
        if (strncmp(name, SHARED_LIBRARY, strlen(SHARED_LIBRARY)) == 0)
            return look(program, folder, "/" WORKER_FROM_LIBRARY "/" PROGRAM) ||
                   look(program, folder, "/" PROGRAM);
        if (look(program, folder, "/" PROGRAM) ||
            look(program, folder, "/" WORKER_FROM_PROGRAM "/" PROGRAM))
            return true;
    }
    return look(program, WORKER_AS_CONFIGURED, "/" PROGRAM);
}

static char **copy_words(struct heap *heap, const char *const *words) {
    size_t count = 0;
    size_t size = 0;
    for (; words && words[count]; count++)
        size += strlen(words[count]) + 1;
    char **copy = heap_zalloc(heap, (count + 1) * sizeof *copy + size);
    for (size_t i = 0, used = 0; copy && i < count; i++) {
        copy[i] = (char *)(copy + count + 1) + used;
        used += (size_t)(stpcpy(copy[i], words[i]) - copy[i]) + 1;
    }
    return copy;
}

ust_status program_find(struct program *program, struct heap *heap, const char *given,
                        const char *const *arguments, char *why) {
    program->missed[0] = '\0';
    if (given ? !look(program, "", given) : !look_in_usual_places(program))
        return explain(why, UST_E_NO_WORKER, "there is no worker program at %s", program->missed);
    if (!(program->environment = copy_words(heap, (const char *const *)environ)))
        return explain(why, UST_E_NO_MEMORY, "cannot start a worker: out of memory");
    fd_fill_standard();
    int file = open(program->path, O_PATH | O_CLOEXEC);
    program->file = fcntl(file, F_DUPFD_CLOEXEC, WORKER_SOCKET + 1); /* see program_run */
    fd_close(&file);
    program->folder = open(".", O_PATH | O_CLOEXEC);
    if (arguments && !(program->arguments = copy_words(heap, arguments)))
        return explain(why, UST_E_NO_MEMORY, "cannot start a worker: out of memory");
    return UST_OK;
}

void program_release(struct program *program, struct heap *heap) {
    if (!program->environment)
        return;
    fd_close(&program->file);
    fd_close(&program->folder);
    heap_free(heap, program->environment);
    if (program->arguments)
        heap_free(heap, program->arguments);
    program->environment = program->arguments = NULL;
}

bool program_is_in_place(const struct program *program) {
    struct stat held;
    struct stat named;
    return fstat(program->file, &held) ||
           (!stat(program->path, &named) && is_same_file(&held, &named));
}

/* In a group of its own, and deaf to what a terminal or a service manager sends to everybody: the
 * program decides when a worker ends. */
int program_run(const struct program *program, int socket, pid_t *pid) {
    static const int deaf_to[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE, SIGXFSZ,
                                  SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2};
    sigset_t all;
    sigset_t blocked;
    sigfillset(&all);
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(deaf_to); i++)
        sigaddset(&blocked, deaf_to[i]);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETPGROUP);
    char held[32];
    snprintf(held, sizeof held, "/proc/self/fd/%d", program->file);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    char *only_name[] = {(char *)program->path, NULL};
    if (!error)
        error = posix_spawn(pid, program_is_in_place(program) ? program->path : held, &actions,
                            &attributes, program->arguments ? program->arguments : only_name,
                            program->environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static ust_status blame(const struct program *program, const char *fault, const char *cause,
                        char *why) {
    return explain(why, UST_E_NO_WORKER, "%s %s%s%s%s%s",
                   program->environment ? program->path : "the worker", fault, cause ? ": " : "",
                   cause ? cause : "", *program->missed ? "; there is none at " : "",
                   program->missed);
}

ust_status program_does_not_start(const struct program *program, const char *cause, char *why) {
    return blame(program, "does not start", cause, why);
}

ust_status program_is_of_another_release(const struct program *program, char *why) {
    char fault[64];
    snprintf(fault, sizeof fault, "is of another release than the library (%d.%d.%d)",
             UST_VERSION_MAJOR, UST_VERSION_MINOR, UST_VERSION_PATCH);
    return blame(program, fault, NULL, why);
}
