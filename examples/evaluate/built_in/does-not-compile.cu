/* It misspells a parameter. */
#include "kernel.h"

ROW_SUMS {
    if (THREAD >= rows)
        return;
    float sum = 0;
    for (int i = 0; i < columns; i++)
        sum += matrix[THREAD * cols + i];
    sums[THREAD] = sum;
}
