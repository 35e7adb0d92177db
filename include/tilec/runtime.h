/* Loads a .ptx or .cubin file that tilec wrote, checks arguments against its description, and launches its kernels.
 *
 * Only launching needs the CUDA driver, which is opened on first use. Any number of threads may share a module.
 * A function that fails returns false or null, and says why in `error` unless that is null. */
#ifndef TILEC_RUNTIME_H
#define TILEC_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct TilecError {
    char message[2048];
} TilecError;

typedef enum TilecType {
    TILEC_BOOL,
    TILEC_I8,
    TILEC_I16,
    TILEC_I32,
    TILEC_I64,
    TILEC_U8,
    TILEC_U16,
    TILEC_U32,
    TILEC_U64,
    TILEC_F16,
    TILEC_BF16,
    TILEC_F32,
    TILEC_F64,
    TILEC_E4M3,
    TILEC_E5M2,
    TILEC_E8M0,
    TILEC_E2M1,
    TILEC_E2M1X2, /* of a tensor: two e2m1 along its last axis, the first in the low half. Shapes and strides count
                     pairs */
} TilecType;

/* The type's name in the language, and its size in memory. Null and 0 for a number that is no type. */
const char *tilec_type_name(TilecType type);
int tilec_type_bytes(TilecType type);

/* Modules and kernels */

typedef struct TilecModule TilecModule;
typedef struct TilecKernel TilecKernel; /* lives as long as its module */

/* Reads the description in the contents of a .ptx or .cubin file, and keeps a copy of them. */
TilecModule *tilec_module_load(const char *text, size_t length, TilecError *error);

/* Gives the module in `slot`, which starts as null, loading it first if need be. Threads may share the slot. */
TilecModule *tilec_module_once(TilecModule **slot, const char *text, size_t length, TilecError *error);

/* Loads the code into the current context now, which the first launch there would otherwise do. */
bool tilec_module_prepare(TilecModule *module, TilecError *error);

/* Unloads the module from each context that it ran in. Those must still exist, and its work must have finished. */
void tilec_module_free(TilecModule *module);

/* "sm_90a", or "portable" for a description without code. */
const char *tilec_module_target(const TilecModule *module);

/* The kernels in order, and then null. */
const TilecKernel *tilec_module_kernel(const TilecModule *module, int index);

/* The kernel of this name. A null name asks for the module's only kernel. */
const TilecKernel *tilec_module_find(const TilecModule *module, const char *name, TilecError *error);

typedef enum TilecRole { TILEC_IN, TILEC_OUT, TILEC_INOUT, TILEC_SCALAR, TILEC_EXTENT } TilecRole;

typedef struct TilecParameter {
    const char *name;
    TilecRole role;
    TilecType type;
    int rank;     /* of a tensor, or of a list's items; otherwise 0 */
    bool bound;   /* an extent that a tensor's shape gives, so that it needs no argument */
    bool is_list; /* a list of tensors, or an extent that has a value for each item of one */
} TilecParameter;

const char *tilec_kernel_name(const TilecKernel *kernel);

/* The tensors and scalars in source order, followed by the run-time extents. */
const TilecParameter *tilec_kernel_parameters(const TilecKernel *kernel, int *count);

/* Arguments */

enum { TILEC_MAX_RANK = 8 };

typedef struct TilecTensor {
    uint64_t address; /* of the element whose indices are all 0 */
    TilecType type;
    int rank;
    int64_t shape[TILEC_MAX_RANK];
    int64_t strides[TILEC_MAX_RANK]; /* in elements, of any sign */
} TilecTensor;

enum { TILEC_MAX_ITEMS = 65536 };

/* A list of tensors. The array is in the host's memory, and is not needed once the function that takes it returns. */
typedef struct TilecList {
    const TilecTensor *items;
    int count;
} TilecList;

/* The values of an `each` extent, one for each item. */
typedef struct TilecExtents {
    const int64_t *items;
    int count;
} TilecExtents;

typedef enum TilecKind {
    TILEC_ABSENT,
    TILEC_TENSOR,
    TILEC_INTEGER,
    TILEC_UNSIGNED,
    TILEC_REAL,
    TILEC_LIST,
    TILEC_EXTENTS,
} TilecKind;

/* Argument i belongs to parameter i. A number is converted to its parameter's type: an integer must fit, a bool is
 * the integer 0 or 1, and only a float parameter takes a real. An extent that a tensor binds may be absent. */
typedef struct TilecArgument {
    TilecKind kind;
    union {
        TilecTensor tensor;
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
        TilecList list;
        TilecExtents extents;
    };
} TilecArgument;

/* Makes `argument` a tensor. It is row-major if `strides` is null. A stride of 0 repeats an element. */
void tilec_set_tensor(TilecArgument *argument, const void *data, TilecType type, int rank, const int64_t *shape,
                      const int64_t *strides);

/* What the compiler may assume about a tensor. Axes whose extent is at most 1 have no stride that counts. */
typedef struct TilecFacts {
    int contiguous;       /* an axis with stride 1, or -1 */
    int aligned;          /* 4, 8 or 16 bytes that divide the address and the other axes' strides, or 0 */
    bool whole;           /* they also divide the length of the contiguous axis */
    bool bounded;         /* extents are positive and below 2^30, and strides positive and below 2^40 bytes */
    bool unaligned_pitch; /* it is large, and its row pitch is no multiple of 128 bytes; only a hint */
} TilecFacts;

/* The strongest facts that hold, for compiling on demand. */
TilecFacts tilec_tensor_facts(const TilecTensor *tensor);
TilecFacts tilec_list_facts(TilecList list); /* of all its items */

/* Completes the arguments, one for each parameter: an absent extent gets its value, and an absent tensor its type,
 * its shape and row-major strides, with the address left for the caller to set. Everything but addresses is checked.
 * `sm_count` is the value of that name in the kernel's formulas. */
bool tilec_infer(const TilecKernel *kernel, TilecArgument *arguments, int count, int sm_count, TilecError *error);

/* tilec_infer gives an absent list only its count, with null items. After it, this writes that many to `items`, as that
 * would for tensors. */
bool tilec_infer_items(const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count,
                       int parameter, TilecTensor *items, TilecError *error);

/* Makes the checks of a launch, without a GPU. Here and below, `count` may stop short of the extents. */
bool tilec_check(const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count, TilecError *error);

/* Checks the arguments and queues the kernel on `stream`, a CUstream or cudaStream_t of the current context.
 * A thread that has no context is given device 0's primary one. The first launch in a context loads the code;
 * later ones may be captured in a CUDA graph. */
bool tilec_launch(const TilecKernel *kernel, const TilecArgument *arguments, int count, void *stream,
                  TilecError *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
