/* The raw subjects: the driver with nothing above it. `raw MODE COUNT SIZE DESKS` writes COUNT
 * doubles to stdout.
 *
 *     roundtrip, launch, copy  the report of that benchmark at SIZE: see raw.h
 *     pipeline the same, with the kernel's time in the place of DESKS
 *     loop     the time for each of SIZE empty launches
 *     sgemm    takes orders for sides up to SIZE, and reports its set-up: see sgemm.h
 *     prepared takes orders for SIZE jobs: see prepared.h
 *     tma      takes orders for products: see tma.h
 *     import   times from the spawn of a process to its first answer, from SIZE words on the card
 *     upload   the same, but the process copies the words to the card from host memory
 *
 * The last two spawn this program, as `imported` or `uploaded`, and it writes the time of its
 * answer. Meanwhile the parent has no context, but keeps the driver open, as a program that holds
 * durable memory does. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process.h"
#include "raw.h"

#define ON_FIRST_CARD \
    { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 0 }

static struct card card;

static int create_staging(uint64_t words) {
    size_t size = staging_words(words) * WORD;
    int fd = create_shared(size);
    uint64_t *staging = map_shared(fd, size);
    for (size_t i = 0; i < size / WORD; i++)
        staging[i] = scramble(i);
    munmap(staging, size);
    return fd;
}

static void upload(CUdeviceptr to, uint64_t words, int staging_fd) {
    const uint64_t *staging = card_map_pinned(&card, staging_fd, staging_words(words) * WORD);
    for (uint64_t chunk = 0; chunk * CHUNK_WORDS < words; chunk++)
        CARD_MUST(&card, cuMemcpyHtoDAsync(to + chunk * CHUNK_WORDS * WORD, staging + chunk,
                                           chunk_words(words, chunk) * WORD, card.streams[0]));
    card_wait(&card);
}

static CUdeviceptr map_on_card(CUmemGenericAllocationHandle memory, size_t size,
                               CUmemAccess_flags flags) {
    CUdeviceptr address = 0;
    CUmemAccessDesc access = {.location = ON_FIRST_CARD, .flags = flags};
    CARD_MUST(&card, cuMemAddressReserve(&address, size, 0, 0, 0));
    CARD_MUST(&card, cuMemMap(address, size, 0, memory, 0));
    CARD_MUST(&card, cuMemSetAccess(address, size, &access, 1));
    return address;
}

/* Returns the descriptor that alone keeps the data on the card. */
static int leave_on_card(uint64_t words, int staging_fd) {
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                .location = ON_FIRST_CARD};
    CUmemGenericAllocationHandle memory = 0;
    int fd = -1;
    CARD_MUST(&card, cuMemCreate(&memory, words * WORD, &kind, 0));
    CUdeviceptr address = map_on_card(memory, words * WORD, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    upload(address, words, staging_fd);
    CARD_MUST(&card, cuMemExportToShareableHandle(&fd, memory, kind.requestedHandleTypes, 0));
    CARD_MUST(&card, cuMemUnmap(address, words * WORD));
    CARD_MUST(&card, cuMemRelease(memory));
    return fd;
}

static CUdeviceptr import_inherited(uint64_t words) {
    CUmemGenericAllocationHandle memory = 0;
    void *fd = (void *)INHERITED_FD; /* NOLINT(performance-no-int-to-ptr): the driver's way */
    CARD_MUST(&card, cuMemImportFromShareableHandle(&memory, fd,
                                                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    return map_on_card(memory, words * WORD, CU_MEM_ACCESS_FLAGS_PROT_READ);
}

static CUdeviceptr upload_inherited(uint64_t words) {
    CUdeviceptr address = 0;
    CARD_MUST(&card, cuMemAlloc(&address, words * WORD));
    upload(address, words, INHERITED_FD);
    return address;
}

static struct slot *make_desk(void) {
    size_t size = DESK_SLOTS * sizeof(struct slot);
    return card_map_pinned(&card, create_shared(size), size);
}

/* Returns the time at which the answer came. */
static double give_first_answer(CUdeviceptr sealed, uint64_t words, uint64_t desks) {
    struct slot *slot = make_desk();
    for (uint64_t i = 1; i < desks; i++)
        make_desk();
    CUdeviceptr question = 0;
    CARD_MUST(&card, cuMemHostGetDevicePointer(&question, slot, 0));
    CUdeviceptr answer = question + offsetof(struct slot, answer);
    CUdeviceptr executions = question + offsetof(struct slot, executions);
    uint64_t busy = 0;
    slot->question = (uint64_t)getpid();
    card_launch(&card, KERNEL_ANSWER,
                (void *[]){&sealed, &words, &question, &busy, &answer, &executions});
    card_wait(&card);
    ust_duration now = ust_now();
    if (slot->answer != right_answer(slot->question, words))
        bench_quit(BENCH_FAILED, "the raw subject gave a wrong answer");
    return (double)now;
}

static void time_starts(char **argv, bool imports, uint64_t words, double *samples, size_t count) {
    int fd = create_staging(words);
    if (imports)
        fd = leave_on_card(words, fd);
    CARD_MUST(&card, cuDevicePrimaryCtxRelease(card.device));
    char *child[] = {argv[0], imports ? "imported" : "uploaded", "1", argv[3], argv[4], NULL};
    for (size_t i = 0; i < count; i++) {
        ust_duration spawned_at = ust_now();
        sampler_finish(sampler_start(child, fd), &samples[i], 1);
        samples[i] -= (double)spawned_at;
    }
}

void raw_serve(double (*obey)(void *context, struct order order), void *context) {
    struct order order;
    while (recv(INHERITED_FD, &order, sizeof order, 0) == sizeof order) {
        double answer = obey(context, order);
        (void)send(INHERITED_FD, &answer, sizeof answer, MSG_NOSIGNAL);
    }
}

static void *as_report(void *samples, size_t count, size_t size) {
    if (count != size / sizeof(double))
        bench_quit(BENCH_BAD_INPUT, "this mode needs a COUNT of %zu", size / sizeof(double));
    return samples;
}

int main(int argc, char **argv) {
    if (argc != 5)
        bench_quit(
            BENCH_BAD_INPUT,
            "usage: raw roundtrip|launch|loop|copy|pipeline|sgemm|prepared|tma|import|upload "
            "COUNT SIZE DESKS");
    const char *mode = argv[1];
    size_t count = strtoull(argv[2], NULL, 10);
    uint64_t size = strtoull(argv[3], NULL, 10), desks = strtoull(argv[4], NULL, 10);
    if (!count || !size)
        bench_quit(BENCH_BAD_INPUT, "COUNT and SIZE must be at least 1");
    double *samples = bench_allocate(count, sizeof *samples);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    card_open(&card);
    if (strcmp(mode, "roundtrip") == 0)
        raw_roundtrip(&card, size, as_report(samples, count, sizeof(struct raw_trips)));
    else if (strcmp(mode, "launch") == 0)
        raw_launch(&card, size, as_report(samples, count, sizeof(struct raw_launches)));
    else if (strcmp(mode, "loop") == 0)
        samples[0] = raw_loop(&card, size);
    else if (strcmp(mode, "copy") == 0)
        raw_copy(&card, size, as_report(samples, count, sizeof(struct raw_copies)));
    else if (strcmp(mode, "pipeline") == 0)
        raw_pipeline(&card, size, desks, as_report(samples, count, sizeof(struct raw_pipeline)));
    else if (strcmp(mode, "prepared") == 0)
        raw_prepared(&card, size);
    else if (strcmp(mode, "tma") == 0)
        raw_tma(&card);
#if HAVE_CUBLAS
    else if (strcmp(mode, "sgemm") == 0)
        samples[0] = raw_sgemm(&card, size);
#endif
    else if (strcmp(mode, "import") == 0 || strcmp(mode, "upload") == 0)
        time_starts(argv, strcmp(mode, "import") == 0, size, samples, count);
    else if (strcmp(mode, "imported") == 0)
        samples[0] = give_first_answer(import_inherited(size), size, desks);
    else if (strcmp(mode, "uploaded") == 0)
        samples[0] = give_first_answer(upload_inherited(size), size, desks);
    else
        bench_quit(BENCH_BAD_INPUT, "unknown mode '%s'", mode);
    if (fwrite(samples, sizeof *samples, count, stdout) != count || fflush(stdout) != 0)
        bench_quit(BENCH_FAILED, "cannot write the samples: %s", strerror(errno));
    free(samples);
    return BENCH_PASSED;
}
