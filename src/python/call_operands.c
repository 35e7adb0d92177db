#include "src/python/call_operands.h"

static const DLPackExchangeAPI *api_of(ApiFinder *finder, PyObject *class)
{
    for (int i = 0; i < KNOWN_CLASSES; i++)
        if (class == finder->classes[i])
            return finder->apis[i];
    PyObject *capsule = PyObject_CallFunctionObjArgs(finder->capsule_of, class, NULL);
    if (!capsule)
        return NULL;
    const DLPackExchangeAPI *api = dlpack_exchange_api(capsule);
    PyObject *previous = finder->classes[finder->oldest];
    finder->classes[finder->oldest] = Py_NewRef(class);
    finder->apis[finder->oldest] = api;
    finder->oldest = (finder->oldest + 1) % KNOWN_CLASSES;
    Py_XDECREF(previous);
    Py_DECREF(capsule);
    return api;
}

void api_finder_forget(ApiFinder *finder)
{
    for (int i = 0; i < KNOWN_CLASSES; i++)
        Py_CLEAR(finder->classes[i]);
}

/* A tensor of PyTorch's whose storage was freed, as FSDP does to parameters, gives its offset as its address. Most true
 * addresses are too high to be one, so few tensors need be asked. */
static bool has_memory(PyObject *object, const TilecTensor *tensor)
{
    static const uint64_t most_offset = UINT64_C(1) << 40;
    static PyObject *name;
    if (tensor->address == 0 || tensor->address > most_offset)
        return true; /* the launcher refuses 0, unless the tensor is empty */
    PyObject *offset = call_method(object, "storage_offset", &name);
    uint64_t elements = offset ? PyLong_AsUnsignedLongLong(offset) : 0;
    Py_XDECREF(offset);
    return !PyErr_Occurred() && elements * (uint64_t)tilec_type_bytes(tensor->type) != tensor->address;
}

bool operands_read_tensor(Operands *operands, PyObject *object, TilecArgument *argument)
{
    const DLPackExchangeAPI *api = api_of(operands->finder, (PyObject *)Py_TYPE(object));
    DLTensor view;
    if (!api || api->dltensor_from_py_object_no_sync(object, &view))
        return false;
    if (operands->api && (api != operands->api || view.device.device_type != operands->device.device_type ||
                          view.device.device_id != operands->device.device_id))
        return false;
    operands->api = api;
    operands->device = view.device;
    argument->kind = TILEC_TENSOR;
    return dlpack_convert(&view, &argument->tensor) && has_memory(object, &argument->tensor);
}

bool operands_read_list(Operands *operands, PyObject *sequence)
{
    PyObject *tuple = PySequence_Tuple(sequence);
    Py_ssize_t count = tuple ? PyTuple_Size(tuple) : 0;
    TilecTensor *items = tuple && count <= TILEC_MAX_ITEMS ? PyMem_Malloc((size_t)count * sizeof *items) : NULL;
    if (!items) {
        Py_XDECREF(tuple);
        return false;
    }
    operands->items[operands->count - 1] = tuple;
    operands->arguments[operands->count - 1] = (TilecArgument){TILEC_LIST, .list = {items, (int)count}};
    for (Py_ssize_t i = 0; i < count; i++) {
        TilecArgument item;
        if (!operands_read_tensor(operands, PyTuple_GetItem(tuple, i), &item))
            return false;
        items[i] = item.tensor;
    }
    return true;
}

void operands_release_lists(Operands *operands)
{
    for (int i = 0; i < operands->given; i++) {
        if (operands->arguments[i].kind != TILEC_LIST)
            continue;
        PyMem_Free((void *)operands->arguments[i].list.items);
        Py_DECREF(operands->items[i]);
    }
}
