#include "src/python/shortcut.h"

#include "src/python/callee.h"
#include "src/python/gpu.h"

UNWRAPPER(kernel)
UNWRAPPER(device)

typedef struct Source {
    int operand; /* or -1 */
    Callee allocate;
    PyObject *allocation; /* the arguments of that, or null if the parameter is not allocated */
} Source;

/* Of parameters, or of operands. */
typedef struct Positions {
    int count;
    uint8_t items[MAX_OPERANDS];
} Positions;

typedef struct Guard {
    Callee test;
    Positions operands; /* tensors, or one list */
} Guard;

typedef struct Condition {
    Callee function;
    PyObject *result;
    PyObject *argument; /* or null */
} Condition;

enum { MAX_CONDITIONS = 4 };

/* A description, unpacked once. The objects belong to it. */
typedef struct Shortcut {
    PyObject *description;
    const TilecKernel *kernel;
    const TilecParameter *parameters;
    const Device *device;
    int source_count, guard_count, condition_count;
    Callee note_writes;
    Positions outputs, written;
    Condition conditions[MAX_CONDITIONS];
    Source sources[MAX_OPERANDS];
    Guard guards[MAX_OPERANDS];
} Shortcut;

/* A converter for "O&". */
static int as_positions(PyObject *tuple, void *pointer)
{
    Positions *positions = pointer;
    positions->count = (int)PyTuple_Size(tuple);
    for (int i = 0; i < positions->count; i++)
        positions->items[i] = (uint8_t)PyLong_AsLong(PyTuple_GetItem(tuple, i));
    return !PyErr_Occurred();
}

static bool unpack_source(PyObject *description, Source *source)
{
    source->operand = PyLong_Check(description) ? (int)PyLong_AsLong(description) : -1;
    return !PyTuple_Check(description) ||
           PyArg_ParseTuple(description, "O&O", as_callee, &source->allocate, &source->allocation);
}

static bool unpack_tests(Shortcut *self, PyObject *guards, PyObject *conditions)
{
    self->guard_count = (int)PyTuple_Size(guards);
    for (int i = 0; i < self->guard_count; i++) {
        Guard *each = &self->guards[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(guards, i), "O&O&", as_callee, &each->test, as_positions,
                              &each->operands))
            return false;
    }
    self->condition_count = (int)PyTuple_Size(conditions);
    for (int i = 0; i < self->condition_count; i++) {
        Condition *each = &self->conditions[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(conditions, i), "O&OO", as_callee, &each->function, &each->result,
                              &each->argument))
            return false;
        each->argument = each->argument == Py_None ? NULL : each->argument;
    }
    return true;
}

/* False without an exception if the kernel has too many parameters. */
static bool unpack(Shortcut *self)
{
    PyObject *sources, *outputs, *guards, *conditions, *written;
    if (!PyArg_ParseTuple(self->description, "O&O&OOOOOO&", as_kernel, &self->kernel, as_device, &self->device,
                          &sources, &outputs, &guards, &conditions, &written, as_callee, &self->note_writes))
        return false;
    self->parameters = tilec_kernel_parameters(self->kernel, &self->source_count);
    while (self->source_count && PyTuple_GetItem(sources, self->source_count - 1) == Py_None)
        self->source_count--; /* extents that the tensors give */
    if (self->source_count > MAX_OPERANDS || PyTuple_Size(conditions) > MAX_CONDITIONS)
        return false;
    for (int i = 0; i < self->source_count; i++)
        if (!unpack_source(PyTuple_GetItem(sources, i), &self->sources[i]))
            return false;
    return unpack_tests(self, guards, conditions) && as_positions(outputs, &self->outputs) &&
           as_positions(written, &self->written);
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

static PyObject *tuple_of(const Positions *positions, PyObject *const *objects)
{
    PyObject *tuple = PyTuple_New(positions->count);
    for (int i = 0; tuple && i < positions->count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(objects[positions->items[i]]));
    return tuple;
}

static bool passes(const Guard *guard, const Operands *operands)
{
    int first = guard->operands.items[0];
    PyObject *tensors = operands->arguments[first].kind == TILEC_LIST ? Py_NewRef(operands->objects[first])
                                                                      : tuple_of(&guard->operands, operands->objects);
    bool passed = tensors && returned(callee_apply(&guard->test, tensors), Py_True);
    Py_XDECREF(tensors);
    return passed;
}

static bool still_holds(const Shortcut *self, const Operands *operands)
{
    for (int i = 0; i < self->guard_count; i++)
        if (!passes(&self->guards[i], operands))
            return false;
    for (const Condition *each = self->conditions; each < self->conditions + self->condition_count; each++)
        if (!returned(callee_call(&each->function, each->argument), each->result))
            return false;
    return true;
}

/* The position of a new operand, or -1. */
static int allocate(Operands *operands, const Source *source)
{
    PyObject *output = operands->count < MAX_OPERANDS ? callee_apply(&source->allocate, source->allocation) : NULL;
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
        const Source *source = &self->sources[i];
        int at = source->allocation ? allocate(operands, source) : source->operand;
        if (at >= 0) {
            objects[i] = operands->objects[at];
            arguments[i] = operands->arguments[at];
            if (!fold_argument(&arguments[i], self->parameters[i].rank))
                return false;
        } else if (source->allocation) {
            return false;
        } else {
            arguments[i].kind = TILEC_ABSENT;
        }
    }
    return true;
}

static bool note_writes(const Shortcut *self, PyObject *const *objects)
{
    if (!self->written.count)
        return true;
    PyObject *written = tuple_of(&self->written, objects);
    bool noted = written && returned(callee_call(&self->note_writes, written), Py_None);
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
    bool launched = launch_if_accepted(self->device, self->kernel, arguments, self->source_count, stream);
    return launched && note_writes(self, objects) ? results(&self->outputs, objects) : NULL;
}

PyObject *shortcut_take(PyObject *shortcut, Operands *operands)
{
    PyObject *result = repeat(PyCapsule_GetPointer(shortcut, NULL), operands);
    while (operands->count > operands->given)
        Py_DECREF(operands->objects[--operands->count]);
    return result;
}
