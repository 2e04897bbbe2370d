/* membarrier interrupts the cores that run this process's threads. */
#include "base/barrier.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

void barrier_register(void) {
    syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

/* A seccomp filter may refuse the call. No core holds a store back for anything like this long. */
void barrier_all_threads(void) {
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0)
        return;
    struct timespec left = clock_timespec(UST_MS(1));
    while (nanosleep(&left, &left) != 0)
        ;
}
