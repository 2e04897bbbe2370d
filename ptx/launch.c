/* Fills a guarded launch's last parameter. */
#include "ptx/launch.h"

#include <string.h>

#include "base/compiler.h"

/* In a larger grid each block polls as it starts. A thread's loops may take a while before their
 * first poll, so with loops that is worth its cost sooner. */
enum { POLLED_GRID = 1 << 20, POLLED_LOOPING_GRID = 1 << 16 };

static struct ptx_range range_of(const struct ptx_buffer *buffer) {
    uint64_t end = buffer->base + buffer->size;
    return (struct ptx_range){buffer->base, end, buffer->writable ? end : buffer->base};
}

/* An address that was passed by value is held to the buffers that it lies in or ends. A range has
 * one base for reads and writes, so a writable buffer's comes first. */
static struct ptx_range range_around(const struct ptx_request *request, const void *value) {
    uint64_t address;
    memcpy(&address, value, sizeof address);
    struct ptx_range all = {.base = UINT64_MAX};
    uint64_t write_base = UINT64_MAX;
    for (size_t i = 0; i < request->buffer_count; i++) {
        struct ptx_range range = range_of(&request->buffers[i]);
        if (address < range.base || address > range.read_end)
            continue;
        all.base = MIN(all.base, range.base);
        all.read_end = MAX(all.read_end, range.read_end);
        if (request->buffers[i].writable) {
            write_base = MIN(write_base, range.base);
            all.write_end = MAX(all.write_end, range.write_end);
        }
    }
    all.base = all.write_end ? write_base : MIN(all.base, all.read_end);
    all.write_end = MAX(all.write_end, all.base);
    return all;
}

static uint8_t sort_further(struct ptx_range *ranges, const struct ptx_request *request) {
    uint8_t count = 0;
    for (size_t i = 0; i < request->buffer_count && count < PTX_MAX_FURTHER; i++) {
        if (request->buffers[i].argument != PTX_NO_ARGUMENT)
            continue;
        size_t place = count++;
        for (; place && ranges[place - 1].base > request->buffers[i].base; place--)
            ranges[place] = ranges[place - 1];
        ranges[place] = range_of(&request->buffers[i]);
    }
    for (size_t i = 1; i < count; i++) {
        ranges[i].read_end = MAX(ranges[i].read_end, ranges[i - 1].read_end);
        ranges[i].write_end = MAX(ranges[i].write_end, ranges[i - 1].write_end);
    }
    return count;
}

void ptx_launch_fill(struct ptx_launch *launch, const struct ptx_kernel *kernel,
                     const struct ptx_request *request) {
    launch->lane = request->lane;
    launch->verdict = request->verdict;
    launch->ticket = request->ticket;
    uint64_t unpolled = kernel->flags & PTX_LOOPS ? POLLED_LOOPING_GRID : POLLED_GRID;
    launch->entry = request->blocks > unpolled ? PTX_ENTRY_POLL
                    : request->follows         ? PTX_ENTRY_FOLLOW
                                               : PTX_ENTRY_RUN;
    launch->step_and_shared =
        request->step << PTX_SHARED_BITS | MIN(kernel->fixed_shared, (1U << PTX_SHARED_BITS) - 1);
    launch->own_count = (uint8_t)__builtin_popcountll(kernel->pointers);

    uint64_t by_value = kernel->pointers;
    for (size_t i = 0; i < request->buffer_count; i++) {
        int argument = request->buffers[i].argument;
        uint64_t bit = argument >= 0 && argument < PTX_MAX_ARGS ? UINT64_C(1) << argument : 0;
        if (kernel->pointers & bit)
            launch->ranges[__builtin_popcountll(kernel->pointers & (bit - 1))] =
                range_of(&request->buffers[i]);
        by_value &= ~bit;
    }
    for (; by_value; by_value &= by_value - 1) {
        int argument = __builtin_ctzll(by_value);
        launch->ranges[__builtin_popcountll(kernel->pointers & ((UINT64_C(1) << argument) - 1))] =
            range_around(request, request->args[argument]);
    }
    struct ptx_range *further = launch->ranges + launch->own_count;
    bool has_room = (char *)further < (char *)launch + kernel->launch_size;
    launch->further_count = has_room ? sort_further(further, request) : 0;
}
