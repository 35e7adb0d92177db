/* What the files that translate a function share.
 *
 * Each decoded value has a Binding. A tile of numbers is a Value, which is a scalar if all its elements are the same.
 * Integers are signed, i1 is bool, and tf32 is f32. A pointer or a view exists only here, and becomes a tensor and its
 * subscripts at each access. A token has nothing.
 *
 * The first fault is reported, and ends the translation after that instruction. Until then these functions give
 * harmless values, so an instruction's translation need not check each step. */
#ifndef TILEC_FRONTEND_TILEIR_TRANSLATOR_H
#define TILEC_FRONTEND_TILEIR_TRANSLATOR_H

#include "frontend/tileir/entry_signature.h"
#include "ir/core/access.h"

enum { GRID_AXES = 3, MAX_TRANSLATED_IDS = 1 << 20 };

/* An array argument, a list of them, or an item of one. */
typedef struct Array {
    const Argument *argument;

    /* Found while translating, and needed from the start: so the first translation that finds more is dropped. */
    bool is_flat; /* some address in it is no sum of subscripts times strides, so its tensor is all its memory */
    bool escapes; /* which array some pointer is in is known only at run time, and this may be the one */

    Value *tensor;
    Value *extents[MAX_RANK], *strides[MAX_RANK]; /* as the kernel's interface has them, or constants */
    Value *index, *address;                       /* of an item, whose tensor is its list */
} Array;

static inline bool is_whole_list(const Array *array)
{
    return array && array->argument->kind == ARGUMENT_LIST && !array->index;
}

/* The latest of the i64 numbers of elements that were added to a pointer. */
typedef struct Offset {
    const struct Offset *earlier;
    Value *step, *sum;
} Offset;

/* Without an array, the offsets add up to an address: see array_address. */
typedef struct Pointer {
    Array *array;
    const Offset *offset; /* null for none */
} Pointer;

typedef struct TensorView {
    Pointer base;
    Value *extents[MAX_RANK], *strides[MAX_RANK]; /* i64 */
    Value *source; /* the tensor, or the view of one, that has these axes; null in a flat array */
} TensorView;

typedef struct Binding {
    Value *value;
    Pointer pointer;
    const TensorView *view; /* also of a view that cuts it into tiles */
    const Array *row;       /* the item of a list whose words the tile holds */
} Binding;

typedef struct Translator {
    Arena *arena; /* for what ends with the translation */
    Diagnostics *diagnostics;
    const Function *function;
    Builder b;
    int id_limit;
    bool failed;

    Binding *bindings; /* by id */
    VEC(Array) arrays;
    bool found_more; /* of what an Array needs from the start */
    VEC(Array *) items;
    Ops parameters, optional_parameters, placeholders;
    Op *grid;
    Value *grid_sizes[GRID_AXES]; /* x, y, z */

    const Instruction *instruction;
    const Instruction *loop; /* the innermost around it */
    bool in_fold;
    int depth;
} Translator;

/* A function that instructions.def names. */
typedef void Translation(Translator *t, const Instruction *instruction);

#define INSTRUCTION(opcode, id, name, since, translation, ...) Translation translate_##translation;
#include "frontend/tileir/instructions.def"

/* bindings.c */

/* "tilec does not support ...", and "the bytecode is invalid: 'NAME' ...". */
void unsupported(Translator *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
void invalid(Translator *t, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Says that the instruction is invalid unless it has so many. */
bool expect_counts(Translator *t, int operands, int results);

Elem elem_of(Translator *t, const DecodedType *number);
Shape shape_from(Translator *t, Numbers extents);

/* Of the Value for a tile. A pointer counts as its i64 address. */
Type tile_type(Translator *t, const DecodedType *type);

static inline Type result_type(Translator *t)
{
    return tile_type(t, t->instruction->results.items[0]->type);
}

/* A tile whose elements are in one of the classes; and the same, as one that has its whole shape. */
Value *tile_of(Translator *t, const DecodedValue *value, int classes);
Value *whole_tile_of(Translator *t, const DecodedValue *value);

/* A tile of integers as a signed or an unsigned type. A signed i1 is 0 or -1. */
Value *integer_of(Translator *t, const DecodedValue *value, bool is_signed);

/* A scalar integer, as an i64. */
Value *index_from(Translator *t, const DecodedValue *value);

Pointer pointer_of(Translator *t, const DecodedValue *value);

/* These check that the value's type is the decoded one. An integer is first cut to that width. */
void bind_tile(Translator *t, const DecodedValue *decoded, Value *value);
void bind_result(Translator *t, Value *value);

/* What loops and branches carry: a whole tile, an address, or null for a token; and back again. */
Value *pack_binding(Translator *t, const DecodedType *type, Binding binding);
Binding unpack_binding(Translator *t, const DecodedType *type, Value *value);

/* translate.c */

void translate_instruction(Translator *t, const Instruction *instruction);

/* Holds what has been built, and so many values that were handled but not built, to MAX_TRANSLATED_IDS. */
void count_translated(Translator *t, int values);

/* entry_interface.c */

/* Makes the parameters and the grid, binds the function's parameters, and leaves the builder in the grid. */
void open_entry(Translator *t, Arguments arguments);

/* Drops what is not needed, and numbers the parameters. */
void close_entry(Translator *t);

/* structured_control.c */

/* Translates the function's body; or a region that only yields, and then gives what it does. */
void translate_body(Translator *t);
const Binding *translate_region(Translator *t, const Sequence *region, DecodedValues results);

/* many_axes.c. Its shapes are those of the bytecode. */

/* The shape of the Value for such a tile. */
Shape held_shape(Shape shape);

/* A whole tile for an operation along the axis that the current instruction's NUMBER names, and that axis in it. */
Value *tile_along_axis(Translator *t, const DecodedValue *value, int *axis);

/* For tiles of more than MAX_TILE_RANK axes. `from` and `to` have one rank, and `axes` names each axis once. */
Value *broadcast_by_axes(Builder *b, Value *x, Shape from, Shape to);
Value *permute_by_axes(Builder *b, Value *x, Shape shape, const int *axes);
Value *extract_by_axes(Builder *b, Value *x, Shape from, Shape to, Value *const *starts);

/* pointers.c */

/* The i64 that stands for a pointer where its array is known only at run time. */
Value *address_of(Translator *t, Pointer pointer);
Value *array_address(Translator *t, const Array *array);

Pointer pointer_plus(Translator *t, Pointer pointer, Value *elements);
Value *total_offset(Translator *t, Pointer pointer);

/* Whether the value is one of an array's extents or strides, perhaps converted. */
bool is_array_size(const Translator *t, const Value *value);
bool is_same_size(const Value *value, const Value *size);

/* Reads offsets as an i64 origin on each axis, or null for 0. False if one is no scalar times a stride. */
bool find_origins(Translator *t, const Array *array, const Offset *offset, Value **origins);

/* Reads one offset as a subscript for every axis, if it has that form. */
bool find_subscripts(const Array *array, const Value *sum, Value **subscripts);

/* A view that lies within the array's tensor, or the tensor itself. A null origin is 0, and a null extent has no
 * end. */
Value *build_array_view(Translator *t, const Array *array, Value *const *origins, Value *const *extents);

void make_flat(Translator *t, Array *array);

/* list_items.c */

Binding load_list_item(Translator *t, const Array *list, Value *index);

/* A word of an item's row; and the item whose first word this is, or null. */
Value *list_item_word(Translator *t, const Array *item, const Value *position);
Array *list_item_at(const Translator *t, const Value *address);

/* Adds the subscript that picks an item. */
Access access_in_list(Access access, Value *index);

void erase_placeholders(Translator *t);

/* memory_instructions.c */

/* The current instruction's mask and values. Its tile holds `element`, and has this shape. */
Access access_values(Translator *t, const DecodedType *element, Shape shape);

/* Makes the current instruction's load, store or atomic, given the source, subscripts, mask and values. Gives its
 * result, or null. */
Value *emit_access(Translator *t, const Array *array, Access access);

/* Likewise at `offsets` from a pointer, for an access that has only its shape, mask and values. */
Value *emit_flat_access(Translator *t, Pointer pointer, const DecodedType *element, Value *offsets, Access access);

#endif
