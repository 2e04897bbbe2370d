/* A source may have its own shape. */
// evaluate: grid 16
// evaluate: block 32
#include "kernel.h"

ROW_SUMS {
    if (THREAD >= rows)
        return;
    float sum = 0;
    for (int i = 0; i < columns; i++)
        sum += matrix[THREAD * columns + i];
    sums[THREAD] = sum;
}
