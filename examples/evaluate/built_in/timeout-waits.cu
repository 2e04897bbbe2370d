/* It waits for a value that nobody writes, and gives up after some seconds. */
#include "kernel.h"

ROW_SUMS {
    volatile float *flag = sums;
    for (long long began = SECONDS; !THREAD && *flag != 1 && SECONDS - began < 8;)
        continue;
}
