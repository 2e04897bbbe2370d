/* What the candidates must agree with. */
#include "kernel.h"

ROW_SUMS {
    if (THREAD >= rows)
        return;
    double sum = 0;
    for (int i = 0; i < columns; i++)
        sum += matrix[THREAD * columns + i];
    sums[THREAD] = (float)sum;
}
