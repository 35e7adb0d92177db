/* Queues a prepared call: scratch tensors, each launch with its arguments, and the release of the scratch.
 * All of it is stream-ordered, so a CUDA graph can capture it. A call without lists that keeps coming is
 * remembered, and then only its fills and launches are repeated. */
#include "runtime/error.h"
#include "runtime/launch/columns.h"
#include "runtime/launch/loaded_module.h"
#include "runtime/launch/prepare.h"
#include "runtime/launch/strided.h"

enum { MAP_STRIDE_UNIT = 16, MOST_ROWS = 65535 /* of blocks, in a launch */, MOST_REMEMBERED_TRIPS = 64 };

/* The driver has no 8-byte fill, so the halves of such elements are filled as two columns. */
static CuResult queue_fill(const Driver *driver, const Fill *fill, CuStream stream)
{
    uint32_t low = (uint32_t)fill->bits;
    uint32_t high = (uint32_t)(fill->bits >> 32);
    if (fill->element_bytes == 1)
        return driver->fill_8(fill->address, (unsigned char)low, fill->bytes, stream);
    if (fill->element_bytes == 2)
        return driver->fill_16(fill->address, (unsigned short)low, fill->bytes / 2, stream);
    if (fill->element_bytes == 4 || low == high)
        return driver->fill_32(fill->address, low, fill->bytes / 4, stream);
    CuResult result = driver->fill_rows_32(fill->address, 8, low, 1, fill->bytes / 8, stream);
    return result ? result : driver->fill_rows_32(fill->address + 4, 8, high, 1, fill->bytes / 8, stream);
}

static bool refuse_scratch(const TilecKernel *kernel, CuResult result, size_t bytes, TilecError *error)
{
    return driver_fail(&kernel->module->driver, result, error, "%s: cannot make scratch tensors of %zu bytes",
                       kernel->name, bytes);
}

static bool fill_scratch(const TilecKernel *kernel, const ScratchBlock *scratch, CuStream stream, TilecError *error)
{
    FOR_EACH (fill, &scratch->fills) {
        CuResult result = queue_fill(&kernel->module->driver, fill, stream);
        if (result)
            return refuse_scratch(kernel, result, scratch->bytes, error);
    }
    return true;
}

/* Moves the call's scratch tensors to `address`. Those that start as zeros come first, and share one fill. */
static ScratchBlock place_scratch(Call *call, CuAddress address, Fill fills[LIMIT_SCRATCH])
{
    int count = 0;
    if (call->zeroed_bytes)
        fills[count++] = (Fill){address, call->zeroed_bytes, sizeof(uint32_t), 0};
    for (int i = 0; i < call->variant->scratch.count; i++) {
        TilecTensor *tensor = &call->scratch[i];
        int slot = call->variant->scratch.items[i].fill;
        tensor->address += address;
        if (call->scratch_bytes[i] && slot != NO_SLOT && call->slots[slot])
            fills[count++] =
                (Fill){tensor->address, call->scratch_bytes[i], number_types[tensor->type].bytes, call->slots[slot]};
    }
    call->columns += address;
    return (ScratchBlock){address, call->block_bytes, {fills, count}};
}

static bool send_lists(const Driver *driver, const Call *call, CuStream stream)
{
    CuResult result = call->variant->columns.count ? columns_upload(driver, call, stream) : 0;
    return !result || driver_fail(driver, result, call->error, "%s: cannot send the GPU its lists", call->kernel->name);
}

/* On Blackwell, some drivers make maps of small tensors that fault now and then, unless bit 85 is cleared. Which
 * drivers do is not known for sure, so it is cleared for all. */
static void work_around_small_map(Gpu gpu, const TilecTensor *tensor, CuTensorMap *map)
{
    enum { SMALL_BYTES = 128 * 1024, FIRST_CAPABILITY = 100, LAST_CAPABILITY = 129 };
    Footprint footprint;
    if (gpu.capability >= FIRST_CAPABILITY && gpu.capability <= LAST_CAPABILITY &&
        strided_footprint(tensor, &footprint) && footprint.last - footprint.first + 1 < SMALL_BYTES)
        map->opaque[1] &= ~(UINT64_C(1) << 21);
}

static TilecTensor mapped_tensor(const Call *call, const LaunchArgument *argument)
{
    TilecTensor tensor = *call_tensor(call, argument->source);
    const Restriding *restriding = &argument->restriding;
    if (!restriding->rank)
        return tensor;
    tensor.address += call->slots[restriding->offset] * (uint64_t)number_types[tensor.type].bytes;
    tensor.rank = restriding->rank;
    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = (int64_t)call->slots[restriding->shape[axis]];
        tensor.strides[axis] = (int64_t)call->slots[restriding->strides[axis]];
    }
    return tensor;
}

/* An empty tensor can have no map, and the code never uses it. The stride of an axis that never steps could be
 * anything, while the driver accepts only some. */
static bool encode_map(const Driver *driver, const Call *call, const LaunchArgument *argument, CuTensorMap *map)
{
    const TilecTensor mapped = mapped_tensor(call, argument), *tensor = &mapped;
    const NumberType *type = &number_types[tensor->type];
    if (strided_is_empty(tensor)) {
        *map = (CuTensorMap){0};
        return true;
    }
    uint64_t extents[MAP_RANK] = {0};
    uint64_t strides[MAP_RANK] = {0};
    uint32_t spans[MAP_RANK] = {0};
    for (int i = 0; i < argument->rank; i++) {
        int axis = argument->axis[i];
        extents[i] = (uint64_t)tensor->shape[axis];
        spans[i] = argument->box[i] * argument->step[i];
        if (axis == argument->remainder)
            spans[i] = (uint32_t)((extents[i] - 1) % spans[i] + 1);
        strides[i] = extents[i] > 1 ? (uint64_t)tensor->strides[axis] * (uint64_t)type->bytes : MAP_STRIDE_UNIT;
    }
    CuMapType map_type = type->map_type == TENSOR_MAP_DATA_TYPE_FLOAT32 ? argument->f32_type : type->map_type;
    CuResult result =
        driver->encode_map(map, map_type, (uint32_t)argument->rank, driver_pointer(tensor->address), extents,
                           strides + 1, spans, argument->step, TENSOR_MAP_INTERLEAVE_NONE, argument->swizzle,
                           TENSOR_MAP_L2_PROMOTION_L2_128B, TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (!result) {
        work_around_small_map(call->gpu, tensor, map);
        return true;
    }
    driver_fail(driver, result, call->error, "%s: cannot make a tensor map", call->kernel->name);
    error_append(call->error, "; the %s tensor has shape ", type->name);
    error_append_list(call->error, tensor->shape, tensor->rank);
    error_append(call->error, " and strides ");
    error_append_list(call->error, tensor->strides, tensor->rank);
    return false;
}

typedef struct Arguments {
    CuTensorMap maps[LIMIT_MAPS];
    uint64_t words[LIMIT_ARGUMENTS];
    void *pointers[LIMIT_ARGUMENTS];
} Arguments;

static uint64_t word_for(const Call *call, const LaunchArgument *argument)
{
    if (argument->kind == ARGUMENT_VALUE)
        return call->slots[argument->source];
    if (argument->column != NO_COLUMN)
        return call->columns + column_offset(call, argument->column);
    const TilecTensor *tensor = call_tensor(call, argument->source);
    return argument->kind == ARGUMENT_ADDRESS ? tensor->address : strided_passed_stride(tensor, argument->axis[0]);
}

static bool gather_arguments(const Driver *driver, const Call *call, const Launch *launch, Arguments *arguments)
{
    CuTensorMap *map = arguments->maps;
    for (int i = 0; i < launch->arguments.count; i++) {
        const LaunchArgument *argument = &launch->arguments.items[i];
        if (argument->kind != ARGUMENT_MAP) {
            arguments->words[i] = word_for(call, argument);
            arguments->pointers[i] = &arguments->words[i];
        } else if (encode_map(driver, call, argument, map)) {
            arguments->pointers[i] = map++;
        } else {
            return false;
        }
    }
    return true;
}

static bool submit(const TilecKernel *kernel, RecordedLaunch *recorded, CuStream stream, TilecError *error)
{
    const Driver *driver = &kernel->module->driver;
    recorded->config.stream = stream;
    CuResult result = driver->launch(&recorded->config, recorded->function, recorded->arguments, NULL);
    return !result ||
           driver_fail(driver, result, error, "%s: cannot launch %u blocks of %d warps and %d bytes of shared memory",
                       kernel->name, recorded->config.grid[0], recorded->launch->warps, recorded->launch->shared_bytes);
}

/* Adds the launch to `memo`, which becomes null if that fails. */
static bool start(const Driver *driver, const Call *call, const Launch *launch, EntryPoint entry, CuStream stream,
                  Memo **memo)
{
    int64_t wanted = (int64_t)call->slots[launch->blocks];
    if (wanted <= 0)
        return true;
    if (entry.most_blocks == 0)
        return FAIL(call->error, "%s: this GPU has no room for %d block(s) of %d warps and %d bytes of shared memory",
                    call->kernel->name, launch->cluster, launch->warps, launch->shared_bytes);
    int64_t rows = launch->resident ? 1 : (wanted - 1) / entry.most_blocks + 1;
    if (rows > MOST_ROWS)
        return FAIL(call->error, "%s: a grid needs %lld blocks, and a launch can have %lld", call->kernel->name,
                    (long long)wanted, (long long)MOST_ROWS * entry.most_blocks);
    if (rows > 1)
        wanted = ((wanted - 1) / (rows * launch->cluster) + 1) * launch->cluster;
    unsigned blocks = wanted < entry.most_blocks ? (unsigned)wanted : entry.most_blocks;

    Arguments arguments;
    if (!gather_arguments(driver, call, launch, &arguments))
        return false;
    CuLaunchAttribute attributes[2];
    RecordedLaunch recorded = {NULL, launch, entry.function, launch_configure(launch, blocks, stream, attributes),
                               arguments.pointers};
    recorded.config.grid[1] = (unsigned)rows;
    if (*memo && !memo_add(*memo, &recorded))
        *memo = NULL;
    return submit(call->kernel, &recorded, stream, call->error);
}

/* `memo` may be null. */
static bool launch_prepared(const LoadedModule *loaded, Call *call, CuAddress scratch_address, CuStream stream,
                            Memo *memo, const MemoKey *key)
{
    const Driver *driver = &call->kernel->module->driver;
    memo = memo && call->trips <= MOST_REMEMBERED_TRIPS && memo_admits(memo, key) ? memo : NULL;
    if (memo)
        memo_clear(memo);
    Fill fills[LIMIT_SCRATCH];
    ScratchBlock scratch = place_scratch(call, scratch_address, fills);
    bool queued = fill_scratch(call->kernel, &scratch, stream, call->error) && send_lists(driver, call, stream);
    Cursor cursor = {0};
    for (const Step *step; queued && (step = call_advance(call, &cursor));) {
        const Launch *launch = step->kind == STEP_LAUNCH ? &call->variant->launches.items[step->index] : NULL;
        queued = !launch || start(driver, call, launch, loaded->entries[launch->index], stream, &memo);
    }
    if (queued && memo)
        memo_commit(memo, key, &scratch);
    return queued;
}

static bool launch_remembered(const TilecKernel *kernel, const Memo *memo, CuStream stream, TilecError *error)
{
    bool queued = fill_scratch(kernel, &memo->scratch, stream, error);
    for (RecordedLaunch *each = memo->first; each && queued; each = each->next)
        queued = submit(kernel, each, stream, error);
    return queued;
}

static bool borrow_scratch(const LoadedModule *loaded, const TilecKernel *kernel, size_t bytes, CuStream stream,
                           Borrow *borrow, TilecError *error)
{
    CuResult result = bytes ? workspace_borrow(loaded->workspace, &kernel->module->driver, stream, bytes, borrow) : 0;
    return !result || refuse_scratch(kernel, result, bytes, error);
}

static bool return_scratch(const LoadedModule *loaded, const TilecKernel *kernel, Borrow borrow, CuStream stream,
                           TilecError *error)
{
    const Driver *driver = &kernel->module->driver;
    CuResult result = borrow.address ? workspace_return(loaded->workspace, driver, stream, borrow) : 0;
    return !result || driver_fail(driver, result, error, "%s: cannot release scratch memory", kernel->name);
}

bool tilec_launch(const TilecKernel *kernel, const TilecArgument *arguments, int count, void *stream, TilecError *error)
{
    LoadedModule *loaded = loaded_module_find(kernel->module, error);
    if (!loaded)
        return false;
    MemoKey key;
    Memo *memo = memo_try_lock(loaded->memos, kernel, arguments, count, &key);
    bool remembered = memo && memo_holds(memo, &key);
    Call call;
    Borrow borrow = {0};
    bool queued =
        (remembered || call_prepare(&call, kernel, arguments, count, loaded->gpu, error)) &&
        borrow_scratch(loaded, kernel, remembered ? memo->scratch.bytes : call.block_bytes, stream, &borrow, error);
    if (queued && remembered && borrow.address == memo->scratch.address)
        queued = launch_remembered(kernel, memo, stream, error);
    else if (queued)
        queued = (!remembered || call_prepare(&call, kernel, arguments, count, loaded->gpu, error)) &&
                 launch_prepared(loaded, &call, borrow.address, stream, memo, &key);
    if (memo)
        memo_unlock(memo);
    return return_scratch(loaded, kernel, borrow, stream, queued ? error : NULL) && queued;
}
