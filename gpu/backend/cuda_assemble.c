/* Machine code for a guarded source, from the toolkit's ptxas. Otherwise each worker's driver would
 * compile its PTX, one module after another, and start no job meanwhile. Whatever fails here is
 * left to the driver, which also says why. The process frees what this leaves. */
#include <ctype.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/backend/appendix.h"
#include "gpu/backend/cuda_context.h"

enum { REGISTERS_OF_LARGEST_BLOCK = 64 };

/* One with a suffix, such as sm_90a, has instructions that the plain one lacks. */
static void choose_architecture(const char *text, const char *capability, char option[32]) {
    char target[16] = "";
    const char *line = strstr(text, "\n.target ");
    bool has_suffix = line && sscanf(line, " .target sm_%15[0-9a-z]", target) == 1 &&
                      isalpha((unsigned char)target[strlen(target) - 1]);
    snprintf(option, 32, "-arch=sm_%s", has_suffix ? target : capability);
}

/* Returns the most registers that a kernel takes, or 0 on failure. */
static long assemble(char *ptxas, const char *text, const struct compilation *compilation,
                     enum appendix kind) {
    enum { INPUT, OUTPUT, LOG, FILES };
    int fds[FILES];
    char paths[FILES][32], architecture[32];
    for (int i = 0; i < FILES; i++)
        snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", fds[i] = memfd_create("ptxas", 0));
    choose_architecture(text, compilation->capability, architecture);
    char *arguments[] = {ptxas, "-v", architecture, "-o", paths[OUTPUT], paths[INPUT], NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    int status = 0;
    if (write(fds[INPUT], text, strlen(text)) != (ssize_t)strlen(text) ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, fds[LOG], STDOUT_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, fds[LOG], STDERR_FILENO) ||
        posix_spawn(&pid, ptxas, &actions, NULL, arguments, environ) ||
        waitpid(pid, &status, 0) != pid || status)
        return 0;
    struct bytes code = bytes_of_file(fds[OUTPUT]), log = bytes_of_file(fds[LOG]);
    long most = 0;
    if (image_is_elf(code.data, code.size) && appendix_add(compilation->image_fd, kind, code))
        for (const char *at = log.data; at && (at = strstr(at, ": Used ")); at++) {
            long registers = strtol(at + strlen(": Used "), NULL, 10);
            most = registers > most ? registers : most;
        }
    free(code.data);
    free(log.data);
    return most;
}

void cuda_assemble(char *ptxas, const char *guarded, const char *original,
                   const struct compilation *compilation) {
    long registers = assemble(ptxas, guarded, compilation, APPENDIX_GUARDED_CODE);
    /* A worker loads the original too if a kernel cannot have the largest block. */
    if (registers > REGISTERS_OF_LARGEST_BLOCK ||
        (registers && (strstr(original, ".maxntid") || strstr(original, ".reqntid"))))
        assemble(ptxas, original, compilation, APPENDIX_ORIGINAL_CODE);
}

int cuda_load_assembled(const struct driver *cu, struct bytes image, enum appendix kind,
                        const char *text, CUmodule *loaded, char *detail) {
    struct bytes code = appendix_find(image, kind);
    if (code.size && !cuda_image_load(cu, code.data, code.size, loaded, detail))
        return 0;
    *detail = '\0';
    return cuda_image_load(cu, text, strlen(text), loaded, detail);
}
