/* The last block has threads to spare. Without guards, nothing would notice. */
#include "kernel.h"

ROW_SUMS {
    float sum = 0;
    for (int i = 0; i < columns; i++)
        sum += matrix[THREAD * columns + i];
    sums[THREAD] = sum;
}
