/* Reads the affinity mask and the cgroup files. */
#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/compiler.h"

/* The `index`th number in the file, or 0 if that is missing, "max" or negative. */
static uint64_t read_number(const char *folder, const char *name, int index) {
    char path[PATH_MAX];
    char text[64] = "";
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *cursor = fgets(text, sizeof text, file);
    fclose(file);
    long long number = 0;
    for (int i = 0; cursor && i <= index; i++)
        number = strtoll(cursor, &cursor, 10);
    return number > 0 ? (uint64_t)number : 0;
}

static void tighten(uint64_t *limit, uint64_t amount, uint64_t unit) {
    if (amount && unit)
        *limit = MIN(*limit, (amount + unit - 1) / unit);
}

static void read_ancestry(struct cgroup_limits *limits, char *folder, size_t root_length) {
    for (;;) {
        tighten(&limits->cpus, read_number(folder, "cpu.max", 0),
                read_number(folder, "cpu.max", 1));
        tighten(&limits->cpus, read_number(folder, "cpu.cfs_quota_us", 0),
                read_number(folder, "cpu.cfs_period_us", 0));
        tighten(&limits->memory, read_number(folder, "memory.max", 0), 1);
        tighten(&limits->memory, read_number(folder, "memory.limit_in_bytes", 0), 1);
        char *slash = strrchr(folder + root_length, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
}

struct cgroup_limits cgroup_read_limits(const char *membership, const char *root) {
    struct cgroup_limits limits = {UINT64_MAX, UINT64_MAX};
    FILE *file = fopen(membership, "re");
    if (!file)
        return limits;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* id:controllers:path, no controllers in version 2 */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *path = strsep(&rest, "\n");
        char folder[PATH_MAX];
        if (path && snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path) <
                        (int)sizeof folder)
            read_ancestry(&limits, folder, strlen(root) + 1 + strlen(controllers));
    }
    fclose(file);
    return limits;
}

static struct cgroup_limits own_limits(void) {
    return cgroup_read_limits("/proc/self/cgroup", "/sys/fs/cgroup");
}

uint32_t machine_cpus(void) {
    cpu_set_t allowed;
    long cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                    : sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t quota = own_limits().cpus;
    return (uint32_t)MIN((uint64_t)MAX(cpus, 1), quota);
}

uint64_t machine_memory(void) {
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t limit = own_limits().memory;
    return MIN(physical, limit);
}

uint64_t machine_addresses(void) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur;
}
