#include "src/python/shortcut.h"

#include "src/python/callee.h"
#include "src/python/gpu.h"
#include "src/python/operand_tuples.h"

UNWRAPPER(kernel)
UNWRAPPER(device)

typedef struct Guard {
    Callee test;
    Packer tensors;
} Guard;

typedef struct Condition {
    Callee function;
    PyObject *result;
    PyObject *argument; /* or null */
} Condition;

typedef struct Allocation {
    Callee function;
    PyObject *arguments;
} Allocation;

enum { MAX_CONDITIONS = 4, NO_OPERAND = -1 };

/* A description, unpacked once. That owns the objects, but for spare tuples. */
typedef struct Shortcut {
    PyObject *description;
    const TilecKernel *kernel;
    const TilecParameter *parameters;
    const Device *device;
    int guard_count, condition_count, allocation_count;
    Positions sources; /* for each parameter, or NO_OPERAND */
    Positions outputs;
    Packer written;
    Callee note_writes;
    Condition conditions[MAX_CONDITIONS];
    Allocation allocations[MAX_OPERANDS];
    Guard guards[MAX_OPERANDS];
} Shortcut;

static bool unpack_allocations(Shortcut *self, PyObject *allocations)
{
    self->allocation_count = (int)PyTuple_Size(allocations);
    for (int i = 0; i < self->allocation_count; i++) {
        Allocation *each = &self->allocations[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(allocations, i), "O&O", as_callee, &each->function, &each->arguments))
            return false;
    }
    return true;
}

static bool unpack_tests(Shortcut *self, PyObject *guards, PyObject *conditions)
{
    self->guard_count = (int)PyTuple_Size(guards);
    for (int i = 0; i < self->guard_count; i++) {
        Guard *each = &self->guards[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(guards, i), "O&O&", as_callee, &each->test, as_positions,
                              &each->tensors.positions))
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
    PyObject *allocations, *sources, *outputs, *guards, *conditions, *written;
    if (!PyArg_ParseTuple(self->description, "O&O&OOOOOOO&", as_kernel, &self->kernel, as_device, &self->device,
                          &allocations, &sources, &outputs, &guards, &conditions, &written, as_callee,
                          &self->note_writes))
        return false;
    int count = 0;
    self->parameters = tilec_kernel_parameters(self->kernel, &count);
    return PyTuple_Size(sources) <= MAX_OPERANDS && PyTuple_Size(conditions) <= MAX_CONDITIONS &&
           unpack_allocations(self, allocations) && unpack_tests(self, guards, conditions) &&
           as_positions(sources, &self->sources) && as_positions(outputs, &self->outputs) &&
           as_positions(written, &self->written.positions);
}

static void destroy(PyObject *capsule)
{
    Shortcut *self = PyCapsule_GetPointer(capsule, NULL);
    for (int i = 0; i < self->guard_count; i++)
        Py_XDECREF(self->guards[i].tensors.spare);
    Py_XDECREF(self->written.spare);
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

static bool passes(Guard *guard, const Operands *operands)
{
    PyObject *tensors = packer_fill(&guard->tensors, operands);
    bool passed = tensors && returned(callee_apply(&guard->test, tensors), Py_True);
    packer_recycle(&guard->tensors, tensors);
    return passed;
}

static bool still_holds(Shortcut *self, const Operands *operands)
{
    for (int i = 0; i < self->guard_count; i++)
        if (!passes(&self->guards[i], operands))
            return false;
    for (const Condition *each = self->conditions; each < self->conditions + self->condition_count; each++)
        if (!returned(callee_call(&each->function, each->argument), each->result))
            return false;
    return true;
}

static bool allocate_outputs(const Shortcut *self, Operands *operands)
{
    for (const Allocation *each = self->allocations; each < self->allocations + self->allocation_count; each++) {
        PyObject *output = operands->count < MAX_OPERANDS ? callee_apply(&each->function, each->arguments) : NULL;
        if (!output)
            return false;
        operands->objects[operands->count] = output;
        if (!operands_read_tensor(operands, output, &operands->arguments[operands->count++]))
            return false;
    }
    return true;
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
static bool arrange(const Shortcut *self, const Operands *operands, TilecArgument *arguments)
{
    for (int i = 0; i < self->sources.count; i++) {
        if (self->sources.items[i] == NO_OPERAND) {
            arguments[i].kind = TILEC_ABSENT;
            continue;
        }
        arguments[i] = operands->arguments[self->sources.items[i]];
        if (!fold_argument(&arguments[i], self->parameters[i].rank))
            return false;
    }
    return true;
}

static bool note_writes(Shortcut *self, const Operands *operands)
{
    if (!self->written.positions.count)
        return true;
    PyObject *written = packer_fill(&self->written, operands);
    bool noted = written && returned(callee_call(&self->note_writes, written), Py_None);
    packer_recycle(&self->written, written);
    return noted;
}

/* The one output, a tuple of several, or None. */
static PyObject *results(const Positions *outputs, PyObject *const *objects)
{
    if (outputs->count <= 1)
        return Py_NewRef(outputs->count ? objects[outputs->items[0]] : Py_None);
    PyObject *tuple = PyTuple_New(outputs->count);
    for (int i = 0; tuple && i < outputs->count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(objects[outputs->items[i]]));
    return tuple;
}

static PyObject *repeat(Shortcut *self, Operands *operands)
{
    TilecArgument arguments[MAX_OPERANDS];
    void *stream = NULL;
    if (!still_holds(self, operands) || !allocate_outputs(self, operands) || !arrange(self, operands, arguments) ||
        operands->api->current_work_stream(operands->device.device_type, operands->device.device_id, &stream))
        return NULL;
    bool launched = launch_if_accepted(self->device, self->kernel, arguments, self->sources.count, stream);
    return launched && note_writes(self, operands) ? results(&self->outputs, operands->objects) : NULL;
}

PyObject *shortcut_take(PyObject *shortcut, Operands *operands)
{
    PyObject *result = repeat(PyCapsule_GetPointer(shortcut, NULL), operands);
    while (operands->count > operands->given)
        Py_DECREF(operands->objects[--operands->count]);
    return result;
}
