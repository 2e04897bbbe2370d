/* A compiler's log of any length, cut to DETAIL_SIZE so that its errors remain. */
#ifndef GPU_IPC_COMPILER_LOG_H
#define GPU_IPC_COMPILER_LOG_H

#include "gpu/ipc/protocol.h"

struct log_text {
    size_t size;
    bool is_cut;
    char bytes[DETAIL_SIZE];
};

/* Starts zeroed. */
struct compiler_log {
    struct log_text line;   /* that is being read */
    struct log_text all;    /* from the start */
    struct log_text errors; /* the same without the warnings */
    size_t settled;         /* of `errors`; the rest may be the preamble of a warning */
    bool in_warning, has_warning;
    uint32_t version; /* from the worker's banner, which is no part of the text; or 0 */
};

void compiler_log_add(struct compiler_log *log, const char *bytes, size_t size);
void compiler_log_end(struct compiler_log *log);
const char *compiler_log_text(const struct compiler_log *log);

#endif
