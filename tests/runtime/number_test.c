/* The launcher's arithmetic equals the compiler's, for every operation with the HOST trait and every type. */
#include "ir/core/scalar.h"
#include "runtime/description/number.h"
#include "tests/runtime/support.h"

#include <inttypes.h>
#include <math.h>

enum { SAMPLES = 96 };

static uint64_t random_bits(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ state >> 29;
}

/* Edges, values around the ties of narrower types, and random bits. */
static void sample(Elem elem, uint64_t *values)
{
    static const double edges[] = {0,     -0.0,  1,    -1,    2,      -7,     0.5,    -0.5,     1.5,       2.5,
                                   7,     8,     15,   16,    31,     32,     63,     64,       464,       -465,
                                   61440, 65520, 1e-8, 1e-40, 0x1p31, 0x1p63, 0x1p64, INFINITY, -INFINITY, NAN};
    static const uint64_t patterns[] = {0x4040000000000001, 0x4000004000000001, 0x4000004000000000,
                                        0x20000000000001,   0x8000008000000001, 1,
                                        UINT64_MAX};
    int count = 0;
    for (int i = 0; i < LENGTH(edges); i++)
        values[count++] = scalar_from_double(elem, edges[i]);
    for (int i = 0; i < LENGTH(patterns); i++)
        values[count++] = scalar_wrap(elem, patterns[i]);
    values[count++] = scalar_min(elem);
    values[count++] = scalar_max(elem);
    while (count < SAMPLES) {
        uint64_t bits = random_bits();
        values[count] = count % 2 ? scalar_wrap(elem, bits) : scalar_from_double(elem, (double)(int32_t)bits / 1e6);
        count++;
    }
}

static FormulaKind formula_for(OpKind kind)
{
#define X(id, spelling, count)                                                                                         \
    if (kind == OP_##id && strcmp(op_info[kind].name, #spelling) == 0 && op_info[kind].operands == count)              \
        return FORMULA_##id;
    FORMULA_OPERATIONS(X)
#undef X
    fail_msg("the runtime lacks '%s'", op_info[kind].name);
    return FORMULA_CONST;
}

static void compare(OpKind kind, Elem to, Elem from, const uint64_t operands[3])
{
    uint64_t wanted = scalar_evaluate(kind, to, from, operands);
    uint64_t got = number_evaluate(formula_for(kind), (TilecType)to, (TilecType)from, operands);
    if (got != wanted)
        fail_msg("%s %s to %s of %" PRIx64 ", %" PRIx64 " gives %" PRIx64 ", not %" PRIx64, op_info[kind].name,
                 elem_info[from].name, elem_info[to].name, operands[0], operands[1], got, wanted);
}

static void types_are_numbered_alike(void **state)
{
    (void)state;
    for (int elem = 0; elem < ELEM_COUNT; elem++) {
        assert_string_equal(tilec_type_name((TilecType)elem), elem_info[elem].name);
        assert_int_equal(tilec_type_bytes((TilecType)elem), elem_bytes((Elem)elem));
    }
    assert_null(tilec_type_name((TilecType)ELEM_COUNT));
    assert_int_equal(TILEC_MAX_RANK, MAX_RANK);
}

static void compare_samples(OpKind kind, Elem elem)
{
    uint64_t values[SAMPLES];
    sample(elem, values);
    Elem to = kind == OP_EQ || kind == OP_NE || kind == OP_LT || kind == OP_LE ? ELEM_BOOL : elem;
    for (int i = 0; i < SAMPLES; i++)
        for (int j = 0; j < SAMPLES; j++)
            compare(kind, to, elem,
                    (uint64_t[]){kind == OP_SELECT ? (uint64_t)j % 2 : values[i], values[j], values[i]});
}

static void operations_agree(void **state)
{
    (void)state;
    for (OpKind kind = 0; (int)kind < op_kind_count; kind++) {
        if (!(op_info[kind].traits & HOST) || (op_info[kind].traits & INTERFACE))
            continue;
        formula_for(kind);
        for (int elem = 0; elem < ELEM_COUNT; elem++)
            if (op_info[kind].operands && kind != OP_CONVERT && elem_is((Elem)elem, op_info[kind].classes))
                compare_samples(kind, (Elem)elem);
    }
}

static void conversions_agree(void **state)
{
    (void)state;
    for (Elem from = 0; (int)from < ELEM_COUNT; from++) {
        uint64_t values[SAMPLES];
        sample(from, values);
        for (Elem to = 0; (int)to < ELEM_COUNT; to++) {
            for (int i = 0; i < SAMPLES; i++)
                compare(OP_CONVERT, to, from, (uint64_t[3]){values[i]});
            for (uint64_t bits = 0; elem_bytes(from) <= 2 && bits >> 8 * elem_bytes(from) == 0; bits++)
                compare(OP_CONVERT, to, from, (uint64_t[3]){scalar_wrap(from, bits)});
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(types_are_numbered_alike), cmocka_unit_test(operations_agree),
                                       cmocka_unit_test(conversions_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
