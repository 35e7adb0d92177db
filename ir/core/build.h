/* Making and changing IR. Nothing here checks types: the verifier does. */
#ifndef TILEC_IR_CORE_BUILD_H
#define TILEC_IR_CORE_BUILD_H

#include "ir/core/ir.h"

/* Where new operations go: ahead of `before`, or at the end of `block` when that is null. */
typedef struct Builder {
    Kernel *kernel;
    Block *block;
    Op *before;
    Span span;
} Builder;

Kernel *kernel_create(Arena *arena, const char *name, Span span);

Builder builder_before(Kernel *kernel, Op *op);
Builder builder_after(Kernel *kernel, Op *op);
Builder builder_at_start(Kernel *kernel, Block *block); /* these two take the span of the block's owner */
Builder builder_at_end(Kernel *kernel, Block *block);

/* An operation with empty regions and no results yet. */
Op *build_op(Builder *b, OpKind kind, Value *const *operands, int count);

/* An operation with one result. */
Value *build_value(Builder *b, OpKind kind, Type type, Value *const *operands, int count);

/* Spreads into an array and its length: `build_op(b, OP_YIELD, OPERANDS(x, y))`. */
#define OPERANDS(...) (Value *[]){__VA_ARGS__}, LENGTH(((Value *[]){__VA_ARGS__}))

Value *build_const(Builder *b, Elem elem, uint64_t bits);
Value *build_i64(Builder *b, int64_t number);
Value *build_bool(Builder *b, bool truth);

/* Elementwise operations, whose type follows from the operands'. */
Value *build_unary(Builder *b, OpKind kind, Value *x);
Value *build_binary(Builder *b, OpKind kind, Value *x, Value *y);
Value *build_bitcast(Builder *b, Value *x, Elem elem);
Value *build_select(Builder *b, Value *condition, Value *x, Value *y);

/* These return `x` itself when there is nothing to do. A broadcast adds leading axes as NumPy does. */
Value *build_convert(Builder *b, Value *x, Elem elem);
Value *build_reshape(Builder *b, Value *x, Shape shape);
Value *build_broadcast(Builder *b, Value *x, Shape shape);
Value *build_permute(Builder *b, Value *x, const int *axes);

/* An i32 tile that holds each element's position along `axis`. */
Value *build_positions(Builder *b, Shape shape, int axis);

/* Ends each region of `op` with a yield of nothing. */
void close_regions(Kernel *kernel, Op *op);

Value *op_add_result(Kernel *kernel, Op *op, Type type);
Value *block_add_argument(Kernel *kernel, Block *block, Type type);
void op_add_operand(Kernel *kernel, Op *op, Value *value);

/* The result or argument must have no uses. */
void op_remove_result(Op *op, int index);
void block_remove_argument(Block *block, int index);
void op_remove_operand(Op *op, int index);

void use_set(Use *use, Value *value);
void replace_uses(Value *old, Value *new);

void op_move(Builder *to, Op *op);

/* Moves all but the yield of `block` to the builder's place. */
void move_body(Builder *to, Block *block);

/* Unlinks `op` and drops its uses of other values. Its results must have no uses that outlive it. */
void op_erase(Op *op);

/* Sends the uses of the one result of `op` to `value`, and erases it. */
void op_replace(Op *op, Value *value);

void attr_set(Kernel *kernel, Op *op, AttrKey key, int64_t number); /* a flag is set with 1 */
void attr_set_list(Kernel *kernel, Op *op, AttrKey key, const int *items, int count);
void attr_set_string(Kernel *kernel, Op *op, AttrKey key, const char *string);
void attr_remove(Op *op, AttrKey key);
void attrs_copy(Kernel *kernel, Op *to, const Op *from);

/* A substitution of values, empty as `{.arena = arena}`. */
typedef struct ValueMap {
    Arena *arena;
    Value **to;
    int capacity;
} ValueMap;

void value_map_set(ValueMap *map, const Value *from, Value *to);
Value *value_map_find(const ValueMap *map, const Value *from); /* null when unmapped */
Value *value_map_apply(const ValueMap *map, Value *from);      /* `from` when unmapped */

/* Copies `op` and its regions, taking operands through `map` and adding every new value to it. */
Op *op_clone(Builder *b, const Op *op, ValueMap *map);
Kernel *kernel_clone(Arena *arena, const Kernel *kernel);

#endif
