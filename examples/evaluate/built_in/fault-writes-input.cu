/* It keeps its running sums in the input. */
#include "kernel.h"

ROW_SUMS {
    if (THREAD >= rows)
        return;
    float *row = (float *)matrix + THREAD * columns;
    for (int i = 1; i < columns; i++)
        row[i] += row[i - 1];
    sums[THREAD] = row[columns - 1];
}
