/* What a test shares with the mock CUDA driver in its workers. */
#ifndef GPU_MOCK_CARD_H
#define GPU_MOCK_CARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Names the file that holds the struct. */
#define MOCK_VARIABLE "UNDERSTUDY_TEST_CARD"

/* The kernel `nothing` has clusters of this width, and prints a line. */
enum { MOCK_CLUSTER = 4 };
/* It has room for so many blocks at once, and no cluster of more. */
enum { MOCK_PROCESSORS = 6, MOCK_BLOCKS_EACH = 2 };
enum { MOCK_REGISTERS = 40, MOCK_BEST_THREADS = 768 };

/* The words of a tensor map. */
struct mock_map {
    uint32_t first_word; /* of what it maps, as that is when the map is made */
    uint32_t type, sizes[2], stride, box[2], swizzle;
};

struct mock_card {
    /* The test writes these. Zeroes give a healthy card. */
    int lacks; /* an attribute that reads as 0 */
    int compute_mode;
    bool under_mps;
    bool refuses_guards, guards_take_registers;
    int driver_version;
    bool is_before_hopper;
    _Atomic int load_error;
    _Atomic int error, errors_left; /* so many launches end their context with it instead */
    _Atomic int64_t pin_limit;      /* bytes */

    /* The workers write these, all together. */
    _Atomic int holder, contexts_refused; /* in exclusive-process mode */
    _Atomic int64_t pinned;
    _Atomic int modules;
    _Atomic int texts_loaded;   /* images that were PTX */
    _Atomic int wrong_clusters; /* nodes that were patched to a kernel with other clusters */
    _Atomic int lines_printed;
    _Atomic int lowest_priority; /* of any stream, as the driver counts */
    _Atomic int launches, graph_launches, nodes_set, graphs_uploaded;
    _Atomic int cluster_blocks, cooperative, programmatic; /* sums over launches and new nodes */
};

#endif
