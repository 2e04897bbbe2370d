/* What the kernels of the guards' tests take. NVRTC has no headers, so the types are plain. */
#ifndef GPU_KERNELS_OFFENCES_H
#define GPU_KERNELS_OFFENCES_H

/* Each access is of a word, at `offset` bytes from the start of `target`. */
enum verb {
    DO_STORE,
    DO_LOAD, /* into the note */
    DO_ADD,  /* a load, then a store to the same place */
    DO_ATOMIC,
    DO_STORE_WIDE,   /* of 16 aligned bytes */
    DO_STORE_SHARED, /* in the dynamic shared memory instead */
    DO_PUBLISH,      /* puts the address of `target` in `other` */
    DO_FOLLOW,       /* stores through the address in `other` */
    DO_TRAP,
    DO_ASSERT, /* that `value` is not 13 */
    DO_WAIT,   /* until released, then stores */
    DO_COUNT,  /* for some seconds, touching no memory */
    /* Only on `host`. */
    DO_ABORT,
    DO_FILL,        /* memset of `value` bytes */
    DO_COPY,        /* memcpy of `value` bytes from `other` */
    DO_MOVE_OUT,    /* memmove of `value` bytes to `other` */
    DO_INDEX,       /* element `offset` of a local array of 8 */
    DO_STORE_BLOCK, /* in `value` bytes from malloc instead */
    DO_STORE_FREED,
    DO_STORE_CONSTANT,
    DO_STORE_ARGUMENT,
    DO_SLEEP /* in one call, for some seconds */
};

struct act {
    unsigned verb, value;
    int offset;
    unsigned block, thread; /* that acts, on a card */
};

/* One for each launch. The test writes `released`, and the kernel the rest. */
struct note {
    unsigned released, begun, ended, gave_up;
    unsigned line; /* of the act */
    unsigned loaded;
};

#define LONGEST_WAIT 6000000000 /* nanoseconds */

#endif
