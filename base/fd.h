/* File descriptors. -1 is "none". */
#ifndef BASE_FD_H
#define BASE_FD_H

#include <fcntl.h>
#include <unistd.h>

#include "base/status.h"

static inline void fd_close(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Before making a descriptor. One that took the number of a closed stdout or stderr would get what
 * is printed, so /dev/null takes those first. */
static inline void fd_fill_standard(void) {
    for (int standard = 0; standard <= STDERR_FILENO; standard++) {
        int fd = fcntl(standard, F_GETFD) < 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
        if (fd > STDERR_FILENO) /* another thread was first */
            close(fd);
    }
}

static inline ust_status refuse_no_descriptor(void) {
    return refuse(UST_E_OS, "out of file descriptors");
}

#endif
