/* Evaluates a forecast: exactly, as the launcher does, for one call; and quickly for many. */
#include "passes/sizes/forecast.h"

#include "ir/core/scalar.h"

#include <math.h>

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

void forecast_samples(Forecast forecast, const float *const *extents, int sm_count, float *cycles)
{
    _Static_assert(FORECAST_SAMPLES % BATCH == 0, "the samples are whole batches");
    Arena *arena = arena_create();
    Batch **values = NEW_ARRAY(arena, Batch *, forecast.kernel->ids);
    for (int first = 0; first < FORECAST_SAMPLES; first += BATCH) {
        const float *const *extent = extents;
        for (const Op *op = forecast.kernel->body->first; op->kind != OP_PRINT; op = op->next) {
            const Value *value = result(op, 0);
            Batch *to = values[value->id] = first ? values[value->id] : NEW(arena, Batch);
            const Batch *from[3] = {0};
            for (int i = 0; i < op->operand_count; i++)
                from[i] = values[operand(op, i)->id];
            if (op->operand_count > 0) {
                apply_to_batch(op, from, to);
            } else if (op->kind == OP_EXTENT) {
                FOR_BATCH((*extent)[first + i]);
                extent++;
            } else if (!first) {
                float number = (float)scalar_to_double(value->type.elem, (uint64_t)attr_int(op, ATTR_BITS, sm_count));
                FOR_BATCH(number);
            }
        }
        for (int i = 0; i < BATCH; i++)
            cycles[first + i] = values[forecast.cycles->id]->at[i];
    }
    arena_destroy(arena);
}
