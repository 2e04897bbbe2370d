/* Whose turn it is to run alone. Streams say what they want, and only the ContextActor decides.
 * While it is somebody's turn nobody else sends, and that one sends once the worker is idle. */
#ifndef GPU_CONTEXT_TURNS_H
#define GPU_CONTEXT_TURNS_H

#include "gpu/stream/lane.h"

/* `lanes` are the active worker's. */
void turns_advance(struct streams *streams, const struct lanes *lanes);

#endif
