/* The interpreter's walk over operations, with control flow and assertions. */
#include "ir/interpret/interpreter.h"

#include "ir/core/explicit.h"
#include "ir/core/repetition.h"
#include "ir/core/scalar.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void copy_value(Interpreter *in, const Value *to, const Value *from)
{
    memcpy(cells(in, to), cells(in, from), (size_t)cell_count(in, to) * sizeof(Cell));
}

/* Copies the last operands of `from` to the results of `op`. */
static void take_results(Interpreter *in, const Op *op, const Op *from)
{
    for (int i = 0; i < op->results.count; i++)
        copy_value(in, result(op, i), operand(from, from->operand_count - op->results.count + i));
}

/* Between trips the loop's results hold what it carries. Going through them lets two carried values swap. */
static bool run_trip(Interpreter *in, const Op *loop)
{
    for (int i = 0; i < loop->results.count && !in->resume; i++)
        copy_value(in, loop_carried(loop, i).inside, result(loop, i));
    if (!run_block(in, loop->regions[0]))
        return false;
    take_results(in, loop, loop->regions[0]->last);
    return true;
}

static Range range_at(const Interpreter *in, const Op *op, int first)
{
    int64_t low = i64_of(in, operand(op, first));
    int64_t high = i64_of(in, operand(op, first + 1));
    int64_t step = i64_of(in, operand(op, first + 2));
    Range range = {.low = (Cell)low, .step = (Cell)step};
    if (step > 0 && low < high)
        range.trips = ((Cell)high - (Cell)low - 1) / (Cell)step + 1;
    if (step < 0 && low > high)
        range.trips = ((Cell)low - (Cell)high - 1) / -(Cell)step + 1;
    return range;
}

static Cell trip_of(Range range, Cell variable)
{
    return (int64_t)range.step > 0 ? (variable - range.low) / range.step : (range.low - variable) / -range.step;
}

static bool run_for(Interpreter *in, const Op *op)
{
    Range range = range_at(in, op, 0);
    Cell *variable = cells(in, argument(op->regions[0], 0));
    if (!in->resume)
        take_results(in, op, op);
    for (Cell trip = in->resume ? trip_of(range, *variable) : 0; trip < range.trips; trip++) {
        *variable = range.low + trip * range.step;
        if (!run_trip(in, op))
            return false;
    }
    return true;
}

static bool run_while(Interpreter *in, const Op *op)
{
    if (!in->resume)
        take_results(in, op, op);
    for (const Op *deciding = op; in->resume || *cells(in, operand(deciding, 0)); deciding = op->regions[0]->last) {
        if (!run_trip(in, op))
            return false;
    }
    return true;
}

static bool run_if(Interpreter *in, const Op *op)
{
    const Block *taken = op->regions[*cells(in, operand(op, 0)) ? 0 : 1];
    if (!run_block(in, taken))
        return false;
    take_results(in, op, taken->last);
    return true;
}

/* Runs the points whose variables ahead of `axis` are already set. */
static bool run_points(Interpreter *in, GridWalk *walk, int axis)
{
    const Block *body = walk->grid->regions[0];
    if (axis == body->arguments.count)
        return walk->has_actors ? run_cluster(in, walk) : run_block(in, body);
    Range range = walk->ranges[axis];
    Cell length = (Cell)walk->cluster[axis];
    for (Cell cluster = 0; cluster <= (range.trips - 1) / length; cluster++) {
        walk->trip[axis] = cluster * length;
        *cells(in, argument(body, axis)) = range.low + walk->trip[axis] * range.step;
        if (!run_points(in, walk, axis + 1))
            return false;
    }
    return true;
}

static void note_point(Interpreter *in, const Block *body)
{
    Text point = {.arena = in->arena};
    FOR_EACH (each, &body->arguments)
        text_format(&point, "%s%" PRId64, point.length ? ", " : "", i64_of(in, *each));
    report_note(in->diagnostics, (Span){0}, "at the grid's point (%s)", text_string(&point));
}

static bool run_grid(Interpreter *in, const Op *op)
{
    const Block *body = op->regions[0];
    GridWalk walk = {.grid = op, .has_actors = op_contains(op, EXPLICIT)};
    Range *ranges = walk.ranges;
    bool clustered = cluster_observer(op) != NULL;
    bool empty = false;
    for (int axis = 0; axis < body->arguments.count; axis++) {
        ranges[axis] = range_at(in, op, 3 * axis);
        walk.cluster[axis] = clustered ? cluster_length(op, axis) : 1;
        empty |= ranges[axis].trips == 0;
        if ((int64_t)ranges[axis].step <= 0) {
            report_error(in->diagnostics, op->span, "a grid's steps must be positive, but one is %" PRId64,
                         (int64_t)ranges[axis].step);
            return false;
        }
    }
    if (empty || run_points(in, &walk, 0))
        return true;
    note_point(in, body);
    return false;
}

static bool run_assert(Interpreter *in, const Op *op)
{
    if (in->signature_only || *cells(in, operand(op, 0)) || is_padding(in))
        return true;
    report_error(in->diagnostics, op->span, "assertion failed: %s", attr_string(op, ATTR_TEXT));
    return false;
}

static bool run_choice(Interpreter *in, const Op *op)
{
    int64_t wanted = i64_of(in, operand(op, 0));
    int64_t compiled = i64_of(in, operand(op, 1));
    if (wanted != compiled && !in->missed_choice) {
        in->missed_choice = op;
        in->missed_value = wanted;
    }
    if (wanted == compiled || in->signature_only)
        return true;
    report_error(in->diagnostics, op->span,
                 "these arguments need `%s` = %" PRId64 ", but the kernel was made for %" PRId64,
                 attr_string(op, ATTR_NAME), wanted, compiled);
    return false;
}

static void set_scalar(Interpreter *in, const Op *op, Cell bits)
{
    *cells(in, result(op, 0)) = scalar_wrap(result(op, 0)->type.elem, bits);
}

static bool refuse_machine_op(Interpreter *in, const Op *op)
{
    report_error(in->diagnostics, op->span, "the interpreter runs only the portable form, and `%s` is no part of it",
                 op_info[op->kind].name);
    return false;
}

static bool run_op(Interpreter *in, const Op *op)
{
    /* clang-format off */
    switch (op->kind) {
    case OP_EXTENT:    set_scalar(in, op, (Cell)in->call->extents[in->extents_bound++]); break;
    case OP_SCALAR:    set_scalar(in, op, in->call->arguments[attr_int(op, ATTR_INDEX, 0)].bits); break;
    case OP_TENSOR:    return run_tensor(in, op);
    case OP_SCRATCH:   return in->signature_only || run_scratch(in, op);
    case OP_CHOICE:    return run_choice(in, op);
    case OP_SM_COUNT:  set_scalar(in, op, (Cell)in->call->sm_count); break;
    case OP_CONST:     set_scalar(in, op, (Cell)attr_int(op, ATTR_BITS, 0)); break;
    case OP_IOTA:      run_iota(in, op); break;

    case OP_ADD: case OP_SUB: case OP_MUL: case OP_DIV: case OP_MOD: case OP_CDIV: case OP_MULHI: case OP_MIN:
    case OP_MAX: case OP_AND: case OP_OR: case OP_XOR: case OP_SHL: case OP_SHR: case OP_NOT: case OP_NEG:
    case OP_ABS: case OP_EQ: case OP_NE: case OP_LT: case OP_LE: case OP_SELECT: case OP_CONVERT: case OP_BITCAST:
    case OP_FMA: case OP_FLOOR: case OP_CEIL: case OP_ROUND: case OP_SQRT: case OP_RSQRT: case OP_EXP: case OP_EXP2:
    case OP_EXPM1: case OP_LOG: case OP_LOG2: case OP_LOG1P: case OP_POW: case OP_SIN: case OP_COS: case OP_TANH:
    case OP_POPCOUNT: case OP_CLZ: case OP_MINNUM: case OP_MAXNUM: case OP_ROUNDED: case OP_TF32: case OP_TAN:
    case OP_ATAN2: case OP_SINH: case OP_COSH: case OP_ERFC:
    case OP_ERF:       run_elementwise(in, op); break;

    case OP_BROADCAST: run_broadcast(in, op); break;
    case OP_PERMUTE:   run_permute(in, op); break;
    case OP_CONCAT:    run_concat(in, op); break;
    case OP_RESHAPE:
    case OP_HINT:      copy_value(in, result(op, 0), operand(op, 0)); break;
    case OP_REPACK:
    case OP_UNPACK4:   run_repack(in, op); break;
    case OP_MMA_ASYNC:
    case OP_MMA_SCALED:
    case OP_MMA:       return run_mma(in, op);
    case OP_REDUCE:
    case OP_SCAN:      return run_fold(in, op);
    case OP_HISTOGRAM: run_histogram(in, op); break;
    case OP_COMPACT:   run_compact(in, op); break;
    case OP_SORT:      return run_sort(in, op);

    case OP_VIEW:      run_view(in, op); break;
    case OP_ITEM_EXTENT:
    case OP_ITEM_START: run_item(in, op); break;
    case OP_EXTRACT:
    case OP_LOAD:
    case OP_STORE:
    case OP_FETCH:
    case OP_PUT:
    case OP_UPDATE:
    case OP_ATOMIC:    return run_access(in, op);

    case OP_GRID:      return in->signature_only || run_grid(in, op);
    case OP_FOR:       return run_for(in, op);
    case OP_WHILE:     return run_while(in, op);
    case OP_IF:        return run_if(in, op);
    case OP_REPEAT:
    case OP_AGAIN:     /* run_body sees to these */
    case OP_YIELD:     break;
    case OP_PRINT:     run_print(in, op); break;
    case OP_ASSERT:    return run_assert(in, op);

    case OP_ROLE:      return run_role(in, op);
    case OP_CHANNEL: case OP_RING: case OP_SIGNAL:
    case OP_ARRAY:     run_declaration(in, op); break;
    case OP_PEER:      run_peer(in, op); break;
    case OP_SEND:      run_send(in, op); break;
    case OP_TAKE:      run_take(in, op); break;
    case OP_RELEASE:   return run_slot_release(in, op);
    case OP_ARRIVE:    run_arrive(in, op); break;
    case OP_AWAIT:     run_await(in, op); break;
    case OP_READY:
    case OP_WAIT:      take_results(in, op, op); break;
    case OP_INLINE:    return run_inline(in, op);

    case OP_CLUSTER_RANK: run_cluster_rank(in, op); break;
    case OP_CLUSTER_SYNC: run_cluster_sync(in); break;

#define OP(...)
#define MACHINE_OP(id, ...) case OP_##id:
#include "ir/core/ops.def"
        return refuse_machine_op(in, op);
    }
    /* clang-format on */
    return true;
}

static bool poll_interrupt(Interpreter *in, const Op *op, int64_t elements)
{
    enum { WORK_BETWEEN_POLLS = 1 << 23 };
    if (elements < WORK_BETWEEN_POLLS - in->work_since_poll) {
        in->work_since_poll += elements;
        return false;
    }
    in->work_since_poll = 0;
    if (in->signature_only || !in->call->interrupted || !in->call->interrupted(in->call->interrupt_context))
        return false;
    report_error(in->diagnostics, op->span, "the run was interrupted");
    return true;
}

bool spend_work(Interpreter *in, const Op *op, int64_t elements)
{
    if (poll_interrupt(in, op, elements))
        return false;
    int64_t limit = in->call->work_limit;
    if (!limit)
        return true;
    if (elements <= limit - in->work_done) {
        in->work_done += elements;
        return true;
    }
    report_error(in->diagnostics, op->span, "the run has reached its limit of %" PRId64 " elements", limit);
    return false;
}

static bool run_counted(Interpreter *in, const Op *op)
{
    return spend_work(in, op, op->results.count ? cell_count(in, result(op, 0)) : 1) && run_op(in, op);
}

bool run_block(Interpreter *in, const Block *block)
{
    for (const Op *op = in->resume ? op_ancestor_in(in->resume, block) : block->first; op; op = op->next) {
        if ((in->actor && !actor_reaches(in, op)) || !run_counted(in, op))
            return false;
    }
    return true;
}

/* Whether it has a first trip. */
static bool enter_repeat(Interpreter *in, const Op *repeat)
{
    for (int i = 0; i < repeat->results.count; i++)
        copy_value(in, result(repeat, i), operand(repeat, i ? REPEAT_BOUNDS + i - 1 : 0));
    return range_at(in, repeat, 0).trips > 0;
}

/* Passes the carried values on, and tells whether there is another trip. */
static bool end_trip(Interpreter *in, const Op *repeat, const Op *again, bool ran)
{
    Range range = range_at(in, repeat, 0);
    Cell *variable = cells(in, result(repeat, 0));
    bool goes_on = ran && *cells(in, operand(again, 0)) && trip_of(range, *variable) + 1 < range.trips;
    take_results(in, again, ran ? again : repeat);
    FOR_EACH (each, &again->results)
        copy_value(in, result(repeat, 1 + (*each)->index), *each);
    *variable += goes_on ? range.step : 0;
    return goes_on;
}

/* The kernel's own block, with the launcher's loops. No signature depends on those, so for one nothing is entered. */
static bool run_body(Interpreter *in, const Block *body)
{
    const Op *skipped = NULL; /* the outermost `repeat` with no trip */
    for (const Op *op = body->first; op; op = op->next) {
        bool runs = !skipped || op_is(op, PURE | INTERFACE);
        if (runs && !run_counted(in, op))
            return false;
        if (op->kind == OP_REPEAT && (!enter_repeat(in, op) || in->signature_only) && !skipped)
            skipped = op;
        const Op *repeat = op->kind == OP_AGAIN ? enclosing_repeat(op) : NULL;
        if (repeat && end_trip(in, repeat, op, !skipped))
            op = repeat;
        else if (repeat == skipped && !in->signature_only)
            skipped = NULL;
    }
    return true;
}

/* Runs the kernel, and frees all that `in` owns. */
static bool run_kernel(Interpreter *in, const Kernel *kernel)
{
    bool finished = plan_storage(in, kernel) && run_body(in, kernel->body);
    end_line(in);
    FOR_EACH (each, &in->scratches)
        free(*each);
    free(in->pool);
    free(in->work.data);
    free(in->fold_work.data);
    arena_destroy(in->arena);
    return finished;
}

/* What goes wrong here goes wrong again in the run itself, which reports it. */
const Op *interpret_signature(const Kernel *kernel, const Invocation *call, int64_t *wanted)
{
    Diagnostics unheard = {.arena = arena_create()};
    Interpreter in = {.arena = unheard.arena, .diagnostics = &unheard, .call = call, .signature_only = true};
    run_kernel(&in, kernel);
    if (wanted && in.missed_choice)
        *wanted = in.missed_value;
    return in.missed_choice;
}

bool interpret(Diagnostics *diagnostics, const Kernel *kernel, const Invocation *call)
{
    Interpreter in = {.arena = arena_create(), .diagnostics = diagnostics, .call = call};
    return run_kernel(&in, kernel);
}
