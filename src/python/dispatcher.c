/* A call takes the subclass's `_call`, which handles everything and gives back a shortcut beside its result. A later
 * call with the same key takes the shortcut: it reads tensors through DLPack's C exchange API, and launches.
 *
 * The key holds the keywords, and each tensor's type, shape and facts. It holds no number, though one may set an
 * extent or an output's shape: the launcher checks every call in full, and what it refuses goes back to `_call`. */
#include "src/python/dispatcher.h"

#include "src/python/dlpack.h"
#include "src/python/gpu.h"

enum { MOST_ARGUMENTS = 48, KEY_BYTES = 2048, MOST_SHORTCUTS = 4096 };

/* The items of a shortcut, which is a tuple. A parameter's source is its argument's position among all that were
 * given, or a function that allocates it, or None. */
enum { SHORTCUT_KERNEL, SHORTCUT_DEVICE, SHORTCUT_SOURCES, SHORTCUT_OUTPUTS };

typedef struct Dispatcher {
    PyObject base;
    PyObject *shortcuts;
    PyObject *exchange_name;
} Dispatcher;

/* The objects are borrowed from the call, up to `given`, and after that are outputs which this owns. */
typedef struct Operands {
    const DlExchange *exchange; /* of every tensor */
    int32_t device;
    int given, count;
    PyObject *objects[MOST_ARGUMENTS];
    TilecArgument arguments[MOST_ARGUMENTS];
    size_t key_length;
    char key[KEY_BYTES];
} Operands;

static bool extend_key(Operands *operands, const void *bytes, size_t length)
{
    if (length > KEY_BYTES - operands->key_length)
        return false;
    memcpy(operands->key + operands->key_length, bytes, length);
    operands->key_length += length;
    return true;
}

static bool read_tensor(const Dispatcher *self, Operands *operands, PyObject *object, TilecArgument *argument)
{
    const DlExchange *exchange = dlpack_exchange(object, self->exchange_name);
    DlTensor view;
    if (!exchange || exchange->view(object, &view) || view.device_kind != DLPACK_CUDA)
        return false;
    if (operands->exchange && (exchange != operands->exchange || view.device != operands->device))
        return false;
    operands->exchange = exchange;
    operands->device = view.device;
    argument->kind = TILEC_TENSOR;
    return dlpack_convert(&view, &argument->tensor);
}

/* Adds an argument to the operands and to their key. False, perhaps after raising, if only `_call` can read it. */
static bool take_argument(const Dispatcher *self, Operands *operands, PyObject *object)
{
    if (operands->count == MOST_ARGUMENTS)
        return false;
    TilecArgument *argument = &operands->arguments[operands->count];
    operands->objects[operands->count] = object;
    operands->given = ++operands->count;
    if (object == Py_None)
        return extend_key(operands, "-", 1);
    if (PyLong_Check(object) || PyFloat_CheckExact(object))
        return number_from(object, argument) && extend_key(operands, "#", 1);
    if (!read_tensor(self, operands, object, argument))
        return false;
    const TilecTensor *tensor = &argument->tensor;
    uint32_t words[] = {'[', tensor->type << 8 | (uint32_t)tensor->rank, facts_word(tensor)};
    return extend_key(operands, words, sizeof words) &&
           extend_key(operands, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
}

static bool take_arguments(const Dispatcher *self, Operands *operands, PyObject *positional, PyObject *named)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(positional); i < count; i++)
        if (!take_argument(self, operands, PyTuple_GetItem(positional, i)))
            return false;
    PyObject *keyword = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; named && PyDict_Next(named, &at, &keyword, &value);) {
        Py_ssize_t length = 0;
        const char *name = PyUnicode_AsUTF8AndSize(keyword, &length);
        if (!name || !extend_key(operands, "=", 1) || !extend_key(operands, &length, sizeof length) ||
            !extend_key(operands, name, (size_t)length) || !take_argument(self, operands, value))
            return false;
    }
    uint64_t place[] = {(uintptr_t)operands->exchange, (uint64_t)operands->device};
    return operands->exchange && extend_key(operands, place, sizeof place);
}

/* The position of a parameter's operand, which is allocated if need be. Negative if that fails. */
static int resolve(const Dispatcher *self, Operands *operands, PyObject *source)
{
    if (PyLong_Check(source))
        return (int)PyLong_AsLong(source);
    PyObject *output = operands->count < MOST_ARGUMENTS ? PyObject_CallNoArgs(source) : NULL;
    if (!output)
        return -1;
    int at = operands->count++;
    operands->objects[at] = output;
    return read_tensor(self, operands, output, &operands->arguments[at]) ? at : -1;
}

/* The one output, a tuple of several, or None. */
static PyObject *results(PyObject *outputs, PyObject *const *objects)
{
    Py_ssize_t count = PyTuple_Size(outputs);
    if (count < 2)
        return Py_NewRef(count ? objects[PyLong_AsLong(PyTuple_GetItem(outputs, 0))] : Py_None);
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(objects[PyLong_AsLong(PyTuple_GetItem(outputs, i))]));
    return tuple;
}

/* Null without an exception if the shortcut does not serve, and then nothing was queued. */
static PyObject *take_shortcut(const Dispatcher *self, Operands *operands, PyObject *shortcut)
{
    PyObject *sources = PyTuple_GetItem(shortcut, SHORTCUT_SOURCES);
    int count = (int)PyTuple_Size(sources);
    PyObject *objects[MOST_ARGUMENTS];
    TilecArgument arguments[MOST_ARGUMENTS];
    if (count > MOST_ARGUMENTS)
        return NULL;
    for (int i = 0; i < count; i++) {
        PyObject *source = PyTuple_GetItem(sources, i);
        arguments[i].kind = TILEC_ABSENT;
        if (source == Py_None)
            continue;
        int at = resolve(self, operands, source);
        if (at < 0)
            return NULL;
        objects[i] = operands->objects[at];
        arguments[i] = operands->arguments[at];
    }

    const TilecKernel *kernel = PyCapsule_GetPointer(PyTuple_GetItem(shortcut, SHORTCUT_KERNEL), "kernel");
    const Device *device = PyCapsule_GetPointer(PyTuple_GetItem(shortcut, SHORTCUT_DEVICE), "device");
    void *stream = NULL;
    if (operands->exchange->current_stream(DLPACK_CUDA, operands->device, &stream))
        return NULL;
    TilecError error;
    bool launched = false;
    WITHOUT_GIL(launched = launch_on(device, kernel, arguments, count, stream, &error));
    if (launched)
        return results(PyTuple_GetItem(shortcut, SHORTCUT_OUTPUTS), objects);
    return tilec_check(kernel, arguments, count, device->sm_count, NULL) ? launch_error(&error) : NULL;
}

/* Keeps the shortcut under `key`, unless that is null. */
static PyObject *call_in_python(Dispatcher *self, PyObject *positional, PyObject *named, PyObject *key)
{
    PyObject *pair =
        PyObject_CallMethod((PyObject *)self, "_call", "ON", positional, named ? Py_NewRef(named) : PyDict_New());
    PyObject *result = NULL;
    PyObject *shortcut = NULL;
    bool sound = pair && PyArg_ParseTuple(pair, "OO", &result, &shortcut);
    if (sound && key && shortcut != Py_None) {
        if (PyDict_Size(self->shortcuts) >= MOST_SHORTCUTS)
            PyDict_Clear(self->shortcuts);
        sound = PyDict_SetItem(self->shortcuts, key, shortcut) == 0;
    }
    result = sound ? Py_NewRef(result) : NULL;
    Py_XDECREF(pair);
    return result;
}

static PyObject *call(PyObject *object, PyObject *positional, PyObject *named)
{
    Dispatcher *self = (Dispatcher *)object;
    Operands operands; /* large, so only its head is cleared */
    operands.exchange = NULL;
    operands.device = operands.given = operands.count = 0;
    operands.key_length = 0;
    if (!take_arguments(self, &operands, positional, named)) {
        PyErr_Clear();
        return call_in_python(self, positional, named, NULL);
    }

    PyObject *key = PyBytes_FromStringAndSize(operands.key, (Py_ssize_t)operands.key_length);
    PyObject *shortcut = key ? Py_XNewRef(PyDict_GetItemWithError(self->shortcuts, key)) : NULL;
    PyObject *result = shortcut ? take_shortcut(self, &operands, shortcut) : NULL;
    for (int i = operands.given; i < operands.count; i++)
        Py_DECREF(operands.objects[i]);
    if (!result && !PyErr_Occurred())
        result = call_in_python(self, positional, named, key);
    Py_XDECREF(shortcut);
    Py_XDECREF(key);
    return result;
}

static PyObject *create(PyTypeObject *type, PyObject *Py_UNUSED(positional), PyObject *Py_UNUSED(named))
{
    Dispatcher *self = (Dispatcher *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->shortcuts = PyDict_New();
    self->exchange_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    if (!self->shortcuts || !self->exchange_name)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* Shortcuts never refer to their dispatcher, so the collector need not see them. */
static void destroy(PyObject *object)
{
    Dispatcher *self = (Dispatcher *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(self->shortcuts);
    Py_XDECREF(self->exchange_name);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

int dispatcher_add_to(PyObject *module)
{
    PyType_Slot slots[] = {{Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_call, call}, {0}};
    PyType_Spec spec = {"tilec._native.Dispatcher", sizeof(Dispatcher), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                        slots};
    PyObject *type = PyType_FromSpec(&spec);
    int status = type ? PyModule_AddObjectRef(module, "Dispatcher", type) : -1;
    Py_XDECREF(type);
    return status;
}
