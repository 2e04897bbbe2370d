/* Cancelling the jobs with one address. It costs a look into each stream's index. */
#ifndef GPU_STREAM_CANCEL_H
#define GPU_STREAM_CANCEL_H

#include "gpu/stream/stream.h"

/* Returns whether any could be. */
bool streams_cancel(struct streams *streams, ust_address address, ust_cancel_mode mode);

#endif
