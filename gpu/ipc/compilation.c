/* See WORKER_COMPILE for what a compiler is given. */
#include "gpu/ipc/compilation.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "base/hash.h"
#include "gpu/ipc/compiler_log.h"

/* Compilers skip it in a file, but not in a string or behind a #line. */
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { LONGEST_WORD = 4095, READS_AT_ONCE = 16, FIRST_WORDS_SIZE = 64 };

struct compiler_run {
    struct heap *heap;
    struct spawner *spawner;
    pid_t pid; /* while it runs */
    int text_fd, image_fd, log_fd;
    bool guards;
    unsigned guarding;
    struct compiler_log log;
    bool is_self_contained;
    uint64_t hash;
    size_t words_size, input_size;
    /* Room for the first arguments; the name and the options, each with its zero; and for a source,
     * its text and its kernels' names, likewise. */
    char words[];
};

static const char *word_at(const ust_source *source, size_t index) {
    if (!index)
        return source->name ? source->name : "source";
    return source->options ? source->options[index - 1] : NULL;
}

static ust_status create(struct heap *heap, const ust_source *source, size_t input_size,
                         struct compiler_run **made) {
    size_t count = 0;
    size_t size = 0;
    for (const char *word; (word = word_at(source, count)); count++) {
        if (count > UST_MAX_SOURCE_OPTIONS || strnlen(word, LONGEST_WORD + 1) > LONGEST_WORD)
            return refuse(UST_E_LIMIT, "there are more than UST_MAX_SOURCE_OPTIONS options, or one "
                                       "of them or the name has 4096 bytes");
        size += strlen(word) + 1;
    }
    struct compiler_run *run = heap_alloc(heap, sizeof *run + FIRST_WORDS_SIZE + size + input_size);
    if (!run)
        return UST_E_NO_MEMORY;
    *run = (struct compiler_run){.heap = heap,
                                 .text_fd = -1,
                                 .image_fd = -1,
                                 .log_fd = -1,
                                 .words_size = size,
                                 .input_size = input_size};
    char *cursor = run->words + FIRST_WORDS_SIZE;
    for (size_t i = 0; i < count; i++) {
        run->hash = hash_text(run->hash, word_at(source, i));
        cursor = stpcpy(cursor, word_at(source, i)) + 1;
    }
    *made = run;
    return UST_OK;
}

static ust_status set_input(struct compiler_run **run, const void *input, size_t size) {
    if (((*run)->text_fd = memfd_of_bytes("understudy-source", input, size)) >= 0)
        return UST_OK;
    ust_status status = memfd_refusal();
    compilation_destroy(*run);
    *run = NULL;
    return status;
}

static bool starts_with_any(const char *text, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

/* This and the next may say yes in vain. Compilers have too many options that do to list those. */
static bool names_a_file(const char *option) {
    static const char *const settings[] = {
        "D",        "U",     "O",          "G",       "g",        "m",        "w",
        "std",      "arch",  "lineinfo",   "dopt",    "use_fast", "ftz",      "prec-",
        "fmad",     "ffast", "fno-",       "ffp-",    "funroll",  "restrict", "extra-device",
        "define-m", "diag-", "default-de", "device-", "pedantic", NULL};
    const char *name = option + strspn(option, "-");
    if (name == option)
        return true;
    return *name == 'W' ? strchr(name, ',') != NULL : !starts_with_any(name, settings);
}

/* Other than by <name>, which is on the compiler's own path. */
static bool includes_a_file(const char *text) {
    static const char *const directives[] = {"include", "import", "embed"};
    for (size_t i = 0; i < COUNT_OF(directives); i++) {
        for (const char *at = text; (at = strstr(at, directives[i]));) {
            const char *before = at;
            while (before > text && strchr(" \t\f\v", before[-1]))
                before--;
            at += strlen(directives[i]);
            if (i && (isalnum((unsigned char)*at) || *at == '_')) /* as in "embedding" */
                continue;
            at += strspn(at, " \t");
            bool follows_comment = before > text + 1 && strncmp(before - 2, "*/", 2) == 0;
            if (before > text && (strchr("#:_\r\n", before[-1]) || follows_comment) &&
                (*at != '<' || strchr("/.", at[1])))
                return true;
        }
    }
    return strstr(text, ".incbin") || strstr(text, ".include");
}

/* Then <name> may be one of the user's files too. */
static bool adds_to_the_path(char *const *environment) {
    for (; *environment; environment++)
        if (starts_with_any(*environment, (const char *[]){"CPATH=", "C_INCLUDE_PATH=", NULL}))
            return true;
    return false;
}

static ust_status measure_kernels(const char *const *kernels, size_t *size) {
    for (size_t i = 0; kernels && kernels[i]; i++) {
        size_t length = strnlen(kernels[i], UST_MAX_KERNEL_NAME + 1);
        if (!length)
            return refuse(UST_E_INVALID, "a name in `kernels` is empty");
        if (i == UST_MAX_SOURCE_KERNELS || length > UST_MAX_KERNEL_NAME)
            return refuse(UST_E_LIMIT, "there are more than UST_MAX_SOURCE_KERNELS kernels, or a "
                                       "name is longer than UST_MAX_KERNEL_NAME");
        *size += length + 1;
    }
    return UST_OK;
}

ust_status compilation_create(struct heap *heap, const ust_source *source,
                              struct compiler_run **made) {
    size_t length = strnlen(source->text, UST_MAX_SOURCE + 1);
    if (length > UST_MAX_SOURCE)
        return refuse(UST_E_LIMIT, "the text is longer than UST_MAX_SOURCE");
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t skipped = strncmp(source->text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    size_t size = length - skipped + 1;
    ust_status status = measure_kernels(source->kernels, &size);
    if (status || (status = create(heap, source, size, made)))
        return status;
    struct compiler_run *run = *made;
    char *input = run->words + FIRST_WORDS_SIZE + run->words_size;
    char *cursor = stpcpy(input, source->text + skipped);
    run->hash = hash_text(run->hash, input);
    for (size_t i = 0; source->kernels && source->kernels[i]; i++) {
        run->hash = hash_text(run->hash, source->kernels[i]);
        cursor = stpcpy(cursor + 1, source->kernels[i]);
    }
    run->is_self_contained = !includes_a_file(input);
    for (size_t i = 0; source->options && source->options[i]; i++)
        run->is_self_contained &= !names_a_file(source->options[i]);
    return set_input(made, input, size - 1);
}

ust_status compilation_of_image(struct heap *heap, const void *image, size_t size,
                                struct compiler_run **made) {
    ust_status status = create(heap, &(ust_source){.name = ""}, 0, made);
    if (status)
        return status;
    (*made)->guarding = GUARDING_IMAGE;
    return set_input(made, image, size);
}

void compilation_guard(struct compiler_run *run, bool keeps_plain) {
    run->guards = true;
    run->guarding |= keeps_plain ? GUARDING_KEEPS_PLAIN : 0;
}

const char *compilation_name(const struct compiler_run *run) {
    return run->words + FIRST_WORDS_SIZE;
}

bool compilation_has_source(const struct compiler_run *run) {
    return run->input_size;
}

bool compilation_is_self_contained(const struct compiler_run *run) {
    return run->is_self_contained;
}

uint64_t compilation_hash(const struct compiler_run *run) {
    return run->hash;
}

bool compilation_is_same(const struct compiler_run *one, const struct compiler_run *other) {
    return one->hash == other->hash && one->guards == other->guards &&
           one->guarding == other->guarding && one->words_size == other->words_size &&
           one->input_size == other->input_size &&
           memcmp(compilation_name(one), compilation_name(other),
                  one->words_size + one->input_size) == 0;
}

size_t compilation_size(const struct compiler_run *run) {
    return sizeof *run + FIRST_WORDS_SIZE + run->words_size + run->input_size;
}

static int write_words(struct compiler_run *run, const ust_device_info *device) {
    char first[FIRST_WORDS_SIZE];
    char mode[] = WORKER_GUARD "0";
    mode[strlen(WORKER_GUARD)] = (char)('0' + run->guarding);
    size_t size = 1 + (size_t)snprintf(first, sizeof first, "%s%c%s%c%u%u",
                                       run->guards ? mode : WORKER_COMPILE, 0,
                                       device->backend == UST_BACKEND_CUDA ? "cuda" : "host", 0,
                                       device->major, device->minor);
    char *start = memcpy(run->words + FIRST_WORDS_SIZE - size, first, size);
    return memfd_of_bytes("understudy-arguments", start, size + run->words_size);
}

ust_status compilation_start(struct compiler_run *run, struct spawner *spawner,
                             const ust_device_info *device, int *log, char *why) {
    ust_status status = spawner_start(spawner, why);
    if (status)
        return status;
    if (device->backend == UST_BACKEND_HOST && adds_to_the_path(spawner->program.environment))
        run->is_self_contained = false;
    int ends[2] = {-1, -1};
    int words = write_words(run, device);
    int answer = 0;
    if (words < 0 || (run->image_fd = memfd_empty("understudy-module")) < 0 ||
        pipe2(ends, O_CLOEXEC) || fcntl(ends[0], F_SETFL, O_NONBLOCK))
        answer = -errno;
    else
        answer = spawner_ask(spawner, (struct spawner_order){.kind = SPAWNER_START_COMPILER},
                             (int[COMPILER_FDS]){[COMPILER_INPUT] = run->text_fd,
                                                 [COMPILER_LOG] = ends[1],
                                                 [COMPILER_IMAGE] = run->image_fd,
                                                 [COMPILER_WORDS] = words},
                             COMPILER_FDS);
    fd_close(&words);
    fd_close(&ends[1]);
    run->spawner = spawner;
    run->pid = MAX(answer, 0);
    *log = run->log_fd = ends[0];
    if (run->pid)
        return UST_OK;
    fd_close(&run->image_fd);
    fd_close(&run->log_fd);
    errno = -answer;
    return explain(why, UST_E_OS, "cannot start the compiler: %m");
}

bool compilation_poll(struct compiler_run *run) {
    for (int i = 0; i < READS_AT_ONCE && run->pid; i++) {
        char more[PAGE];
        ssize_t size = read(run->log_fd, more, sizeof more);
        if (size < 0)
            break;
        compiler_log_add(&run->log, more, (size_t)size);
        if (!size) {
            compiler_log_end(&run->log);
            run->pid = 0;
        }
    }
    return !run->pid;
}

ust_status compilation_take_image(struct compiler_run *run, int *image, size_t *size, char *why) {
    const char *words = compilation_log(run);
    char line[WHY_SIZE];
    snprintf(line, sizeof line, "%.*s", (int)strcspn(words, "\n"), words);
    if (!run->log.version) /* the loader may have written in place of the banner */
        return program_does_not_start(&run->spawner->program, *line ? line : NULL, why);
    if (run->log.version != PROTOCOL_VERSION)
        return program_is_of_another_release(&run->spawner->program, why);
    off_t length = lseek(run->image_fd, 0, SEEK_END);
    if (length <= 0)
        return explain(why, UST_E_COMPILE, "%s: %s", status_text(UST_E_COMPILE),
                       *line ? line : "the compiler ended with no output");
    if ((size_t)length > UST_MAX_MODULE << run->guards)
        return explain(why, UST_E_LIMIT, "the image is larger than UST_MAX_MODULE");
    if (!memfd_fix_size(run->image_fd, (size_t)length + 1)) {
        ust_status status = memfd_refusal();
        return explain(why, status, "cannot keep the image: %s", ust_explain(status));
    }
    *size = (size_t)length;
    *image = run->image_fd;
    run->image_fd = -1;
    return UST_OK;
}

const char *compilation_log(const struct compiler_run *run) {
    return compiler_log_text(&run->log);
}

void compilation_end(struct compiler_run *run) {
    if (run->pid)
        spawner_tell(run->spawner, (struct spawner_order){.kind = SPAWNER_KILL, .pid = run->pid});
    run->pid = 0;
    fd_close(&run->text_fd);
    fd_close(&run->image_fd);
    fd_close(&run->log_fd);
}

void compilation_destroy(struct compiler_run *run) {
    compilation_end(run);
    heap_free(run->heap, run);
}
