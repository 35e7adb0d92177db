/* tilec._native, the extension under the Python package.
 *
 * The package decides what a call means, and this gives it the C API as plain functions on capsules. The one exception
 * is the Dispatcher, which repeats a call that Python has already decided once. Three rules hold throughout:
 *
 * - A capsule keeps alive whatever its object points into.
 * - Other Python threads run while one compiles, interprets or calls the driver.
 * - A function that fails has raised, and never ends the process.
 *
 * native_functions.def lists the functions. Those here tell of the build. */
#include "src/python/dispatcher.h"

#include <dlfcn.h>
#include <link.h>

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

static PyMethodDef methods[] = {
#define NATIVE(name) {#name, native_##name, METH_VARARGS, NULL},
#include "src/python/native_functions.def"
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, dispatcher_add_to}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilec._native", .m_methods = methods,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
