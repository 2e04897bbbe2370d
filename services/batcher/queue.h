/* A batcher's requests, from their admission through the queue to their replies. */
#ifndef SERVICES_BATCHER_QUEUE_H
#define SERVICES_BATCHER_QUEUE_H

#include "services/batcher/state.h"

/* Any status but UST_OK is the request's reply, which the caller gives. */
ust_status queue_admit(struct batcher *batcher, const ust_message *message);
/* Drops the abandoned requests, unless it has only just looked for them. */
void queue_sweep(struct batcher *batcher, ust_duration now);
void queue_fail(struct batcher *batcher, ust_status status);

/* Makes the slot's batch of those at the front, which stay in the queue. Leaves the slot empty if
 * some had to be dropped, since the rest may have to wait for company. */
void queue_gather(struct batcher *batcher, struct slot *slot, uint64_t part, ust_duration now);
/* Takes those out of the queue. */
void queue_take(struct batcher *batcher, const struct slot *slot);

/* Each of these leaves the slot empty. */
void queue_put_back(struct batcher *batcher, struct slot *slot, uint32_t parts);
void batch_answer(struct batcher *batcher, struct slot *slot);
void batch_fail(struct batcher *batcher, struct slot *slot, ust_status status);
/* The same, once its job has failed. */
void batch_fail_by_job(struct batcher *batcher, struct slot *slot, ust_status status);

#endif
