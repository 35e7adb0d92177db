/* `tilec run`: one call of one kernel, with arguments from the command line. */
#ifndef TILEC_SRC_COMMAND_RUN_H
#define TILEC_SRC_COMMAND_RUN_H

#include "runtime/cuda/device.h"
#include "src/command/command.h"
#include "src/command/timing.h"
#include "src/tensors/npy.h"

/* A NAME=VALUE word. */
typedef struct Given {
    const char *name, *text;
    TilecArgument value; /* numbers, or tensors with the files' types and no addresses */
    Strings words;       /* of a value in brackets, or else the text alone */
    StoredTensor *files; /* one for each of those */
} Given;

/* A tensor argument, or an item of a list. */
typedef struct RunTensor {
    const char *name; /* x, or x[3] */
    const TilecParameter *parameter;
    int item;
    TilecTensor *tensor;
} RunTensor;

typedef VEC(RunTensor) RunTensors;

typedef struct Run {
    Command *command;
    VEC(Given) given;
    TilecKnown *known; /* one for each of those */

    const TilecKernel *kernel;
    const TilecParameter *parameters;
    TilecArgument *arguments; /* one for each parameter, with tensors in the CPU's memory */
    int count;
    int sm_count;
    double microseconds; /* of one call on the GPU, under --time */

    /* What must be released. */
    TilecModule *module;
    Device *device;
    VEC(void *) memory;
    size_t memory_bytes;
} Run;

static inline bool is_tensor(const TilecParameter *parameter)
{
    return parameter->role != TILEC_SCALAR && parameter->role != TILEC_EXTENT;
}

bool run_kernel(Command *command);

/* Makes the command's instance, whose knobs follow what was given, and takes its kernel. */
bool instantiate_for_given(Run *run);

/* Runs the kernel on the interpreter. `print` may be null. */
bool interpret_arguments(Run *run, const TilecArgument *arguments, TilecPrint *print);

void run_release(Run *run);

/* arguments.c */

/* Parses the NAME=VALUE words, and reads the files that they name. */
bool read_given(Run *run, const char *const *words, int count);

/* Gives each of the kernel's parameters its argument: from what was given, by inference, or filled in. Without
 * `fills`, only the tensors that were given get memory. */
bool bind_given(Run *run, bool fills);

/* The parameter's place, or -1 after an error. */
int find_parameter(Run *run, const char *name);

/* Gives the tensor memory that lasts for the run. */
bool allocate_tensor(Run *run, const char *name, TilecTensor *tensor);

/* Replaces a tensor of e2m1x2 with a copy that has a byte for each element. Any other stays as it is. */
bool unpack_tensor(Run *run, const char *name, TilecTensor *tensor);

/* The words of `[a,b,c]`. Any other text is one word. */
Strings split_brackets(Arena *arena, const char *text);

/* A copy of the run's arguments, whose lists have items of their own. */
TilecArgument *copy_arguments(const Run *run);

/* All the tensors among the run's arguments, or in a copy of them. */
RunTensors list_tensors(const Run *run, TilecArgument *arguments);

/* compare_results.c */

/* Runs on the GPU, and on the interpreter with its own copies of the written tensors. */
bool checked_run(Run *run);

/* tolerance.c */

/* The relative difference allowed in an output of the command's instance. */
double tolerance_for(const Run *run, const TilecParameter *output);

/* run_on_gpu.c */

/* Opens the first GPU or the simulator, and makes it the default target. */
bool gpu_open(Run *run);

/* Whether a GPU of this name is simulated. */
bool is_simulator(const char *name);

/* Compiles and loads the kernel, with flags that the command's own override. Null `arguments` stand for any. */
bool compile_for_gpu(Run *run, const char *const *flags, const TilecArgument *arguments);

/* Runs the kernel on copies of the arguments, compiling it first unless it is loaded, and copies the results back. */
bool gpu_run(Run *run);

#endif
