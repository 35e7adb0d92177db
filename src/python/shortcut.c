#include "src/python/shortcut.h"

#include "src/python/gil.h"
#include "src/python/gpu.h"

UNWRAPPER(kernel)
UNWRAPPER(device)

typedef struct Source {
    int operand;        /* or -1 */
    PyObject *allocate; /* or null */
} Source;

typedef struct Guard {
    PyObject *function;
    int operands[2]; /* the second may be -1 */
} Guard;

typedef struct Condition {
    PyObject *function, *result;
} Condition;

/* Of parameters. */
typedef struct Positions {
    int count;
    int items[MAX_OPERANDS];
} Positions;

enum { MAX_CONDITIONS = 4 };

/* A description, unpacked once. The objects belong to it. */
typedef struct Shortcut {
    PyObject *description;
    const TilecKernel *kernel;
    const TilecParameter *parameters;
    const Device *device;
    int source_count, guard_count, condition_count;
    Source sources[MAX_OPERANDS];
    Guard guards[MAX_OPERANDS];
    Condition conditions[MAX_CONDITIONS];
    Positions outputs, written;
    PyObject *note_writes;
} Shortcut;

static bool unpack_positions(PyObject *tuple, Positions *positions)
{
    positions->count = (int)PyTuple_Size(tuple);
    for (int i = 0; i < positions->count; i++)
        positions->items[i] = (int)PyLong_AsLong(PyTuple_GetItem(tuple, i));
    return !PyErr_Occurred();
}

/* False without an exception if the kernel has too many parameters. */
static bool unpack(Shortcut *self)
{
    PyObject *sources, *outputs, *guards, *conditions, *written;
    if (!PyArg_ParseTuple(self->description, "O&O&OOOOOO", as_kernel, &self->kernel, as_device, &self->device, &sources,
                          &outputs, &guards, &conditions, &written, &self->note_writes))
        return false;
    self->parameters = tilec_kernel_parameters(self->kernel, &self->source_count);
    if (self->source_count > MAX_OPERANDS || PyDict_Size(conditions) > MAX_CONDITIONS)
        return false;
    for (int i = 0; i < self->source_count; i++) {
        PyObject *source = PyTuple_GetItem(sources, i);
        self->sources[i] = PyLong_Check(source) ? (Source){(int)PyLong_AsLong(source), NULL}
                                                : (Source){-1, source == Py_None ? NULL : source};
    }
    for (; self->guard_count < PyTuple_Size(guards); self->guard_count++) {
        Guard *guard = &self->guards[self->guard_count];
        guard->operands[1] = -1;
        if (!PyArg_ParseTuple(PyTuple_GetItem(guards, self->guard_count), "Oi|i", &guard->function, &guard->operands[0],
                              &guard->operands[1]))
            return false;
    }
    Condition condition;
    for (Py_ssize_t at = 0; PyDict_Next(conditions, &at, &condition.function, &condition.result);)
        self->conditions[self->condition_count++] = condition;
    return unpack_positions(outputs, &self->outputs) && unpack_positions(written, &self->written);
}

static void destroy(PyObject *capsule)
{
    Shortcut *self = PyCapsule_GetPointer(capsule, NULL);
    Py_DECREF(self->description);
    PyMem_Free(self);
}

PyObject *shortcut_create(PyObject *description)
{
    Shortcut *self = PyMem_Calloc(1, sizeof *self);
    PyObject *capsule = self ? PyCapsule_New(self, NULL, destroy) : PyErr_NoMemory();
    if (!capsule) {
        PyMem_Free(self);
        return NULL;
    }
    self->description = Py_NewRef(description);
    if (!unpack(self))
        Py_CLEAR(capsule);
    return capsule;
}

/* Whether a call has returned this very object. */
static bool returned(PyObject *result, const PyObject *wanted)
{
    bool same = result == wanted;
    Py_XDECREF(result);
    return same;
}

static bool passes(const Guard *guard, PyObject *const *objects)
{
    if (PyTuple_Check(objects[guard->operands[0]]))
        return returned(PyObject_CallObject(guard->function, objects[guard->operands[0]]), Py_True);
    PyObject *second = guard->operands[1] < 0 ? NULL : objects[guard->operands[1]];
    return returned(PyObject_CallFunctionObjArgs(guard->function, objects[guard->operands[0]], second, NULL), Py_True);
}

static bool still_holds(const Shortcut *self, const Operands *operands)
{
    for (int i = 0; i < self->guard_count; i++)
        if (!passes(&self->guards[i], operands->objects))
            return false;
    for (int i = 0; i < self->condition_count; i++)
        if (!returned(PyObject_CallNoArgs(self->conditions[i].function), self->conditions[i].result))
            return false;
    return true;
}

/* The position of a new operand, or -1. */
static int allocate(Operands *operands, PyObject *function)
{
    PyObject *output = operands->count < MAX_OPERANDS ? PyObject_CallNoArgs(function) : NULL;
    if (!output)
        return -1;
    int at = operands->count++;
    operands->objects[at] = output;
    return operands_read_tensor(operands, output, &operands->arguments[at]) ? at : -1;
}

static bool fold_argument(TilecArgument *argument, int rank)
{
    if (argument->kind != TILEC_LIST)
        return !rank || argument->tensor.rank <= rank || fold_leading_axes(&argument->tensor, rank);
    for (int i = 0; i < argument->list.count; i++) {
        TilecTensor *item = (TilecTensor *)&argument->list.items[i];
        if (rank && (item->rank > rank || (item->rank == 0 && rank == 1)) && !fold_leading_axes(item, rank))
            return false;
    }
    return true;
}

/* Puts the operands in the order of the parameters. */
static bool arrange(const Shortcut *self, Operands *operands, PyObject **objects, TilecArgument *arguments)
{
    for (int i = 0; i < self->source_count; i++) {
        Source source = self->sources[i];
        int at = source.allocate ? allocate(operands, source.allocate) : source.operand;
        if (at >= 0) {
            objects[i] = operands->objects[at];
            arguments[i] = operands->arguments[at];
            if (!fold_argument(&arguments[i], self->parameters[i].rank))
                return false;
        } else if (source.allocate) {
            return false;
        } else {
            arguments[i].kind = TILEC_ABSENT;
        }
    }
    return true;
}

static PyObject *tuple_of(const Positions *positions, PyObject *const *objects)
{
    PyObject *tuple = PyTuple_New(positions->count);
    for (int i = 0; tuple && i < positions->count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(objects[positions->items[i]]));
    return tuple;
}

static bool note_writes(const Shortcut *self, PyObject *const *objects)
{
    if (!self->written.count)
        return true;
    PyObject *written = tuple_of(&self->written, objects);
    bool noted = written && returned(PyObject_CallFunctionObjArgs(self->note_writes, written, NULL), Py_None);
    Py_XDECREF(written);
    return noted;
}

/* The one output, a tuple of several, or None. */
static PyObject *results(const Positions *outputs, PyObject *const *objects)
{
    if (outputs->count > 1)
        return tuple_of(outputs, objects);
    return Py_NewRef(outputs->count ? objects[outputs->items[0]] : Py_None);
}

static PyObject *repeat(const Shortcut *self, Operands *operands)
{
    PyObject *objects[MAX_OPERANDS];
    TilecArgument arguments[MAX_OPERANDS];
    void *stream = NULL;
    if (!still_holds(self, operands) || !arrange(self, operands, objects, arguments) ||
        operands->api->current_work_stream(operands->device.device_type, operands->device.device_id, &stream))
        return NULL;
    TilecError error;
    bool launched = false;
    WITHOUT_GIL(launched = launch_on(self->device, self->kernel, arguments, self->source_count, stream, &error));
    if (launched)
        return note_writes(self, objects) ? results(&self->outputs, objects) : NULL;
    bool is_drivers_fault = tilec_check(self->kernel, arguments, self->source_count, self->device->sm_count, NULL);
    return is_drivers_fault ? launch_error(&error) : NULL;
}

PyObject *shortcut_take(PyObject *shortcut, Operands *operands)
{
    PyObject *result = repeat(PyCapsule_GetPointer(shortcut, NULL), operands);
    while (operands->count > operands->given)
        Py_DECREF(operands->objects[--operands->count]);
    return result;
}
