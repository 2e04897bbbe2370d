/* A device's events in a trace. It has a track for each lane, and then three of its own. */
#ifndef GPU_CORE_TRACE_H
#define GPU_CORE_TRACE_H

#include "gpu/core/core.h"

enum { TRACK_CONTEXT = LANES, TRACK_FENCE, TRACK_VERDICTS, TRACKS };

/* `detail` may be NULL. */
static inline void trace_fault(const struct core *core, uint32_t track, ust_duration start,
                               ust_duration end, const char *name, const char *detail) {
    if (system_traces(core->system))
        trace_record(core->system, &core->system->fault_trace,
                     (struct event){.start = start,
                                    .end = end,
                                    .actor = core->actor.id,
                                    .name = name,
                                    .detail = detail,
                                    .type = track});
}

#endif
