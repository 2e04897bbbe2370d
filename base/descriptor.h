/* Memory as a descriptor, and messages that carry one. Both the program and the worker use these.
 */
#ifndef BASE_DESCRIPTOR_H
#define BASE_DESCRIPTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <understudy/base.h>

enum { MOST_DESCRIPTORS = 4 }; /* in a packet */

/* Zeroed memory whose size nobody can change, so that a mapping of it never raises SIGBUS. Returns
 * -1 and sets errno on failure. */
int memfd_of_size(const char *name, size_t size);
/* The same in two steps, for a file that is written first. */
int memfd_empty(const char *name);
bool memfd_fix_size(int fd, size_t size);
/* A copy, which is not sealed. */
int memfd_of_bytes(const char *name, const void *bytes, size_t size);
/* A shared, writable mapping, or NULL. */
void *memfd_map(int fd, size_t size);
/* Refuses a call for the errno that one of those has left. */
ust_status memfd_refusal(void);

/* `flags` are those of sendmsg and recvmsg. Each of `fds` for which none came becomes -1. */
ssize_t packet_send_all(int socket, const void *packet, size_t size, const int *fds, size_t count,
                        int flags);
ssize_t packet_receive_all(int socket, void *packet, size_t size, int *fds, size_t count,
                           int flags);

/* `fd` may be -1. */
static inline ssize_t packet_send(int socket, const void *packet, size_t size, int fd, int flags) {
    return packet_send_all(socket, packet, size, &fd, fd >= 0, flags);
}

static inline ssize_t packet_receive(int socket, void *packet, size_t size, int *fd, int flags) {
    return packet_receive_all(socket, packet, size, fd, 1, flags);
}

/* And it has not been written between the two looks. */
static inline bool is_same_file(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino &&
           one->st_mtim.tv_sec == other->st_mtim.tv_sec &&
           one->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

#endif
