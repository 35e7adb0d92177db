/* Repeats a call without running Python.
 *
 * The subclass's `_call` handles every call in full, and gives back a shortcut beside its result: the code that it
 * launched, and where each argument came from. A later call takes that shortcut if it passes three tests:
 *
 * - Its key is the same. That holds the keywords, the knobs' values, and each tensor's type, shape and facts, which
 *   are read through DLPack's C exchange API.
 * - The shortcut's guards and conditions hold. They cover what DLPack cannot say, such as that a tensor is negated
 *   lazily, or that autograd is recording. A key may have several shortcuts that differ in these.
 * - The launcher accepts it. The key holds no scalar, though one may set an extent or an output's shape.
 *
 * Nothing is queued before all three have passed, and any other call goes to `_call`. */
#include "src/python/dispatcher.h"

#include "runtime/launch/hash.h"
#include "runtime/launch/strided.h"
#include "src/python/call_key.h"
#include "src/python/shortcut.h"

#include <structmember.h>

/* The vectorcall protocol spares a call its tuple and dict. The stable ABI has it from Python 3.12 on, with the values
 * that it has had since 3.9. */
#define HAVE_VECTORCALL (1UL << 11)
#define COUNT_OF_VECTORCALL(word) ((Py_ssize_t)((word) & SIZE_MAX / 2))
typedef PyObject *Vectorcall(PyObject *self, PyObject *const *values, size_t count, PyObject *keywords);

/* The positional values come first, and then one for each keyword. */
typedef struct Passed {
    PyObject *const *values;
    Py_ssize_t positional, named;
    PyObject *keywords; /* a tuple, or null */
} Passed;

enum { MAX_KEYS = 4096, MAX_SHORTCUTS_PER_KEY = 8 };

typedef struct Dispatcher {
    PyObject base;
    Vectorcall *vectorcall;
    PyObject *shortcuts; /* for each key a tuple, the newest first */
    PyObject *knobs;     /* the set of their names */
    PyObject *last_key;  /* whose hash is known already; or null */
    ApiFinder finder;
} Dispatcher;

/* A hash will do, as the launcher checks each item's type, shape and facts. */
static bool add_list(Key *key, TilecList list)
{
    uint64_t hash = 0;
    for (const TilecTensor *item = list.items; item < list.items + list.count; item++) {
        uint64_t word =
            (uint64_t)facts_word(tilec_tensor_facts(item)) << 16 | (uint64_t)item->type << 8 | (uint64_t)item->rank;
        hash = hash_add(hash, word);
        for (int axis = 0; axis < item->rank; axis++)
            hash = hash_add(hash, (uint64_t)item->shape[axis]);
    }
    return key_add(key, "(", 1) && key_add(key, &list.count, sizeof list.count) && key_add(key, &hash, sizeof hash);
}

/* Adds an argument to the operands and to the key. False, perhaps after raising, if only `_call` can read it. */
static bool take_argument(Operands *operands, Key *key, PyObject *object)
{
    if (operands->count == MAX_OPERANDS)
        return false;
    TilecArgument *argument = &operands->arguments[operands->count];
    operands->objects[operands->count] = object;
    operands->given = ++operands->count;
    argument->kind = TILEC_ABSENT;
    if (object == Py_None)
        return key_add(key, "-", 1);
    if (PyLong_Check(object) || PyFloat_CheckExact(object))
        return number_from(object, argument) && key_add(key, "#", 1);
    if (PyList_Check(object) || PyTuple_Check(object))
        return operands_read_list(operands, object) && add_list(key, argument->list);
    if (!operands_read_tensor(operands, object, argument))
        return false;
    const TilecTensor *tensor = &argument->tensor;
    uint32_t facts = facts_word(tilec_tensor_facts(tensor));
    return key_add(key, (uint8_t[]){'[', tensor->type, (uint8_t)tensor->rank}, 3) &&
           key_add(key, &facts, sizeof facts) && key_add_axes(key, tensor->shape, tensor->rank);
}

/* A knob chooses the code, so its value goes into the key, and it is no operand. */
static bool take_named(const Dispatcher *self, Operands *operands, Key *key, PyObject *keyword, PyObject *value)
{
    if (!key_add_text(key, keyword))
        return false;
    if (PySet_Contains(self->knobs, keyword) == 0)
        return take_argument(operands, key, value);
    PyObject *spelling = PyObject_Repr(value);
    bool added = spelling && key_add_text(key, spelling);
    Py_XDECREF(spelling);
    return added;
}

static bool take_arguments(const Dispatcher *self, Operands *operands, Key *key, Passed passed)
{
    for (Py_ssize_t i = 0; i < passed.positional; i++)
        if (!take_argument(operands, key, passed.values[i]))
            return false;
    for (Py_ssize_t i = 0; i < passed.named; i++)
        if (!take_named(self, operands, key, PyTuple_GetItem(passed.keywords, i), passed.values[passed.positional + i]))
            return false;
    uintptr_t api = (uintptr_t)operands->api;
    return api && key_add(key, &api, sizeof api) && key_add(key, &operands->device, sizeof operands->device);
}

static PyObject *key_to_python(Dispatcher *self, const Key *key)
{
    char *bytes = NULL;
    Py_ssize_t length = 0;
    if (self->last_key && PyBytes_AsStringAndSize(self->last_key, &bytes, &length) == 0 &&
        (size_t)length == key->length && memcmp(bytes, key->bytes, key->length) == 0)
        return Py_NewRef(self->last_key);
    Py_XDECREF(self->last_key);
    self->last_key = PyBytes_FromStringAndSize(key->bytes, (Py_ssize_t)key->length);
    return Py_XNewRef(self->last_key);
}

/* Other threads may be reading the key's tuple, so it is replaced. */
static void keep_shortcut(Dispatcher *self, PyObject *key, PyObject *shortcut)
{
    if (PyDict_Size(self->shortcuts) >= MAX_KEYS)
        PyDict_Clear(self->shortcuts);
    PyObject *older = Py_XNewRef(PyDict_GetItem(self->shortcuts, key));
    Py_ssize_t count = older ? Py_MIN(PyTuple_Size(older) + 1, MAX_SHORTCUTS_PER_KEY) : 1;
    PyObject *all = PyTuple_New(count);
    for (Py_ssize_t i = 0; all && i < count; i++)
        PyTuple_SetItem(all, i, Py_NewRef(i ? PyTuple_GetItem(older, i - 1) : shortcut));
    if (all)
        PyDict_SetItem(self->shortcuts, key, all);
    Py_XDECREF(all);
    Py_XDECREF(older);
}

static PyObject *named_to_dict(Passed passed)
{
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i < passed.named; i++)
        if (PyDict_SetItem(dict, PyTuple_GetItem(passed.keywords, i), passed.values[passed.positional + i]) < 0)
            Py_CLEAR(dict);
    return dict;
}

/* Keeps the shortcut under `key`, unless that is null. */
static PyObject *call_in_python(Dispatcher *self, Passed passed, PyObject *key)
{
    PyObject *positional = PyTuple_New(passed.positional);
    for (Py_ssize_t i = 0; positional && i < passed.positional; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(passed.values[i]));
    PyObject *named = positional ? named_to_dict(passed) : NULL;
    PyObject *pair = named ? PyObject_CallMethod((PyObject *)self, "_call", "OO", positional, named) : NULL;
    Py_XDECREF(positional);
    Py_XDECREF(named);
    PyObject *result = NULL;
    PyObject *description = NULL;
    if (pair && PyArg_ParseTuple(pair, "OO", &result, &description) && key && description != Py_None) {
        PyObject *shortcut = shortcut_create(description);
        if (shortcut)
            keep_shortcut(self, key, shortcut);
        Py_XDECREF(shortcut);
    }
    result = PyErr_Occurred() ? NULL : Py_XNewRef(result);
    Py_XDECREF(pair);
    return result;
}

static PyObject *dispatch(PyObject *object, PyObject *const *values, size_t count, PyObject *keywords)
{
    Dispatcher *self = (Dispatcher *)object;
    Passed passed = {values, COUNT_OF_VECTORCALL(count), keywords ? PyTuple_Size(keywords) : 0, keywords};
    Operands operands;
    Key bytes;
    operands_start(&operands, &self->finder);
    bytes.length = 0;
    if (!take_arguments(self, &operands, &bytes, passed)) {
        operands_release_lists(&operands);
        return clear_ordinary_error() ? call_in_python(self, passed, NULL) : NULL;
    }

    PyObject *key = key_to_python(self, &bytes);
    PyObject *shortcuts = key ? Py_XNewRef(PyDict_GetItemWithError(self->shortcuts, key)) : NULL;
    PyObject *result = NULL;
    for (Py_ssize_t i = 0; shortcuts && !result && i < PyTuple_Size(shortcuts) && !(i && PyErr_Occurred()); i++)
        result = shortcut_take(PyTuple_GetItem(shortcuts, i), &operands);
    operands_release_lists(&operands);
    if (!result && !PyErr_Occurred())
        result = call_in_python(self, passed, key);
    Py_XDECREF(shortcuts);
    Py_XDECREF(key);
    return result;
}

static PyObject *create(PyTypeObject *type, PyObject *Py_UNUSED(positional), PyObject *Py_UNUSED(named))
{
    Dispatcher *self = (Dispatcher *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->vectorcall = dispatch;
    self->shortcuts = PyDict_New();
    self->knobs = PyFrozenSet_New(NULL);
    PyObject *frameworks = PyImport_ImportModule("tilec._frameworks");
    self->finder.capsule_of = frameworks ? PyObject_GetAttrString(frameworks, "exchange_api") : NULL;
    Py_XDECREF(frameworks);
    if (!self->shortcuts || !self->knobs || !self->finder.capsule_of)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* Shortcuts never refer to their dispatcher, so the collector need not see them. */
static void destroy(PyObject *object)
{
    Dispatcher *self = (Dispatcher *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(self->shortcuts);
    Py_XDECREF(self->knobs);
    Py_XDECREF(self->last_key);
    Py_XDECREF(self->finder.capsule_of);
    api_finder_forget(&self->finder);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

FUNCTION(reset_dispatcher)
{
    Dispatcher *self = NULL;
    PyObject *knobs = NULL;
    if (!PyArg_ParseTuple(args, "OO!", &self, &PyFrozenSet_Type, &knobs))
        return NULL;
    PyDict_Clear(self->shortcuts);
    Py_DECREF(self->knobs);
    self->knobs = Py_NewRef(knobs);
    return Py_NewRef(Py_None);
}

/* Python gives no class that defines `__call__` the flag for vectorcalls, so it takes a subclass that is made here. */
FUNCTION(bypass_call)
{
    PyObject *class = NULL;
    if (!PyArg_ParseTuple(args, "O!", &PyType_Type, &class))
        return NULL;
    PyType_Spec spec = {"tilec._kernel.Kernel", .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | HAVE_VECTORCALL,
                        .slots = (PyType_Slot[]){{0}}};
    PyObject *doc = PyObject_GetAttrString(class, "__doc__");
    PyObject *subclass = doc ? PyType_FromSpecWithBases(&spec, class) : NULL;
    if (subclass && PyObject_SetAttrString(subclass, "__doc__", doc) < 0)
        Py_CLEAR(subclass);
    Py_XDECREF(doc);
    return subclass;
}

int dispatcher_add_to(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"_dispatch", (PyCFunction)(void (*)(void))dispatch, METH_FASTCALL | METH_KEYWORDS, NULL}, {0}};
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Dispatcher, vectorcall), READONLY, NULL}, {0}};
    PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0}};
    PyType_Spec spec = {"tilec._native.Dispatcher", sizeof(Dispatcher), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                        slots};
    PyObject *type = PyType_FromSpec(&spec);
    int status = type ? PyModule_AddObjectRef(module, "Dispatcher", type) : -1;
    Py_XDECREF(type);
    return status;
}
