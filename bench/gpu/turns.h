/* Two subjects in turns. A card's clocks follow its heat and its idleness, so the raw subject lives
 * beside the device, as its partner, and each is idle while the other works. */
#ifndef BENCH_GPU_TURNS_H
#define BENCH_GPU_TURNS_H

#include "order.h"
#include "process.h"
#include "window.h"

enum { WARMING_TURNS = 2, TURNS = 5 };

/* A rig does not settle while it has one. On `host` it does nothing, and answers 0. */
struct partner {
    bool exists;
    struct sampler raw;
    int socket;
};

struct partner partner_start(const struct rig *rig, const char *mode, uint64_t size);
double partner_ask(const struct partner *partner, struct order order);
/* Returns its one sample. */
double partner_finish(const struct partner *partner);

/* Over the turns, of the mean nanoseconds for one job. */
struct turn_times {
    double p50, best, worst;
};

struct turns {
    struct turn_times ours, raw;
};

/* Each of the partner's turns is an order for as many of `variant` as the window has jobs. */
struct turns turns_take(const struct partner *partner, uint64_t variant, struct window window);

/* With the fields that all such results have. */
bench_result turns_result(const struct rig *rig, const char *name, struct turn_times times,
                          uint64_t right, uint64_t expected);
/* Reports `ours`, and if there is a partner, `raw` and their ratio. A `target` may be 0. */
void turns_report(const struct partner *partner, bench_result ours, bench_result raw,
                  double target);

#endif
