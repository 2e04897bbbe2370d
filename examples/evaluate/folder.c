/* Listing the candidates, and reading text files. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "evaluate.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

char *text_of(const char *format, ...) {
    char *text = NULL;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0)
        quit(EXIT_FAILURE, "out of memory");
    return text;
}

char *text_read(const char *path, size_t most, char problem[PROBLEM_SIZE]) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
    struct stat file = {0};
    char *text = NULL;
    ssize_t size = -1;
    if (fd >= 0 && !fstat(fd, &file) && S_ISREG(file.st_mode) && (size_t)file.st_size <= most)
        size = read(fd, text = reallocate(NULL, (size_t)file.st_size + 1), (size_t)file.st_size);
    *problem = '\0';
    if (fd < 0 || (text && size < 0))
        snprintf(problem, PROBLEM_SIZE, "cannot be read: %s", strerror(errno));
    else if (!S_ISREG(file.st_mode))
        snprintf(problem, PROBLEM_SIZE, "is not a regular file");
    else if (!text)
        snprintf(problem, PROBLEM_SIZE, "is larger than %zu MiB", most >> 20);
    else if (memchr(text, 0, (size_t)size))
        snprintf(problem, PROBLEM_SIZE, "has a zero byte: if it is text, save it as UTF-8");
    if (fd >= 0)
        close(fd);
    if (!text || size < 0 || *problem) {
        free(text);
        return NULL;
    }
    text[size] = '\0';
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (strncmp(text, BYTE_ORDER_MARK, mark) == 0)
        memmove(text, text + mark, (size_t)size + 1 - mark);
    return text;
}

char *path_beside(const char *name) {
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        quit(EXIT_FAILURE, "cannot find this program's folder: %s", strerror(errno));
    *strrchr(program, '/') = '\0';
    return text_of("%s/%s", program, name);
}

struct candidate candidate_at(const char *path) {
    char *own = text_of("%s%s", strchr(path, '/') ? "" : "./", path);
    return (struct candidate){.path = own, .name = strrchr(own, '/') + 1};
}

void candidate_free(struct candidate *candidate) {
    free(candidate->path);
    free(candidate->finding.detail);
    free(candidate->finding.file);
}

static const char *extension_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot : "";
}

/* One that cannot be read is a candidate, and gets a verdict that says so. */
static bool is_candidate(const char *path, const struct stat *reference) {
    struct stat file;
    return stat(path, &file) || !(S_ISDIR(file.st_mode) || (file.st_dev == reference->st_dev &&
                                                            file.st_ino == reference->st_ino));
}

struct candidates candidates_list(const char *folder, const struct candidate *reference) {
    struct stat its_file;
    if (stat(reference->path, &its_file))
        quit(EXIT_BAD_INPUT, "cannot read the reference '%s': %s", reference->path,
             strerror(errno));
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0)
        quit(EXIT_BAD_INPUT, "cannot list '%s': %s", folder, strerror(errno));
    const char *extension = extension_of(reference->name);
    struct candidates found = {reallocate(NULL, ((size_t)count + 1) * sizeof *found.all), 0};
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = text_of("%s/%s", folder, name);
        if (*name != '.' && !strcasecmp(extension_of(name), extension) &&
            is_candidate(path, &its_file))
            found.all[found.count++] = candidate_at(path);
        free(path);
        free(entries[i]);
    }
    free((void *)entries);
    if (!found.count)
        quit(EXIT_BAD_INPUT, "'%s' has no candidates: no file ends in '%s', as the reference does",
             folder, extension);
    return found;
}
