/* What the kernels for each kind of launch take, on either backend. */
#ifndef GPU_KERNELS_KINDS_H
#define GPU_KERNELS_KINDS_H

#include <stdint.h>

/* For `mix`, which is words[index] = MIXED(words[index], digit), and so shows any change of order.
 */
struct mix {
    uint32_t index, digit;
};
#define MIXED(word, digit) ((word)*3U + (digit))

/* For `add`: *to = *from + more. */
struct sum {
    const uint32_t *from;
    uint32_t more;
    uint32_t *to;
};

/* With a pointer, UST_MAX_LAUNCH_BYTES. `add_up` sets what is at that pointer to its words' sum. */
struct wide {
    uint32_t words[8189];
};

/* `look_up` copies the variable `table` to its argument, and adds 1 to `counts::calls`. */
enum { TABLE_WORDS = 4, FIRST_IN_TABLE = 7 };

/* `tile`, on a card, copies the box at (x, y) of a tensor map of words. */
enum { TILE_WIDTH = 8, TILE_HEIGHT = 4 };

#endif
