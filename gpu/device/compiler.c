/* A build is one run of a compiler, and the modules that wait for it. It waits, runs, and may then
 * be kept with its image. A later module of the same source joins it at any of those times, unless
 * the source reads files that may have changed since the compiler started. */
#include "gpu/device/compiler.h"

#include <string.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "base/machine.h"
#include "gpu/device/deadline.h"
#include "gpu/device/replication.h"
#include "gpu/ipc/compilation.h"

enum {
    MOST_COMPILERS = 32, /* the spawner has room for these, and for some that are dying */
    COMPILER_MEMORY = 1 << 30,
    MOST_KEPT = 64 << 20,
    LARGEST_KEPT = MOST_KEPT / 4
};

struct build {
    struct node node;
    struct hash_entry entry;
    bool is_joinable;
    struct compiler_run *run;
    struct list modules;
    ust_duration time_allowed, due; /* by device_time */
    ust_ticket watch;
    char *image; /* once it is kept */
    size_t size;
};

static struct build *first_of(const struct list *list) {
    return OWNER(list->first, struct build, node);
}

static struct resource *first_module(const struct list *list) {
    return OWNER(list->first, struct resource, replica.logged);
}

/* ---- Modules ---- */

/* Only the requests refer to it and its kernels: no handle, and no job. */
static bool is_abandoned(const struct resource *module) {
    uint32_t own = 1;
    if (resource_has_handle(module))
        return false;
    LIST_EACH (kernel, &module->module.parked, struct resource, replica.logged)
        own += (uint32_t)*kernel->word == 1;
    return (uint32_t)*module->word == own;
}

static void release(struct device_actor *device, struct resource *module,
                    const struct failure *failure) {
    struct compiler_run *run = module->module.source;
    module->module.source = NULL;
    replica_move(device, module, &device->log);
    LIST_EACH (kernel, &module->module.parked, struct resource, replica.logged)
        replica_move(device, kernel, &device->log);
    if (failure->status)
        resource_settle(device->resources, module, failure,
                        failure->status == UST_E_COMPILE ? compilation_log(run) : NULL);
    device->has_made = true;
}

/* Each gets a copy, since the loader takes two descriptors of one file for one library. */
static void release_with_copy(struct device_actor *device, struct resource *module,
                              const char *image, size_t size) {
    struct failure failure = {0};
    int fd = image ? memfd_of_bytes("understudy-module", image, size) : -1;
    if (fd < 0 || !memfd_fix_size(fd, size + 1)) {
        ust_status status = memfd_refusal();
        failure_say(&failure, status, "cannot keep the image: %s", ust_explain(status));
        fd_close(&fd);
    }
    module->fd = fd;
    module->size = size;
    release(device, module, &failure);
}

/* Returns whether any is left. It stops at the first that is wanted, to cost little. */
static bool release_abandoned(struct device_actor *device, const struct build *build) {
    for (struct resource *module; (module = first_module(&build->modules));) {
        if (!is_abandoned(module))
            return true;
        struct failure failure = {0};
        failure_say(&failure, UST_E_CANCELLED, "the module was freed before it was compiled");
        release(device, module, &failure);
    }
    return false;
}

/* ---- Builds ---- */

static void stop_joining(struct builds *builds, struct build *build) {
    if (build->is_joinable)
        hash_remove(&builds->joinable, &build->entry);
    build->is_joinable = false;
}

/* It is in no list. */
static void destroy(struct device_actor *device, struct build *build) {
    stop_joining(&device->builds, build);
    compilation_destroy(build->run);
    heap_free(core_heap(device->core), build->image);
    heap_free(core_heap(device->core), build);
}

static void fail(struct device_actor *device, struct build *build, const struct failure *failure) {
    for (struct resource *module; (module = first_module(&build->modules));)
        release(device, module, failure);
    destroy(device, build);
}

static void keep_within(struct device_actor *device, size_t bytes) {
    struct builds *builds = &device->builds;
    while (builds->kept_bytes > bytes) {
        struct build *oldest = OWNER(list_shift(&builds->kept), struct build, node);
        builds->kept_bytes -= compilation_size(oldest->run) + oldest->size;
        destroy(device, oldest);
    }
}

/* Takes over `fd`. */
static void succeed(struct device_actor *device, struct build *build, int fd) {
    size_t bytes = compilation_size(build->run) + build->size;
    char *image = memfd_map(fd, build->size);
    if (image && build->is_joinable && bytes <= LARGEST_KEPT &&
        (build->image = heap_alloc(core_heap(device->core), build->size)))
        memcpy(build->image, image, build->size);
    compilation_end(build->run);
    while (build->modules.first != build->modules.last)
        release_with_copy(device, first_module(&build->modules), image, build->size);
    if (image)
        munmap(image, build->size);
    struct resource *last = first_module(&build->modules);
    last->fd = fd;
    last->size = build->size;
    release(device, last, &(struct failure){0});
    if (!build->image) {
        destroy(device, build);
        return;
    }
    list_append(&device->builds.kept, &build->node);
    device->builds.kept_bytes += bytes;
    keep_within(device, MOST_KEPT);
}

static struct build *find_same(const struct builds *builds, const struct module *module) {
    for (struct hash_entry *entry = hash_chain(&builds->joinable, compilation_hash(module->source));
         entry; entry = entry->next) {
        struct build *build = OWNER(entry, struct build, entry);
        if ((build->image || build->time_allowed == module->time_allowed) &&
            compilation_is_same(build->run, module->source))
            return build;
    }
    return NULL;
}

static void admit(struct device_actor *device, struct resource *module) {
    struct builds *builds = &device->builds;
    const struct heap *heap = core_heap(device->core);
    struct compiler_run *run = module->module.source;
    struct build *build = find_same(builds, &module->module);
    if (build) {
        compilation_destroy(run);
        module->module.source = build->run;
    } else if ((build = heap_alloc(heap, sizeof *build))) {
        *build = (struct build){.entry.hash = compilation_hash(run),
                                .run = run,
                                .time_allowed = module->module.time_allowed};
        build->is_joinable =
            compilation_has_source(run) && hash_insert(&builds->joinable, heap, &build->entry);
        list_append(&builds->waiting, &build->node);
    } else {
        struct failure failure;
        failure_set(&failure, UST_E_NO_MEMORY);
        release(device, module, &failure);
        compilation_destroy(run);
        return;
    }
    if (!build->image) {
        replica_move(device, module, &build->modules);
        return;
    }
    list_remove(&builds->kept, &build->node);
    list_append(&builds->kept, &build->node);
    release_with_copy(device, module, build->image, build->size);
}

/* ---- Compilers ---- */

static bool has_room(struct builds *builds) {
    if (!builds->most_running)
        builds->most_running = (uint32_t)MAX(
            1, MIN(MIN(machine_cpus(), MOST_COMPILERS), machine_memory() / COMPILER_MEMORY));
    return builds->running_count < builds->most_running;
}

/* Returns false if it must wait for the descriptors or the processes that the others hold. */
static bool start(struct device_actor *device, struct build *build) {
    struct builds *builds = &device->builds;
    ust_device_info info = health_info(device->health);
    struct failure failure = {0};
    int log = -1;
    if (!release_abandoned(device, build))
        failure.status = UST_E_CANCELLED;
    else if ((failure.status = compilation_start(build->run, &device->processes.spawner, &info,
                                                 &log, failure.cause)) &&
             builds->running_count)
        return false;
    list_remove(&builds->waiting, &build->node);
    ust_status status = failure.status ? UST_OK
                                       : ust_watch_fd(device->core->system, log, UST_FD_READ,
                                                      COMPILER_TAG, &build->watch);
    if (status)
        failure_say(&failure, status, "cannot start the compiler: %s", status_text(status));
    if (failure.status) {
        fail(device, build, &failure);
        return true;
    }
    if (!compilation_is_self_contained(build->run))
        stop_joining(builds, build);
    build->due = clock_add(device_time(device), build->time_allowed);
    device_alarm_by(device, clock_add(build->due, device->frozen));
    list_append(&builds->running, &build->node);
    builds->running_count++;
    return true;
}

static void tend(struct device_actor *device, struct build *build) {
    struct failure failure = {0};
    int image = -1;
    if (!core_takes_work(device->core)) {
        failure = device->refusal;
    } else if (!release_abandoned(device, build)) {
        failure.status = UST_E_CANCELLED;
    } else if (compilation_poll(build->run)) {
        failure.status = compilation_take_image(build->run, &image, &build->size, failure.cause);
    } else if (device_time(device) < build->due) {
        device_alarm_by(device, clock_add(build->due, device->frozen));
        return;
    } else {
        failure_say(&failure, UST_E_TIMEOUT, "the compiler ran past its deadline of %.6g ms",
                    (double)build->time_allowed / 1e6);
    }
    ust_cancel(device->core->system, build->watch);
    list_remove(&device->builds.running, &build->node);
    device->builds.running_count--;
    if (failure.status)
        fail(device, build, &failure);
    else
        succeed(device, build, image);
}

void compiler_advance(struct device_actor *device) {
    struct builds *builds = &device->builds;
    for (struct resource *module; (module = first_module(&device->sources));)
        admit(device, module);
    LIST_EACH (build, &builds->running, struct build, node)
        tend(device, build);
    if (core_takes_work(device->core)) {
        while (!list_empty(&builds->waiting) && has_room(builds) &&
               start(device, first_of(&builds->waiting)))
            continue;
        return;
    }
    while (!list_empty(&builds->waiting))
        fail(device, OWNER(list_shift(&builds->waiting), struct build, node), &device->refusal);
    keep_within(device, 0);
    hash_destroy(&builds->joinable, core_heap(device->core));
    builds->joinable = (struct hash){0};
}
