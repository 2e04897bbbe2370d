/* Compiling a device's sources, one at a time. A compiler can crash, hang or take gigabytes, so it
 * is a process, which has ended when its log does. The module and its kernels join the plan only
 * then, and hold up no other request. */
#include "gpu/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "gpu/device.h"
#include "gpu/ipc/descriptor.h"

/* Compilers skip it in a file, but not in a string or behind a #line. */
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { LONGEST_WORD = 4095, READS_AT_ONCE = 16 };

struct source {
    struct node node;
    struct resource *module;
    ust_duration allowed, due;
    int text_fd, image_fd, log_fd;
    pid_t pid;
    ust_ticket watch;
    size_t log_size;
    char log[DETAIL_SIZE];
    size_t word_count;
    char words[]; /* the name and the options, each with its zero */
};

static void source_free(const ust_device *device, struct source *source) {
    fd_close(&source->text_fd);
    fd_close(&source->image_fd);
    fd_close(&source->log_fd);
    heap_free(&device->system->heap, source);
}

static const char *word_at(const ust_source *given, size_t index) {
    if (!index)
        return given->name ? given->name : "source";
    return given->options ? given->options[index - 1] : NULL;
}

static ust_status source_create(const ust_device *device, const ust_source *given,
                                struct source **made) {
    size_t length = strnlen(given->text, UST_MAX_SOURCE + 1);
    size_t count = 0;
    size_t size = 0;
    if (length > UST_MAX_SOURCE)
        return refuse(UST_E_LIMIT, "the text is longer than UST_MAX_SOURCE");
    for (const char *word; (word = word_at(given, count)); count++) {
        if (count > UST_MAX_SOURCE_OPTIONS || strnlen(word, LONGEST_WORD + 1) > LONGEST_WORD)
            return refuse(UST_E_LIMIT, "there are more than UST_MAX_SOURCE_OPTIONS options, or one "
                                       "of them or the name has 4096 bytes");
        size += strlen(word) + 1;
    }
    struct source *source = *made = heap_zalloc(&device->system->heap, sizeof *source + size);
    if (!source)
        return UST_E_NO_MEMORY;
    source->image_fd = source->log_fd = -1;
    source->allowed = option_or(given->deadline, UST_SECONDS(300));
    for (char *cursor = source->words; source->word_count < count; source->word_count++)
        cursor = stpcpy(cursor, word_at(given, source->word_count)) + 1;
    if ((source->text_fd = memfd_empty("understudy-source")) < 0)
        return refuse_no_descriptor();
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skipped = strncmp(given->text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    length -= skipped;
    return write(source->text_fd, given->text + skipped, length) == (ssize_t)length
               ? UST_OK
               : UST_E_NO_MEMORY;
}

ust_status ust_module_compile(ust_device *device, const ust_source *source, ust_address address,
                              ust_module *module) {
    ust_source given;
    ust_status status = options_read(&given, sizeof given, source);
    if (status || (status = CHECK_DURATION(&given, deadline)))
        return status;
    if (!device || !module || !given.text || given.deadline < 0)
        return refuse(UST_E_INVALID,
                      "the device, the text or the result is NULL, or deadline is negative");
    struct source *copy = NULL;
    if (!(status = source_create(device, &given, &copy)) &&
        !(status = device_enter(device, address))) {
        if (!(status =
                  resource_create(device, RESOURCE_MODULE, copy->words, address, &copy->module))) {
            copy->module->compiling = true;
            copy->module->references++;
            *module = (ust_module){device->id, resource_issue(device, copy->module)};
            list_append(&device->sources, &copy->node);
            device_nudge(device, &device->device_nudge);
        }
        device_unlock(device);
    }
    if (status && copy)
        source_free(device, copy);
    return status;
}

/* See worker_spawn. */
static bool lift(int *fd) {
    int low = *fd;
    *fd = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, WORKER_SOCKET + 1);
    fd_close(&low);
    return *fd >= 0;
}

static int spawn(ust_device *device, struct source *source) {
    char capability[32];
    snprintf(capability, sizeof capability, "%u%u", device->info.major, device->info.minor);
    char *arguments[UST_MAX_SOURCE_OPTIONS + 6] = {
        device->worker_path, WORKER_COMPILE,
        device->info.backend == UST_BACKEND_CUDA ? "cuda" : "host", capability};
    char *word = source->words;
    for (size_t i = 0; i < source->word_count; i++, word += strlen(word) + 1)
        arguments[4 + i] = word;
    int log[2] = {-1, -1};
    device_unlock(device);
    source->image_fd = memfd_empty("understudy-module");
    int error = 0;
    if (lift(&source->image_fd) && lift(&source->text_fd) && pipe2(log, O_CLOEXEC) == 0 &&
        lift(&log[1]) && fcntl(log[0], F_SETFL, O_NONBLOCK) == 0)
        error =
            worker_spawn(device, (const int[]){source->text_fd, log[1], log[1], source->image_fd},
                         arguments, &source->pid);
    else
        error = errno;
    source->log_fd = log[0];
    fd_close(&log[1]);
    device_lock(device);
    return error;
}

static bool start(ust_device *device, struct source *source, struct failure *failure) {
    char why[CAUSE_SIZE] = "";
    ust_status status = device->worker_path ? UST_OK : worker_find_program(device, why, sizeof why);
    int error = status ? 0 : spawn(device, source);
    if (error)
        snprintf(why, sizeof why, "%s", strerrordesc_np(error));
    if (error == ENOENT || error == EACCES || error == ENOEXEC)
        worker_blame_program(device, failure, "does not start", why);
    else if (error || status ||
             (status = ust_watch_fd(device->system, source->log_fd, UST_FD_READ, COMPILER_TAG,
                                    &source->watch)))
        failure_say(failure, error ? UST_E_OS : status, "cannot start the compiler: %s",
                    why[0] ? why : status_text(status));
    source->due = clock_add(device_time(device), source->allowed);
    return !error && !status;
}

/* Returns whether it has ended. */
static bool read_log(struct source *source) {
    for (int i = 0; i < READS_AT_ONCE; i++) {
        char more[PAGE];
        ssize_t size = read(source->log_fd, more, sizeof more);
        if (size <= 0)
            return !size;
        size_t kept = MIN((size_t)size, sizeof source->log - 1 - source->log_size);
        memcpy(source->log + source->log_size, more, kept);
        source->log_size += kept;
    }
    return false;
}

/* The loader may have written before the banner, or in place of it. */
static bool take_banner(const ust_device *device, struct source *source, struct failure *failure) {
    char banner[sizeof WORKER_BANNER + 16];
    size_t size = (size_t)snprintf(banner, sizeof banner, WORKER_BANNER "%d\n", PROTOCOL_VERSION);
    char *found = strstr(source->log, banner);
    if (found) {
        memmove(found, found + size, strlen(found + size) + 1);
    } else if (strstr(source->log, WORKER_BANNER)) {
        worker_blame_release(device, failure);
    } else {
        source->log[strcspn(source->log, "\n")] = '\0';
        worker_blame_program(device, failure, "does not start", *source->log ? source->log : NULL);
    }
    return found;
}

static bool take_image(struct source *source, struct failure *failure) {
    off_t size = lseek(source->image_fd, 0, SEEK_END);
    if (size > 0 && (size_t)size <= UST_MAX_MODULE &&
        memfd_fix_size(source->image_fd, (size_t)size + 1)) {
        source->module->size = (size_t)size;
        source->module->fd = source->image_fd;
        source->image_fd = -1;
        return true;
    }
    const char *words = source->log[0] ? source->log : "the compiler ended with no output";
    if (size > 0)
        failure_say(failure, UST_E_LIMIT, "the image is larger than UST_MAX_MODULE");
    else
        failure_say(failure, UST_E_COMPILE, "%s: %.*s", status_text(UST_E_COMPILE),
                    (int)strcspn(words, "\n"), words);
    return false;
}

/* A NULL `failure` means that the module has its image. */
static void finish(ust_device *device, struct source *source, const struct failure *failure) {
    struct resource *module = source->module;
    if (source->watch.system)
        ust_cancel(device->system, source->watch);
    list_remove(&device->sources, &source->node);
    module->compiling = false;
    if (failure && module->state == RESOURCE_REQUESTED)
        resource_settle(device, module, failure,
                        failure->status == UST_E_COMPILE ? source->log : NULL);
    plan_touch(device, module);
    LIST_EACH (kernel, &module->kernels, struct resource, sibling)
        plan_touch(device, kernel);
    resource_release(device, module);
    source_free(device, source);
}

/* Its children are in its group. One whose log has ended is past signals, and its pid may be free.
 */
static void reap(ust_device *device, struct source *source, bool has_ended) {
    if (!source->pid)
        return;
    if (!has_ended)
        kill(-source->pid, SIGKILL);
    device_unlock(device);
    TEMP_FAILURE_RETRY(waitpid(source->pid, NULL, 0));
    device_lock(device);
}

ust_duration compiler_tend(ust_device *device) {
    for (struct source *source; (source = OWNER(device->sources.first, struct source, node));) {
        struct failure failure = {0};
        bool has_ended = false;
        if (source->module->state != RESOURCE_REQUESTED) { /* the device has failed or closed */
            device_refusal(device, &failure);
        } else if (source->pid || start(device, source, &failure)) {
            has_ended = read_log(source);
            if (!has_ended && device_time(device) < source->due)
                return clock_add(source->due, device->frozen);
            if (!has_ended)
                failure_say(&failure, UST_E_TIMEOUT,
                            "the compiler ran past its deadline of %.6g ms",
                            (double)source->allowed / 1e6);
        }
        reap(device, source, has_ended);
        bool made = !failure.status && take_banner(device, source, &failure) &&
                    take_image(source, &failure);
        finish(device, source, made ? NULL : &failure);
    }
    return UST_FOREVER;
}
