/* It adds in another order, which the tolerance allows. */
#include "kernel.h"

ROW_SUMS {
    if (THREAD >= rows)
        return;
    const float *row = matrix + THREAD * columns;
    float a = 0, b = 0, c = 0, d = 0;
    for (int i = 0; i < columns; i += 4) {
        a += row[i];
        b += row[i + 1];
        c += row[i + 2];
        d += row[i + 3];
    }
    sums[THREAD] = (a + b) + (c + d);
}
