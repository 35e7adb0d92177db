/* tilec._native: the C API as plain functions on capsules, with no policy of its own. tilec/_native.pyi documents them.
 * Other Python threads run while one compiles or calls the driver. */
#include "src/python/convert.h"

#include "ir/target.h"
#include "runtime/device.h"

#define WITHOUT_GIL(...)                                                                                               \
    do {                                                                                                               \
        PyThreadState *thread = PyEval_SaveThread();                                                                   \
        __VA_ARGS__;                                                                                                   \
        PyEval_RestoreThread(thread);                                                                                  \
    } while (0)

#define FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args)

/* Converters for "O&". */
#define UNWRAPPER(kind)                                                                                                \
    static int as_##kind(PyObject *capsule, void *pointer)                                                             \
    {                                                                                                                  \
        return (*(void **)pointer = PyCapsule_GetPointer(capsule, #kind)) != NULL;                                     \
    }
UNWRAPPER(program)
UNWRAPPER(instance)
UNWRAPPER(kernel)
UNWRAPPER(driver)
UNWRAPPER(device)

static PyObject *launch_error(const TilecError *error)
{
    return raise_error("LaunchError", error->message);
}

static void free_program(PyObject *capsule)
{
    tilec_program_free(PyCapsule_GetPointer(capsule, "program"));
}

/* An instance's context is its program's capsule, which must outlive it. */
static void free_instance(PyObject *capsule)
{
    tilec_instance_free(PyCapsule_GetPointer(capsule, "instance"));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static void free_memory(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

FUNCTION(load_program)
{
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    TilecReport *report = tilec_report_create();
    TilecProgram *program = NULL;
    WITHOUT_GIL(program = tilec_program_load(report, path, NULL, 0));
    return finish_report(report, program, program ? PyCapsule_New(program, "program", free_program) : NULL);
}

FUNCTION(kernel_names)
{
    const TilecProgram *program = NULL;
    if (!PyArg_ParseTuple(args, "O&", as_program, &program))
        return NULL;
    PyObject *names = PyList_New(0);
    for (int i = 0; names && tilec_program_kernel(program, i); i++)
        append_to(&names, PyUnicode_FromString(tilec_program_kernel(program, i)));
    return names;
}

/* The arguments (program, flags, known). */
typedef struct Request {
    const TilecProgram *program;
    const char **flags;
    TilecKnown *known;
    int count;
} Request;

static PyObject *answer(PyObject *args, PyObject *(*serve)(const Request *request, PyObject *program))
{
    Request request = {0};
    PyObject *flags = NULL;
    PyObject *known = NULL;
    if (!PyArg_ParseTuple(args, "O&OO", as_program, &request.program, &flags, &known))
        return NULL;
    request.flags = flags_from(flags);
    request.known = request.flags ? known_from(known, &request.count) : NULL;
    PyObject *result = request.known ? serve(&request, PyTuple_GetItem(args, 0)) : NULL;
    PyMem_Free(request.flags);
    PyMem_Free(request.known);
    return result;
}

static PyObject *serve_parameters(const Request *r, PyObject *Py_UNUSED(program))
{
    TilecReport *report = tilec_report_create();
    const TilecParameter *list = tilec_program_parameters(report, r->program, r->flags, r->known, r->count);
    return finish_report(report, list, list ? parameters_to_python(list, INT_MAX) : NULL);
}

static PyObject *serve_instance(const Request *r, PyObject *program)
{
    TilecReport *report = tilec_report_create();
    TilecInstance *instance = NULL;
    WITHOUT_GIL(instance = tilec_instantiate(report, r->program, r->flags, r->known, r->count));
    PyObject *capsule = instance ? PyCapsule_New(instance, "instance", free_instance) : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(program));
    return finish_report(report, instance, capsule);
}

FUNCTION(declared_parameters)
{
    return answer(args, serve_parameters);
}

FUNCTION(instantiate)
{
    return answer(args, serve_instance);
}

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

FUNCTION(compile)
{
    const TilecInstance *instance = NULL;
    PyObject *flag_tuple = NULL;
    PyObject *argument_tuple = Py_None;
    if (!PyArg_ParseTuple(args, "O&O|O", as_instance, &instance, &flag_tuple, &argument_tuple))
        return NULL;
    int count = 0;
    const char **flags = flags_from(flag_tuple);
    TilecArgument *arguments = flags && argument_tuple != Py_None ? arguments_from(argument_tuple, &count) : NULL;
    PyObject *result = NULL;
    if (!PyErr_Occurred()) {
        TilecReport *report = tilec_report_create();
        const char *text = NULL;
        WITHOUT_GIL(text = tilec_compile(report, instance, flags, arguments, count));
        result = finish_report(report, text, text ? PyBytes_FromString(text) : NULL);
    }
    PyMem_Free(flags);
    PyMem_Free(arguments);
    return result;
}

FUNCTION(load_kernel)
{
    const char *text = NULL;
    Py_ssize_t length = 0;
    if (!PyArg_ParseTuple(args, "y#", &text, &length))
        return NULL;
    TilecError error;
    TilecModule *loaded = tilec_module_load(text, (size_t)length, &error);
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

FUNCTION(infer)
{
    const TilecKernel *kernel = NULL;
    PyObject *tuple = NULL;
    int sm_count = 0;
    int count = 0;
    if (!PyArg_ParseTuple(args, "O&Oi", as_kernel, &kernel, &tuple, &sm_count))
        return NULL;
    TilecArgument *arguments = arguments_from(tuple, &count);
    if (!arguments)
        return NULL;
    TilecError error;
    PyObject *list = tilec_infer(kernel, arguments, count, sm_count, &error) ? PyList_New(0) : launch_error(&error);
    for (int i = 0; list && i < count; i++) {
        const TilecTensor *tensor = &arguments[i].tensor;
        if (arguments[i].kind == TILEC_TENSOR && PyTuple_GetItem(tuple, i) == Py_None)
            append_to(&list, Py_BuildValue("iiN", i, (int)tensor->type, shape_to_python(tensor)));
    }
    PyMem_Free(arguments);
    return list;
}

FUNCTION(facts)
{
    enum { FACT_BYTES = 4 };
    PyObject *tuple = NULL;
    int count = 0;
    TilecArgument *arguments = PyArg_ParseTuple(args, "O", &tuple) ? arguments_from(tuple, &count) : NULL;
    PyObject *key = arguments ? PyBytes_FromStringAndSize(NULL, (Py_ssize_t)FACT_BYTES * count) : NULL;
    for (int i = 0; key && i < count; i++) {
        TilecFacts f = arguments[i].kind == TILEC_TENSOR ? tilec_tensor_facts(&arguments[i].tensor) : (TilecFacts){0};
        memcpy(PyBytes_AsString(key) + FACT_BYTES * i,
               (char[FACT_BYTES]){(char)f.contiguous, (char)f.aligned, f.whole, f.bounded}, FACT_BYTES);
    }
    PyMem_Free(arguments);
    return key;
}

/* Keeps the thread's context if it is on the device, and otherwise borrows the device's primary one. */
static bool launch_on(const Device *device, const TilecKernel *kernel, const TilecArgument *arguments, int count,
                      CuStream stream, TilecError *error)
{
    const Driver *driver = &device->driver;
    CuContext current = NULL;
    CuDevice handle = 0;
    CuResult result = driver->context_get(&current);
    if (result)
        return driver_fail(driver, result, error, "cannot get the current CUDA context");
    if (current == device->context || (current && !driver->context_device(&handle) && handle == device->handle))
        return tilec_launch(kernel, arguments, count, stream, error);
    bool launched = device_select(device, error) && tilec_launch(kernel, arguments, count, stream, error);
    driver->context_set(current);
    return launched;
}

FUNCTION(launch)
{
    const TilecKernel *kernel = NULL;
    const Device *device = NULL;
    PyObject *tuple = NULL;
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(args, "O&OO&K", as_kernel, &kernel, &tuple, as_device, &device, &stream))
        return NULL;
    int count = 0;
    TilecArgument *arguments = arguments_from(tuple, &count);
    if (!arguments)
        return NULL;
    TilecError error;
    bool launched = false;
    WITHOUT_GIL(launched = launch_on(device, kernel, arguments, count, driver_pointer(stream), &error));
    PyMem_Free(arguments);
    return launched ? Py_NewRef(Py_None) : launch_error(&error);
}

FUNCTION(wait_for_stream)
{
    const Device *device = NULL;
    unsigned long long stream = 0;
    if (!PyArg_ParseTuple(args, "O&K", as_device, &device, &stream))
        return NULL;
    const Driver *driver = &device->driver;
    CuContext current = NULL;
    CuResult result = driver->context_get(&current);
    if (!result)
        result = driver->context_set(device->context);
    if (!result) {
        WITHOUT_GIL(result = driver->stream_wait(driver_pointer(stream)));
        driver->context_set(current);
    }
    if (!result)
        return Py_NewRef(Py_None);
    TilecError error;
    driver_fail(driver, result, &error, "cannot wait for stream 0x%llx", stream);
    return launch_error(&error);
}

/* A capsule that owns a copy of `value`. */
static PyObject *wrap_copy(const char *kind, const void *value, size_t bytes)
{
    void *copy = PyMem_Malloc(bytes);
    return copy ? PyCapsule_New(memcpy(copy, value, bytes), kind, free_memory) : PyErr_NoMemory();
}

FUNCTION(open_driver)
{
    Driver driver;
    TilecError error;
    if (!PyArg_ParseTuple(args, ""))
        return NULL;
    return driver_open(&driver, &error) ? wrap_copy("driver", &driver, sizeof driver) : launch_error(&error);
}

FUNCTION(open_device)
{
    int ordinal = 0;
    if (!PyArg_ParseTuple(args, "i", &ordinal))
        return NULL;
    Device device;
    TilecError error;
    if (!device_open(&device, ordinal, &error))
        return launch_error(&error);
    const Target *target = target_for_capability(device.capability);
    return Py_BuildValue("Nszi", wrap_copy("device", &device, sizeof device), device.name, target ? target->name : NULL,
                         device.sm_count);
}

FUNCTION(device_of)
{
    const Driver *driver = NULL;
    unsigned long long address = 0;
    if (!PyArg_ParseTuple(args, "O&K", as_driver, &driver, &address))
        return NULL;
    int ordinal = 0;
    CuResult result = driver->pointer_attribute(&ordinal, POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    if (!result)
        return PyLong_FromLong(ordinal);
    TilecError error;
    driver_fail(driver, result, &error, "the address 0x%llx is not on a GPU", address);
    return launch_error(&error);
}

FUNCTION(types)
{
    PyObject *list = PyArg_ParseTuple(args, "") ? PyList_New(0) : NULL;
    for (int type = 0; list && tilec_type_name((TilecType)type); type++)
        append_to(&list, Py_BuildValue("si", tilec_type_name((TilecType)type), tilec_type_bytes((TilecType)type)));
    return list;
}

#define METHOD(name) {#name, name, METH_VARARGS, NULL}

static PyMethodDef methods[] = {
    METHOD(load_program),
    METHOD(kernel_names),
    METHOD(declared_parameters),
    METHOD(instantiate),
    METHOD(interface),
    METHOD(compile),
    METHOD(load_kernel),
    METHOD(parameters),
    METHOD(infer),
    METHOD(facts),
    METHOD(launch),
    METHOD(wait_for_stream),
    METHOD(open_driver),
    METHOD(open_device),
    METHOD(device_of),
    METHOD(types),
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilec._native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
