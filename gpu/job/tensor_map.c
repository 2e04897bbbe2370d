#include "gpu/job/tensor_map.h"

#include "base/compiler.h"
#include "base/status.h"

enum { FIRST_FLOAT = 6, LARGEST_BOX = 256, WIDEST_SWIZZLE = 3, WIDEST_PROMOTION = 3 };

#define LARGEST_SIZE ((uint64_t)1 << 32)
#define STRIDE_LIMIT ((uint64_t)1 << 40)

/* By CUtensorMapDataType. */
static const uint8_t element_sizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

static const char *flaw_in_head(const ust_tensor_map *map) {
    if (map->type >= COUNT_OF(element_sizes))
        return "a tensor map's type is packed, or is not a CUtensorMapDataType";
    if (!map->rank || map->rank > COUNT_OF(map->sizes))
        return "a tensor map's rank is not from 1 to 5";
    if (map->swizzle > WIDEST_SWIZZLE || map->l2_promotion > WIDEST_PROMOTION || map->fill > 1)
        return "a tensor map's swizzle or l2_promotion is above 3, or its fill above 1";
    if (map->fill && map->type < FIRST_FLOAT)
        return "a tensor map of integers cannot be filled with NaN";
    uint64_t row = (uint64_t)map->box[0] * element_sizes[map->type];
    if (row % TENSOR_ALIGNMENT)
        return "the rows of a tensor map's box are not a multiple of 16 bytes";
    if (map->swizzle && row > (uint64_t)TENSOR_ALIGNMENT << map->swizzle)
        return "the rows of a tensor map's box are wider than its swizzle";
    return NULL;
}

static const char *measure(ust_tensor_map *map, size_t *extent) {
    uint64_t stride = *extent = element_sizes[map->type];
    for (uint32_t i = 0; i < map->rank; i++) {
        if (!map->sizes[i] || map->sizes[i] > LARGEST_SIZE)
            return "a tensor map's sizes are not from 1 to 2^32";
        if (!map->box[i] || map->box[i] > LARGEST_BOX)
            return "the sides of a tensor map's box are not from 1 to 256";
        if (i) {
            stride = map->strides[i - 1] = map->strides[i - 1] ? map->strides[i - 1] : stride;
            if (stride % TENSOR_ALIGNMENT || stride >= STRIDE_LIMIT)
                return "a tensor map's strides are not multiples of 16 bytes below 2^40";
        }
        uint64_t step = stride;
        if (__builtin_mul_overflow(step, map->sizes[i], &stride) ||
            __builtin_add_overflow(*extent, stride - step, extent))
            return "a tensor map is larger than any memory";
    }
    return NULL;
}

ust_status tensor_map_read(const ust_tensor_map *given, ust_tensor_map *map, size_t *extent) {
    ust_status status = options_read(map, sizeof *map, given);
    if (status)
        return status;
    map->struct_size = sizeof *map;
    const char *flaw = flaw_in_head(map);
    return flaw || (flaw = measure(map, extent)) ? refuse(UST_E_INVALID, flaw) : UST_OK;
}
