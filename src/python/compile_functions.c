/* Compiling an instance, and asking what that would give. */
#include "src/python/gil.h"

UNWRAPPER(instance)

typedef const char *Translator(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                               const TilecArgument *arguments, int count);

static PyObject *translate(PyObject *args, Translator *translator)
{
    const TilecInstance *instance = NULL;
    PyObject *flag_tuple = NULL;
    ArgumentArray arguments = {0};
    if (!PyArg_ParseTuple(args, "O&O|O&", as_instance, &instance, &flag_tuple, as_arguments, &arguments))
        return NULL;
    const char **flags = flags_from(flag_tuple);
    PyObject *result = NULL;
    if (flags) {
        TilecReport *report = tilec_report_create();
        const char *text = NULL;
        COMPILING(text = translator(report, instance, flags, arguments.items, arguments.count));
        bool spoke = *tilec_report_messages(report);
        result = finish_report(report, text, text ? Py_BuildValue("yN", text, PyBool_FromLong(spoke)) : NULL);
    }
    PyMem_Free(flags);
    PyMem_Free(arguments.items);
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

FUNCTION(explain)
{
    return translate(args, as_text);
}

FUNCTION(report)
{
    return translate(args, as_page);
}

FUNCTION(alternative)
{
    const TilecInstance *instance = NULL;
    ArgumentArray arguments;
    int sm_count = 0;
    if (!PyArg_ParseTuple(args, "O&O&i", as_instance, &instance, as_arguments, &arguments, &sm_count))
        return NULL;
    int position = tilec_alternative(instance, arguments.items, arguments.count, sm_count);
    PyMem_Free(arguments.items);
    return PyLong_FromLong(position);
}

FUNCTION(estimate)
{
    const TilecInstance *instance = NULL;
    PyObject *flag_tuple = NULL;
    ArgumentArray arguments;
    if (!PyArg_ParseTuple(args, "O&OO&", as_instance, &instance, &flag_tuple, as_arguments, &arguments))
        return NULL;
    const char **flags = flags_from(flag_tuple);
    PyObject *result = NULL;
    if (flags) {
        TilecReport *report = tilec_report_create();
        double microseconds = tilec_estimate(report, instance, flags, arguments.items, arguments.count);
        bool succeeded = tilec_report_status(report) == TILEC_OK;
        result = finish_report(report, succeeded, succeeded ? PyFloat_FromDouble(microseconds) : NULL);
    }
    PyMem_Free(flags);
    PyMem_Free(arguments.items);
    return result;
}
