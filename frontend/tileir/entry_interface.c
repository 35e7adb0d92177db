/* The translated kernel's parameters and its one grid.
 *
 * An array is a tensor, and what the body asks beyond a tensor's extents becomes a scalar parameter: x_stride0, or
 * x_shape0 for a flat array. So do the grid's sizes. Those that turn out to be unused are left out. */
#include "frontend/tileir/translator.h"

#include "ir/support/name_table.h"

#include <string.h>

enum { MAX_GRID_SIZE = (1 << 24) - 1 }; /* on each axis, in Tile IR */

static Value *add_named(Translator *t, OpKind kind, Type type, const char *name, Value *const *operands, int count)
{
    Value *value = build_value(&t->b, kind, type, operands, count);
    attr_set_string(t->b.kernel, value->def, ATTR_NAME, name);
    if (kind != OP_EXTENT)
        PUSH(t->arena, &t->parameters, value->def);
    return value;
}

static Value *add_scalar(Translator *t, Elem elem, const char *name, bool is_optional)
{
    Value *value = add_named(t, OP_SCALAR, type_scalar(elem), name, NULL, 0);
    if (is_optional)
        PUSH(t->arena, &t->optional_parameters, value->def);
    return value;
}

static Value *add_extent(Translator *t, const char *name)
{
    return add_named(t, OP_EXTENT, type_scalar(ELEM_I64), name, NULL, 0);
}

static void add_tensor(Translator *t, Array *array, const char *name, Value *const *extents, int rank)
{
    array->tensor = add_named(t, OP_TENSOR, type_tensor(array->argument->elem, rank), name, extents, rank);
    attr_set(t->b.kernel, array->tensor->def, ATTR_ACCESS, ACCESS_IN);
    if (array->argument->aliased)
        attr_set(t->b.kernel, array->tensor->def, ATTR_ALIASED, true);
}

static const DecodedValue *parameter_at(const Translator *t, int index)
{
    return t->function->body.arguments.items[index];
}

/* An extent or a stride. `index` is that of its parameter, counted from the array's pointer. */
static Value *add_size(Translator *t, const Array *array, int index)
{
    const Argument *argument = array->argument;
    bool is_extent = index <= argument->rank;
    int axis = (index - 1) % argument->rank;
    int64_t known = (is_extent ? argument->shape : argument->strides)[axis];
    if (known != DYNAMIC)
        return build_i64(&t->b, known);
    const char *name = arena_format(t->arena, "%s_%s%d", argument->name, is_extent ? "shape" : "stride", axis);
    if (is_extent && !array->is_flat)
        return add_extent(t, name);
    return add_scalar(t, tile_type(t, parameter_at(t, argument->first + index)->type).elem, name, true);
}

/* An array of rank 0 is no more than a pointer, so it is flat under its own name. */
static void add_array(Translator *t, Array *array)
{
    const Argument *argument = array->argument;
    array->is_flat |= argument->rank == 0;
    if (array->is_flat) {
        const char *name = arena_format(t->arena, "%s%s", argument->name, argument->rank ? "_memory" : "");
        add_tensor(t, array, name, OPERANDS(add_extent(t, arena_format(t->arena, "%s_length", argument->name))));
    }
    for (int axis = 0; axis < argument->rank; axis++)
        array->extents[axis] = add_size(t, array, 1 + axis);
    if (!array->is_flat)
        add_tensor(t, array, argument->name, array->extents, argument->rank);
    for (int axis = 0; axis < argument->rank; axis++)
        array->strides[axis] = add_size(t, array, 1 + argument->rank + axis);
}

/* Each extent that is not a constant may differ from item to item. */
static void add_list(Translator *t, Array *list)
{
    const Argument *argument = list->argument;
    if (argument->rank < 1 || argument->rank >= MAX_RANK) {
        unsupported(t, "a list of arrays of %d axes: they need 1 to %d", argument->rank, MAX_RANK - 1);
        return;
    }
    Value *extents[MAX_RANK] = {add_extent(t, arena_format(t->arena, "%s_length", argument->name))};
    for (int axis = 0; axis < argument->rank; axis++) {
        extents[1 + axis] = list->extents[axis] = add_size(t, list, 1 + axis);
        if (argument->shape[axis] == DYNAMIC)
            attr_set(t->b.kernel, list->extents[axis]->def, ATTR_LIST, true);
    }
    add_tensor(t, list, argument->name, extents, 1 + argument->rank);
    attr_set(t->b.kernel, list->tensor->def, ATTR_LIST, true);
}

/* Has the launcher check that none of the values is above the limit. */
static void require_at_most(Builder *b, Values values, int64_t limit, const char *why)
{
    if (!values.count)
        return;
    Value *largest = values.items[0];
    for (int i = 1; i < values.count; i++)
        largest = build_binary(b, OP_MAX, largest, values.items[i]);
    Value *fits = build_binary(b, OP_LE, largest, build_const(b, largest->type.elem, (uint64_t)limit));
    attr_set_string(b->kernel, build_op(b, OP_ASSERT, OPERANDS(fits)), ATTR_TEXT, why);
}

static void require_narrow_extents(Translator *t)
{
    Values narrow = {0};
    FOR_EACH (array, &t->arrays) {
        for (int axis = 0; axis < array->argument->rank && !is_whole_list(array); axis++) {
            if (defined_by(array->extents[axis], OP_EXTENT) &&
                is_tile_of(parameter_at(t, array->argument->first + 1 + axis)->type, TAG_I32))
                PUSH(t->arena, &narrow, array->extents[axis]);
        }
    }
    require_at_most(&t->b, narrow, INT32_MAX, "this kernel was exported for extents that fit in 32 bits");
}

/* Blocks are numbered with x fastest, as points are along their last axis. */
static void add_grid(Translator *t)
{
    Builder *b = &t->b;
    for (int axis = 0; axis < GRID_AXES; axis++) {
        Value *size = add_scalar(t, ELEM_I32, arena_format(t->arena, "grid_%c", "xyz"[axis]), axis > 0);
        t->grid_sizes[axis] = build_binary(b, OP_MIN, size, build_const(b, ELEM_I32, MAX_GRID_SIZE));
    }
    Value *ranges[3 * GRID_AXES], **range = ranges;
    for (int axis = GRID_AXES - 1; axis >= 0; axis--) {
        *range++ = build_i64(b, 0);
        *range++ = build_convert(b, t->grid_sizes[axis], ELEM_I64);
        *range++ = build_i64(b, 1);
    }
    t->grid = build_op(b, OP_GRID, ranges, LENGTH(ranges));
    attr_set(b->kernel, t->grid, ATTR_DIVISIBLE, true); /* Tile IR sets no limit to a block's tiles */
    for (int axis = 0; axis < GRID_AXES; axis++)
        block_add_argument(b->kernel, t->grid->regions[0], type_scalar(ELEM_I64));
    b->block = t->grid->regions[0];
}

static void bind_array(Translator *t, Array *array)
{
    int first = array->argument->first, rank = array->argument->rank;
    t->bindings[first] = (Binding){.pointer = {.array = array}};
    for (int i = 0; i < parameter_count(array->argument) - 1; i++) {
        const DecodedValue *parameter = parameter_at(t, first + 1 + i);
        Value *size = is_whole_list(array) ? tensor_extent(array->tensor, 0)
                      : i < rank           ? array->extents[i]
                                           : array->strides[i - rank];
        bind_tile(t, parameter, build_convert(&t->b, size, tile_type(t, parameter->type).elem));
    }
}

void open_entry(Translator *t, Arguments arguments)
{
    Array *next = t->arrays.items;
    FOR_EACH (argument, &arguments) {
        if (argument->kind == ARGUMENT_LIST)
            add_list(t, next++);
        else if (argument->kind == ARGUMENT_ARRAY)
            add_array(t, next++);
        else
            bind_tile(t, parameter_at(t, argument->first), add_scalar(t, argument->elem, argument->name, false));
    }
    if (t->failed)
        return;
    require_narrow_extents(t);
    add_grid(t);
    FOR_EACH (array, &t->arrays)
        bind_array(t, array);
}

void translate_grid_query(Translator *t, const Instruction *instruction)
{
    for (int axis = 0; axis < GRID_AXES; axis++) {
        Value *variable = argument(t->grid->regions[0], GRID_AXES - 1 - axis);
        Value *answer = instruction->code == CODE_GET_TILE_BLOCK_ID ? variable : t->grid_sizes[axis];
        bind_tile(t, instruction->results.items[axis], build_convert(&t->b, answer, ELEM_I32));
    }
}

/* Most of what goes is address arithmetic, which subscripts have replaced. */
static void erase_unused(Block *block)
{
    FOR_OPS_REVERSE (op, block) {
        for (int i = 0; i < op_info[op->kind].regions; i++)
            erase_unused(op->regions[i]);
        if (op_is(op, PURE) && op->results.count == 1 && !result(op, 0)->uses)
            op_erase(op);
    }
}

/* Blocks that cannot tell each other apart do the same, which shows only in atomics and printing. So a kernel that asks
 * nothing about y or z, and has neither, needs no such axis. */
static void drop_idle_axes(Translator *t)
{
    Block *body = t->grid->regions[0];
    FOR_NESTED_OPS (op, body) {
        if (op->kind == OP_ATOMIC || op->kind == OP_PRINT)
            return;
    }
    for (int position = GRID_AXES - 2; position >= 0; position--) {
        if (argument(body, position)->uses || !has_one_use(t->grid_sizes[GRID_AXES - 1 - position]))
            continue;
        block_remove_argument(body, position);
        for (int i = 0; i < 3; i++)
            op_remove_operand(t->grid, 3 * position);
    }
}

static void require_grid_limit(Translator *t)
{
    Builder b = builder_before(t->b.kernel, t->grid);
    Values sizes = {0};
    for (int axis = 0; axis < GRID_AXES; axis++) {
        if (t->grid_sizes[axis]->uses)
            PUSH(t->arena, &sizes, operand(t->grid_sizes[axis]->def, 0));
    }
    require_at_most(&b, sizes, MAX_GRID_SIZE, "a grid has fewer than 2^24 blocks on each axis");
}

static void check_names(Translator *t)
{
    NameTable names = {0};
    FOR_OPS (op, t->b.kernel->body) {
        const char *name = attr_string(op, ATTR_NAME);
        const void **earlier = name ? name_entry(t->arena, &names, name, strlen(name)) : NULL;
        if (earlier && *earlier && !t->failed) {
            report_error(t->diagnostics, op->span, "the signature gives '%s' two parameters named '%s'",
                         t->function->name, name);
            t->failed = true;
        }
        if (earlier)
            *earlier = op;
    }
}

void close_entry(Translator *t)
{
    Kernel *kernel = t->b.kernel;
    close_regions(kernel, t->grid);
    erase_unused(kernel->body);
    erase_placeholders(t);
    drop_idle_axes(t);
    erase_unused(kernel->body);
    require_grid_limit(t);

    Op *const *optional = t->optional_parameters.items, *const *end = optional + t->optional_parameters.count;
    int index = 0;
    FOR_EACH (parameter, &t->parameters) {
        bool is_optional = optional < end && *parameter == *optional;
        optional += is_optional;
        if (is_optional && !result(*parameter, 0)->uses)
            op_erase(*parameter);
        else
            attr_set(kernel, *parameter, ATTR_INDEX, index++);
    }
    check_names(t);
}
