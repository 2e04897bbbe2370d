/* Works out from a verdict which access was at fault, and how. The card records only an address. */
#include <string.h>

#include "ptx/launch.h"

/* An address this close to a buffer is taken to be meant for it. */
enum { NEAR = 1 << 20 };

struct target {
    uint64_t base, size;
    int argument;
    bool writable;
};

static struct target nearest(const struct ptx_site *site, uint64_t address,
                             const struct ptx_buffer *buffers, size_t count) {
    struct target target = {.argument = PTX_NO_ARGUMENT};
    uint64_t least = NEAR;
    for (const struct ptx_buffer *buffer = buffers; buffer < buffers + count; buffer++) {
        uint64_t offset = address - buffer->base;
        uint64_t distance = address < buffer->base  ? 1 - offset
                            : offset < buffer->size ? 0
                                                    : offset - buffer->size + 1;
        bool own = site->bound == PTX_BOUND_ARGUMENT && buffer->argument == site->argument;
        if (own || distance < least)
            target =
                (struct target){buffer->base, buffer->size, buffer->argument, buffer->writable};
        if (own)
            break;
        least = distance < least ? distance : least;
    }
    return target;
}

static struct target target_of(const struct ptx_site *site, const struct ptx_kernel *kernel,
                               const struct ptx_verdict *verdict, const struct ptx_buffer *buffers,
                               size_t count) {
    if (site->bound <= PTX_BOUND_ARGUMENT)
        return nearest(site, verdict->address, buffers, count);
    uint64_t size = site->bound == PTX_BOUND_VARIABLE ? site->limit : verdict->dynamic_shared;
    return (struct target){0, size + (site->bound == PTX_BOUND_SHARED ? kernel->fixed_shared : 0),
                           PTX_NO_ARGUMENT, !(site->spaces & (PTX_CONST | PTX_PARAM))};
}

/* Returns whether this access is at fault. */
static bool judge(struct ptx_fault *fault, const struct ptx_site *site,
                  const struct ptx_verdict *verdict, struct target target) {
    uint64_t address = verdict->address + site->offset, offset = address - target.base;
    fault->offset = (int64_t)offset;
    fault->size = site->size + verdict->extent;
    fault->write = site->kind == PTX_SITE_WRITE;
    bool misaligned = address & (site->alignment - 1U);
    if (offset > target.size || fault->size > target.size - offset)
        fault->kind = misaligned && !target.size ? PTX_FAULT_MISALIGNED : PTX_FAULT_BOUNDS;
    else if (fault->write && !target.writable)
        fault->kind = PTX_FAULT_READ_ONLY;
    else
        return fault->kind = PTX_FAULT_MISALIGNED, misaligned;
    return true;
}

struct ptx_fault ptx_explain(const struct ptx_image *image, const struct ptx_kernel *kernel,
                             struct ptx_verdict *verdict, const struct ptx_buffer *buffers,
                             size_t buffer_count) {
    static const enum ptx_fault_kind kinds[] = {[PTX_SITE_TRAP] = PTX_FAULT_TRAP,
                                                [PTX_SITE_ASSERT] = PTX_FAULT_ASSERT,
                                                [PTX_SITE_JUMP] = PTX_FAULT_JUMP,
                                                [PTX_SITE_WARP] = PTX_FAULT_WARP,
                                                [PTX_SITE_POLL] = PTX_FAULT_STOPPED};
    struct ptx_fault fault = {
        .kind = PTX_FAULT_TRAP, .file = "", .text = "", .argument = PTX_NO_ARGUMENT};
    memcpy(fault.block, verdict->block, sizeof fault.block);
    memcpy(fault.thread, verdict->thread, sizeof fault.thread);
    if (verdict->site >= image->site_count) /* an unguarded kernel wrote over it */
        return fault;
    const struct ptx_site *first = &ptx_image_sites(image)[verdict->site], *site = first;
    if (site->kind == PTX_SITE_READ || site->kind == PTX_SITE_WRITE) {
        struct target target = target_of(site, kernel, verdict, buffers, buffer_count);
        while (!judge(&fault, site, verdict, target) && site < first + first->followers)
            site++;
        fault.space = (enum ptx_space)(site->spaces & -site->spaces);
        fault.argument = target.argument;
        fault.limit = target.size;
        fault.text = ptx_image_string(image, site->variable);
    } else if (site->kind <= PTX_SITE_POLL) {
        fault.kind = kinds[site->kind];
    }
    fault.file = ptx_image_string(image, site->file);
    fault.line = site->line;
    if (fault.kind == PTX_FAULT_ASSERT) {
        verdict->text[sizeof verdict->text - 1] = verdict->file[sizeof verdict->file - 1] = '\0';
        fault.text = verdict->text;
        fault.file = verdict->file;
        fault.line = (uint32_t)verdict->address;
    }
    return fault;
}
