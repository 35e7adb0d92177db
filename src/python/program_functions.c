/* Programs, what they declare, and instances of their kernels. */
#include "src/python/gil.h"

UNWRAPPER(program)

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
