/* The rules of grids, loops and branches, and of the debugging operations. */
#include "ir/verify/rules.h"

#include "ir/analysis/host_values.h"
#include "ir/core/print_format.h"
#include "ir/core/repetition.h"

#include <string.h>

enum { CARRIED_KINDS = KIND(TILE) | KIND(SHARED) | KIND(FUTURE) | KIND(TMEM) };

static bool expect_grid_options(Verifier *v, const Op *op, int rank)
{
    if (attr_has(op, ATTR_CLUSTER) && attr_list(op, ATTR_CLUSTER).count != rank)
        return refuse(v, "`cluster` needs an entry for each of the %d axes", rank);
    return attr_int(op, ATTR_ORDER, ORDER_ROWS) != ORDER_GROUPED || expect_attr(v, ATTR_GROUP);
}

bool rule_grid(Verifier *v, const Op *op)
{
    const Block *body = op->regions[0];
    int rank = body->arguments.count;
    if (rank < 1 || rank > MAX_GRID_RANK)
        return refuse(v, "it needs from 1 to %d variables, but has %d", MAX_GRID_RANK, rank);
    FOR_EACH (each, &body->arguments) {
        if (!expect_scalar(v, *each, ELEM_I64, "a variable"))
            return false;
    }
    return expect_in_body(v) && expect_operands(v, 3 * rank) && expect_i64s(v, 0, 3 * rank, "a bound or a step") &&
           expect_region(v, 0, rank, 0) && expect_grid_options(v, op, rank) &&
           (v->stage || verify_cooperation(v->diagnostics, v->severity, v->kernel, op));
}

static bool expect_carried(Verifier *v, const Op *loop)
{
    for (int i = 0; i < loop->results.count; i++) {
        Carried carried = loop_carried(loop, i);
        Type type = carried.initial->value->type;
        if (!expect_kind(v, carried.initial->value, CARRIED_KINDS, "an initial value") ||
            !expect_type(v, carried.inside, type, "a region argument") ||
            !expect_type(v, carried.next->value, type, "a yielded value") ||
            !expect_type(v, carried.result, type, "a result"))
            return false;
    }
    return true;
}

bool rule_for(Verifier *v, const Op *op)
{
    int carried = op->results.count;
    return expect_operands(v, 3 + carried) && expect_region(v, 0, 1 + carried, carried) &&
           expect_i64s(v, 0, 3, "a bound or the step") &&
           expect_scalar(v, argument(op->regions[0], 0), ELEM_I64, "the variable") && expect_carried(v, op);
}

bool rule_while(Verifier *v, const Op *op)
{
    int carried = op->results.count;
    return expect_operands(v, 1 + carried) && expect_region(v, 0, carried, 1 + carried) &&
           expect_scalar(v, operand(op, 0), ELEM_BOOL, "the condition") &&
           expect_scalar(v, operand(op->regions[0]->last, 0), ELEM_BOOL, "the yielded condition") &&
           expect_carried(v, op);
}

bool rule_if(Verifier *v, const Op *op)
{
    for (int region = 0; region < 2; region++) {
        if (!expect_region(v, region, 0, op->results.count))
            return false;
        for (int i = 0; i < op->results.count; i++) {
            if (!expect_kind(v, result(op, i), CARRIED_KINDS, "a result") ||
                !expect_type(v, operand(op->regions[region]->last, i), result(op, i)->type, "a yielded value"))
                return false;
        }
    }
    return expect_scalar(v, operand(op, 0), ELEM_BOOL, "the condition");
}

bool rule_repeat(Verifier *v, const Op *op)
{
    bool valid = expect_in_body(v) && expect_operands_from(v, REPEAT_BOUNDS) &&
                 expect_i64s(v, 0, REPEAT_BOUNDS, "a bound or the step") &&
                 expect_results(v, 1 + op->operand_count - REPEAT_BOUNDS) &&
                 expect_scalar(v, result(op, 0), ELEM_I64, "the variable");
    for (int i = 1; valid && i < op->results.count; i++) {
        Elem elem = result(op, i)->type.elem;
        valid = expect_scalar(v, result(op, i), elem, "a result") &&
                expect_scalar(v, operand(op, REPEAT_BOUNDS + i - 1), elem, "an initial value");
    }
    return valid && (closing_again(op) || refuse(v, "no `again` ends it"));
}

bool rule_again(Verifier *v, const Op *op)
{
    const Op *repeat = enclosing_repeat(op);
    if (!repeat)
        return refuse(v, "it ends no `repeat`");
    bool valid = expect_operands(v, repeat->results.count) && expect_results(v, op->operand_count - 1) &&
                 expect_scalar(v, operand(op, 0), ELEM_BOOL, "the condition");
    for (int i = 1; valid && i < op->operand_count; i++) {
        valid = expect_type(v, operand(op, i), result(repeat, i)->type, "a next value") &&
                expect_type(v, result(op, i - 1), result(repeat, i)->type, "a result");
    }
    return valid;
}

bool verify_repetition(Verifier *v)
{
    HostValues host = host_values(v->arena, v->kernel);
    int depth = 0;
    FOR_OPS (op, v->kernel->body) {
        v->op = op;
        depth += (op->kind == OP_REPEAT) - (op->kind == OP_AGAIN);
        if (depth > MAX_REGION_DEPTH)
            return refuse(v, "they nest more than %d deep", MAX_REGION_DEPTH);
        if (depth && !v->stage && op_is(op, INTERFACE))
            return refuse(v, "it cannot stand between a `repeat` and its `again`");
        for (int i = 0; i < op->operand_count; i++) {
            if (op_steers_launcher(op) && !host_computes(host, operand(op, i)))
                return refuse(v, "the launcher cannot compute operand %d", i + 1);
            if (op_is(op, INTERFACE) && host.repeats[operand(op, i)->id])
                return refuse(v, "operand %d cannot come from a `repeat`", i + 1);
        }
    }
    return true;
}

/* The rule of the enclosing operation checks what is yielded. */
bool rule_yield(Verifier *v, const Op *op)
{
    (void)v;
    (void)op;
    return true;
}

bool rule_print(Verifier *v, const Op *op)
{
    int holes = 0;
    for (const char *at = attr_string(op, ATTR_TEXT); (at = strchr(at, '%')); at += conversion_length(at)) {
        if (!conversion_length(at))
            return refuse(v, "in its text, each %% must begin %%v, %%%% or a conversion of a number, such as %%.3f");
        holes += at[1] != '%';
    }
    for (int i = 0; i < op->operand_count; i++) {
        if (!expect_kind(v, operand(op, i), KIND(TILE) | KIND(SHARED), "an operand"))
            return false;
    }
    return expect_operands(v, holes);
}

bool rule_assert(Verifier *v, const Op *op)
{
    return expect_scalar(v, operand(op, 0), ELEM_BOOL, "the condition");
}
