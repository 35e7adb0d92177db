/* Runs the interpreter, whose prints go to sys.stdout, and which signals can stop. */
#include "src/python/gil.h"

UNWRAPPER(instance)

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
    ArgumentArray arguments;
    int sm_count = 0;
    if (!PyArg_ParseTuple(args, "O&O&i", as_instance, &instance, as_arguments, &arguments, &sm_count))
        return NULL;
    TilecReport *report = tilec_report_create();
    bool ran = false;
    WITHOUT_GIL(tilec_report_set_interrupt(report, handle_signals, thread);
                ran =
                    tilec_interpret(report, instance, arguments.items, arguments.count, sm_count, print_line, thread));
    PyMem_Free(arguments.items);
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
