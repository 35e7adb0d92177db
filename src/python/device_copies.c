/* Copies of whole tensors between the host and a device, for the simulator and the tuner. A copy keeps the tensor's
 * strides and alignment, so it gets the code that the original would. */
#include "src/python/gil.h"
#include "src/python/gpu.h"

#include "runtime/launch/strided.h"

UNWRAPPER(device)

enum { ALLOCATION_ALIGNMENT = 256 };

static char *pointer_to(uint64_t address)
{
    return (char *)(uintptr_t)address;
}

static bool find_footprint(const TilecTensor *tensor, Footprint *footprint)
{
    return strided_footprint(tensor, footprint) || raise_error("LaunchError", "a tensor leaves the address space");
}

/* The capsule's context is its device's capsule. */
static void free_allocation(PyObject *capsule)
{
    PyObject *owner = PyCapsule_GetContext(capsule);
    const Device *device = PyCapsule_GetPointer(owner, "device");
    CuContext previous = NULL;
    if (context_push(device, &previous, NULL)) {
        device_free(device, (uintptr_t)PyCapsule_GetPointer(capsule, "allocation"));
        context_pop(device, previous);
    }
    Py_DECREF(owner);
}

static bool allocate_copy(const Device *device, Footprint host, uint64_t *base, TilecError *error)
{
    size_t offset = host.first % ALLOCATION_ALIGNMENT;
    size_t bytes = host.last - host.first + 1;
    CuContext previous = NULL;
    if (!context_push(device, &previous, error))
        return false;
    bool copied = device_alloc(device, offset + bytes, base, error) &&
                  device_upload(device, *base + offset, pointer_to(host.first), bytes, error);
    if (!copied)
        device_free(device, *base);
    context_pop(device, previous);
    return copied;
}

FUNCTION(upload)
{
    const Device *device = NULL;
    TilecTensor tensor;
    Footprint host;
    if (!PyArg_ParseTuple(args, "O&O&", as_device, &device, as_tensor, &tensor))
        return NULL;
    if (strided_is_empty(&tensor))
        return Py_BuildValue("Oi", Py_None, 0);
    if (!find_footprint(&tensor, &host))
        return NULL;
    uint64_t base = 0;
    TilecError error;
    bool copied = false;
    WITHOUT_GIL(copied = allocate_copy(device, host, &base, &error));
    PyObject *allocation =
        copied ? PyCapsule_New(pointer_to(base), "allocation", free_allocation) : launch_error(&error);
    if (!allocation)
        return NULL;
    PyCapsule_SetContext(allocation, Py_NewRef(PyTuple_GetItem(args, 0)));
    unsigned long long address = base + host.first % ALLOCATION_ALIGNMENT + (tensor.address - host.first);
    return Py_BuildValue("NK", allocation, address);
}

/* Touches the elements alone: what lies between them may be another thread's. */
static void copy_elements(const TilecTensor *to, char *out, const TilecTensor *from, const char *in, int axis)
{
    int64_t bytes = tilec_type_bytes(to->type);
    if (axis == to->rank) {
        memcpy(out, in, (size_t)bytes);
    } else if (axis == to->rank - 1 && to->strides[axis] == 1 && from->strides[axis] == 1) {
        memcpy(out, in, (size_t)(to->shape[axis] * bytes));
    } else {
        for (int64_t i = 0; i < to->shape[axis]; i++)
            copy_elements(to, out + i * to->strides[axis] * bytes, from, in + i * from->strides[axis] * bytes,
                          axis + 1);
    }
}

static bool download(const Device *device, const TilecTensor *to, const TilecTensor *from, Footprint footprint,
                     char *staging, TilecError *error)
{
    CuContext previous = NULL;
    if (!context_push(device, &previous, error))
        return false;
    bool copied = device_wait(device, error) &&
                  device_download(device, staging, footprint.first, footprint.last - footprint.first + 1, error);
    context_pop(device, previous);
    if (copied)
        copy_elements(to, pointer_to(to->address), from, staging + (from->address - footprint.first), 0);
    return copied;
}

FUNCTION(copy_to_host)
{
    PyObject *source = NULL;
    const Device *device = NULL;
    TilecTensor from;
    TilecTensor to;
    Footprint footprint;
    if (!PyArg_ParseTuple(args, "OO&O&", &source, as_tensor, &from, as_tensor, &to))
        return NULL;
    if (strided_is_empty(&from))
        return Py_NewRef(Py_None);
    if (source == Py_None) {
        copy_elements(&to, pointer_to(to.address), &from, pointer_to(from.address), 0);
        return Py_NewRef(Py_None);
    }
    if (!as_device(source, (void *)&device) || !find_footprint(&from, &footprint))
        return NULL;
    char *staging = PyMem_Malloc(footprint.last - footprint.first + 1);
    if (!staging)
        return PyErr_NoMemory();
    TilecError error;
    bool copied = false;
    WITHOUT_GIL(copied = download(device, &to, &from, footprint, staging, &error));
    PyMem_Free(staging);
    return copied ? Py_NewRef(Py_None) : launch_error(&error);
}
