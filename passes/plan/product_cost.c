#include "passes/plan/product_cost.h"

#include "ir/target/hardware_layouts.h"
#include "passes/estimate/rates.h"

#include <math.h>

enum { WIDEST_WGMMA = 256 };

static Shape padded(Shape sum, const Assignment *assignment)
{
    return padded_accumulator(sum, (IntList){assignment->split, sum.rank});
}

static double elements(Shape shape)
{
    return (double)shape.dim[0] * shape.dim[1] * (shape.rank == 3 ? shape.dim[2] : 1);
}

/* Among equals, as many warps along M as fit: each then reads all of B once, with the widest instruction. */
Assignment wgmma_assignment(Shape sum, int warps)
{
    Assignment best = {UNIT_WGMMA, {warps, 1}};
    for (int on_rows = warps; on_rows > 0; on_rows -= WARPGROUP_WARPS) {
        Assignment other = {UNIT_WGMMA, {on_rows, warps / on_rows}};
        if (warps % on_rows == 0 && elements(padded(sum, &other)) < elements(padded(sum, &best)))
            best = other;
    }
    return best;
}

/* Among equals, the fewest operand bytes a warp. When results go on to other products or to reductions, whole rows
 * matter more, since those then stay within a warp. */
Assignment mma_sync_assignment(Shape sum, int warps, bool whole_rows)
{
    int m = sum.rank - 2;
    Assignment best = {.unit = UNIT_MMA_SYNC};
    int64_t least_cost = INT64_MAX;
    for (int on_batch = 1; on_batch <= (m ? warps : 1); on_batch++) {
        for (int on_rows = 1; on_rows * on_batch <= warps; on_rows++) {
            if (warps % (on_batch * on_rows))
                continue;
            int on_columns = warps / on_batch / on_rows;
            int64_t batches = m ? divide_up(sum.dim[0], on_batch) : 1;
            int64_t rows = round_up(divide_up(sum.dim[m], on_rows), FRAGMENT_M);
            int64_t columns = round_up(divide_up(sum.dim[m + 1], on_columns), FRAGMENT_N);
            int64_t cost = (batches * rows * columns << 24) + (whole_rows ? rows : batches * (rows + columns));
            if (cost < least_cost) {
                least_cost = cost;
                best.split[0] = on_batch;
                best.split[m] = on_rows;
                best.split[m + 1] = on_columns;
            }
        }
    }
    return best;
}

double tensor_cycles(Shape sum, int summed_bytes, Assignment assignment)
{
    return elements(padded(sum, &assignment)) * round_up(summed_bytes, FRAGMENT_K_BYTES) /
           (assignment.unit == UNIT_WGMMA ? WGMMA_RATE : MMA_SYNC_RATE);
}

double product_cycles(Shape sum, int summed_bytes, Assignment assignment, bool a_in_registers)
{
    Shape all = padded(sum, &assignment);
    bool wgmma = assignment.unit == UNIT_WGMMA;
    int a_reads = assignment.split[1] * (wgmma ? divide_up(all.dim[1] / assignment.split[1], WIDEST_WGMMA) : 1);
    int b_reads = wgmma ? all.dim[0] / WGMMA_M : assignment.split[0];
    double rows = (a_in_registers ? 0 : (double)a_reads * all.dim[0]) + (double)b_reads * all.dim[1];
    return fmax(tensor_cycles(sum, summed_bytes, assignment), rows * summed_bytes / SHARED_RATE);
}

double shared_cycles(Type tile)
{
    return (double)shape_elements(tile.shape) * elem_bytes(tile.elem) / SHARED_RATE;
}

double load_cycles(const Op *load)
{
    return shared_cycles(result(load, 0)->type) * SHARED_RATE / L2_RATE;
}

Assignment cheapest_assignment(Shape sum, int warps, bool wgmma, bool whole_rows)
{
    Assignment by_warps = mma_sync_assignment(sum, warps, whole_rows);
    if (!wgmma || sum.rank != 2 || warps % WARPGROUP_WARPS)
        return by_warps;
    Assignment by_warpgroups = wgmma_assignment(sum, warps);
    bool pays = tensor_cycles(sum, 1, by_warpgroups) < tensor_cycles(sum, 1, (Assignment){UNIT_MMA_SYNC, {1, 1}});
    return pays ? by_warpgroups : by_warps;
}

int summed_bytes(const Op *mma)
{
    Type a = operand(mma, 0)->type;
    return a.shape.dim[a.shape.rank - 1] * elem_bytes(a.elem);
}
