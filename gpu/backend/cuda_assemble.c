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

#include "base/compiler.h"
#include "gpu/backend/appendix.h"
#include "gpu/backend/cuda_context.h"

/* One with a suffix, such as sm_90a, has instructions that the plain one lacks. */
static void choose_architecture(const char *text, const char *capability, char option[32]) {
    char target[16] = "";
    const char *line = strstr(text, "\n.target ");
    bool has_suffix = line && sscanf(line, " .target sm_%15[0-9a-z]", target) == 1 &&
                      isalpha((unsigned char)target[strlen(target) - 1]);
    snprintf(option, 32, "-arch=sm_%s", has_suffix ? target : capability);
}

/* The source's limit on registers is not in its PTX. Returns false if it has none. */
static bool find_register_limit(const struct compilation *compilation, char option[32]) {
    static const char name[] = "-maxrregcount";
    long limit = 0;
    for (size_t i = 0; i < compilation->option_count; i++) {
        const char *at = strstr(compilation->options[i], name);
        if (at && (at[strlen(name)] || i + 1 < compilation->option_count))
            limit =
                strtol(at[strlen(name)] ? at + sizeof name : compilation->options[i + 1], NULL, 10);
    }
    snprintf(option, 32, "%s=%ld", name, limit);
    return limit > 0;
}

/* A quarter of a multiprocessor has 16,384 registers, and gives each thread a multiple of 8. */
static uint32_t largest_block_with(uint32_t registers) {
    return (uint32_t)MIN(16384 / 32 / round_up(MAX(registers, 1), 8) * 4 * 32, LARGEST_BLOCK);
}

/* Sets the largest block that its registers leave to each of the image's kernels. */
static void read_blocks(const struct ptx_image *image, char *log, uint32_t *blocks) {
    static const char entry[] = "entry function '", used[] = ": Used ";
    const struct ptx_kernel *kernel = NULL;
    for (char *line, *at; (line = strsep(&log, "\n"));) {
        if ((at = strstr(line, entry))) {
            at += strlen(entry);
            kernel = ptx_image_find(image, strsep(&at, "'"));
        } else if (kernel && (at = strstr(line, used))) {
            blocks[kernel - image->kernels] =
                largest_block_with((uint32_t)strtoul(at + strlen(used), NULL, 10));
        }
    }
}

struct assembler {
    const char *ptxas;
    const struct compilation *compilation;
    const struct ptx_image *image;
};

/* Empty on failure. */
static struct bytes assemble(const struct assembler *assembler, const char *text,
                             uint32_t *blocks) {
    enum { INPUT, OUTPUT, LOG, FILES };
    int fds[FILES];
    char paths[FILES][32], architecture[32], limit[32];
    for (int i = 0; i < FILES; i++)
        snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", fds[i] = memfd_create("ptxas", 0));
    choose_architecture(text, assembler->compilation->capability, architecture);
    char *last = find_register_limit(assembler->compilation, limit) ? limit : NULL;
    char *arguments[] = {"ptxas",       "-v",         architecture, "-o",
                         paths[OUTPUT], paths[INPUT], last,         NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    int status = 0;
    if (write(fds[INPUT], text, strlen(text)) != (ssize_t)strlen(text) ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, fds[LOG], STDOUT_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, fds[LOG], STDERR_FILENO) ||
        posix_spawn(&pid, assembler->ptxas, &actions, NULL, arguments, environ) ||
        waitpid(pid, &status, 0) != pid || status)
        return (struct bytes){0};
    struct bytes code = bytes_of_file(fds[OUTPUT]), log = bytes_of_file(fds[LOG]);
    read_blocks(assembler->image, log.data, blocks);
    free(log.data);
    code.size = image_is_elf(code.data, code.size) ? code.size : 0;
    return code;
}

/* By .maxntid or .reqntid, which ptxas holds its registers to. */
static bool bounds_its_block(const char *text, const struct ptx_kernel *kernel) {
    const char *line = memrchr(text, '\n', kernel->cap);
    return memmem(line, (size_t)(text + kernel->cap - line), "ntid", strlen("ntid"));
}

/* As keep_block_sizes would in each worker, which then finds nothing left to do. */
static void fit(const struct assembler *assembler, char *text, uint32_t *blocks,
                const uint32_t *wanted, struct bytes *code) {
    const struct ptx_image *image = assembler->image;
    char *fitted = NULL;
    for (uint32_t i = 0; i < image->kernel_count; i++) {
        const struct ptx_kernel *kernel = &image->kernels[i];
        if (!kernel->refusal && wanted[i] > blocks[i] && !bounds_its_block(text, kernel) &&
            (fitted || (fitted = strdup(text))))
            ptx_image_fit(fitted, kernel, wanted[i]);
    }
    struct bytes its = fitted ? assemble(assembler, fitted, blocks) : (struct bytes){0};
    if (its.size) {
        memcpy(text, fitted, strlen(text));
        struct bytes old = *code;
        *code = its;
        its = old;
    }
    free(its.data);
    free(fitted);
}

struct assembly cuda_assemble(const char *ptxas, struct ptx_image *image, const char *original,
                              const struct compilation *compilation) {
    struct assembler assembler = {ptxas, compilation, image};
    struct assembly made = {0};
    char *text = (char *)image + (ptx_image_text(image) - (const char *)image);
    uint32_t count = image->kernel_count, *blocks = calloc(2 * (size_t)count + 1, sizeof *blocks);
    if (blocks)
        made.guarded = assemble(&assembler, text, blocks);
    /* A worker loads the original too if a kernel cannot have the largest block. */
    bool needs_original = false;
    for (uint32_t i = 0; made.guarded.size && i < count; i++)
        needs_original |= !image->kernels[i].refusal &&
                          (blocks[i] < LARGEST_BLOCK || bounds_its_block(text, &image->kernels[i]));
    if (needs_original) {
        made.original = assemble(&assembler, original, blocks + count);
        fit(&assembler, text, blocks, blocks + count, &made.guarded);
    }
    free(blocks);
    return made;
}

int cuda_load_assembled(const struct driver *cu, struct bytes image, enum appendix kind,
                        const char *text, CUmodule *loaded, char *detail) {
    struct bytes code = appendix_find(image, kind);
    if (code.size && !cuda_image_load(cu, code.data, code.size, loaded, detail))
        return 0;
    *detail = '\0';
    return cuda_image_load(cu, text, strlen(text), loaded, detail);
}
