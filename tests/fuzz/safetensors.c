/* Any header of a .safetensors file is refused with a reason, or else gives a tensor that lies within the file. */
#include "src/tensors/safetensors.h"
#include "tests/fuzz/harness.h"

enum { DATA_BYTES = 4096 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena *arena = arena_create();
    Lookup lookup = {"x\xc3\xa9", .or_only = true};
    if (!safetensors_find(arena, (const char *)data, size, DATA_BYTES, &lookup)) {
        const StoredTensor *tensor = &lookup.tensor;
        uint64_t count = 1;
        for (int axis = 0; axis < tensor->rank; axis++)
            count *= (uint64_t)tensor->shape[axis];
        require(count == (uint64_t)tensor->count, "the shape gives the count", "");
        require(count <= DATA_BYTES && lookup.offset <= DATA_BYTES &&
                    lookup.offset + count * (uint64_t)elem_bytes(tensor->elem) <= DATA_BYTES,
                "the elements lie within the file", "");
    }
    arena_destroy(arena);
    return 0;
}
