/* Runs the benchmarks' workloads on the simulated machine. */
#ifndef SIMULATOR_WORKLOADS_H
#define SIMULATOR_WORKLOADS_H

#include "harness/tally.h"
#include "simulator.h"

#define SIMULATED_SUBJECT "simulated"

/* As child_run. */
bench_exit workload_simulate(const bench_case *chosen, const bench_run *run,
                             const struct sim_options *options, tally *results);

#endif
