/* How much of the machine this process may use. */
#ifndef BASE_MACHINE_H
#define BASE_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* The least of the affinity mask and the cgroup's quota, rounded up. */
uint32_t machine_cpus(void);
/* Whether there are so few that a spinning thread should yield to the one that it waits for. */
static inline bool machine_is_crowded(void) {
    return machine_cpus() <= 3;
}
/* The least of physical memory and the cgroup's limit, in bytes. */
uint64_t machine_memory(void);
/* The bytes of addresses that this process may map: UINT64_MAX, but under `ulimit -v`. */
uint64_t machine_addresses(void);

/* The tightest limits of the cgroups that `membership` (a file like /proc/self/cgroup) names and of
 * their ancestors, under the mount point `root`. Version 1 or 2. UINT64_MAX where there is none. */
struct cgroup_limits {
    uint64_t cpus, memory;
};
struct cgroup_limits cgroup_read_limits(const char *membership, const char *root);

#endif
