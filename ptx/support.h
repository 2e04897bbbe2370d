/* What guarded code and the functions that it calls agree on. */
#ifndef PTX_SUPPORT_H
#define PTX_SUPPORT_H

enum {
    ROOM_TO_WRITE = 256, /* for ust$room, beside the spaces */
    BARRIER_BYTES = 64
};

/* Sets two registers to the start and the size of the block's shared memory. The fixed part ends
 * where the dynamic part begins, and an address's top byte is the block's rank in its cluster. */
#define SHARED_WINDOW(launch, start, size)                                                         \
    "{ .reg .b32 ust$n; ld.param::entry.u32 " size ", [" launch "+24]; and.b32 " size ", " size    \
    ", 0x3ffff; mov.u32 " start ", ust$dynamic; and.b32 ust$n, " start ", 0xffffff; min.u32 " size \
    ", " size ", ust$n; "                                                                          \
    "sub.u32 " start ", " start ", " size "; mov.u32 ust$n, %%dynamic_smem_size; "                 \
    "add.u32 " size ", " size ", ust$n; }"

#endif
