/* Evaluates a forecast: exactly, as the launcher does, for one call; and quickly for many. */
#include "passes/sizes/forecast.h"

#include "ir/core/scalar.h"

#include <math.h>
#include <string.h>

const uint64_t *forecast_values(Arena *arena, Forecast forecast, const int64_t *extents, int sm_count)
{
    uint64_t *values = NEW_ARRAY(arena, uint64_t, forecast.kernel->ids);
    for (const Op *op = forecast.kernel->body->first; op->kind != OP_PRINT; op = op->next) {
        uint64_t operands[3] = {0};
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = values[operand(op, i)->id];
        values[result(op, 0)->id] = op->operand_count       ? op_evaluate(op, operands)
                                    : op->kind == OP_EXTENT ? (uint64_t)*extents++
                                                            : (uint64_t)attr_int(op, ATTR_BITS, sm_count);
    }
    return values;
}

double forecast_at(Arena *arena, Forecast forecast, const int64_t *extents, int sm_count)
{
    return scalar_to_double(ELEM_F32, forecast_values(arena, forecast, extents, sm_count)[forecast.cycles->id]);
}

enum { BATCH = 128 };

/* One value in each of several calls. Integers are held as floats too, and so do not wrap. */
typedef struct Batch {
    float at[BATCH];
} Batch;

#define FOR_BATCH(expression)                                                                                          \
    for (int i = 0; i < BATCH; i++)                                                                                    \
    to->at[i] = (expression)

/* Unlike ceilf, it needs no call, and so compilers make vectors of it. It is exact below 2²², and close above. */
static float rounded_up(float x)
{
    const float whole = 0x1.8p23F;
    float nearest = x + whole - whole;
    return nearest + (float)(nearest < x);
}

/* 0 for a divisor of 0. */
static float quotient_up(float x, float y)
{
    return (float)(y != 0) * rounded_up(x / (y + (float)(y == 0)));
}

static float apply_to_floats(const Op *op, const Batch *const *from, int i)
{
    uint64_t operands[3] = {0};
    for (int j = 0; j < op->operand_count; j++)
        operands[j] = scalar_from_double(operand(op, j)->type.elem, from[j]->at[i]);
    return (float)scalar_to_double(result(op, 0)->type.elem, op_evaluate(op, operands));
}

static void apply_to_batch(const Op *op, const Batch *const *from, Batch *restrict to)
{
    const float *x = from[0]->at, *y = from[op->operand_count - 1]->at;
    bool gives_float = elem_is(result(op, 0)->type.elem, CLASS_FLOAT);
    if (op->kind == OP_ADD)
        FOR_BATCH(x[i] + y[i]);
    else if (op->kind == OP_SUB)
        FOR_BATCH(x[i] - y[i]);
    else if (op->kind == OP_MUL)
        FOR_BATCH(x[i] * y[i]);
    else if (op->kind == OP_MIN)
        FOR_BATCH(x[i] < y[i] ? x[i] : y[i]);
    else if (op->kind == OP_MAX)
        FOR_BATCH(x[i] < y[i] ? y[i] : x[i]);
    else if (op->kind == OP_DIV && gives_float)
        FOR_BATCH(x[i] / y[i]);
    else if (op->kind == OP_CDIV)
        FOR_BATCH(quotient_up(x[i], y[i]));
    else if (op->kind == OP_MOD)
        FOR_BATCH((float)(y[i] != 0) * x[i] + y[i] * quotient_up(-x[i], y[i]));
    else if (op->kind == OP_LE)
        FOR_BATCH(x[i] <= y[i]);
    else if (op->kind == OP_SELECT)
        FOR_BATCH(x[i] != 0 ? from[1]->at[i] : y[i]);
    else if (op->kind == OP_SQRT)
        FOR_BATCH(sqrtf(x[i]));
    else if (op->kind == OP_CEIL)
        FOR_BATCH(rounded_up(x[i]));
    else if (op->kind == OP_CONVERT && gives_float)
        FOR_BATCH(x[i]);
    else
        FOR_BATCH(apply_to_floats(op, from, i));
}

/* An operation that differs between calls, with the batches that it reads and writes. */
typedef struct Step {
    const Op *op;
    const Batch *from[3];
    Batch *to;
    const float *samples; /* of an extent */
} Step;

/* A formula is short and runs many times, so what counts is that it stays in the cache. Constants are worked out as the
 * tape is made, and each other batch is used again after its last reader. */
typedef struct Tape {
    Arena *arena;
    VEC(Step) steps;
    Batch **batches; /* by the id of a value, as are the next two */
    int *readers;    /* that are yet to come */
    bool *varies;
    VEC(Batch *) constants, spare;
} Tape;

static Batch *constant_batch(Tape *tape, float number)
{
    FOR_EACH (each, &tape->constants) {
        if ((*each)->at[0] == number && !signbit((*each)->at[0]) == !signbit(number))
            return *each;
    }
    Batch *to = NEW(tape->arena, Batch);
    FOR_BATCH(number);
    PUSH(tape->arena, &tape->constants, to);
    return to;
}

static void add_step(Tape *tape, Step step)
{
    const Value *value = result(step.op, 0);
    step.to = tape->spare.count ? tape->spare.items[--tape->spare.count] : NEW(tape->arena, Batch);
    tape->batches[value->id] = step.to;
    tape->varies[value->id] = true;
    FOR_USES (use, value)
        tape->readers[value->id]++;
    for (int i = 0; i < step.op->operand_count; i++) {
        int id = operand(step.op, i)->id;
        if (tape->varies[id] && !--tape->readers[id])
            PUSH(tape->arena, &tape->spare, tape->batches[id]);
    }
    PUSH(tape->arena, &tape->steps, step);
}

static Tape record_tape(Arena *arena, const Kernel *formula, const float *const *extents, int sm_count)
{
    Tape tape = {arena, .batches = NEW_ARRAY(arena, Batch *, formula->ids), NEW_ARRAY(arena, int, formula->ids),
                 NEW_ARRAY(arena, bool, formula->ids)};
    for (const Op *op = formula->body->first; op->kind != OP_PRINT; op = op->next) {
        const Value *value = result(op, 0);
        Step step = {op, .samples = op->kind == OP_EXTENT ? *extents++ : NULL};
        bool varies = step.samples;
        for (int i = 0; i < op->operand_count; i++) {
            step.from[i] = tape.batches[operand(op, i)->id];
            varies |= tape.varies[operand(op, i)->id];
        }
        if (varies) {
            add_step(&tape, step);
            continue;
        }
        Batch folded;
        if (op->operand_count)
            apply_to_batch(op, step.from, &folded);
        else
            folded.at[0] = (float)scalar_to_double(value->type.elem, (uint64_t)attr_int(op, ATTR_BITS, sm_count));
        tape.batches[value->id] = constant_batch(&tape, folded.at[0]);
    }
    return tape;
}

void forecast_samples(Forecast forecast, const float *const *extents, int sm_count, float *cycles)
{
    _Static_assert(FORECAST_SAMPLES % BATCH == 0, "the samples are whole batches");
    Arena *arena = arena_create();
    Tape tape = record_tape(arena, forecast.kernel, extents, sm_count);
    for (int first = 0; first < FORECAST_SAMPLES; first += BATCH) {
        FOR_EACH (step, &tape.steps) {
            if (step->samples)
                memcpy(step->to, step->samples + first, sizeof(Batch));
            else
                apply_to_batch(step->op, step->from, step->to);
        }
        memcpy(cycles + first, tape.batches[forecast.cycles->id], sizeof(Batch));
    }
    arena_destroy(arena);
}
