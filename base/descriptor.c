/* memfd, and SCM_RIGHTS on a SOCK_SEQPACKET socket. */
#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/fd.h"

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
};

int memfd_empty(const char *name) {
    fd_fill_standard();
    return memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

/* Past the limit, the kernel would end the program with SIGXFSZ. */
static bool may_have_size(size_t size) {
    struct rlimit limit;
    bool may = getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur;
    if (!may)
        errno = EFBIG;
    return may;
}

bool memfd_fix_size(int fd, size_t size) {
    return may_have_size(size) && ftruncate(fd, (off_t)size) == 0 &&
           fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
}

static int discard(int fd) {
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int memfd_of_size(const char *name, size_t size) {
    int fd = memfd_empty(name);
    return fd < 0 || memfd_fix_size(fd, size) ? fd : discard(fd);
}

int memfd_of_bytes(const char *name, const void *bytes, size_t size) {
    int fd = may_have_size(size) ? memfd_empty(name) : -1;
    errno = fd < 0 ? errno : ENOMEM; /* for a write that is cut short */
    return fd < 0 || pwrite(fd, bytes, size, 0) == (ssize_t)size ? fd : discard(fd);
}

void *memfd_map(int fd, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

ust_status memfd_refusal(void) {
    if (errno == EFBIG)
        return refuse(UST_E_LIMIT, "shared memory counts as a file, and this is larger than the "
                                   "limit on a file's size (ulimit -f)");
    if (errno == EMFILE || errno == ENFILE)
        return refuse_no_descriptor();
    return refuse(UST_E_NO_MEMORY, "out of memory, or of addresses (ulimit -v)");
}

ssize_t packet_send_all(int socket, const void *packet, size_t size, const int *fds, size_t count,
                        int flags) {
    union control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)packet, size}, .msg_iovlen = 1};
    if (count) {
        control.header.cmsg_len = CMSG_LEN(count * sizeof *fds);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.bytes + CMSG_LEN(0), fds, count * sizeof *fds);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL));
}

ssize_t packet_receive_all(int socket, void *packet, size_t size, int *fds, size_t count,
                           int flags) {
    union control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){packet, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(count * sizeof *fds)}; /* and no more */
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
    for (size_t i = 0; i < count; i++) {
        fds[i] = -1;
        if (received >= 0 && control.header.cmsg_type == SCM_RIGHTS &&
            control.header.cmsg_len > CMSG_LEN(i * sizeof *fds))
            memcpy(&fds[i], control.bytes + CMSG_LEN(i * sizeof *fds), sizeof *fds);
    }
    return received;
}
