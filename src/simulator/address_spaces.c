/* Turns an address in a state space into bytes, and faults on one that is outside its memory or misaligned. */
#include "machine.h"

#include <inttypes.h>

static Location locate_global(Warp *warp, unsigned lane, uint64_t address, uint64_t size)
{
    Launch *launch = warp->launch;
    if (!allocation_holds(launch->last_allocation, address, size))
        launch->last_allocation = device_allocation_before(launch->device, address);
    const Allocation *allocation = launch->last_allocation;
    if (allocation_holds(allocation, address, size))
        return (Location){SPACE_GLOBAL, NULL, address, allocation->bytes + (address - allocation->address)};
    /* An address just short of an allocation is best described by that one. */
    allocation = device_allocation_before(launch->device, address + (1 << 23));
    if (allocation)
        fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS,
              "access outside an allocation: %" PRIu64 " bytes at offset %" PRId64 " of the %" PRIu64
              " bytes at 0x%" PRIx64,
              size, (int64_t)(address - allocation->address), allocation->size, allocation->address);
    else
        fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS,
              "access outside an allocation: %" PRIu64 " bytes at global address 0x%" PRIx64, size, address);
    return (Location){0};
}

Location locate_in_rank(Warp *warp, unsigned lane, Location location, unsigned rank)
{
    if (!location.bytes)
        return location;
    if (rank >= (unsigned)warp->launch->blocks_per_cluster) {
        fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS, "access to the shared memory of rank %u in a cluster of %d",
              rank, warp->launch->blocks_per_cluster);
        return (Location){0};
    }
    Block *block = &warp->block->cluster->blocks[rank];
    if (!block->live_warps) {
        fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS, "access to the shared memory of rank %u, which has exited",
              rank);
        return (Location){0};
    }
    return (Location){SPACE_SHARED, block, location.offset, block->shared + location.offset};
}

static Location locate_shared(Warp *warp, unsigned lane, bool may_be_remote, uint32_t address, uint64_t size)
{
    uint32_t offset = zero_extend(address, RANK_SHIFT), mapped = address >> RANK_SHIFT, end = warp->launch->shared_end;
    if (offset < RESERVED_SHARED || offset + size > end) {
        fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS,
              "access outside shared memory: %" PRIu64 " bytes at address %" PRId32
              ", but the block has addresses %d..%" PRIu32,
              size, (int32_t)address, RESERVED_SHARED, end);
        return (Location){0};
    }
    Location own = {SPACE_SHARED, warp->block, offset, warp->block->shared + offset};
    uint32_t rank = mapped ^ RANKED >> RANK_SHIFT;
    if (!mapped || rank == (uint32_t)warp->block->rank)
        return own;
    if (may_be_remote)
        return locate_in_rank(warp, lane, own, rank);
    fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS,
          "shared address 0x%" PRIx32 " is not this block's, and the instruction is not .shared::cluster", address);
    return (Location){0};
}

static Location locate_private(Warp *warp, unsigned lane, uint64_t address, uint64_t size)
{
    const Function *kernel = warp->launch->kernel;
    uint64_t window = address >> WINDOW_SHIFT, offset = zero_extend(address, WINDOW_SHIFT);
    if (window == SPACE_LOCAL && offset + size <= kernel->local_bytes)
        return (Location){SPACE_LOCAL, NULL, offset, warp->local + (size_t)lane * kernel->local_bytes + offset};
    if (window == SPACE_PARAM && offset + size <= kernel->parameter_bytes)
        return (Location){SPACE_PARAM, NULL, offset, warp->launch->parameters + offset};
    fault(warp, 1U << lane, ERROR_ILLEGAL_ADDRESS,
          "access outside local memory and the parameters: %" PRIu64 " bytes at 0x%" PRIx64, size, address);
    return (Location){0};
}

Location locate(Warp *warp, unsigned lane, Space space, uint64_t address, uint64_t size, unsigned alignment)
{
    if (space == SPACE_GENERIC) {
        uint64_t window = address >> WINDOW_SHIFT;
        space = window == SPACE_SHARED                           ? SPACE_CLUSTER
                : window == SPACE_LOCAL || window == SPACE_PARAM ? (Space)window
                                                                 : SPACE_GLOBAL;
    }
    Location location = space == SPACE_GLOBAL ? locate_global(warp, lane, address, size)
                        : space == SPACE_LOCAL || space == SPACE_PARAM
                            ? locate_private(warp, lane, address, size)
                            : locate_shared(warp, lane, space == SPACE_CLUSTER, (uint32_t)address, size);
    if (!(location.offset & (alignment - 1)))
        return location;
    fault(warp, 1U << lane, ERROR_MISALIGNED_ADDRESS, "misaligned address: 0x%" PRIx64 " is not a multiple of %u",
          location.offset, alignment);
    return (Location){0};
}
