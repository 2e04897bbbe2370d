/* The host's side of a guarded launch: its last parameter, and the meaning of its verdict. */
#ifndef PTX_LAUNCH_H
#define PTX_LAUNCH_H

#include "ptx/contract.h"
#include "ptx/image.h"

enum { PTX_NO_ARGUMENT = -1 };

/* Memory that a launch may read, at its address on the card. */
struct ptx_buffer {
    uint64_t base, size;
    int argument; /* the parameter that points to `base`, or PTX_NO_ARGUMENT for a further buffer */
    bool writable;
};

struct ptx_request {
    uint64_t lane, verdict, ticket;
    uint32_t step; /* below 2^14; comes back in the verdict */
    bool follows;  /* the job has made a guarded launch before this one */
    uint64_t blocks;
    void *const *args;                /* each parameter's value, as for the driver */
    const struct ptx_buffer *buffers; /* at most PTX_MAX_FURTHER of them further ones */
    size_t buffer_count;
};

/* Writes the first `kernel->launch_size` bytes, as far as the kernel reads them. */
void ptx_launch_fill(struct ptx_launch *launch, const struct ptx_kernel *kernel,
                     const struct ptx_request *request);

enum ptx_fault_kind {
    PTX_FAULT_BOUNDS,
    PTX_FAULT_MISALIGNED,
    PTX_FAULT_READ_ONLY,
    PTX_FAULT_TRAP,
    PTX_FAULT_ASSERT,
    PTX_FAULT_JUMP, /* a call or branch through a pointer or index that leads nowhere */
    PTX_FAULT_WARP, /* a matrix load or store by less than a whole warp */
    PTX_FAULT_STOPPED
};

/* Its strings are never NULL, and point into the image or the verdict. */
struct ptx_fault {
    enum ptx_fault_kind kind;
    const char *file, *text; /* the text is the assertion's, or the variable's name */
    uint32_t line, block[3], thread[3];
    /* Of an access. With no argument, buffer or variable near it, `offset` is its address. */
    enum ptx_space space;
    bool write;
    int argument;
    int64_t offset;
    uint64_t size, limit;
};

/* `buffers` are those of the launch that `verdict->step` names. It ends the verdict's strings. */
struct ptx_fault ptx_explain(const struct ptx_image *image, const struct ptx_kernel *kernel,
                             struct ptx_verdict *verdict, const struct ptx_buffer *buffers,
                             size_t buffer_count);

#endif
