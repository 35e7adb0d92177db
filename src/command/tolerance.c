/* How far two right runs of a kernel may differ in each output: a forward data-flow analysis of its portable IR.
 *
 * Sums may be reordered and products fused, so the result of any float arithmetic is uncertain by its type's tolerance,
 * and so is all that is computed from it. Rounding an uncertain value to a narrow type may go either way, by a whole
 * unit of that type. Inputs are certain whatever their type, and stay so when they are only moved or converted.
 * Conditions and indices pass nothing on: where one of them differs, no tolerance would help. */
#include "ir/core/access.h"
#include "ir/core/explicit.h"
#include "src/command/run.h"
#include "src/driver/driver.h"

#include <math.h>
#include <string.h>

/* Two units in the last place of the 16-bit floats and one of the 8-bit ones, and room for a long sum in
 * another order in the wide ones. */
static const double of_type[ELEM_COUNT] = {
    [ELEM_F64] = 1e-9,    [ELEM_F32] = 1e-4,    [ELEM_F16] = 0x1p-9,  [ELEM_BF16] = 0x1p-6,
    [ELEM_E4M3] = 0x1p-3, [ELEM_E5M2] = 0x1p-2, [ELEM_E2M1] = 0x1p-1, [ELEM_E8M0] = 0x1p-1,
};

/* Of tf32, of `fast_math`, and of the Tensor Cores' sums of 8-bit floats: each keeps about as many bits as f16. */
static const double approximate = 0x1p-9;

typedef struct Flow {
    double *tolerance; /* by the values' ids; a tensor's, a buffer's or a channel's is that of what has been put in */
    int changes;
    bool repeats; /* the launcher has a loop, so a grid may see what a later one wrote */
} Flow;

/* The value that stands for all names of the same memory. */
static const Value *representative(const Value *value)
{
    if (value->type.kind == TYPE_TENSOR)
        return result(tensor_root(value), 0);
    const Op *object = shared_object(value);
    return object && object->kind == OP_ARRAY ? result(array_root(object), 0) : value;
}

static double tolerance_of(const Flow *flow, const Value *value)
{
    return flow->tolerance[representative(value)->id];
}

static void widen(Flow *flow, const Value *value, double tolerance)
{
    if (tolerance <= tolerance_of(flow, value) || (value->type.kind == TYPE_TILE && value->type.elem == ELEM_BOOL))
        return;
    flow->tolerance[representative(value)->id] = tolerance;
    flow->changes++;
}

/* The last operands of `op` become the last of `values`. */
static void forward(Flow *flow, const Op *op, Values values, int count)
{
    for (int i = 1; i <= count; i++)
        widen(flow, values.items[values.count - i], tolerance_of(flow, operand(op, op->operand_count - i)));
}

static double of_product(const Flow *flow, const Op *op)
{
    bool rounds = attr_has(op, ATTR_FAST) && (tolerance_of(flow, operand(op, 0)) || tolerance_of(flow, operand(op, 1)));
    bool approximates = rounds || (op->kind != OP_MMA_SCALED && elem_is(operand(op, 0)->type.elem, CLASS_FLOAT8));
    return fmax(approximates ? approximate : 0, of_type[result(op, 0)->type.elem]);
}

/* What `op` adds, when its operands are uncertain by `given`. */
static double own_tolerance(const Flow *flow, const Op *op, double given)
{
    Elem elem = result(op, 0)->type.elem;
    if (op_is(op, MULTIPLIES))
        return of_product(flow, op);
    if (op->kind == OP_CONVERT)
        return given ? of_type[elem] : 0;
    bool computes = op->kind == OP_ADD || op->kind == OP_SUB || op->kind == OP_MUL || op->kind == OP_DIV ||
                    op->kind == OP_FMA || (op_is(op, ELEMENTWISE) && op_is(op, COSTLY));
    const Op *grid = op_enclosing(op, OP_GRID);
    bool fast = op_is(op, COSTLY) && elem == ELEM_F32 && grid && attr_has(grid, ATTR_FAST_MATH);
    return !computes ? 0 : fast ? approximate : of_type[elem];
}

static void visit_access(Flow *flow, const Op *op)
{
    Access access = access_of(op);
    double value = tolerance_of(flow, access.value);
    if (attr_int(op, ATTR_UPDATE, UPDATE_XCHG) == UPDATE_ADD)
        value = fmax(value, of_type[access.source->type.elem]);
    if (op_is(op, WRITES) || writes_array(op))
        widen(flow, access.source, value);
    if (op->results.count)
        widen(flow, result(op, 0), fmax(value, tolerance_of(flow, access.source)));
}

static void visit_block(Flow *flow, const Block *block);

/* A loop's body may see what it computed before, and so may the points and roles of a grid in which they communicate.
 */
static void visit_control(Flow *flow, const Op *op)
{
    bool repeats = op_is(op, LOOP);
    if (repeats) {
        forward(flow, op, op->regions[0]->arguments, op->results.count);
        forward(flow, op, op->results, op->results.count);
    }
    if (op->kind == OP_GRID) {
        FOR_NESTED_OPS (inner, op->regions[0])
            repeats |= inner->kind == OP_ATOMIC || op_declares(inner);
    }
    int before;
    do {
        before = flow->changes;
        for (int i = 0; i < op_info[op->kind].regions; i++) {
            visit_block(flow, op->regions[i]);
            forward(flow, op->regions[i]->last, op->results, op->results.count);
        }
        if (op_is(op, LOOP))
            forward(flow, op->regions[0]->last, op->regions[0]->arguments, op->results.count);
    } while (repeats && flow->changes != before);
}

/* A fold's region combines values that it has made itself, so it starts from its own results. */
static void visit_fold(Flow *flow, const Op *op, double given)
{
    const Block *region = op->regions[0];
    int before;
    do {
        before = flow->changes;
        for (int i = 0; i < region->arguments.count; i++)
            widen(flow, argument(region, i), fmax(given, tolerance_of(flow, result(op, i % op->results.count))));
        visit_block(flow, region);
        forward(flow, region->last, op->results, op->results.count);
    } while (flow->changes != before);
}

static void visit_block(Flow *flow, const Block *block)
{
    FOR_OPS (op, block) {
        flow->repeats |= op->kind == OP_REPEAT;
        double given = 0;
        for (int i = 0; i < op->operand_count; i++)
            given = fmax(given, tolerance_of(flow, operand(op, i)));
        if (op_is(op, ACCESS))
            visit_access(flow, op);
        else if (op_is(op, CONTROL))
            visit_control(flow, op);
        else if (op_is(op, ISOLATED))
            visit_fold(flow, op, given);
        else if (op->kind == OP_SEND)
            widen(flow, operand(op, 0), given);
        for (int i = 0; i < op->results.count && !op_is(op, ACCESS | CONTROL); i++)
            widen(flow, result(op, i), fmax(given, own_tolerance(flow, op, given)));
    }
}

double tolerance_for(const Run *run, const TilecParameter *output)
{
    const Command *command = run->command;
    if (command->options.tolerance >= 0)
        return command->options.tolerance;
    double tolerance = elem_is((Elem)output->type, CLASS_MICROSCALING) ? 0 : of_type[output->type];
    FOR_EACH (kernel, &command->instance->module.kernels) {
        Flow flow = {.tolerance = NEW_ARRAY(command->arena, double, (*kernel)->ids)};
        for (int before = -1; before < 0 || (flow.repeats && before != flow.changes);) {
            before = flow.changes;
            visit_block(&flow, (*kernel)->body);
        }
        FOR_OPS (op, (*kernel)->body) {
            if (op->kind == OP_TENSOR && strcmp(attr_string(op, ATTR_NAME), output->name) == 0)
                tolerance = fmax(tolerance, tolerance_of(&flow, result(op, 0)));
        }
    }
    return tolerance;
}
