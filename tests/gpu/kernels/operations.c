/* The tests' native module. It queues nothing, so it serves on either backend. */
#include "operations.h"

#include <alloca.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <understudy/native.h>

enum { PAGE = 4096, LONGEST_LOOP = 100 /* seconds */ };

static uint32_t own_warm_ups; /* since this worker's latest set-up */

static int behave(ust_native_call *call, uint32_t conduct) {
    if (conduct == SEGFAULT)
        *(volatile char *)mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (conduct == ABORT)
        abort();
    if (conduct == EXIT)
        exit(0);
    if (conduct == OVERFLOW)
        for (;;)
            *(volatile char *)alloca(PAGE / 4) = 1;
    if (conduct == LOOP)
        sleep(LONGEST_LOOP);
    snprintf(call->why, call->why_size, "it was told to");
    return conduct == REFUSE ? REFUSAL : 0;
}

static int set_up(ust_native_call *call) {
    const char *path = getenv(DIARY_VARIABLE);
    int fd = path ? open(path, O_RDWR) : -1;
    struct diary *diary = mmap(NULL, sizeof *diary, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    call->state = diary;
    diary->set_ups++;
    own_warm_ups = 0;
    return behave(call, diary->in_set_up);
}

static int warm_up(ust_native_call *call) {
    struct diary *diary = call->state;
    diary->warm_ups++;
    return behave(call, own_warm_ups++ ? diary->in_later_warm_up : diary->in_warm_up);
}

static int tear_down(ust_native_call *call) {
    struct diary *diary = call->state;
    diary->tear_downs++;
    return munmap(diary, sizeof *diary);
}

UST_NATIVE_MODULE(set_up, warm_up, tear_down);

UST_NATIVE_OPERATION(act, sizeof(uint32_t)) {
    ((struct diary *)call->state)->calls++;
    return behave(call, UST_NATIVE_ARG(uint32_t, 0));
}

/* Returns a bit for each argument that is not aligned as a type of its size may need. */
UST_NATIVE_OPERATION(check_alignment, 1, 16, 1, 16, 1, 128) {
    return ((uintptr_t)call->args[1] % 16 != 0) << 1 | ((uintptr_t)call->args[3] % 16 != 0) << 3 |
           ((uintptr_t)call->args[5] % 128 != 0) << 5;
}

/* Only on `host`, where the device's memory is the worker's. */
UST_NATIVE_OPERATION(append_digit, sizeof(void *), sizeof(void *), sizeof(uint32_t)) {
    *UST_NATIVE_ARG(uint32_t *, 1) =
        *UST_NATIVE_ARG(uint32_t *, 0) * 10 + UST_NATIVE_ARG(uint32_t, 2);
    return 0;
}
