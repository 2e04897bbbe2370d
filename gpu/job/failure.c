#include "gpu/job/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/status.h"

void failure_set(struct failure *failure, ust_status status) {
    failure_say(failure, status, "%s", status_text(status));
}

void failure_say(struct failure *failure, ust_status status, const char *format, ...) {
    failure->status = status;
    failure->raw = 0;
    failure->blame = BLAME_KERNEL;
    failure->fault = NULL;
    failure->of_doubt = false;
    failure->name[0] = '\0';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->cause, sizeof failure->cause, format, arguments);
    va_end(arguments);
}

void text_from_worker(char *into, size_t size, const char *from, size_t from_size) {
    size_t length = strnlen(from, MIN(size - 1, from_size));
    memcpy(into, from, length);
    into[length] = '\0';
}

static ust_status status_from_worker(uint32_t status) {
    static const ust_status allowed[] = {
        UST_E_NO_MEMORY,     UST_E_OS,         UST_E_NOT_FOUND,     UST_E_NO_DEVICE,
        UST_E_DEVICE_MEMORY, UST_E_BAD_MODULE, UST_E_BAD_ARGUMENTS, UST_E_BAD_SHAPE,
        UST_E_FAULT,         UST_E_OPERATION,  UST_E_UNGUARDABLE,   UST_E_LIMIT,
        UST_E_OUT_OF_RANGE,  UST_E_NAME_TAKEN};
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        if (status == allowed[i])
            return allowed[i];
    return UST_E_DRIVER;
}

void failure_from_worker(struct failure *failure, const struct wire_error *error,
                         const char *reason, size_t reason_size) {
    char name[NAME_SIZE];
    char words[CAUSE_SIZE / 2];
    text_from_worker(name, sizeof name, error->name, sizeof error->name);
    text_from_worker(words, sizeof words, reason, reason_size);
    words[strcspn(words, "\n")] = '\0';
    ust_status status = status_from_worker(error->status);
    failure_say(failure, status, "%s%s%s%s%s%s", status_text(status), *name ? " (" : "", name,
                *name ? ")" : "", *words ? ": " : "", words);
    failure->raw = error->raw;
    failure->blame = MIN(error->blame, BLAME_MEMORY);
    memcpy(failure->name, name, sizeof name);
}
