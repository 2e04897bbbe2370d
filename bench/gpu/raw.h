/* The raw subjects that have files of their own. Each runs on an open card. */
#ifndef BENCH_GPU_RAW_H
#define BENCH_GPU_RAW_H

#include "card.h"
#include "copy.h"
#include "counter.h"
#include "launch.h"
#include "order.h"
#include "pipeline.h"
#include "roundtrip.h"

void raw_launch(const struct card *card, uint64_t count, struct raw_launches *report);
/* Returns the nanoseconds for each launch of the empty kernel, from one thread on one stream. */
double raw_loop(const struct card *card, uint64_t count);
void raw_copy(const struct card *card, uint64_t count, struct raw_copies *report);
void raw_roundtrip(const struct card *card, uint64_t size, struct raw_trips *report);
/* Returns the nanoseconds that it took to load cuBLAS and make a handle. */
double raw_sgemm(const struct card *card, uint64_t largest_side);
/* The kernel stays `busy` for so many nanoseconds. */
void raw_pipeline(const struct card *card, uint64_t count, uint64_t busy,
                  struct raw_pipeline *report);
void raw_prepared(const struct card *card, uint64_t count);
void raw_tma(const struct card *card);

/* Answers orders until there are no more. */
void raw_serve(double (*obey)(void *context, struct order order), void *context);

#endif
