/* The verifier's walk: links, scopes, valid types, and what follows from an operation's row in ops.def.
 * An operation's rule comes last, and so may rely on all of that. The walk stops at the first fault, which is why
 * anything that was defined earlier can be trusted. */
#include "ir/verify/rules.h"

#include "ir/core/explicit.h"
#include "ir/core/layout.h"
#include "ir/support/name_table.h"
#include "ir/text/print.h"

#include <string.h>

struct Definition {
    bool taken;
    const Value *in_scope;
    const Op *fold;
};

static bool (*const rules[])(Verifier *, const Op *) = {
#define OP(id, name, operands, results, regions, traits, classes, rule) rule_##rule,
#include "ir/core/ops.def"
};

static bool take_id(Verifier *v, int id)
{
    if (id < 0 || id >= v->kernel->ids || v->definitions[id].taken)
        return refuse(v, "the id %d is not its own", id);
    v->definitions[id].taken = true;
    return true;
}

static bool verify_layout(Verifier *v, Type type)
{
    if ((type.kind != TYPE_TILE && type.kind != TYPE_FUTURE) || type.shape.rank == 0)
        return refuse(v, "only a tile or a future with axes can have a layout");
    if (!layout_is_valid(type.layout, type.shape))
        return refuse(v, "the layout of %s is not valid", type_string(v->arena, type));
    return true;
}

static bool verify_shared_layout(Verifier *v, Type type)
{
    int inner = type.shared.inner;
    int swizzle = type.shared.swizzle;
    if (type.kind != TYPE_SHARED)
        return (!inner && !swizzle) ||
               refuse(v, "%s is not shared, but has a shared layout", type_string(v->arena, type));
    if (inner < 0 || (inner > 0 && inner >= type.shape.rank))
        return refuse(v, "%s has no axis %d", type_string(v->arena, type), inner);
    if (swizzle != 0 && swizzle != 16 && swizzle != 32 && swizzle != 64 && swizzle != 128)
        return refuse(v, "a swizzle is 16, 32, 64 or 128 bytes, not %d", swizzle);
    if (type.shared.rows < 0 || type.shared.rows > MAX_TILE_ELEMENTS)
        return refuse(v, "a panel cannot have %d rows", type.shared.rows);
    return true;
}

static bool verify_type(Verifier *v, Type type)
{
    if (type.shape.rank < 0 || type.shape.rank > MAX_RANK)
        return refuse(v, "a type has %d axes, and the limit is %d", type.shape.rank, MAX_RANK);
    if (!v->stage && (type.layout || type.shared.inner || type.shared.swizzle || type.kind == TYPE_TMEM))
        return refuse(v, "the type %s is no part of the portable form", type_string(v->arena, type));
    if (v->fold && !type_is_scalar(type))
        return refuse(v, "a fold's region holds only scalars, not %s", type_string(v->arena, type));
    if (type.kind != TYPE_TENSOR && type_has_elements(type) && !expect_tile_shape(v, type.shape))
        return false;
    return (!type.layout || verify_layout(v, type)) && verify_shared_layout(v, type);
}

static bool makes_tensors(const Op *op)
{
    return op && (op->kind == OP_TENSOR || op->kind == OP_SCRATCH || op->kind == OP_STRIDED || op->kind == OP_VIEW);
}

/* In the portable form, these can only be declared, and be the first operand of what works on them. */
static bool is_declared(Type type)
{
    return type.kind == TYPE_SHARED || !type_has_elements(type);
}

static bool declares(const Op *op)
{
    return op && (op_declares(op) || op->kind == OP_PEER);
}

/* The results of `def`, or the arguments of `block`. */
static bool verify_values(Verifier *v, const Values *values, const Op *def, const Block *block)
{
    for (int i = 0; i < values->count; i++) {
        const Value *value = values->items[i];
        if (value->def != def || value->block != block || value->index != i)
            return refuse(v, "a value does not point back at its definition");
        if (!take_id(v, value->id) || !verify_type(v, value->type))
            return false;
        if (value->type.kind == TYPE_TENSOR && !makes_tensors(def))
            return refuse(v, "only `tensor`, `scratch` and `view` give tensors");
        if (!v->stage && is_declared(value->type) && !declares(def))
            return refuse(v, "a value of the type %s that it gives is no part of the portable form",
                          type_string(v->arena, value->type));
    }
    return true;
}

static void set_in_scope(Verifier *v, const Values *values, bool in_scope)
{
    FOR_EACH (each, values)
        v->definitions[(*each)->id] = (Definition){true, in_scope ? *each : NULL, v->fold};
}

static bool verify_operands(Verifier *v, const Op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        const Use *use = &op->operands[i];
        const Value *value = use->value;
        if (!value || use->user != op || *use->link != use)
            return refuse(v, "operand %d is not linked to a value", i + 1);
        if (value->id >= v->kernel->ids || v->definitions[value->id].in_scope != value)
            return refuse(v, "operand %d is not defined before this use, or not around it", i + 1);
        if (v->definitions[value->id].fold != v->fold)
            return refuse(v, "operand %d comes from outside the region of a `%s`", i + 1, op_info[v->fold->kind].name);
        if (!v->stage && is_declared(value->type) && (i > 0 || !op_is(op, EXPLICIT) || op->kind == OP_MMA_ASYNC))
            return refuse(v, "operand %d cannot be %s", i + 1, type_string(v->arena, value->type));
    }
    return true;
}

static bool verify_placement(Verifier *v, const Op *op)
{
    if (!v->stage && !op_info[op->kind].portable)
        return refuse(v, "this operation is no part of the portable form");
    if (op_is(op, TERMINATOR) && (op->next || !op_parent(op)))
        return refuse(v, "it can only end a region");
    if (v->fold && !op_is(op, PURE | CONTROL | TERMINATOR))
        return refuse(v, "a fold's region cannot have effects");
    if (v->fold && op_is(op, EXPLICIT) && op->kind != OP_INLINE)
        return refuse(v, "it cannot stand in a fold's region");
    if (op_is(op, INTERFACE) && !expect_in_body(v))
        return false;
    return !op_is(op, READS | WRITES) || expect_on_device(v);
}

static bool verify_elementwise(Verifier *v, const Op *op)
{
    Type to = result(op, 0)->type;
    bool shaped = to.shape.rank == 0;
    for (int i = 0; i < op->operand_count; i++) {
        Type from = operand(op, i)->type;
        if (!expect_kind(v, operand(op, i), KIND(TILE), "an operand"))
            return false;
        if (!elem_is(from.elem, op_info[op->kind].classes))
            return refuse(v, "it does not work on %s", elem_info[from.elem].name);
        if (from.shape.rank > 0 && !(shape_equal(from.shape, to.shape) && layout_equal(from.layout, to.layout)))
            return refuse(v, "operand %d is %s, which does not match the result, %s", i + 1,
                          type_string(v->arena, from), type_string(v->arena, to));
        shaped |= from.shape.rank > 0;
    }
    if (!shaped)
        return refuse(v, "the result is %s, but every operand is a scalar", type_string(v->arena, to));
    return expect_kind(v, result(op, 0), KIND(TILE), "the result");
}

static bool verify_block(Verifier *v, const Block *block);

static bool verify_region(const Verifier *outer, const Op *op, const Block *region)
{
    Verifier v = *outer;
    int limit = v.stage ? MAX_STAGED_REGION_DEPTH : MAX_REGION_DEPTH;
    if (++v.depth > limit)
        return refuse(&v, "regions nest more than %d deep", limit);
    if (region->owner != op || !region->last || !op_is(region->last, TERMINATOR))
        return refuse(&v, "each of its regions must end in a `yield`");
    if (op->kind == OP_GRID || op->kind == OP_LAUNCH)
        v.device = op;
    if (op_is(op, ISOLATED))
        v.fold = op;
    return verify_values(&v, &region->arguments, NULL, region) && verify_block(&v, region);
}

static bool verify_op(Verifier *v, const Op *op)
{
    const OpInfo *info = &op_info[op->kind];
    if (!take_id(v, op->id) || !verify_placement(v, op) || !verify_operands(v, op))
        return false;
    if ((info->operands != ANY && !expect_operands(v, info->operands)) ||
        (info->results != ANY && !expect_results(v, info->results)))
        return false;
    if (!verify_values(v, &op->results, op, NULL) || !verify_attributes(v))
        return false;
    if (op_is(op, ELEMENTWISE) && !verify_elementwise(v, op))
        return false;
    for (int i = 0; i < info->regions; i++) {
        if (!verify_region(v, op, op->regions[i]))
            return false;
    }
    return rules[op->kind](v, op);
}

static bool verify_block(Verifier *v, const Block *block)
{
    set_in_scope(v, &block->arguments, true);
    for (const Op *op = block->first, *previous = NULL; op; previous = op, op = op->next) {
        v->op = op;
        if (op->block != block || op->prev != previous || (!op->next && block->last != op))
            return refuse(v, "it is not linked into its block");
        if (!verify_op(v, op))
            return false;
        set_in_scope(v, &op->results, true);
    }
    set_in_scope(v, &block->arguments, false);
    FOR_OPS (op, block)
        set_in_scope(v, &op->results, false);
    return true;
}

static bool verify_body(Verifier *v)
{
    const Block *body = v->kernel->body;
    if (!is_identifier(v->kernel->name))
        return refuse(v, "a kernel's name must be an identifier");
    if (body->owner || body->arguments.count)
        return refuse(v, "a kernel's body has no owner and no arguments");
    return verify_block(v, body) && verify_interface(v) && verify_repetition(v);
}

bool verify_kernel(Diagnostics *diagnostics, Severity severity, const Kernel *kernel, const char *stage)
{
    Arena *arena = arena_create();
    Verifier v = {.arena = arena, .diagnostics = diagnostics, .severity = severity, .kernel = kernel, .stage = stage};
    v.definitions = NEW_ARRAY(arena, Definition, kernel->ids);
    bool valid = verify_body(&v);
    arena_destroy(arena);
    return valid;
}

static bool has_choice(const Kernel *kernel)
{
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_CHOICE)
            return true;
    }
    return false;
}

/* Kernels of one name are tried in order, so one without a choice hides all that follow it. */
static bool verify_names(Diagnostics *diagnostics, Severity severity, const Module *module)
{
    Arena *arena = arena_create();
    NameTable names = {0};
    bool valid = true;
    for (int i = 0; valid && i < module->kernels.count; i++) {
        const Kernel *kernel = module->kernels.items[i];
        const void **earlier = name_entry(arena, &names, kernel->name, strlen(kernel->name));
        valid = !*earlier || (has_choice(*earlier) && has_choice(kernel));
        if (!valid)
            diagnose(diagnostics, severity, kernel->span,
                     "there is already a kernel `%s`, and kernels that share a name each need a `choice`",
                     kernel->name);
        *earlier = kernel;
    }
    arena_destroy(arena);
    return valid;
}

bool verify_module(Diagnostics *diagnostics, Severity severity, const Module *module)
{
    bool valid = true;
    FOR_EACH (each, &module->kernels)
        valid &= verify_kernel(diagnostics, severity, *each, module->stage);
    return valid && (module->stage || verify_names(diagnostics, severity, module));
}
