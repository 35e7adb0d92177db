/* Reads tensors that other frameworks describe with DLPack. */
#include "src/python/dlpack.h"

enum { CODE_INT = 0, CODE_UINT = 1, CODE_FLOAT = 2, CODE_BFLOAT = 4, CODE_BOOL = 6, CODE_E4M3 = 10, CODE_E5M2 = 12 };
enum { FLAG_READ_ONLY = 1 };

/* What a "dltensor_versioned" capsule holds. The older "dltensor" starts with a bare DlTensor. */
typedef struct DlVersioned {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DlTensor tensor;
} DlVersioned;

static const struct {
    uint8_t code, bits;
} encodings[] = {
    [TILEC_BOOL] = {CODE_BOOL, 8},  [TILEC_I8] = {CODE_INT, 8},       [TILEC_I16] = {CODE_INT, 16},
    [TILEC_I32] = {CODE_INT, 32},   [TILEC_I64] = {CODE_INT, 64},     [TILEC_U8] = {CODE_UINT, 8},
    [TILEC_U16] = {CODE_UINT, 16},  [TILEC_U32] = {CODE_UINT, 32},    [TILEC_U64] = {CODE_UINT, 64},
    [TILEC_F16] = {CODE_FLOAT, 16}, [TILEC_BF16] = {CODE_BFLOAT, 16}, [TILEC_F32] = {CODE_FLOAT, 32},
    [TILEC_F64] = {CODE_FLOAT, 64}, [TILEC_E4M3] = {CODE_E4M3, 8},    [TILEC_E5M2] = {CODE_E5M2, 8},
};

static bool find_type(const DlTensor *tensor, TilecType *type)
{
    for (size_t i = 0; i < sizeof encodings / sizeof *encodings; i++) {
        *type = (TilecType)i;
        if (encodings[i].code == tensor->code && encodings[i].bits == tensor->bits)
            return tensor->lanes == 1;
    }
    return false;
}

/* CuPy divides a negative stride in bytes as if it were unsigned. Going back to bytes restores the sign. */
static int64_t signed_stride(int64_t stride, int bytes)
{
    return stride < INT64_MAX / 8 ? stride : (int64_t)((uint64_t)stride * (uint64_t)bytes) / bytes;
}

bool dlpack_convert(const DlTensor *from, TilecTensor *to)
{
    if (from->rank < 0 || from->rank > TILEC_MAX_RANK || !find_type(from, &to->type))
        return false;
    to->address = (uintptr_t)from->data + from->byte_offset;
    to->rank = from->rank;
    uint64_t packed = 1;
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        to->shape[axis] = from->shape[axis];
        to->strides[axis] = from->strides ? signed_stride(from->strides[axis], from->bits / 8) : (int64_t)packed;
        packed *= (uint64_t)from->shape[axis];
    }
    return true;
}

const DlExchange *dlpack_exchange(PyObject *object, PyObject *attribute)
{
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), attribute);
    const DlExchange *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (!exchange)
        PyErr_Clear();
    while (exchange && exchange->major != DLPACK_MAJOR)
        exchange = exchange->older;
    return exchange && exchange->view ? exchange : NULL;
}

FUNCTION(read_dlpack)
{
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    const DlVersioned *versioned =
        PyCapsule_IsValid(capsule, "dltensor_versioned") ? PyCapsule_GetPointer(capsule, "dltensor_versioned") : NULL;
    if (versioned && versioned->major != DLPACK_MAJOR)
        return Py_NewRef(Py_None);
    const DlTensor *described = versioned ? &versioned->tensor : PyCapsule_GetPointer(capsule, "dltensor");
    if (!described)
        return NULL;
    TilecTensor tensor;
    if (!dlpack_convert(described, &tensor))
        return Py_NewRef(Py_None);
    return Py_BuildValue("(iNNK)N", (int)tensor.type, axes_to_python(tensor.shape, tensor.rank),
                         axes_to_python(tensor.strides, tensor.rank), (unsigned long long)tensor.address,
                         PyBool_FromLong(versioned && (versioned->flags & FLAG_READ_ONLY)));
}
