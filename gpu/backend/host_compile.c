/* C to a shared object, with the system's compiler. */
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "gpu/backend/host_context.h"

/* This release's public headers: the build and the installation put a link to them beside us. */
static void find_headers(char *path, size_t size) {
    char program[PATH_MAX] = "";
    const char *name =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    snprintf(path, size, "%.*s/headers", name ? (int)(name - program) : 0, program);
}

/* This process leads a group, which has cc and its children. */
static void end_group(int number) {
    (void)number;
    kill(-getpid(), SIGKILL);
    _exit(1);
}

/* A linker that fails may leave part of its output, so that goes to a file of its own. */
void host_compile(const struct compilation *compilation) {
    int source = memfd_create("source", 0);
    int output = memfd_create("output", 0);
    char paths[2][32];
    snprintf(paths[0], sizeof paths[0], "/proc/self/fd/%d", source);
    snprintf(paths[1], sizeof paths[1], "/proc/self/fd/%d", output);
    dprintf(source, "#line 1 \"");
    for (const char *at = compilation->name; *at; at++)
        dprintf(source, "\\%03o", (unsigned char)*at);
    dprintf(source, "\"\n");
    sendfile(source, compilation->source_fd, &(off_t){0}, UST_MAX_SOURCE);

    char headers[PATH_MAX + sizeof "/headers"];
    find_headers(headers, sizeof headers);
    char *const fixed[] = {"cc", "-O2",    "-shared", "-fPIC",  "-isystem", headers,
                           "-o", paths[1], "-xc",     paths[0], "-xnone",   "-lm"};
    char *arguments[COUNT_OF(fixed) + UST_MAX_SOURCE_OPTIONS + 1] = {0};
    memcpy(arguments, fixed, sizeof fixed);
    memcpy(arguments + COUNT_OF(fixed), compilation->options,
           compilation->option_count * sizeof(char *));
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
