#include "src/python/dlpack_tensors.h"

/* Every call searches this, so the common types come first. */
static const struct {
    TilecType type;
    uint8_t code, bits;
} encodings[] = {
    {TILEC_BF16, kDLBfloat, 16},       {TILEC_F32, kDLFloat, 32},       {TILEC_F16, kDLFloat, 16},
    {TILEC_F64, kDLFloat, 64},         {TILEC_I32, kDLInt, 32},         {TILEC_I64, kDLInt, 64},
    {TILEC_I16, kDLInt, 16},           {TILEC_I8, kDLInt, 8},           {TILEC_U32, kDLUInt, 32},
    {TILEC_U64, kDLUInt, 64},          {TILEC_U16, kDLUInt, 16},        {TILEC_U8, kDLUInt, 8},
    {TILEC_E4M3, kDLFloat8_e4m3fn, 8}, {TILEC_E5M2, kDLFloat8_e5m2, 8}, {TILEC_E8M0, kDLFloat8_e8m0fnu, 8},
    {TILEC_E2M1, kDLFloat4_e2m1fn, 4}, {TILEC_BOOL, kDLBool, 8},
};

static bool find_type(const DLTensor *tensor, TilecType *type)
{
    for (size_t i = 0; i < sizeof encodings / sizeof *encodings; i++) {
        if (encodings[i].code == tensor->dtype.code && encodings[i].bits == tensor->dtype.bits) {
            *type = encodings[i].type;
            return tensor->dtype.lanes == 1 || (*type == TILEC_E2M1 && tensor->dtype.lanes == 2);
        }
    }
    return false;
}

/* Of a tensor whose shape and strides count half bytes. False unless its last axis is made of whole ones. */
static bool count_in_pairs(TilecTensor *tensor)
{
    int last = tensor->rank - 1;
    bool whole = last >= 0 && tensor->shape[last] % 2 == 0 && tensor->strides[last] == 1;
    for (int axis = 0; whole && axis < last; axis++) {
        whole = tensor->shape[axis] <= 1 || tensor->strides[axis] % 2 == 0;
        tensor->strides[axis] /= 2;
    }
    if (whole)
        tensor->shape[last] /= 2;
    return whole;
}

/* CuPy divides a negative stride in bytes as if it were unsigned. Going back to bytes restores the sign. */
static int64_t signed_stride(int64_t stride, TilecType type)
{
    if (stride < INT64_MAX / 8)
        return stride;
    int bytes = tilec_type_bytes(type);
    return (int64_t)((uint64_t)stride * (uint64_t)bytes) / bytes;
}

bool dlpack_convert(const DLTensor *from, TilecTensor *to)
{
    if (from->ndim < 0 || from->ndim > TILEC_MAX_RANK || !find_type(from, &to->type))
        return false;
    to->address = (uintptr_t)from->data + from->byte_offset;
    to->rank = from->ndim;
    uint64_t packed = 1;
    for (int axis = from->ndim - 1; axis >= 0; axis--) {
        to->shape[axis] = from->shape[axis];
        to->strides[axis] = from->strides ? signed_stride(from->strides[axis], to->type) : (int64_t)packed;
        packed *= (uint64_t)from->shape[axis];
    }
    if (to->type != TILEC_E2M1)
        return true;
    to->type = TILEC_E2M1X2;
    return from->dtype.lanes == 2 || count_in_pairs(to);
}

const DLPackExchangeAPI *dlpack_exchange_api(PyObject *capsule)
{
    const DLPackExchangeAPIHeader *header = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!header)
        PyErr_Clear();
    while (header && header->version.major != DLPACK_MAJOR_VERSION)
        header = header->prev_api;
    const DLPackExchangeAPI *api = (const DLPackExchangeAPI *)header;
    return api && api->dltensor_from_py_object_no_sync ? api : NULL;
}

FUNCTION(read_dlpack)
{
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(args, "O", &capsule))
        return NULL;
    const DLManagedTensorVersioned *versioned =
        PyCapsule_IsValid(capsule, "dltensor_versioned") ? PyCapsule_GetPointer(capsule, "dltensor_versioned") : NULL;
    if (versioned && versioned->version.major != DLPACK_MAJOR_VERSION)
        return Py_NewRef(Py_None);
    const DLTensor *described = versioned ? &versioned->dl_tensor : PyCapsule_GetPointer(capsule, "dltensor");
    if (!described)
        return NULL;
    TilecTensor tensor;
    if ((versioned && versioned->flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) ||
        !dlpack_convert(described, &tensor))
        return Py_NewRef(Py_None);
    return Py_BuildValue("NN", tensor_to_python(&tensor),
                         PyBool_FromLong(versioned && (versioned->flags & DLPACK_FLAG_BITMASK_READ_ONLY)));
}
