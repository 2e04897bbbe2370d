/* Fills a guarded launch's last parameter. */
#include "ptx/launch.h"

#include <string.h>

#include "base/compiler.h"

/* A smaller grid is over within milliseconds unless its threads loop, and loops poll. */
enum { POLLED_GRID = 1 << 20 };

static struct ptx_range range_of(const struct ptx_buffer *buffer) {
    uint64_t end = buffer->base + buffer->size;
    return (struct ptx_range){buffer->base, end, buffer->writable ? end : buffer->base};
}

/* An address that was passed by value is held to the buffer that gives it most. */
static struct ptx_range range_around(const struct ptx_request *request, const void *value) {
    uint64_t address;
    memcpy(&address, value, sizeof address);
    struct ptx_range best = {0};
    for (size_t i = 0; i < request->buffer_count; i++) {
        struct ptx_range range = range_of(&request->buffers[i]);
        if (range.base <= address && address <= range.read_end &&
            (range.read_end > best.read_end ||
             (range.read_end == best.read_end && range.write_end > best.write_end)))
            best = range;
    }
    return best;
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
    launch->fixed_shared = kernel->fixed_shared;
    launch->entry = request->blocks > POLLED_GRID ? PTX_ENTRY_POLL
                    : request->follows            ? PTX_ENTRY_FOLLOW
                                                  : PTX_ENTRY_RUN;
    launch->step = request->step;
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
