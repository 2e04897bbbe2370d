/* Transfers and stalls, by the code that caused them. */
#ifndef SIMULATOR_PROFILE_H
#define SIMULATOR_PROFILE_H

#include "costs.h"

void profile_add(const void *site, unsigned transfers, picoseconds stall);

#endif
