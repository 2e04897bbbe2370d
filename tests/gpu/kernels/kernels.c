/* The tests' kernels for `host`. */
#include "kernels.h"

#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include <understudy/host_kernel.h>

enum { PAGE = 4096 };

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return UST_SECONDS(time.tv_sec) + time.tv_nsec;
}

static void poke_page(int protection, int flags, int fd) {
    *(volatile char *)mmap(NULL, PAGE, protection, flags, fd, 0) = 1;
}

static void misbehave(uint32_t deed) {
    if (deed == ILLEGAL_ADDRESS)
        poke_page(PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (deed == MISALIGNED_ADDRESS)
        poke_page(PROT_WRITE, MAP_SHARED, memfd_create("empty", 0));
    if (deed == TRAP)
        __builtin_trap();
    if (deed == CALL_ABORT)
        abort();
    if (deed == CALL_EXIT)
        exit(0);
    if (deed == OVERFLOW_STACK)
        for (;;)
            *(volatile char *)alloca(PAGE / 4) = 1;
}

UST_HOST_KERNEL(play, sizeof(void *), sizeof(struct part), sizeof(void *), sizeof(void *)) {
    volatile struct record *own = UST_HOST_ARG(struct record *, 0);
    struct part role = UST_HOST_ARG(struct part, 1);
    const uint32_t *from = UST_HOST_ARG(uint32_t *, 2);
    uint32_t *to = UST_HOST_ARG(uint32_t *, 3);
    int64_t start = now();
    own->read_at = (uintptr_t)from;
    uint32_t execution = __atomic_add_fetch(&own->begun, 1, __ATOMIC_SEQ_CST);
    while (!own->gave_up &&
           (now() - start < role.lasts || (execution <= role.hold && !own->released))) {
        own->gave_up = now() - start > LONGEST_HOST_HOLD;
        nanosleep(&(struct timespec){.tv_nsec = UST_US(200)}, NULL);
    }
    misbehave(role.deed);
    if (to)
        *to = (from ? *from * 10 : 0) + role.digit;
    __atomic_add_fetch(&own->ended, 1, __ATOMIC_SEQ_CST);
}

UST_HOST_KERNEL(nothing, 0) {
}

UST_HOST_KERNEL(echo, sizeof(uint8_t), sizeof(uint64_t), sizeof(uint16_t), sizeof(double),
                sizeof(void *)) {
    *UST_HOST_ARG(struct scalars *, 4) =
        (struct scalars){.narrow = UST_HOST_ARG(uint8_t, 0),
                         .wide = UST_HOST_ARG(uint64_t, 1),
                         .half = UST_HOST_ARG(uint16_t, 2),
                         .real = UST_HOST_ARG(double, 3),
                         .grid = {launch->grid.x, launch->grid.y, launch->grid.z},
                         .block = {launch->block.x, launch->block.y, launch->block.z}};
}

UST_HOST_KERNEL(reverse, sizeof(void *), sizeof(void *), sizeof(uint32_t)) {
    uint32_t count = UST_HOST_ARG(uint32_t, 2);
    const uint32_t *staged =
        memcpy(launch->shared, UST_HOST_ARG(uint32_t *, 0), launch->shared_bytes);
    for (uint32_t i = 0; i < count; i++)
        UST_HOST_ARG(uint32_t *, 1)[i] = staged[count - 1 - i];
}

UST_HOST_KERNEL(total, sizeof(void *), sizeof(struct bulk)) {
    const struct bulk *given = &UST_HOST_ARG(struct bulk, 1);
    for (size_t i = 0; i < sizeof given->words / sizeof given->words[0]; i++)
        *UST_HOST_ARG(uint32_t *, 0) += given->words[i];
}

UST_HOST_KERNEL(invert, sizeof(void *), sizeof(void *), sizeof(uint64_t)) {
    for (uint64_t i = 0; i < UST_HOST_ARG(uint64_t, 2); i++)
        UST_HOST_ARG(uint8_t *, 1)[i] = ~UST_HOST_ARG(uint8_t *, 0)[i];
}

static unsigned char *find_channel(void) {
    char line[512];
    void *start = NULL;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (maps && !start && fgets(line, sizeof line, maps))
        if (strstr(line, "understudy-channel"))
            sscanf(line, "%p", &start);
    if (!start)
        abort();
    fclose(maps);
    return start;
}

/* A stray write that lands in the memory which this worker shares with its parent. */
UST_HOST_KERNEL(scribble, sizeof(struct garbage)) {
    struct garbage garbage = UST_HOST_ARG(struct garbage, 0);
    unsigned char *bytes = find_channel() + garbage.offset;
    for (uint64_t range = 0; range <= garbage.repeats; range++, bytes += garbage.stride) {
        for (uint64_t i = 0, state = garbage.seed; i < garbage.size; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            bytes[i] = garbage.seed ? (unsigned char)(state >> 56) : garbage.byte;
        }
    }
}
