/* Operations that a thread does on its own registers. Operands arrive in the result's layout, so register i of the
 * result comes from register i of each operand, or from a renaming of them. Nothing here touches memory or waits. */
#ifndef TILEC_BACKEND_PTX_ARITHMETIC_ARITHMETIC_H
#define TILEC_BACKEND_PTX_ARITHMETIC_ARITHMETIC_H

#include "backend-ptx/emit/vectors.h"

Lowering lower_elementwise;                                            /* elementwise_ops.c */
Lowering lower_iota, lower_rearrangement, lower_repack, lower_unpack4; /* rearrange.c */

/* False, having done nothing, unless the elementwise operation can go two elements at a time. */
bool lower_in_pairs(Emitter *e, const Op *op);

/* guarded.c. The second is false, having done nothing, unless several of a thread's floats have each divisor. */
Lowering lower_guarded_fma;
bool lower_shared_division(Emitter *e, const Op *op);

/* A branch that is seldom taken. At its end, each of `regs` becomes its `changed` one if it was. */
typedef struct RarePath {
    LLVMBasicBlockRef skipping, after;
} RarePath;

RarePath begin_rare_path(Emitter *e, Reg condition);
void end_rare_path(Emitter *e, RarePath path, Reg *regs, const Reg *changed, int count);
Reg in_any_lane(Emitter *e, Reg condition); /* which keeps the warp together */

/* positions.c. Each is false unless its mask, or what it compares or converts, follows from the positions of many
 * registers. */
bool lower_masked_select(Emitter *e, const Op *op);
bool compare_positions(Emitter *e, const Op *op);
bool convert_positions(Emitter *e, const Op *op);

/* False unless an `and` keeps only bits of positions that are the same in every thread, and so gives constants. */
bool lower_low_bits(Emitter *e, const Op *op);

/* The register of its operand that a rearrangement gives this number. */
int source_register(const Op *op, int reg);

/* How many registers lie between the two of a pair; 0 if they do not pair. They are those that will be neighbours in
 * the end, after any elementwise work and rearrangement. */
int pair_distance(const Value *tile);
Reg operand_pair(Emitter *e, const Value *value, int reg, int apart);
void define_pair(Emitter *e, Elem elem, Reg pair, Reg *first, int apart);

/* The first register of each pair. */
#define FOR_PAIRS(reg, tile, apart)                                                                                    \
    for (int reg = 0; (apart) && reg < register_count(tile); reg += (reg + 1) % (apart) ? 1 : (apart) + 1)

/* small_integers.c. The first is false, having done nothing, unless it converts a tile of integers to floats. */
bool convert_small_integers(Emitter *e, const Op *op);

/* A word with the low `width` bits of one byte in each half, `*offset` bits above its bottom, and anything around
 * them. */
Reg fields_side_by_side(Emitter *e, Reg first, Reg second, int width, int *offset);

/* microscaling.c. Each is false, having done nothing, unless it converts pairs of e2m1 or e8m0; or multiplies
 * e2m1 that was just converted by a few scales. */
bool convert_microscaling(Emitter *e, const Op *op);
bool lower_scaling(Emitter *e, const Op *op);

/* An f16 has room for either half of a byte where it lies. So if each of a tile's bytes becomes a pair of those, it is
 * best had in both halves of a word. The second takes one so out of any word, by its number. */
bool wants_doubled_bytes(const Value *tile);
Reg doubled_byte(Emitter *e, Reg word, Reg number);

/* Where `op` takes a whole number from a pair that was just converted, one subtraction for both; otherwise null. */
Reg fold_zero_point(Emitter *e, const Op *op, const Reg *pairs);

/* One element. */
Reg convert_element(Emitter *e, Reg x, Elem from, Elem to);
Reg round_to_tf32(Emitter *e, Reg x); /* from f32, as an f32 whose low bits Tensor Cores ignore */
Reg float_operation(Emitter *e, OpKind kind, Elem elem, Reg *x);
Reg maths_function(Emitter *e, OpKind kind, Elem elem, Reg *x); /* in f32 or f64 */

/* Whether the operation itself asks for an approximation; and one element of that, in f32. */
bool is_approximate(const Op *op);
Reg approximate_function(Emitter *e, const Op *op, Reg *x);

#endif
