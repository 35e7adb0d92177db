/* A module's description once it has been read. Every index in it is valid, every value has the type that its
 * place needs, and every launch has its entry point's arguments, so launching trusts it.
 * docs/reference/runtime.md has the text form.
 *
 * A call computes its values in one array of slots: first one for each parameter, then one for each of the chosen
 * variant's formulas. Tensors are numbered likewise: the parameters, then the variant's scratch tensors. */
#ifndef TILEC_RUNTIME_DESCRIPTION_DESCRIPTION_H
#define TILEC_RUNTIME_DESCRIPTION_DESCRIPTION_H

#include "runtime/description/number.h"

#include <pthread.h>

#define DESCRIPTION_OPENING "// tilec description " /* and the version */
enum { DESCRIPTION_VERSION = 2 };

/* These bound a call's state, so that it fits on the stack. */
enum {
    LIMIT_PARAMETERS = 512, /* of a kernel, with its extents */
    LIMIT_SLOTS = 4096,
    LIMIT_SCRATCH = 64,    /* of a variant */
    LIMIT_ARGUMENTS = 512, /* of a launch */
    LIMIT_MAPS = 32,
};

enum { MAP_RANK = 5, NO_SLOT = -1, NO_COLUMN = -1, WARP_THREADS = 32, PICK_COUNT = 1024 };

#define LIST(T)                                                                                                        \
    struct {                                                                                                           \
        T *items;                                                                                                      \
        int count;                                                                                                     \
    }
#define FOR_EACH(item, list)                                                                                           \
    for (__typeof__(&*(list)->items) item = (list)->items; item && item < (list)->items + (list)->count; item++)

typedef struct Formula {
    FormulaKind kind;
    TilecType to, from;
    int operands[3]; /* slots; one that the operation lacks repeats the first */
    uint64_t bits;   /* of a constant */
} Formula;

/* A tensor parameter in one variant. */
typedef struct TensorSpec {
    int parameter;
    int rank;                  /* of the shape, which for a list starts with its length */
    int shape[TILEC_MAX_RANK]; /* slots */
    int binds[TILEC_MAX_RANK]; /* the extent that each axis gives a value, or NO_SLOT */
    TilecFacts facts;          /* of each item, for a list */
} TensorSpec;

static inline bool counts_pairs(const TilecParameter *tensor, int axis)
{
    return tensor->type == TILEC_E2M1X2 && axis == tensor->rank - 1;
}

typedef struct Choice {
    const char *knob;
    int wanted; /* a slot */
    int64_t compiled;
} Choice;

/* A variant serves a call only if the value lies in this range, and is such a multiple. */
typedef struct Reliance {
    int value; /* a slot */
    int64_t low, high, multiple;
} Reliance;

typedef struct Assertion {
    int holds; /* a slot */
    const char *place, *text;
    bool is_step; /* it comes after a `repeat` */
} Assertion;

typedef struct Scratch {
    TilecType type;
    int rank;
    int shape[TILEC_MAX_RANK]; /* slots */
    int fill;                  /* a slot, or NO_SLOT */
    bool bounded;
} Scratch;

typedef enum { ARGUMENT_VALUE, ARGUMENT_ADDRESS, ARGUMENT_STRIDE, ARGUMENT_STARTS, ARGUMENT_MAP } ArgumentKind;

/* Other axes for the elements of a one-axis tensor. All but the rank are slots. */
typedef struct Restriding {
    int rank; /* 0 if the tensor keeps its own */
    int offset, shape[TILEC_MAX_RANK], strides[TILEC_MAX_RANK];
} Restriding;

/* One argument of an entry point. */
typedef struct LaunchArgument {
    ArgumentKind kind;
    int source;         /* a slot for a value, and otherwise a tensor */
    int axis[MAP_RANK]; /* the one of a stride or of starts, or a map's from the contiguous one out */
    int column;         /* of the variant, if the tensor is a list; otherwise NO_COLUMN */
    int rank;
    uint32_t box[MAP_RANK], step[MAP_RANK];
    Restriding restriding;
    int remainder; /* the tensor's axis along which the box is cut to what whole boxes leave over, or -1 */
    CuMapSwizzle swizzle;
    CuMapType f32_type; /* of the map, if its tensor holds f32 */
} LaunchArgument;

/* The address, a stride or the start of each item of a list: see runtime/launch/columns.h. */
typedef struct Column {
    ArgumentKind kind;
    int list, axis; /* a parameter, and an axis of its items */
} Column;

typedef struct Launch {
    const char *symbol;
    int index;  /* among all of the module's launches */
    int blocks; /* a slot */
    int warps, cluster, shared_bytes;
    bool resident, dependent;
    LIST(LaunchArgument) arguments;
} Launch;

/* What a call does in order, once it has been checked as a whole. */
typedef enum { STEP_LAUNCH, STEP_ASSERT, STEP_REPEAT, STEP_AGAIN } StepKind;

typedef struct Assignment {
    int to, from; /* slots */
} Assignment;

typedef struct Step {
    StepKind kind;
    int formulas; /* how many come before it */
    int index;    /* of the launch or the assertion; of a `repeat` and its `again`, the other's step */
    int variable, high, step, goes_on; /* slots: the first three are a `repeat`'s, and the last an `again`'s */
    LIST(Assignment) assignments;
} Step;

typedef struct KernelVariant {
    int shared_bytes; /* the most that one of its launches takes */
    int tuned_shapes;
    LIST(int64_t) tuned;   /* the extents of each of those shapes in turn */
    int forecast;          /* the slot of its time, or NO_SLOT */
    int forecast_formulas; /* how many of the first serve that alone */
    LIST(Formula) formulas;
    LIST(TensorSpec) specs; /* one for each tensor parameter, in order */
    LIST(Choice) choices;
    LIST(Reliance) reliances;
    LIST(Assertion) assertions;
    LIST(Scratch) scratch;
    LIST(Column) columns;
    LIST(Launch) launches;
    LIST(Step) steps;
    bool repeats; /* some step is a `repeat` */
} KernelVariant;

struct TilecKernel {
    TilecModule *module;
    const char *name;
    LIST(TilecParameter) parameters;
    bool aliased[LIMIT_PARAMETERS]; /* such a tensor may overlap itself, and others of the kind */
    LIST(KernelVariant) variants;
    _Atomic uint64_t *picks; /* PICK_COUNT for choose_variant.c, if some variant has a forecast */
};

struct TilecModule {
    char *text;    /* PTX, or only the description of a cubin */
    char *cubin;   /* or null */
    char *strings; /* holds every name and message */
    const char *target;
    LIST(TilecKernel) kernels;
    int launch_count;
    bool has_checksum;

    /* The only parts that change after loading: see runtime/launch/loaded_module.h. */
    pthread_mutex_t lock;
    _Atomic bool has_driver;
    Driver driver;
    struct LoadedModule *_Atomic loaded;
};

static inline bool parameter_is_tensor(const TilecParameter *parameter)
{
    return parameter->role != TILEC_SCALAR && parameter->role != TILEC_EXTENT;
}

static inline size_t argument_bytes(const LaunchArgument *argument)
{
    return argument->kind == ARGUMENT_MAP ? sizeof(CuTensorMap) : sizeof(uint64_t);
}

/* Fills in a zeroed module from its `text`. Whether or not that succeeds, description_free must follow. */
bool description_read(TilecModule *module, TilecError *error);
void description_free(TilecModule *module);

#endif
