/* tilec._native, the extension under the Python package.
 *
 * The package decides what a call means, and this gives it the C API as plain functions on capsules. The one exception
 * is the Dispatcher, which repeats a call that Python has already decided once. Three rules hold throughout:
 *
 * - A capsule keeps alive whatever its object points into.
 * - Other Python threads run while one compiles, interprets or calls the driver.
 * - A function that fails has raised, and never ends the process.
 *
 * tilec/_native.pyi documents each function. */
#include "src/python/cutile_templates.h"
#include "src/python/device_copies.h"
#include "src/python/dispatcher.h"
#include "src/python/dlpack_tensors.h"
#include "src/python/gil.h"
#include "src/python/gpu.h"

#include "runtime/description/description.h"
#include "runtime/launch/strided.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

UNWRAPPER(program)
UNWRAPPER(instance)
UNWRAPPER(kernel)
UNWRAPPER(device)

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

FUNCTION(load_program)
{
    const char *path = NULL;
    const char *text = NULL;
    Py_ssize_t length = 0;
    if (!PyArg_ParseTuple(args, "y|y#", &path, &text, &length))
        return NULL;
    TilecReport *report = tilec_report_create();
    TilecProgram *program = NULL;
    WITHOUT_GIL(program = tilec_program_load(report, path, text, (size_t)length));
    return finish_report(report, program, program ? PyCapsule_New(program, "program", free_program) : NULL);
}

static PyObject *list_names(PyObject *args, const char *(*name_at)(const TilecProgram *program, int index))
{
    const TilecProgram *program = NULL;
    if (!PyArg_ParseTuple(args, "O&", as_program, &program))
        return NULL;
    PyObject *names = PyList_New(0);
    for (int i = 0; names && name_at(program, i); i++)
        append_to(&names, PyUnicode_DecodeFSDefault(name_at(program, i)));
    return names;
}

FUNCTION(kernel_names)
{
    return list_names(args, tilec_program_kernel);
}

FUNCTION(file_names)
{
    return list_names(args, tilec_program_file);
}

FUNCTION(declarations)
{
    const TilecProgram *program = NULL;
    int kernel = 0;
    if (!PyArg_ParseTuple(args, "O&i", as_program, &program, &kernel))
        return NULL;
    TilecReport *report = tilec_report_create();
    PyObject *list = PyList_New(0);
    for (const TilecDeclaration *each = tilec_program_declarations(report, program, kernel); list && each->name; each++)
        append_to(&list, Py_BuildValue("ssizzzzNN", each->name, each->is_knob ? "knob" : role_name(each->role),
                                       each->rank, each->type, each->first_axis, each->other_axes, each->condition,
                                       PyBool_FromLong(each->negated), PyBool_FromLong(each->is_list)));
    return finish_report(report, true, list);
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
    request.known = request.flags && known != Py_None ? known_from(known, &request.count) : NULL;
    PyObject *result = !PyErr_Occurred() ? serve(&request, PyTuple_GetItem(args, 0)) : NULL;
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

typedef const char *Translator(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                               const TilecArgument *arguments, int count);

static PyObject *translate(PyObject *args, Translator *translator)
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
        COMPILING(text = translator(report, instance, flags, arguments, count));
        bool spoke = *tilec_report_messages(report);
        result = finish_report(report, text, text ? Py_BuildValue("yN", text, PyBool_FromLong(spoke)) : NULL);
    }
    PyMem_Free(flags);
    PyMem_Free(arguments);
    return result;
}

static const char *as_text(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                           const TilecArgument *arguments, int count)
{
    return tilec_explain(report, instance, flags, arguments, count, TILEC_TEXT);
}

static const char *as_page(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                           const TilecArgument *arguments, int count)
{
    return tilec_explain(report, instance, flags, arguments, count, TILEC_HTML);
}

FUNCTION(compile)
{
    return translate(args, tilec_compile);
}

FUNCTION(alternative)
{
    const TilecInstance *instance = NULL;
    PyObject *tuple = NULL;
    int sm_count = 0;
    int count = 0;
    bool parsed = PyArg_ParseTuple(args, "O&Oi", as_instance, &instance, &tuple, &sm_count);
    TilecArgument *arguments = parsed ? arguments_from(tuple, &count) : NULL;
    PyObject *position = arguments ? PyLong_FromLong(tilec_alternative(instance, arguments, count, sm_count)) : NULL;
    PyMem_Free(arguments);
    return position;
}

FUNCTION(estimate)
{
    const TilecInstance *instance = NULL;
    PyObject *flag_tuple = NULL;
    PyObject *argument_tuple = NULL;
    if (!PyArg_ParseTuple(args, "O&OO", as_instance, &instance, &flag_tuple, &argument_tuple))
        return NULL;
    int count = 0;
    const char **flags = flags_from(flag_tuple);
    TilecArgument *arguments = flags ? arguments_from(argument_tuple, &count) : NULL;
    PyObject *result = NULL;
    if (arguments) {
        TilecReport *report = tilec_report_create();
        double microseconds = tilec_estimate(report, instance, flags, arguments, count);
        bool succeeded = tilec_report_status(report) == TILEC_OK;
        result = finish_report(report, succeeded, succeeded ? PyFloat_FromDouble(microseconds) : NULL);
    }
    PyMem_Free(flags);
    PyMem_Free(arguments);
    return result;
}

FUNCTION(explain)
{
    return translate(args, as_text);
}

FUNCTION(report)
{
    return translate(args, as_page);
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

/* What FUNCTION(infer) gives for a list that tilec_infer has counted. */
static PyObject *infer_items(const TilecKernel *kernel, const TilecArgument *arguments, int count, int sm_count,
                             int list)
{
    int length = arguments[list].list.count, parameter_count = 0;
    TilecTensor *items = PyMem_Calloc((size_t)length + 1, sizeof *items);
    if (!items)
        return PyErr_NoMemory();
    TilecError error;
    bool inferred = tilec_infer_items(kernel, arguments, count, sm_count, list, items, &error);
    PyObject *shapes = inferred ? PyList_New(0) : launch_error(&error);
    for (int i = 0; shapes && i < length; i++)
        append_to(&shapes, axes_to_python(items[i].shape, items[i].rank));
    PyMem_Free(items);
    return Py_BuildValue("iiN", list, (int)tilec_kernel_parameters(kernel, &parameter_count)[list].type, shapes);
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
            append_to(&list, Py_BuildValue("iiN", i, (int)tensor->type, axes_to_python(tensor->shape, tensor->rank)));
        else if (arguments[i].kind == TILEC_LIST && PyTuple_GetItem(tuple, i) == Py_None)
            append_to(&list, infer_items(kernel, arguments, count, sm_count, i));
    }
    PyMem_Free(arguments);
    return list;
}

/* For the arguments (kernel, arguments, sm_count). With `error`, a refusal raises. */
static PyObject *check_launch(PyObject *args, TilecError *error)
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
    bool passed = tilec_check(kernel, arguments, count, sm_count, error);
    PyMem_Free(arguments);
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
    PyObject *tuple = NULL;
    int count = 0;
    TilecArgument *arguments = PyArg_ParseTuple(args, "O", &tuple) ? arguments_from(tuple, &count) : NULL;
    PyObject *list = arguments ? PyList_New(0) : NULL;
    for (int i = 0; list && i < count; i++) {
        if (arguments[i].kind == TILEC_TENSOR)
            append_to(&list, PyLong_FromUnsignedLong(facts_word(tilec_tensor_facts(&arguments[i].tensor))));
        else if (arguments[i].kind == TILEC_LIST)
            append_to(&list, PyLong_FromUnsignedLong(facts_word(tilec_list_facts(arguments[i].list))));
    }
    PyMem_Free(arguments);
    return list;
}

/* A signal's handler may run inside any Python code, so what `write` raises is kept, and ends the run. */
static void print_line(void *thread, const char *line)
{
    gil_take(thread);
    PyObject *file = PyErr_Occurred() ? NULL : PySys_GetObject("stdout");
    if (file && file != Py_None)
        Py_XDECREF(PyObject_CallMethod(file, "write", "N", PyUnicode_FromFormat("%s\n", line)));
    PyEval_SaveThread();
}

/* Whether an exception is pending, such as KeyboardInterrupt. */
static bool handle_signals(void *thread)
{
    gil_take(thread);
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyEval_SaveThread();
    return raised;
}

FUNCTION(interpret)
{
    const TilecInstance *instance = NULL;
    PyObject *tuple = NULL;
    int sm_count = 0;
    int count = 0;
    if (!PyArg_ParseTuple(args, "O&Oi", as_instance, &instance, &tuple, &sm_count))
        return NULL;
    TilecArgument *arguments = arguments_from(tuple, &count);
    if (!arguments)
        return NULL;
    TilecReport *report = tilec_report_create();
    bool ran = false;
    WITHOUT_GIL(tilec_report_set_interrupt(report, handle_signals, thread);
                ran = tilec_interpret(report, instance, arguments, count, sm_count, print_line, thread));
    PyMem_Free(arguments);
    if (ran && !PyErr_Occurred())
        return finish_report(report, true, Py_NewRef(Py_None));

    /* A refused call reads as it does on a GPU. */
    static const char label[] = "error: ";
    const char *message = tilec_report_messages(report);
    if (!PyErr_Occurred())
        raise_error("LaunchError", message + (strncmp(message, label, strlen(label)) == 0 ? strlen(label) : 0));
    tilec_report_free(report);
    return NULL;
}

FUNCTION(version)
{
    if (!PyArg_ParseTuple(args, ""))
        return NULL;
    TilecReport *report = tilec_report_create();
    return finish_report(report, true, PyUnicode_FromString(tilec_version(report)));
}

FUNCTION(simulator_path)
{
    if (!PyArg_ParseTuple(args, ""))
        return NULL;
    TilecReport *report = tilec_report_create();
    return finish_report(report, true, PyBytes_FromString(tilec_simulator_path(report)));
}

/* The notes of libtilec.so as it is mapped, among which the linker put a hash of the whole file. */
FUNCTION(build_id)
{
    Dl_info library;
    if (!PyArg_ParseTuple(args, ""))
        return NULL;
    if (!dladdr((void *)tilec_compile, &library))
        return raise_error("Error", "cannot find libtilec.so in this process");
    const char *base = library.dli_fbase;
    const ElfW(Ehdr) *header = library.dli_fbase;
    const ElfW(Phdr) *segments = (const void *)(base + header->e_phoff);
    PyObject *notes = PyList_New(0);
    for (int i = 0; notes && i < header->e_phnum; i++)
        if (segments[i].p_type == PT_NOTE)
            append_to(&notes, PyBytes_FromStringAndSize(base + segments[i].p_vaddr, (Py_ssize_t)segments[i].p_memsz));
    return notes;
}

FUNCTION(types)
{
    PyObject *list = PyArg_ParseTuple(args, "") ? PyList_New(0) : NULL;
    for (int type = 0; list && tilec_type_name((TilecType)type); type++)
        append_to(&list, Py_BuildValue("si", tilec_type_name((TilecType)type), tilec_type_bytes((TilecType)type)));
    return list;
}

/* clang-format off */
#define METHOD(name) {#name, native_##name, METH_VARARGS, NULL}
/* clang-format on */

static PyMethodDef methods[] = {
    METHOD(version),
    METHOD(build_id),
    METHOD(types),
    METHOD(load_program),
    METHOD(kernel_names),
    METHOD(file_names),
    METHOD(declarations),
    METHOD(declared_parameters),
    METHOD(instantiate),
    METHOD(interface),
    METHOD(compile),
    METHOD(estimate),
    METHOD(explain),
    METHOD(report),
    METHOD(interpret),
    METHOD(load_kernel),
    METHOD(parameters),
    METHOD(parameter_types),
    METHOD(description),
    METHOD(infer),
    METHOD(serves),
    METHOD(alternative),
    METHOD(check),
    METHOD(fold),
    METHOD(facts),
    METHOD(read_dlpack),
    METHOD(launch),
    METHOD(time_launch),
    METHOD(wait_for_stream),
    METHOD(open_driver),
    METHOD(open_device),
    METHOD(bandwidth),
    METHOD(device_of),
    METHOD(simulator_path),
    METHOD(upload),
    METHOD(copy_to_host),
    METHOD(reset_dispatcher),
    METHOD(bypass_call),
    METHOD(template_key),
    METHOD(make_template),
    METHOD(launch_from_template),
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, dispatcher_add_to}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilec._native", .m_methods = methods,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
