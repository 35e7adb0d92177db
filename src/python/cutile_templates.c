/* Repeats the launch of a cuTile kernel without reading its arguments in Python.
 *
 * A template is the arguments of an earlier launch, in which only addresses and run-time numbers are replaced. Its key
 * holds all the rest: the grid, and what a form in tilec/cutile/_call.py does. Only a plain launch has a key. Its
 * arguments are PyTorch's tensors and Python's numbers, and a constant may also be a string or None. */
#include "src/python/call_key.h"
#include "src/python/call_operands.h"
#include "src/python/gpu.h"

enum { MAX_PARAMETERS = 128, ASSUMED_ALIGNMENT = 16 };

typedef struct Template {
    const TilecKernel *kernel;
    const Device *device;
    ArgumentArray arguments;
    int sources[MAX_PARAMETERS]; /* an operand, or -1 */
} Template;

UNWRAPPER(kernel)
UNWRAPPER(device)

/* What Python passes for a launch. */
typedef struct TileLaunch {
    ApiFinder finder;
    PyObject *is_constant, *grid, *arguments; /* tuples */
} TileLaunch;

static char kind_of_number(PyObject *object)
{
    return PyBool_Check(object) ? 'b' : PyLong_CheckExact(object) ? 'i' : PyFloat_CheckExact(object) ? 'f' : '\0';
}

static bool add_constant(Key *key, PyObject *object)
{
    char kind = kind_of_number(object);
    TilecArgument number;
    if (!kind)
        return object == Py_None ? key_add(key, "-", 1) : PyUnicode_CheckExact(object) && key_add_text(key, object);
    return number_from(object, &number) && key_add(key, (char[]){'=', kind, (char)number.kind}, 3) &&
           key_add(key, &number.unsigned_integer, sizeof number.unsigned_integer);
}

static bool is_negated(PyObject *tensor)
{
    static PyObject *name;
    PyObject *answer = call_method(tensor, "is_neg", &name);
    bool negated = answer != Py_False;
    Py_XDECREF(answer);
    return negated;
}

static bool add_tensor(Key *key, const Operands *operands, const TilecTensor *tensor)
{
    uint8_t first = 0; /* with this address */
    while (operands->arguments[first].kind != TILEC_TENSOR ||
           operands->arguments[first].tensor.address != tensor->address)
        first++;
    uint8_t head[] = {'[', tensor->type, (uint8_t)tensor->rank, tensor->address % ASSUMED_ALIGNMENT, first};
    return key_add(key, head, sizeof head) && key_add_axes(key, tensor->shape, tensor->rank) &&
           key_add_axes(key, tensor->strides, tensor->rank);
}

static bool take_operand(Key *key, Operands *operands, PyObject *object)
{
    if (operands->count == MAX_OPERANDS)
        return false;
    TilecArgument *argument = &operands->arguments[operands->count++];
    char kind = kind_of_number(object);
    if (kind)
        return number_from(object, argument) && key_add(key, &kind, 1);
    return operands_read_tensor(operands, object, argument) && !is_negated(object) &&
           add_tensor(key, operands, &argument->tensor);
}

/* The key, or None if the launch is not plain. Python will then find any fault. */
static PyObject *read_launch(TileLaunch *launch, Operands *operands)
{
    Key key;
    key.length = 0;
    operands_start(operands, &launch->finder);
    Py_ssize_t count = PyTuple_Size(launch->arguments);
    bool plain = count == PyTuple_Size(launch->is_constant) && PyTuple_CheckExact(launch->grid);
    for (Py_ssize_t i = 0; plain && i < count; i++) {
        PyObject *object = PyTuple_GetItem(launch->arguments, i);
        plain = PyTuple_GetItem(launch->is_constant, i) == Py_True ? add_constant(&key, object)
                                                                   : take_operand(&key, operands, object);
    }
    plain = plain && operands->api && key_add(&key, &operands->device, sizeof operands->device);
    for (Py_ssize_t i = 0; plain && i < PyTuple_Size(launch->grid); i++)
        plain = add_constant(&key, PyTuple_GetItem(launch->grid, i));
    api_finder_forget(&launch->finder);
    if (plain)
        return PyBytes_FromStringAndSize(key.bytes, (Py_ssize_t)key.length);
    return clear_ordinary_error() ? Py_NewRef(Py_None) : NULL;
}

FUNCTION(template_key)
{
    TileLaunch launch = {0};
    Operands operands;
    if (!PyArg_ParseTuple(args, "OOOO", &launch.finder.capsule_of, &launch.is_constant, &launch.grid,
                          &launch.arguments))
        return NULL;
    return read_launch(&launch, &operands);
}

/* The capsule's context keeps the kernel and the device alive. */
static void free_template(PyObject *capsule)
{
    Template *template = PyCapsule_GetPointer(capsule, NULL);
    Py_XDECREF(PyCapsule_GetContext(capsule));
    PyMem_Free(template->arguments.items);
    PyMem_Free(template);
}

FUNCTION(make_template)
{
    Template template = {0};
    PyObject *sources = NULL;
    if (!PyArg_ParseTuple(args, "O&O&O&O", as_kernel, &template.kernel, as_device, &template.device, as_arguments,
                          &template.arguments, &sources))
        return NULL;
    bool fits = template.arguments.count <= MAX_PARAMETERS;
    for (int i = 0; fits && i < template.arguments.count; i++)
        template.sources[i] = (int)PyLong_AsLong(PyTuple_GetItem(sources, i));
    PyObject *capsule = fits ? wrap_copy(NULL, &template, sizeof template, free_template) : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(args));
    else
        PyMem_Free(template.arguments.items);
    return fits ? capsule : Py_NewRef(Py_None);
}

static bool launch_filled_in(const Template *template, const Operands *operands, void *stream)
{
    TilecArgument arguments[MAX_PARAMETERS];
    for (int i = 0; i < template->arguments.count; i++) {
        const TilecArgument *operand = template->sources[i] < 0 ? NULL : &operands->arguments[template->sources[i]];
        bool is_tensor = operand && operand->kind == TILEC_TENSOR;
        arguments[i] = operand && !is_tensor ? *operand : template->arguments.items[i];
        if (is_tensor)
            arguments[i].tensor.address = operand->tensor.address;
    }
    return launch_if_accepted(template->device, template->kernel, arguments, template->arguments.count, stream);
}

FUNCTION(launch_from_template)
{
    TileLaunch launch = {0};
    Operands operands;
    PyObject *templates = NULL;
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(args, "OKOOOO", &templates, &stream, &launch.finder.capsule_of, &launch.is_constant,
                          &launch.grid, &launch.arguments))
        return NULL;
    PyObject *key = read_launch(&launch, &operands);
    PyObject *capsule = key ? Py_XNewRef(PyDict_GetItemWithError(templates, key)) : NULL;
    bool launched = capsule && launch_filled_in(PyCapsule_GetPointer(capsule, NULL), &operands, driver_pointer(stream));
    Py_XDECREF(capsule);
    Py_XDECREF(key);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(launched);
}
