/* Conversions between Python objects and the C API's structures. */
#include "src/python/conversions.h"

#include "runtime/launch/strided.h"

static PyObject *error_class(const char *kind)
{
    PyObject *module = PyImport_ImportModule("tilec._errors");
    PyObject *class = module ? PyObject_GetAttrString(module, kind) : NULL;
    Py_XDECREF(module);
    return class;
}

/* A message may quote bytes that are not UTF-8, which PyErr_Format and its kin replace. */
PyObject *raise_error(const char *kind, const char *message)
{
    PyObject *class = error_class(kind);
    if (class)
        PyErr_Format(class, "%s", message);
    Py_XDECREF(class);
    return NULL;
}

PyObject *launch_error(const TilecError *error)
{
    return raise_error("LaunchError", error->message);
}

bool clear_ordinary_error(void)
{
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return !PyErr_Occurred();
}

PyObject *call_method(PyObject *object, const char *spelling, PyObject **name)
{
    *name = *name ? *name : PyUnicode_InternFromString(spelling);
    return *name ? PyObject_CallMethodObjArgs(object, *name, NULL) : NULL;
}

static void free_copy(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *wrap_copy(const char *kind, const void *value, size_t bytes, PyCapsule_Destructor destructor)
{
    void *copy = PyMem_Malloc(bytes);
    if (!copy)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(memcpy(copy, value, bytes), kind, destructor ? destructor : free_copy);
    if (!capsule)
        PyMem_Free(copy);
    return capsule;
}

PyObject *finish_report(TilecReport *report, bool succeeded, PyObject *result)
{
    const char *messages = tilec_report_messages(report);
    if (!succeeded) {
        raise_error("CompileError", messages);
    } else if (result && *messages) {
        PyObject *class = error_class("CompileWarning");
        if (!class || PyErr_WarnFormat(class, 1, "%s", messages) < 0)
            Py_CLEAR(result);
        Py_XDECREF(class);
    }
    tilec_report_free(report);
    return result;
}

/* How many items the lists in a tuple have, in its pairs too. */
static size_t list_items(PyObject *object, int depth)
{
    size_t count = PyList_Check(object) ? (size_t)PyList_Size(object) : 0;
    for (Py_ssize_t i = 0; depth && PyTuple_Check(object) && i < PyTuple_Size(object); i++)
        count += list_items(PyTuple_GetItem(object, i), depth - 1);
    return count;
}

/* Zeroed room for the tuple's items, and one more. After that comes a tensor for each item of its lists. */
static void *room_for(PyObject *tuple, size_t item_bytes, int *count)
{
    *count = (int)PyTuple_Size(tuple);
    if (*count < 0)
        return NULL;
    void *items = PyMem_Calloc(((size_t)*count + 1) * item_bytes + list_items(tuple, 2) * sizeof(TilecTensor), 1);
    return items ? items : PyErr_NoMemory();
}

static void *discard(void *items)
{
    PyMem_Free(items);
    return NULL;
}

const char **flags_from(PyObject *tuple)
{
    int count = 0;
    const char **flags = room_for(tuple, sizeof *flags, &count);
    for (int i = 0; flags && i < count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "s", &flags[i]))
            return discard(flags);
    return flags;
}

static bool read_axes(PyObject *tuple, int rank, int64_t *axes)
{
    for (int axis = 0; axis < rank; axis++) {
        PyObject *item = PyTuple_GetItem(tuple, axis);
        axes[axis] = item ? PyLong_AsLongLong(item) : -1;
        if (axes[axis] == -1 && PyErr_Occurred())
            return false;
    }
    return true;
}

static bool read_tensor(PyObject *tuple, TilecTensor *tensor)
{
    unsigned long long address = 0;
    int type = 0;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    if (!PyArg_ParseTuple(tuple, "iO!O!K", &type, &PyTuple_Type, &shape, &PyTuple_Type, &strides, &address))
        return false;
    Py_ssize_t rank = PyTuple_Size(shape);
    if (rank > TILEC_MAX_RANK) {
        char message[80];
        PyOS_snprintf(message, sizeof message, "a tensor has rank %zd, but the limit is %d", rank, TILEC_MAX_RANK);
        return raise_error("LaunchError", message);
    }
    *tensor = (TilecTensor){.address = address, .type = (TilecType)type, .rank = (int)rank};
    return read_axes(shape, tensor->rank, tensor->shape) && read_axes(strides, tensor->rank, tensor->strides);
}

int as_tensor(PyObject *tuple, void *tensor)
{
    return read_tensor(tuple, tensor);
}

PyObject *tensor_to_python(const TilecTensor *tensor)
{
    return Py_BuildValue("iNNK", (int)tensor->type, axes_to_python(tensor->shape, tensor->rank),
                         axes_to_python(tensor->strides, tensor->rank), (unsigned long long)tensor->address);
}

bool fold_leading_axes(TilecTensor *tensor, int rank)
{
    if (tensor->rank == 0)
        *tensor = (TilecTensor){tensor->address, tensor->type, .rank = 1, .shape = {1}, .strides = {1}};
    int extra = tensor->rank - rank;
    int64_t extent = 1;
    int64_t stride = tensor->strides[extra];
    bool evenly_spaced = true;
    for (int axis = extra; axis >= 0; axis--) {
        int64_t span = 0;
        stride = extent == 1 ? tensor->strides[axis] : stride;
        evenly_spaced &= tensor->shape[axis] == 1 ||
                         (!__builtin_mul_overflow(extent, stride, &span) && span == tensor->strides[axis]);
        if (__builtin_mul_overflow(extent, tensor->shape[axis], &extent))
            return false;
    }
    if (!evenly_spaced && !strided_is_empty(tensor))
        return false;
    for (int axis = 0; axis < rank; axis++) {
        tensor->shape[axis] = axis ? tensor->shape[extra + axis] : extent;
        tensor->strides[axis] = axis ? tensor->strides[extra + axis] : stride;
    }
    tensor->rank = rank;
    return true;
}

bool number_from(PyObject *object, TilecArgument *argument)
{
    if (PyFloat_Check(object)) {
        argument->kind = TILEC_REAL;
        argument->real = PyFloat_AsDouble(object);
        return true;
    }
    int overflow = 0;
    argument->kind = TILEC_INTEGER;
    argument->integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
        *argument = (TilecArgument){TILEC_UNSIGNED, .unsigned_integer = PyLong_AsUnsignedLongLong(object)};
    if (overflow && PyErr_Occurred()) {
        PyErr_Clear();
        raise_error("LaunchError", "an integer argument does not fit in 64 bits");
    }
    return !PyErr_Occurred();
}

/* Of tensors or of integers, which go to `room`. */
static bool read_list(PyObject *list, TilecArgument *argument, TilecTensor **room)
{
    int count = (int)PyList_Size(list);
    TilecTensor *items = *room;
    int64_t *extents = (int64_t *)*room;
    *room += count;
    bool has_tensors = count == 0 || PyTuple_Check(PyList_GetItem(list, 0));
    *argument = has_tensors ? (TilecArgument){TILEC_LIST, .list = {items, count}}
                            : (TilecArgument){TILEC_EXTENTS, .extents = {extents, count}};
    for (int i = 0; i < count && !PyErr_Occurred(); i++) {
        if (has_tensors)
            read_tensor(PyList_GetItem(list, i), &items[i]);
        else
            extents[i] = PyLong_AsLongLong(PyList_GetItem(list, i));
    }
    return !PyErr_Occurred();
}

static bool read_argument(PyObject *object, TilecArgument *argument, TilecTensor **room)
{
    if (object == Py_None)
        return true;
    if (PyList_Check(object))
        return read_list(object, argument, room);
    if (!PyTuple_Check(object))
        return number_from(object, argument);
    argument->kind = TILEC_TENSOR;
    return read_tensor(object, &argument->tensor);
}

TilecKnown *known_from(PyObject *tuple, int *count)
{
    TilecKnown *known = room_for(tuple, sizeof *known, count);
    TilecTensor *room = known ? (TilecTensor *)(known + *count + 1) : NULL;
    for (int i = 0; known && i < *count; i++) {
        PyObject *value = NULL;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sO", &known[i].name, &value) ||
            !read_argument(value, &known[i].argument, &room))
            return discard(known);
    }
    return known;
}

static TilecArgument *arguments_from(PyObject *tuple, int *count)
{
    TilecArgument *arguments = room_for(tuple, sizeof *arguments, count);
    TilecTensor *room = arguments ? (TilecTensor *)(arguments + *count + 1) : NULL;
    for (int i = 0; arguments && i < *count; i++)
        if (!read_argument(PyTuple_GetItem(tuple, i), &arguments[i], &room))
            return discard(arguments);
    return arguments;
}

/* If a later conversion fails, Python calls this again without a tuple. */
int as_arguments(PyObject *tuple, void *pointer)
{
    ArgumentArray *array = pointer;
    if (!tuple)
        PyMem_Free(array->items);
    *array = (ArgumentArray){0};
    if (!tuple || tuple == Py_None)
        return true;
    array->items = arguments_from(tuple, &array->count);
    return array->items ? Py_CLEANUP_SUPPORTED : false;
}

void append_to(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) < 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *axes_to_python(const int64_t *axes, int rank)
{
    PyObject *list = PyList_New(0);
    for (int axis = 0; list && axis < rank; axis++)
        append_to(&list, PyLong_FromLongLong(axes[axis]));
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

const char *role_name(TilecRole role)
{
    static const char *const roles[] = {
        [TILEC_IN] = "in",         [TILEC_OUT] = "out",       [TILEC_INOUT] = "inout",
        [TILEC_SCALAR] = "scalar", [TILEC_EXTENT] = "extent",
    };
    return roles[role];
}

PyObject *parameters_to_python(const TilecParameter *parameters, int count)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count && parameters[i].name; i++)
        append_to(&list, Py_BuildValue("ss", parameters[i].name, role_name(parameters[i].role)));
    return list;
}
