/* What an operator sees of a batcher: its figures, and who was in a batch that failed. */
#ifndef SERVICES_BATCHER_REPORT_H
#define SERVICES_BATCHER_REPORT_H

#include "services/batcher/state.h"

/* Lists it as a component. */
void report_begin(struct batcher *batcher);
/* For a job that has ended with an error, while the slot still has its requests. */
void report_failure(struct batcher *batcher, const struct slot *slot);

#endif
