/* Kernels as the launcher knows them, and its checks. None of this calls the driver. */
#include "src/python/conversions.h"

#include "runtime/cuda/device.h"
#include "runtime/description/description.h"
#include "runtime/launch/strided.h"

UNWRAPPER(instance)
UNWRAPPER(kernel)
UNWRAPPER(device)

/* The capsule of a module's only kernel. It does not own the module. */
static PyObject *only_kernel(const TilecModule *module)
{
    TilecError error;
    const TilecKernel *kernel = tilec_module_find(module, NULL, &error);
    return kernel ? PyCapsule_New((void *)kernel, "kernel", NULL) : launch_error(&error);
}

FUNCTION(interface)
{
    const TilecInstance *instance = NULL;
    if (!PyArg_ParseTuple(args, "O&", as_instance, &instance))
        return NULL;
    TilecReport *report = tilec_report_create();
    const TilecModule *described = tilec_instance_interface(report, instance);
    return finish_report(report, described, described ? only_kernel(described) : NULL);
}

FUNCTION(load_kernel)
{
    const char *text = NULL;
    Py_ssize_t length = 0;
    const Device *device = NULL;
    if (!PyArg_ParseTuple(args, "y#O&", &text, &length, as_device, &device))
        return NULL;
    TilecError error;
    TilecModule *loaded = tilec_module_load(text, (size_t)length, &error);
    if (loaded) {
        loaded->driver = device->driver;
        loaded->has_driver = true;
    }
    PyObject *kernel = loaded ? only_kernel(loaded) : launch_error(&error);
    if (!kernel)
        tilec_module_free(loaded);
    return kernel;
}

FUNCTION(parameters)
{
    const TilecKernel *kernel = NULL;
    if (!PyArg_ParseTuple(args, "O&", as_kernel, &kernel))
        return NULL;
    int count = 0;
    const TilecParameter *list = tilec_kernel_parameters(kernel, &count);
    return parameters_to_python(list, count);
}

FUNCTION(parameter_types)
{
    const TilecKernel *kernel = NULL;
    if (!PyArg_ParseTuple(args, "O&", as_kernel, &kernel))
        return NULL;
    int count = 0;
    const TilecParameter *parameters = tilec_kernel_parameters(kernel, &count);
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++)
        append_to(&list, PyLong_FromLong(parameters[i].type));
    return list;
}

FUNCTION(description)
{
    const TilecKernel *kernel = NULL;
    return PyArg_ParseTuple(args, "O&", as_kernel, &kernel) ? PyUnicode_FromString(kernel->module->text) : NULL;
}

/* The arguments (kernel, arguments, sm_count). The caller frees the array. */
typedef struct Query {
    const TilecKernel *kernel;
    ArgumentArray arguments;
    int sm_count;
} Query;

static bool parse_query(PyObject *args, Query *query)
{
    return PyArg_ParseTuple(args, "O&O&i", as_kernel, &query->kernel, as_arguments, &query->arguments,
                            &query->sm_count);
}

/* What FUNCTION(infer) gives for a list that tilec_infer has counted. */
static PyObject *infer_items(const Query *query, int list)
{
    ArgumentArray arguments = query->arguments;
    int length = arguments.items[list].list.count, parameter_count = 0;
    TilecTensor *items = PyMem_Calloc((size_t)length + 1, sizeof *items);
    if (!items)
        return PyErr_NoMemory();
    TilecError error;
    bool inferred =
        tilec_infer_items(query->kernel, arguments.items, arguments.count, query->sm_count, list, items, &error);
    PyObject *shapes = inferred ? PyList_New(0) : launch_error(&error);
    for (int i = 0; shapes && i < length; i++)
        append_to(&shapes, axes_to_python(items[i].shape, items[i].rank));
    PyMem_Free(items);
    return Py_BuildValue("iiN", list, (int)tilec_kernel_parameters(query->kernel, &parameter_count)[list].type, shapes);
}

FUNCTION(infer)
{
    Query query;
    if (!parse_query(args, &query))
        return NULL;
    TilecArgument *arguments = query.arguments.items;
    TilecError error;
    bool inferred = tilec_infer(query.kernel, arguments, query.arguments.count, query.sm_count, &error);
    PyObject *list = inferred ? PyList_New(0) : launch_error(&error);
    for (int i = 0; list && i < query.arguments.count; i++) {
        const TilecTensor *tensor = &arguments[i].tensor;
        bool was_absent = PyTuple_GetItem(PyTuple_GetItem(args, 1), i) == Py_None;
        if (was_absent && arguments[i].kind == TILEC_TENSOR)
            append_to(&list, Py_BuildValue("iiN", i, (int)tensor->type, axes_to_python(tensor->shape, tensor->rank)));
        else if (was_absent && arguments[i].kind == TILEC_LIST)
            append_to(&list, infer_items(&query, i));
    }
    PyMem_Free(arguments);
    return list;
}

/* With `error`, a refusal raises. */
static PyObject *check_launch(PyObject *args, TilecError *error)
{
    Query query;
    if (!parse_query(args, &query))
        return NULL;
    bool passed = tilec_check(query.kernel, query.arguments.items, query.arguments.count, query.sm_count, error);
    PyMem_Free(query.arguments.items);
    return passed || !error ? PyBool_FromLong(passed) : launch_error(error);
}

FUNCTION(serves)
{
    return check_launch(args, NULL);
}

FUNCTION(check)
{
    TilecError error;
    return check_launch(args, &error);
}

FUNCTION(fold)
{
    TilecTensor tensor;
    int rank = 0;
    if (!PyArg_ParseTuple(args, "O&i", as_tensor, &tensor, &rank))
        return NULL;
    return fold_leading_axes(&tensor, rank) ? tensor_to_python(&tensor) : Py_NewRef(Py_None);
}

FUNCTION(facts)
{
    ArgumentArray arguments;
    if (!PyArg_ParseTuple(args, "O&", as_arguments, &arguments))
        return NULL;
    PyObject *list = PyList_New(0);
    for (const TilecArgument *each = arguments.items; list && each < arguments.items + arguments.count; each++) {
        if (each->kind == TILEC_TENSOR)
            append_to(&list, PyLong_FromUnsignedLong(facts_word(tilec_tensor_facts(&each->tensor))));
        else if (each->kind == TILEC_LIST)
            append_to(&list, PyLong_FromUnsignedLong(facts_word(tilec_list_facts(each->list))));
    }
    PyMem_Free(arguments.items);
    return list;
}
