/* It leaves an output as it finds it. */
#include "kernel.h"

ROW_SUMS {
    if (THREAD >= rows - 1)
        return;
    float sum = 0;
    for (int i = 0; i < columns; i++)
        sum += matrix[THREAD * columns + i];
    sums[THREAD] = sum;
}
