/* One system's life on the simulated machine, all of which follows from a seed. */
#ifndef SIMULATION_SCENARIO_H
#define SIMULATION_SCENARIO_H

#include <stdint.h>

/* `length` multiplies the traffic. Returns if every promise was kept. Once in a process. */
void scenario_run(uint64_t seed, unsigned length);

#endif
