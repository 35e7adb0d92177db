/* Reads a description, with a function for each kind of line. A line adds to the last kernel, variant or launch, and
 * may only name what earlier lines have defined. */
#include "runtime/description/checksum.h"
#include "runtime/description/reader.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The tensor parameter whose `shape` line must come next, or -1. */
static int next_shaped(const Reader *r)
{
    int count = r->variant->specs.count;
    for (int i = count ? r->variant->specs.items[count - 1].parameter + 1 : 0; i < r->kernel->parameters.count; i++)
        if (parameter_is_tensor(&r->kernel->parameters.items[i]))
            return i;
    return -1;
}

static void finish_variant(Reader *r)
{
    if (r->variant && next_shaped(r) >= 0)
        tokens_fail(r->tokens, "the last variant gave no shape for '%s'",
                    r->kernel->parameters.items[next_shaped(r)].name);
    if (r->open_repeat)
        tokens_fail(r->tokens, "the last variant has a 'repeat' without an 'again'");
    r->variant = NULL;
    r->launch = NULL;
    r->numbered_count = 0;
}

static void finish_kernel(Reader *r)
{
    if (r->kernel && !r->variant)
        tokens_fail(r->tokens, "kernel '%s' has no variant", r->kernel->name);
    finish_variant(r);
}

/* kernel NAME */
static void read_kernel(Reader *r)
{
    finish_kernel(r);
    const char *name = tokens_name(r->tokens);
    r->kernel = APPEND(r, r->module->kernels, (TilecKernel){.module = r->module, .name = name});
}

static void add_parameter(Reader *r, TilecParameter parameter)
{
    int count = r->kernel->parameters.count;
    reader_limit(r, count, LIMIT_PARAMETERS, "parameters");
    if (r->variant)
        tokens_fail(r->tokens, "a parameter comes after a variant");
    if (count && r->kernel->parameters.items[count - 1].role == TILEC_EXTENT && parameter.role != TILEC_EXTENT)
        tokens_fail(r->tokens, "a parameter comes after an extent");
    if (parameter_named(r->kernel, (Word){parameter.name, (int)strlen(parameter.name)}) >= 0)
        tokens_fail(r->tokens, "'%s' is declared twice", parameter.name);
    (void)APPEND(r, r->kernel->parameters, parameter);
}

/* tensor NAME ("in" | "out" | "inout") TYPE "rank" NUMBER ["list"] ["aliased"] */
static void read_tensor(Reader *r)
{
    TilecParameter parameter = {.name = tokens_name(r->tokens), .role = TILEC_IN};
    if (tokens_accept(r->tokens, "out"))
        parameter.role = TILEC_OUT;
    else if (tokens_accept(r->tokens, "inout"))
        parameter.role = TILEC_INOUT;
    else
        tokens_expect(r->tokens, "in");
    parameter.type = read_type(r);
    tokens_expect(r->tokens, "rank");
    parameter.rank = read_int(r, "a rank", 0, TILEC_MAX_RANK);
    parameter.is_list = tokens_accept(r->tokens, "list");
    if (parameter.is_list && (parameter.rank < 1 || parameter.rank == TILEC_MAX_RANK || parameter.type == TILEC_E2M1X2))
        tokens_fail(r->tokens, "a list's items must have a rank from 1 to %d, and cannot hold e2m1x2",
                    TILEC_MAX_RANK - 1);
    add_parameter(r, parameter);
    if (tokens_accept(r->tokens, "aliased") && r->kernel->parameters.count)
        r->kernel->aliased[r->kernel->parameters.count - 1] = true;
}

/* scalar NAME TYPE */
static void read_scalar(Reader *r)
{
    const char *name = tokens_name(r->tokens);
    add_parameter(r, (TilecParameter){.name = name, .role = TILEC_SCALAR, .type = read_type(r)});
}

/* extent NAME ["list"] */
static void read_extent(Reader *r)
{
    TilecParameter parameter = {.name = tokens_name(r->tokens), .role = TILEC_EXTENT, .type = TILEC_I64};
    parameter.is_list = tokens_accept(r->tokens, "list");
    add_parameter(r, parameter);
}

/* variant */
static void read_variant(Reader *r)
{
    finish_variant(r);
    r->variant = APPEND(r, r->kernel->variants, (KernelVariant){.forecast = NO_SLOT});
}

/* tuned "[" {NUMBER} "]" */
static void read_tuned(Reader *r)
{
    tokens_expect(r->tokens, "[");
    FOR_EACH (parameter, &r->kernel->parameters) {
        if (parameter->role != TILEC_EXTENT)
            continue;
        int64_t extent = tokens_integer(r->tokens, "a value for each extent", 0, INT64_MAX);
        (void)APPEND(r, r->variant->tuned, extent);
    }
    tokens_expect(r->tokens, "]");
    r->variant->tuned_shapes++;
}

/* forecast value, after which values are numbered afresh */
static void read_forecast(Reader *r)
{
    KernelVariant *variant = r->variant;
    if (variant->specs.count || variant->choices.count || variant->assertions.count || variant->scratch.count ||
        variant->steps.count)
        tokens_fail(r->tokens, "a forecast must come first in its variant");
    variant->forecast = read_typed(r, TILEC_F32);
    variant->forecast_formulas = variant->formulas.count;
    r->numbered_count = 0;
    if (!r->kernel->picks && !(r->kernel->picks = calloc(PICK_COUNT, sizeof *r->kernel->picks)))
        tokens_fail(r->tokens, "out of memory");
}

/* choice NAME value INTEGER */
static void read_choice(Reader *r)
{
    Choice choice = {.knob = tokens_name(r->tokens)};
    choice.wanted = read_typed(r, TILEC_I64);
    choice.compiled = tokens_integer(r->tokens, "a knob's value", INT64_MIN, INT64_MAX);
    (void)APPEND(r, r->variant->choices, choice);
}

static const Formula *formula_in(const Reader *r, int slot, FormulaKind kind)
{
    int index = slot - r->kernel->parameters.count;
    return index >= 0 && r->variant->formulas.items[index].kind == kind ? &r->variant->formulas.items[index] : NULL;
}

/* The x of a slot that holds `shr x, 1`, or NO_SLOT. */
static int halved_slot(const Reader *r, int slot)
{
    const Formula *shift = formula_in(r, slot, FORMULA_SHR);
    const Formula *count = shift ? formula_in(r, shift->operands[1], FORMULA_CONST) : NULL;
    return count && count->bits == 1 ? shift->operands[0] : NO_SLOT;
}

/* relies value "from" INTEGER "to" INTEGER "by" NUMBER */
static void read_reliance(Reader *r)
{
    Reliance reliance = {.value = read_value(r)};
    tokens_expect(r->tokens, "from");
    reliance.low = tokens_integer(r->tokens, "a least value", INT64_MIN, INT64_MAX);
    tokens_expect(r->tokens, "to");
    reliance.high = tokens_integer(r->tokens, "a greatest value", INT64_MIN, INT64_MAX);
    tokens_expect(r->tokens, "by");
    reliance.multiple = read_int(r, "a multiple", 1, INT_MAX);
    (void)APPEND(r, r->variant->reliances, reliance);
}

/* shape NAME shape ["contiguous" AXIS] ["aligned" BYTES] ["whole"] ["bounded"] */
static void read_tensor_spec(Reader *r)
{
    int rank = 0;
    TensorSpec spec = {.parameter = read_tensor_name(r, &rank), .facts.contiguous = -1};
    if (spec.parameter != next_shaped(r))
        tokens_fail(r->tokens, "shapes must come once each, in the order of the parameters");
    if ((spec.rank = read_shape(r, spec.shape)) != rank)
        tokens_fail(r->tokens, "the shape must have rank %d", rank);
    for (int axis = 0; axis < rank && !r->tokens->failed; axis++) {
        bool in_pairs = counts_pairs(&r->kernel->parameters.items[spec.parameter], axis);
        int slot = in_pairs ? halved_slot(r, spec.shape[axis]) : spec.shape[axis];
        bool binds = slot != NO_SLOT && slot < r->kernel->parameters.count &&
                     r->kernel->parameters.items[slot].role == TILEC_EXTENT;
        spec.binds[axis] = binds ? slot : NO_SLOT;
        if (binds)
            r->kernel->parameters.items[slot].bound = true;
    }
    int first_axis = reader_is_list(r, spec.parameter);
    if (tokens_accept(r->tokens, "contiguous"))
        spec.facts.contiguous = read_int(r, "an axis", first_axis, rank - 1) - first_axis;
    if (tokens_accept(r->tokens, "aligned"))
        spec.facts.aligned = read_int(r, "an alignment", 1, INT_MAX);
    if (spec.facts.aligned & (spec.facts.aligned - 1))
        tokens_fail(r->tokens, "an alignment must be a power of two");
    spec.facts.whole = tokens_accept(r->tokens, "whole");
    spec.facts.bounded = tokens_accept(r->tokens, "bounded");
    (void)APPEND(r, r->variant->specs, spec);
}

/* assert value STRING STRING */
static void read_assert(Reader *r)
{
    Assertion assertion = {.holds = read_typed(r, TILEC_BOOL), .is_step = r->variant->repeats};
    assertion.place = tokens_string(r->tokens);
    assertion.text = tokens_string(r->tokens);
    if (assertion.is_step)
        add_step(r, (Step){.kind = STEP_ASSERT, .index = r->variant->assertions.count});
    (void)APPEND(r, r->variant->assertions, assertion);
}

/* scratch "$" NUMBER TYPE shape ["fill" value] ["bounded"] */
static void read_scratch(Reader *r)
{
    int count = r->variant->scratch.count;
    reader_limit(r, count, LIMIT_SCRATCH, "scratch tensors");
    if (reader_accept_numbered(r, '$', "the next scratch tensor's number", INT_MAX) != count)
        tokens_fail(r->tokens, "the next scratch tensor must be $%d", count);
    Scratch scratch = {.type = read_type(r)};
    scratch.rank = read_shape(r, scratch.shape);
    scratch.fill = tokens_accept(r->tokens, "fill") ? read_typed(r, scratch.type) : NO_SLOT;
    scratch.bounded = tokens_accept(r->tokens, "bounded");
    (void)APPEND(r, r->variant->scratch, scratch);
}

typedef enum { IN_MODULE, IN_KERNEL, IN_VARIANT, IN_LAUNCH } Depth;

static const struct {
    const char *word;
    Depth depth;
    void (*read)(Reader *r);
} rules[] = {
    {"kernel", IN_MODULE, read_kernel},    {"tensor", IN_KERNEL, read_tensor},
    {"scalar", IN_KERNEL, read_scalar},    {"extent", IN_KERNEL, read_extent},
    {"variant", IN_KERNEL, read_variant},  {"let", IN_VARIANT, read_let},
    {"choice", IN_VARIANT, read_choice},   {"shape", IN_VARIANT, read_tensor_spec},
    {"assert", IN_VARIANT, read_assert},   {"scratch", IN_VARIANT, read_scratch},
    {"launch", IN_VARIANT, read_launch},   {"value", IN_LAUNCH, read_value_argument},
    {"address", IN_LAUNCH, read_address},  {"stride", IN_LAUNCH, read_stride},
    {"starts", IN_LAUNCH, read_starts},    {"map", IN_LAUNCH, read_map},
    {"tuned", IN_VARIANT, read_tuned},     {"forecast", IN_VARIANT, read_forecast},
    {"repeat", IN_VARIANT, read_repeat},   {"again", IN_VARIANT, read_again},
    {"relies", IN_VARIANT, read_reliance},
};

static void read_line(Reader *r)
{
    int depth = (r->kernel != NULL) + (r->variant != NULL) + (r->launch != NULL);
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++) {
        if ((int)rules[i].depth <= depth && tokens_accept(r->tokens, rules[i].word)) {
            rules[i].read(r);
            return;
        }
    }
    tokens_expected(r->tokens, "a kind of line that may stand here");
}

/* checksum BITS, which follows `end` and covers all from `start`. The files of release 0.1.0 have none. */
static bool check_checksum(TilecModule *module, const char *start, TilecError *error)
{
    const char *line = strstr(start, "\n" CHECKSUM_OPENING);
    module->has_checksum = line != NULL;
    return !line || strtoull(line + strlen("\n" CHECKSUM_OPENING), NULL, 16) == description_checksum(start, line) ||
           FAIL(error,
                "the description is damaged: it does not match its checksum, so it changed after it was compiled");
}

bool description_read(TilecModule *module, TilecError *error)
{
    module->strings = malloc(strlen(module->text) + 1);
    if (!module->strings)
        return FAIL(error, "out of memory");
    Tokens tokens = {.at = module->text, .strings = module->strings, .error = error};
    if (!tokens_seek_line(&tokens, DESCRIPTION_OPENING))
        return FAIL(error, "this is not PTX from tilec: it has no '// tilec description' block");
    const char *start = tokens.at - strlen(DESCRIPTION_OPENING);
    Reader r = {.tokens = &tokens, .module = module};
    int version = read_int(&r, "a version", 1, INT_MAX);
    if (version > DESCRIPTION_VERSION)
        return FAIL(error, "the description has version %d, but this runtime reads up to version %d: use a newer one",
                    version, DESCRIPTION_VERSION);

    tokens_next_line(&tokens);
    tokens_expect(&tokens, "target");
    module->target = tokens_name(&tokens);
    while (tokens_next_line(&tokens) && !tokens_accept(&tokens, "end"))
        read_line(&r);
    if (!tokens.failed)
        finish_kernel(&r);
    return !tokens.failed && check_checksum(module, start, error);
}

static void free_variant(KernelVariant *variant)
{
    FOR_EACH (launch, &variant->launches)
        free(launch->arguments.items);
    FOR_EACH (step, &variant->steps)
        free(step->assignments.items);
    free(variant->steps.items);
    free(variant->tuned.items);
    free(variant->formulas.items);
    free(variant->specs.items);
    free(variant->choices.items);
    free(variant->reliances.items);
    free(variant->assertions.items);
    free(variant->scratch.items);
    free(variant->columns.items);
    free(variant->launches.items);
}

void description_free(TilecModule *module)
{
    FOR_EACH (kernel, &module->kernels) {
        FOR_EACH (variant, &kernel->variants)
            free_variant(variant);
        free(kernel->variants.items);
        free(kernel->parameters.items);
        free((void *)kernel->picks);
    }
    free(module->kernels.items);
    free(module->strings);
}
