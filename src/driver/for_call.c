#include "src/driver/for_call.h"

#include "ir/core/access.h"
#include "passes/sizes/aligned_copy.h"
#include "passes/sizes/pair_points.h"
#include "src/driver/assumptions.h"
#include "src/driver/driver.h"

/* Pairs that add no wave cost less than this. */
static const double lost_wave = 1.15;

static int64_t extent_of_call(const Op *extent, Arguments arguments)
{
    FOR_OPS (op, extent->block) {
        int axis = axis_binding(op, result(extent, 0));
        int64_t given = axis >= 0 ? extent_in_call(op, axis, arguments.items, arguments.count) : -1;
        if (given >= 0)
            return given * axis_packing(op, axis);
    }
    return 0;
}

Sizes sizes_of_call(Arena *arena, const Kernel *kernel, Arguments arguments, int sm_count)
{
    VEC(int64_t) extents = {0};
    FOR_OPS (op, kernel->body) {
        if (op->kind == OP_EXTENT)
            PUSH(arena, &extents, extent_of_call(op, arguments));
    }
    return (Sizes){extents.items, sm_count};
}

static double cycles_of(Arena *arena, const Target *target, const Kernel *simple, bool is_alternative, Sizes sizes)
{
    return forecast_at(arena, forecast_for_choice(arena, target, simple, is_alternative), sizes.extents,
                       sizes.sm_count);
}

/* Where rows start within cache lines, a plan pairs points unasked. It cannot know that an odd number of them then
 * takes one more wave. */
static bool pairs_cost_a_wave(Arena *arena, const Target *target, const Kernel *variant, Sizes sizes)
{
    bool is_paired = false;
    FOR_OPS (op, variant->body)
        is_paired |= attr_has(op, ATTR_UNALIGNED_PITCH);
    if (!is_paired)
        return false;
    const Kernel *plain = simplified(arena, variant), *paired = plain;
    Ops grids = collect_ops(arena, plain->body, OP_GRID);
    for (int i = 0; i < grids.count; i++) {
        const Kernel *next = attr_has(grids.items[i], ATTR_MULTICAST) ? NULL : pair_grid_rows(arena, target, paired, i);
        paired = next ? next : paired;
    }
    return cycles_of(arena, target, paired, false, sizes) > lost_wave * cycles_of(arena, target, plain, false, sizes);
}

/* Each slow load adds its own time, so inputs can be judged one by one. */
AlignedVariant variant_aligned(Arena *arena, const Target *target, const Kernel *kernel, Arguments arguments,
                               Sizes sizes)
{
    AlignedVariant aligned = {.kernel = variant_for(arena, kernel, arguments.items, arguments.count)};
    const Kernel *plain = aligned.kernel, *best = NULL;
    int position = 0;
    FOR_OPS (op, plain->body) {
        if (position == MOST_COPIED || !may_copy_aligned(op))
            continue;
        best = best ? best : simplified(arena, plain);
        Kernel *copying = with_aligned_copy(arena, best, (int)attr_int(op, ATTR_INDEX, 0));
        if (is_within_limits(copying, (Forecast){0}) &&
            cycles_of(arena, target, copying, true, sizes) < cycles_of(arena, target, best, aligned.copied, sizes)) {
            best = aligned.kernel = variant_for(arena, copying, arguments.items, arguments.count);
            aligned.copied |= 1U << position;
        }
        position++;
    }
    aligned.is_unpaired = pairs_cost_a_wave(arena, target, aligned.kernel, sizes);
    for (Op *op = aligned.kernel->body->first; op && aligned.is_unpaired; op = op->next)
        attr_remove(op, ATTR_UNALIGNED_PITCH);
    return aligned;
}

Prediction predict_variant(Arena *arena, const Target *target, const Kernel *variant, Sizes sizes)
{
    return predict_call(arena, target, simplified(arena, variant), sizes.extents, sizes.sm_count);
}

typedef struct Pick {
    int alternative;
    AlignedVariant variant;
    Sizes sizes;
} Pick;

static Pick pick_for_call(Arena *arena, const TilecInstance *instance, Arguments arguments, int sm_count)
{
    const Kernel *kernel = instance->module.kernels.items[0];
    Alternatives alternatives = *instance->alternatives;
    Sizes sizes = sizes_of_call(arena, kernel, arguments, sm_count);
    int quickest = quickest_alternative(arena, alternatives, sizes.extents, sm_count);
    kernel = quickest ? alternatives.items[quickest].kernel : kernel;
    return (Pick){quickest, variant_aligned(arena, instance->target, kernel, arguments, sizes), sizes};
}

int tilec_alternative(const TilecInstance *instance, const TilecArgument *arguments, int count, int sm_count)
{
    if (instance->module.stage)
        return 0;
    Arena *arena = arena_create();
    Pick pick = pick_for_call(arena, instance, (Arguments){arguments, count}, sm_count);
    unsigned assumed = assumptions_hash(arena, instance->module.kernels.items[0], arguments, count);
    arena_destroy(arena);
    unsigned variant = (assumed << 1 | pick.variant.is_unpaired) << MOST_COPIED | pick.variant.copied;
    return (int)((variant * MOST_ALTERNATIVES + (unsigned)pick.alternative) & INT32_MAX);
}

double tilec_estimate(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                      const TilecArgument *arguments, int count)
{
    Call call;
    Prediction prediction = {.is_guess = true};
    if (call_begin(&call, report, flags) && !instance->module.stage) {
        Pick pick = pick_for_call(call.arena, instance, (Arguments){arguments, count}, call.options.sm_count);
        prediction = predict_variant(call.arena, card_of_call(&call), pick.variant.kernel, pick.sizes);
    }
    return call_end(&call) && !prediction.is_guess ? prediction.microseconds : 0;
}
