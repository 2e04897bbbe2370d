/* What this process holds, as /proc tells it. */
#include "census.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/process.h"

/* jemalloc reads this. Its caches of freed memory would count as growth, of about 0.7 MiB for each
 * thread. */
extern const char *malloc_conf;
const char *malloc_conf = "tcache:false,dirty_decay_ms:0";

int64_t census_fds_of(int32_t pid) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    if (!folder)
        bench_quit(BENCH_FAILED, "cannot list %s", path);
    int64_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Adds up `worth` over the lines that contain `key`. It gets what follows the key. */
static int64_t sum_lines(const char *path, const char *key, int64_t (*worth)(const char *rest)) {
    FILE *file = fopen(path, "re");
    if (!file)
        bench_quit(BENCH_FAILED, "cannot read %s", path);
    int64_t sum = 0;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        const char *found = strstr(line, key);
        sum += found ? worth(found + strlen(key)) : 0;
    }
    (void)fclose(file);
    return sum;
}

static int64_t one(const char *rest) {
    (void)rest;
    return 1;
}

static int64_t kibibytes(const char *rest) {
    return strtoll(rest, NULL, 10) * 1024;
}

struct census census_take(void) {
    return (struct census){.fds = census_fds_of(getpid()),
                           .processes = (int64_t)count_descendants(),
                           .mappings = sum_lines("/proc/self/maps", "/memfd:", one),
                           .bytes = sum_lines("/proc/self/smaps", "Anonymous:", kibibytes)};
}

int64_t census_bytes_of(int32_t pid) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/%d/smaps", pid);
    return sum_lines(path, "Anonymous:", kibibytes);
}
