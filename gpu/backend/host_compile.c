/* C to a shared object, plain or guardable, with the system's compiler. */
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "gpu/backend/host_context.h"
#include "gpu/backend/host_hooks.h"
#include "gpu/backend/image.h"
#include "host_guard_flags.h"

enum { PLACE_SIZE = PATH_MAX + 32 };

/* The build and the installation put this release's headers and hooks beside us. */
static void find_beside(const char *file, char path[PLACE_SIZE]) {
    char program[PATH_MAX] = "";
    const char *name =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    snprintf(path, PLACE_SIZE, "%.*s/%s", name ? (int)(name - program) : 0, program, file);
}

/* This process leads a group, which has cc and its children. */
static void end_group(int number) {
    (void)number;
    kill(-getpid(), SIGKILL);
    _exit(1);
}

/* A linker that fails may leave part of its output, so that goes to a file of its own. With `hooks`
 * it is guardable, and no option of the user's can undo that. */
static void compile(const struct compilation *compilation, char *hooks) {
    int source = memfd_create("source", 0);
    int output = memfd_create("output", 0);
    char paths[2][32];
    snprintf(paths[0], sizeof paths[0], "/proc/self/fd/%d", source);
    snprintf(paths[1], sizeof paths[1], "/proc/self/fd/%d", output);
    dprintf(source, "#line 1 \"");
    for (const char *at = compilation->name; *at; at++)
        dprintf(source, "\\%03o", (unsigned char)*at);
    dprintf(source, "\"\n");
    char *text = bytes_of_file(compilation->source_fd).data;
    if (!text)
        return;
    dprintf(source, "%s", text);
    free(text);

    char headers[PLACE_SIZE];
    find_beside("headers", headers);
    char *const fixed[] = {"cc", "-O2",    "-shared", "-fPIC",  "-isystem", headers,
                           "-o", paths[1], "-xc",     paths[0], "-xnone",   "-lm"};
    /* The default libraries would include the sanitizers' own. */
    char *const guards[] = {HOST_GUARD_FLAGS, hooks, "-nodefaultlibs", "-lpthread", "-lc", "-lgcc"};
    char *arguments[COUNT_OF(fixed) + UST_MAX_SOURCE_OPTIONS + COUNT_OF(guards) + 1] = {0};
    memcpy(arguments, fixed, sizeof fixed);
    memcpy(arguments + COUNT_OF(fixed), compilation->options,
           compilation->option_count * sizeof(char *));
    if (hooks)
        memcpy(arguments + COUNT_OF(fixed) + compilation->option_count, guards, sizeof guards);
    signal(SIGALRM, end_group);
    prctl(PR_SET_PDEATHSIG, SIGALRM); /* SIGKILL would leave them behind */
    pid_t compiler = 0;
    int status = 0;
    int error = posix_spawnp(&compiler, arguments[0], NULL, NULL, arguments, environ);
    if (error)
        fprintf(stderr, "cannot run cc: %s\n", strerror(error));
    else if (waitpid(compiler, &status, 0) == compiler && !status)
        sendfile(compilation->image_fd, output, &(off_t){0}, UST_MAX_MODULE + 1);
}

void host_compile(const struct compilation *compilation) {
    compile(compilation, NULL);
}

/* Nothing here may run its code, so the lookup of each kernel has the last word. */
static bool names_hooks(int fd) {
    struct stat file;
    size_t size = fstat(fd, &file) ? 0 : (size_t)file.st_size;
    void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED)
        return false;
    bool named = memmem(image, size, HOST_HOOKS, sizeof HOST_HOOKS);
    munmap(image, size);
    return named;
}

void host_make_guarded(const struct compilation *compilation, char why[PTX_REASON_SIZE]) {
    char hooks[PLACE_SIZE];
    find_beside("libunderstudy-guard.a", hooks);
    if (!compilation->is_image && access(hooks, R_OK))
        snprintf(why, PTX_REASON_SIZE, "libunderstudy-guard.a is not beside the worker program");
    else if (!compilation->is_image)
        compile(compilation, hooks);
    else if (names_hooks(compilation->source_fd))
        sendfile(compilation->image_fd, compilation->source_fd, &(off_t){0}, UST_MAX_MODULE);
    else
        snprintf(why, PTX_REASON_SIZE,
                 "it is a shared object that was not built with the flags of understudy-guard");
}
