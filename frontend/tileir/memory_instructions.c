/* Loads, stores and atomics, and those of them that go through pointers. */
#include "frontend/tileir/translator.h"

enum { MAX_CONJUNCTS = 32 };

static Value *accessed_operand(Translator *t, const DecodedValue *operand, Type type)
{
    Value *value = tile_of(t, operand, CLASS_ANY);
    if (!type_equal(tile_type(t, operand->type), type))
        invalid(t, "has an operand that is not of the accessed tile's type");
    return value;
}

Access access_values(Translator *t, const DecodedType *element, Shape shape)
{
    const Instruction *instruction = t->instruction;
    const DecodedValue *value = instruction->stored ? instruction->stored : instruction->pad;
    Type type = type_tile(elem_of(t, element), held_shape(shape));
    Access access = {.shape = shape};
    access.mask = instruction->mask ? accessed_operand(t, instruction->mask, type_tile(ELEM_BOOL, type.shape))
                                    : build_bool(&t->b, true);
    access.value = value ? accessed_operand(t, value, type) : build_const(&t->b, type.elem, 0);
    access.expected = instruction->expected ? accessed_operand(t, instruction->expected, type) : NULL;
    return access;
}

static Update update_of(Translator *t, Elem elem)
{
    static const Update updates[] = {
        [MODE_AND] = UPDATE_AND,  [MODE_OR] = UPDATE_OR,     [MODE_XOR] = UPDATE_XOR, [MODE_ADD] = UPDATE_ADD,
        [MODE_ADDF] = UPDATE_ADD, [MODE_MAX] = UPDATE_MAX,   [MODE_MIN] = UPDATE_MIN, [MODE_UMAX] = UPDATE_MAX,
        [MODE_UMIN] = UPDATE_MIN, [MODE_XCHG] = UPDATE_XCHG,
    };
    const Instruction *instruction = t->instruction;
    if (instruction->info->kind != OP_ATOMIC)
        return instruction->info->kind == OP_LOAD ? UPDATE_LOAD : UPDATE_STORE;
    int mode = instruction->words[ATOMIC_MODE];
    Update update = instruction->expected ? UPDATE_CAS : updates[mode];
    if ((update == UPDATE_MAX || update == UPDATE_MIN) && with_sign(elem, mode < MODE_UMAX) != elem)
        unsupported(t, "an atomic %s with the other sign than its array of %s; --signature can give that as %s",
                    attr_info[ATTR_UPDATE].words[update], elem_info[elem].name,
                    elem_info[with_sign(elem, mode < MODE_UMAX)].name);
    return update;
}

/* A block's scope is part of the GPU's. */
static void set_atomic_attributes(Translator *t, Op *op, Elem elem)
{
    Kernel *kernel = t->b.kernel;
    const uint8_t *words = t->instruction->words;
    Update update = update_of(t, elem);
    if (!atomic_works_on(update, elem))
        unsupported(t, "an atomic %s on %s", attr_info[ATTR_UPDATE].words[update], elem_info[elem].name);
    attr_set(kernel, op, ATTR_UPDATE, update);
    if (words[MEMORY_ORDER] > MEMORY_RELAXED)
        attr_set(kernel, op, ATTR_ORDERING, ORDERING_RELAXED + words[MEMORY_ORDER] - MEMORY_RELAXED);
    if (words[MEMORY_SCOPE] == AMONG_SYSTEM)
        attr_set(kernel, op, ATTR_SCOPE, SCOPE_SYSTEM);
}

Value *emit_access(Translator *t, const Array *array, Access access)
{
    Builder *b = &t->b;
    Elem elem = access.source->type.elem;
    OpKind kind = t->instruction->words[MEMORY_ORDER] == MEMORY_WEAK ? t->instruction->info->kind : OP_ATOMIC;
    if (with_sign(elem, true) != access.value->type.elem)
        invalid(t, "takes an array of %s for one of %s", elem_info[elem].name, elem_info[access.value->type.elem].name);
    access.value = build_convert(b, access.value, elem);
    access.expected = access.expected ? build_convert(b, access.expected, elem) : NULL;
    Op *op = build_access(b, kind, array->index ? access_in_list(access, array->index) : access);
    if (kind == OP_ATOMIC)
        set_atomic_attributes(t, op, elem);
    if (kind != OP_LOAD)
        attr_set(b->kernel, tensor_root(access.source), ATTR_ACCESS, ACCESS_INOUT);
    return op->results.count ? build_convert(b, result(op, 0), with_sign(elem, true)) : NULL;
}

/* Gives each subscript its entry in the box. If all are scalars, the first is repeated over the tile. */
static void set_gathers(Builder *b, Access *access)
{
    bool gathers = false;
    for (int axis = 0; axis < access->rank; axis++)
        gathers |= !type_is_scalar(access->index[axis]->type);
    if (!gathers)
        access->index[0] = build_broadcast(b, access->index[0], access->shape);
    for (int axis = 0; axis < access->rank; axis++)
        access->box[axis] = type_is_scalar(access->index[axis]->type) ? BOX_POINT : BOX_GATHER;
}

static Value *emit_in_memory(Translator *t, const Array *array, Value *position, Access access)
{
    access.source = array->tensor;
    access.rank = 1;
    access.index[0] = position;
    set_gathers(&t->b, &access);
    return emit_access(t, array, access);
}

/* A pointer into an unknown array is tried on each that it may be in. It is out of range in all but one, and there a
 * load keeps what the others found. */
Value *emit_flat_access(Translator *t, Pointer pointer, const DecodedType *element, Value *offsets, Access access)
{
    Builder *b = &t->b;
    Value *position = total_offset(t, offsets ? pointer_plus(t, pointer, offsets) : pointer), *found = access.value;
    if (pointer.array) {
        make_flat(t, pointer.array);
        return pointer.array->tensor->type.shape.rank == 1 ? emit_in_memory(t, pointer.array, position, access) : found;
    }
    FOR_EACH (array, &t->arrays) {
        if (!array->escapes || array->tensor->type.shape.rank != 1 ||
            with_sign(array->argument->elem, true) != elem_of(t, element))
            continue;
        Value *within = build_binary(b, OP_SUB, position, array_address(t, array));
        Value *here = emit_in_memory(t, array, within, access);
        if (t->instruction->info->kind == OP_LOAD) {
            access.value = found = here;
        } else if (here) {
            Value *length = build_convert(b, tensor_extent(array->tensor, 0), ELEM_U64);
            found = build_select(b, build_binary(b, OP_LT, build_convert(b, within, ELEM_U64), length), here, found);
        }
    }
    return found;
}

/* The x of an i64 that was made unsigned, or null. */
static Value *as_compared(const Value *value)
{
    bool matches = value->type.elem == ELEM_U64 && defined_by(value, OP_CONVERT);
    return matches && operand(value->def, 0)->type.elem == ELEM_I64 ? operand(value->def, 0) : NULL;
}

/* A gather checks its bounds by comparing each subscript, unsigned, with a scalar. Those scalars go to `extents`, where
 * a negative one bounds nothing. Returns what is left of the mask, or null. */
static Value *take_bounds(Translator *t, const Array *array, const Access *access, Value *mask, Value **extents,
                          int *budget)
{
    Builder *b = &t->b;
    if (defined_by(mask, OP_AND) && --*budget > 0) {
        Value *x = take_bounds(t, array, access, operand(mask->def, 0), extents, budget);
        Value *y = take_bounds(t, array, access, operand(mask->def, 1), extents, budget);
        return x && y ? build_binary(b, OP_AND, x, y) : x ? x : y;
    }
    Value *limit = defined_by(mask, OP_LT) ? as_compared(operand(mask->def, 1)) : NULL;
    for (int axis = 0; limit && type_is_scalar(limit->type) && axis < access->rank; axis++) {
        Value *whole = array->extents[axis];
        if (extents[axis] || as_compared(operand(mask->def, 0)) != access->index[axis])
            continue;
        extents[axis] = is_same_size(limit, whole)
                            ? whole
                            : build_select(b, build_binary(b, OP_LT, limit, build_i64(b, 0)), whole, limit);
        return NULL;
    }
    return mask;
}

/* Fills in the source and the subscripts, if the pointer has them. */
static bool find_place(Translator *t, Pointer pointer, Access *access)
{
    const Array *array = pointer.array;
    Value *origins[MAX_RANK] = {0}, *extents[MAX_RANK] = {0};
    if (!array || array->is_flat || is_whole_list(array) || !pointer.offset ||
        !find_subscripts(array, pointer.offset->step, access->index) ||
        !find_origins(t, array, pointer.offset->earlier, origins))
        return false;
    access->rank = array->argument->rank;
    Value *left = take_bounds(t, array, access, access->mask, extents, &(int){MAX_CONJUNCTS});
    access->mask = left ? left : build_bool(&t->b, true);
    for (int axis = 0; axis < access->rank; axis++) {
        if (origins[axis] && !extents[axis]) { /* unchecked, it may reach outside its slice */
            access->index[axis] = build_binary(&t->b, OP_ADD, access->index[axis], origins[axis]);
            origins[axis] = NULL;
        }
    }
    access->source = build_array_view(t, array, origins, extents);
    set_gathers(&t->b, access);
    return true;
}

void translate_pointer_access(Translator *t, const Instruction *instruction)
{
    const DecodedValue *pointers = instruction->operands.items[0];
    Pointer pointer = pointer_of(t, pointers);
    if (t->failed)
        return;
    const DecodedType *element = pointers->type->inner->inner;
    const Access given = access_values(t, element, tile_type(t, pointers->type).shape);
    Access access = given;
    Value *found = find_place(t, pointer, &access) ? emit_access(t, pointer.array, access)
                                                   : emit_flat_access(t, pointer, element, NULL, given);
    if (given.expected) /* a masked compare-and-swap gives what it expected */
        found = build_select(&t->b, given.mask, found, given.expected);
    if (instruction->info->kind != OP_STORE)
        bind_result(t, found);
}
