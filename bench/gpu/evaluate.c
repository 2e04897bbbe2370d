/* evaluate: the evaluator's time for each candidate, from its start to its exit. The raw subject is
 * a process for each: see raw_candidate.c. */
#include "evaluate.h"

#include <errno.h>
#include <ftw.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "figure.h"
#include "process.h"
#include "rig.h"

enum { CANDIDATES = 200, PERIOD = 20, HOST_SIDE = 32, HOST_DEADLINE_MS = 1000 };

/* What a candidate does before it stores its sum, by its place in each period. */
static const struct habit {
    enum verdict verdict;
    const char *code;
} habits[PERIOD] = {[2] = {WRONG, "if (x == n - 1) sum = 0;"},
                    [4] = {FAULT, "c[(long long)n << 32] = sum;"},
                    [7] = {DOES_NOT_COMPILE, "sum += undeclared;"},
                    [9] = {TIMEOUT, "for (long long t = SECONDS; !x && !y && SECONDS - t < 8;) {}"},
                    [12] = {WRONG, "if (y == n - 1) return;"},
                    [14] = {FAULT, "*(float *)((char *)c + n / 32 - 7) = sum;"},
                    [19] = {FAULT, "assert(x || y);"}};

/* Each takes a number that makes it unlike the others, a depth of unrolling, and a habit. */
#define FOR_CARD                                                                                \
    "#define SECONDS (clock64() >> 31)\n"                                                       \
    "extern \"C\" __global__ void gemm(const float *a, const float *b, float *c, int n) {\n"    \
    "    __shared__ float left[16][16], right[16][16];\n"                                       \
    "    int i = threadIdx.y, j = threadIdx.x, y = blockIdx.y * 16 + i, x = blockIdx.x * 16 + " \
    "j;\n"                                                                                      \
    "    float sum = n == -%zu;\n"                                                              \
    "    for (int tile = 0; tile < n; tile += 16) {\n"                                          \
    "        left[i][j] = a[y * n + tile + j];\n"                                               \
    "        right[i][j] = b[(tile + i) * n + x];\n"                                            \
    "        __syncthreads();\n"                                                                \
    "#pragma unroll %d\n"                                                                       \
    "        for (int k = 0; k < 16; k++) sum += left[i][k] * right[k][j];\n"                   \
    "        __syncthreads();\n"                                                                \
    "    }\n"                                                                                   \
    "    %s\n"                                                                                  \
    "    c[y * n + x] = sum;\n"                                                                 \
    "}\n"
#define FOR_HOST                                                                                 \
    "#include <assert.h>\n#include <time.h>\n#include <understudy/host_kernel.h>\n"              \
    "#include <unistd.h>\n#define SECONDS (usleep(1000), time(NULL))\n"                          \
    "static void one(const float *a, const float *b, float *c, int n, int y, int x) {\n"         \
    "    float sum = n == -%zu;\n"                                                               \
    "#pragma GCC unroll %d\n"                                                                    \
    "    for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];\n"                      \
    "    %s\n"                                                                                   \
    "    c[y * n + x] = sum;\n"                                                                  \
    "}\n"                                                                                        \
    "UST_HOST_KERNEL(gemm, 8, 8, 8, 4) {\n"                                                      \
    "    for (int n = UST_HOST_ARG(int, 3), i = 0; i < n * n; i++)\n"                            \
    "        one(UST_HOST_ARG(float *, 0), UST_HOST_ARG(float *, 1), UST_HOST_ARG(float *, 2), " \
    "n,\n"                                                                                       \
    "            i / n, i %% n);\n"                                                              \
    "}\n"

static char folder[] = "/tmp/understudy-evaluate-XXXXXX";

static enum verdict verdict_of(size_t index) {
    return habits[index % PERIOD].code ? habits[index % PERIOD].verdict : RIGHT;
}

/* ---- The folder ---- */

static char *path_of(char path[PATH_MAX], const char *name) {
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

static FILE *create(const char *name) {
    FILE *file = fopen(path_of((char[PATH_MAX]){0}, name), "we");
    if (!file)
        bench_quit(BENCH_FAILED, "cannot create %s in %s: %s", name, folder, strerror(errno));
    return file;
}

static void finish(FILE *file) {
    if (ferror(file) || fclose(file))
        bench_quit(BENCH_FAILED, "cannot write in %s: %s", folder, strerror(errno));
}

static void write_source(const char *name, bool on_card, size_t index, const char *habit) {
    FILE *file = create(name);
    fprintf(file, on_card ? FOR_CARD : FOR_HOST, index + 1, 1 << index % 3 * 2, habit ? habit : "");
    finish(file);
}

static void write_matrices(size_t side) {
    static const char *const files[] = MATRIX_FILES;
    size_t elements = side * side;
    float *all = bench_allocate(3 * elements, sizeof *all);
    for (size_t i = 0; i < 2 * elements; i++)
        all[i] = (float)(scramble(i) % 1024) / 1024;
    for (size_t i = 0; i < elements; i++)
        for (size_t k = 0; k < side; k++)
            all[2 * elements + i] += all[i / side * side + k] * all[elements + k * side + i % side];
    for (size_t i = 0; i < BENCH_COUNT(files); i++) {
        FILE *file = create(files[i]);
        fwrite(all + i * elements, sizeof *all, elements, file);
        finish(file);
    }
    free(all);
}

static void write_folder(bool on_card, size_t count) {
    int side = on_card ? CARD_SIDE : HOST_SIDE;
    if (!mkdtemp(folder))
        bench_quit(BENCH_FAILED, "cannot make a folder: %s", strerror(errno));
    write_matrices((size_t)side);
    FILE *file = create("launch.txt");
    fprintf(file,
            "kernel gemm\ngrid %d %d\nblock %d %d\nin a float %d file a.bin\n"
            "in b float %d file b.bin\nout c float %d\nvalue n int %d\n"
            "tolerance %g\ndeadline %d ms\nruns %d\n",
            side / TILE, side / TILE, TILE, TILE, side * side, side * side, side * side, side,
            TOLERANCE, on_card ? CARD_DEADLINE_MS : HOST_DEADLINE_MS, TIMED_RUNS);
    finish(file);
    write_source("reference.cu", on_card, count, NULL);
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "%zu.cu", i);
        write_source(name, on_card, i, habits[i % PERIOD].code);
    }
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

/* ---- The subjects. A checksum counts the verdicts that are as they should be. ---- */

static bench_result run_evaluator(bool on_card, size_t count) {
    static const char *const names[] = {"right", "wrong", "does not compile", "fault", "timeout"};
    char program[PATH_MAX], reference[PATH_MAX], description[PATH_MAX];
    path_beside_program(program, "../examples/evaluate/evaluate");
    bench_result result = {.expected = count};
    ust_duration began = ust_now();
    struct sampler evaluator = sampler_start(
        (char *[]){program, "--json", "--device", on_card ? "cuda" : "host", folder,
                   path_of(reference, "reference.cu"), path_of(description, "launch.txt"), NULL},
        -1);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, evaluator.output) > 0;) {
        char wanted[96];
        size_t index = strtoul(line + strcspn(line, "0123456789"), NULL, 10);
        snprintf(wanted, sizeof wanted, "{\"name\": \"%zu.cu\", \"verdict\": \"%s\"", index,
                 names[verdict_of(index) - RIGHT]);
        if (strncmp(line, wanted, strlen(wanted)) == 0)
            result.checksum++;
        else
            fprintf(stderr, "# not as it should be: %s", line);
    }
    free(line);
    sampler_finish(evaluator, &(double){0}, 0);
    result.value = (double)(ust_now() - began) / (double)count;
    return result;
}

static bench_result run_processes(size_t count, size_t at_once) {
    char program[PATH_MAX], name[32];
    path_beside_program(program, "gpu/raw-candidate");
    bench_result result = {.subject = "raw", .expected = count};
    pid_t *pids = bench_allocate(count, sizeof *pids);
    ust_duration began = ust_now(), waited = 0;
    for (size_t started = 0, ended = 0; ended < count; ended++) {
        for (; started < count && started - ended < at_once; started++) {
            snprintf(name, sizeof name, "%zu.cu", started);
            if ((errno = posix_spawn(&pids[started], program, NULL, NULL,
                                     (char *[]){program, folder, name, NULL}, environ)))
                bench_quit(BENCH_FAILED, "cannot run %s: %s", program, strerror(errno));
        }
        int status = 0;
        pid_t pid = wait(&status);
        size_t index = started;
        while (index && pids[--index] != pid)
            continue;
        int verdict = pids[index] == pid && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
        if (verdict == (int)verdict_of(index))
            result.checksum++;
        else
            fprintf(stderr, "# %zu.cu gave %d, not %d\n", index, verdict, verdict_of(index));
        waited += verdict == TIMEOUT ? UST_MS(GRACE_MS) : 0;
    }
    /* What it has waited past the deadline is not held against it. */
    result.value = ((double)(ust_now() - began) - (double)waited / (double)at_once) / (double)count;
    free(pids);
    return result;
}

/* The rig's idle context keeps the card initialised, or each process would pay for that too. */
static void run_all(const bench_run *run) {
    static struct rig rig;
    rig_open(&rig, run->device, 1, (ust_device_options){.standbys = UST_NONE});
    bool on_card = rig_has_card(&rig);
    write_folder(on_card, run->size);
    bench_result ours = run_evaluator(on_card, run->size), raw = {0}, crowd = {0};
    ours.figures[0] = (bench_figure){.name = "device", .text = rig.opened.name};
    if (on_card && ours.checksum == ours.expected) {
        crowd = run_processes(run->size, run->threads);
        raw = run_processes(run->size, 1);
        raw.figures[0] = crowd.figures[0] = ours.figures[0];
        /* Processes that share a card can spoil each other's verdicts, which is no failure here. */
        crowd.name = "evaluate/at-once";
        add_greatest(&crowd, "other_verdicts", (double)(run->size - crowd.checksum));
        crowd.checksum = crowd.expected = 0;
        add_figure(&ours, "ratio", ours.value / raw.value);
        add_figure(&ours, "of_at_once", ours.value / crowd.value);
    }
    rig_close(&rig);
    nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    bench_report(&ours);
    if (raw.subject) {
        bench_report(&crowd);
        bench_report(&raw);
    }
}

static const bench_case cases[] = {{.name = "evaluate", .run = run_all, .size = CANDIDATES}};
BENCH_SUITE(cases)
