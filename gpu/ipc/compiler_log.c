/* GCC, Clang and NVRTC each begin a diagnostic with a line that has its place and its kind. The
 * quoted source and the notes follow. GCC names the function or the including file first. */
#include "gpu/ipc/compiler_log.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define LEFT_OUT "(the warnings are left out)\n"

enum { LONGEST_LINE = 1024 }; /* once the log is too long */

static void append(struct log_text *text, const char *bytes, size_t size) {
    size_t kept = MIN(size, sizeof text->bytes - 1 - text->size);
    memcpy(text->bytes + text->size, bytes, kept);
    text->bytes[text->size += kept] = '\0';
    text->is_cut |= kept < size;
}

/* Also what is less than a warning, and belongs to no other diagnostic. */
static const char *find_warning(const char *line) {
    const char *found = strstr(line, ": warning");
    found = found ? found : strstr(line, ": remark");
    return found ? found : strstr(line, "#pragma message");
}

static void sort_line(struct compiler_log *log, const char *line, size_t size) {
    bool is_indented = !size || isspace((unsigned char)*line);
    const char *warning = is_indented ? NULL : find_warning(line);
    const char *error = is_indented ? NULL : strstr(line, "error:");
    error = error || is_indented ? error : strstr(line, "error #");
    if (warning && (!error || warning < error)) {
        log->in_warning = log->has_warning = true;
        log->errors.bytes[log->errors.size = log->settled] = '\0';
        return;
    }
    log->in_warning &= !error;
    if (log->in_warning && (is_indented || strstr(line, ": note")))
        return;
    append(&log->errors, line, MIN(size, LONGEST_LINE));
    append(&log->errors, "\n", 1);
    if (!log->in_warning && !(size && strchr(":,", line[size - 1])))
        log->settled = log->errors.size;
}

static void take_line(struct compiler_log *log) {
    struct log_text *line = &log->line;
    if (!log->version && strncmp(line->bytes, WORKER_BANNER, strlen(WORKER_BANNER)) == 0) {
        log->version = (uint32_t)strtoul(line->bytes + strlen(WORKER_BANNER), NULL, 10);
    } else {
        append(&log->all, line->bytes, line->size);
        append(&log->all, "\n", 1);
        sort_line(log, line->bytes, line->size);
    }
    line->bytes[line->size = 0] = '\0';
}

void compiler_log_add(struct compiler_log *log, const char *bytes, size_t size) {
    for (const char *end; (end = memchr(bytes, '\n', size)); bytes = end + 1) {
        append(&log->line, bytes, (size_t)(end - bytes));
        size -= (size_t)(end - bytes) + 1;
        take_line(log);
    }
    append(&log->line, bytes, size);
}

void compiler_log_end(struct compiler_log *log) {
    if (log->line.size)
        take_line(log);
    if (log->has_warning)
        append(&log->errors, LEFT_OUT, strlen(LEFT_OUT));
}

const char *compiler_log_text(const struct compiler_log *log) {
    return log->all.is_cut ? log->errors.bytes : log->all.bytes;
}
