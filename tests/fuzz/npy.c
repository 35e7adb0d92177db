/* Any .npy file is refused with a reason, or else holds exactly the elements that it claims. */
#include "src/tensors/npy.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena *arena = arena_create();
    StoredTensor npy;
    if (!npy_parse(arena, data, size, &npy)) {
        uint64_t count = 1;
        for (int axis = 0; axis < npy.rank; axis++)
            count *= (uint64_t)npy.shape[axis];
        require(count == (uint64_t)npy.count, "the shape gives the count", "");
        require(npy.data + npy.count * elem_bytes(npy.elem) == data + size, "the elements end with the file", "");
        for (int elem = 0; elem < ELEM_COUNT; elem++) {
            const char *fault = stored_convert(arena, &npy, elem, arena_alloc(arena, count * (size_t)elem_bytes(elem)));
            require(!fault || elem != (int)npy.elem, "a file can be read as its own type", fault);
        }
    }
    arena_destroy(arena);
    return 0;
}
