/* A trace of a system, for Perfetto: handlers by thread, device work by stream, faults and
 * failovers. It is a flight recorder, which keeps the latest events in fixed memory. */
#ifndef UNDERSTUDY_TRACE_H
#define UNDERSTUDY_TRACE_H

#include "system.h"

#define UST_MAX_TRACE_EVENTS (1U << 24)

typedef struct ust_trace_options {
    size_t struct_size;
    /* Kept for each thread, for the devices' work and for their faults; each takes 48 bytes.
     * Default 65,536. */
    size_t events;
} ust_trace_options;
#define UST_TRACE(...) UST_REF(ust_trace_options, __VA_ARGS__)

/* A system has one trace at a time. `options` may be NULL. Any thread. */
UST_API ust_status ust_trace_start(ust_system *system, const ust_trace_options *options);

/* Ends the trace, and writes it to `fd` as JSON in the Trace Event Format. After an error in
 * writing, the trace is kept, and this may be called again. It takes as long as the writing does,
 * so call it from a plain thread or a pinned actor. It works after a shutdown too. */
UST_API ust_status ust_trace_stop(ust_system *system, int fd);
/* Ends the trace without writing it. Any thread. */
UST_API ust_status ust_trace_discard(ust_system *system);

#endif
