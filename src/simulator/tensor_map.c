/* The driver's rules for tiled tensor maps, as cuda.h states them. */
#include "tensor_map.h"

#include <inttypes.h>

/* By CUtensorMapDataType. */
static const Type map_types[] = {U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16, F32, F32};
enum { MAP_FLOAT32_FTZ = 10, MAP_TFLOAT32 };

#define INVALID(...) refuse(ERROR_INVALID_VALUE, "cuTensorMapEncodeTiled: " __VA_ARGS__)

static Result encode_axis(TensorMap *map, const MapRequest *request, unsigned axis)
{
    uint64_t extent = request->extents[axis];
    uint64_t stride = axis ? request->strides[axis - 1] : (uint64_t)type_bytes(map->type);
    uint32_t box = request->box[axis], step = request->steps[axis];
    if (!extent || extent > UINT64_C(1) << 32)
        return INVALID("axis %u has extent %" PRIu64 ", outside 1..2^32", axis, extent);
    if (axis && (stride % 16 || stride >> 40))
        return INVALID("axis %u has a stride of %" PRIu64 " bytes, not a multiple of 16 below 2^40", axis, stride);
    if (!box || box > 256)
        return INVALID("the box has extent %u on axis %u, outside 1..256", box, axis);
    if (!step || step > 8)
        return INVALID("axis %u has element stride %u, outside 1..8", axis, step);
    map->extents[axis] = extent;
    map->strides[axis] = stride;
    map->steps[axis] = axis ? step : 1;
    map->box[axis] = (box + map->steps[axis] - 1) / map->steps[axis];
    return SUCCESS;
}

Result tensor_map_encode(void *bytes, const MapRequest *request)
{
    if (!bytes || (uintptr_t)bytes % MAP_ALIGNMENT)
        return INVALID("the map is not aligned to 64 bytes");
    if (request->type >= COUNT_OF(map_types) || request->interleave || request->swizzle > 3)
        return refuse(ERROR_NOT_SUPPORTED,
                      "cuTensorMapEncodeTiled: type %u, interleave %u or swizzle %u is not simulated", request->type,
                      request->interleave, request->swizzle);
    if (!request->rank || request->rank > MAX_RANK)
        return INVALID("the rank is %u, outside 1..5", request->rank);
    if (!request->extents || !request->strides || !request->box || !request->steps)
        return INVALID("an array is missing");
    if (request->base % 16)
        return INVALID("the address 0x%" PRIx64 " is not aligned to 16 bytes", request->base);
    TensorMap map = {.tag = MAP_TAG,
                     .type = map_types[request->type],
                     .rank = request->rank,
                     .flushes = request->type == MAP_FLOAT32_FTZ,
                     .rounds = request->type == MAP_TFLOAT32,
                     .fills_nan = request->fill,
                     .swizzle = 16 << request->swizzle,
                     .base = request->base};
    if (request->promotion > 3 || request->fill > (type_info[map.type].kind == KIND_FLOAT))
        return INVALID("promotion %u or fill %u does not suit the type", request->promotion, request->fill);
    for (unsigned axis = 0; axis < request->rank; axis++)
        if (encode_axis(&map, request, axis))
            return ERROR_INVALID_VALUE;
    int row = map.box[0] * type_bytes(map.type);
    if (row % 16)
        return INVALID("the box's rows have %d bytes, not a multiple of 16", row);
    if (request->swizzle && row > map.swizzle)
        return INVALID("the box's rows have %d bytes, more than the swizzle's %d", row, map.swizzle);
    memset(bytes, 0, MAP_BYTES);
    memcpy(bytes, &map, sizeof map);
    return SUCCESS;
}
