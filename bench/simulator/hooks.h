/* What the rest of the simulator needs to act on simulated memory as instrumented code does. */
#ifndef SIMULATOR_HOOKS_H
#define SIMULATOR_HOOKS_H

/* The code that called this function. */
#define CALLER __builtin_return_address(0)

/* Comes just before an atomic read-modify-write, which the caller then makes with plain code. */
void hook_atomic(const void *address, const void *site);

#endif
