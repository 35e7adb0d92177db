/* The compiler. A file becomes a program, fixing its knobs gives an instance, and that is compiled or interpreted:
 *
 *     TilecReport *report = tilec_report_create();
 *     TilecProgram *program = tilec_program_load(report, "matmul.tile", NULL, 0);
 *     const char *flags[] = {"--arch=sm_80", "-DBM=64", NULL};
 *     TilecInstance *instance = program ? tilec_instantiate(report, program, flags, NULL, 0) : NULL;
 *     const char *ptx = instance ? tilec_compile(report, instance, flags, NULL, 0) : NULL;
 *     fputs(tilec_report_messages(report), stderr);
 *
 * `flags` is null, or a list of words ended by a null, spelled as on the command line. Each function takes those that
 * concern it, so one list can serve them all. A function that fails returns null or false, and says why in the report.
 * Threads may share programs and instances, but each needs its own report. */
#ifndef TILEC_TILEC_H
#define TILEC_TILEC_H

#include "tilec/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Reports collect the messages of any number of calls, and own the text and lists that those return. */

typedef struct TilecReport TilecReport;

/* These are the command's exit statuses. */
typedef enum TilecStatus { TILEC_OK = 0, TILEC_BAD_INPUT = 1, TILEC_BAD_USAGE = 2, TILEC_BUG = 70 } TilecStatus;

TilecReport *tilec_report_create(void);
void tilec_report_free(TilecReport *report);

/* The gravest outcome so far. */
TilecStatus tilec_report_status(const TilecReport *report);

/* Errors, warnings and requested dumps, in whole lines; valid until the report is next used. */
const char *tilec_report_messages(const TilecReport *report);

/* The JSON of the last compilation that had `--stats=json`, or null. */
const char *tilec_report_stats(const TilecReport *report);

/* "0.2.0 (LLVM 22.1.8)" */
const char *tilec_version(TilecReport *report);

/* The path of the simulator that ships with this library. The runtime launches on it when TILEC_CUDA_DRIVER names it.
 */
const char *tilec_simulator_path(TilecReport *report);

/* Programs */

typedef struct TilecProgram TilecProgram;

/* Parses tile source with its imports, IR when `path` ends in ".tir", or Tile IR bytecode when it ends in ".tilebc".
 * When `text` is null the file is read; otherwise `path` only names the text in messages, and gives the folder for
 * imports. */
TilecProgram *tilec_program_load(TilecReport *report, const char *path, const char *text, size_t length);
void tilec_program_free(TilecProgram *program);

/* The path of the program's own file and of each import, and then null. */
const char *tilec_program_file(const TilecProgram *program, int index);

/* The name of each kernel, and then null. */
const char *tilec_program_kernel(const TilecProgram *program, int index);

/* A knob or a parameter, as the source spells it. A knob has only a name. */
typedef struct TilecDeclaration {
    const char *name;
    bool is_knob;
    bool is_list; /* of tensors. The rank and the axes are then those of its items */
    TilecRole role;
    int rank;
    const char *type;       /* "f32", or a name such as "T" */
    const char *first_axis; /* "M", or "cdiv(N, B)"; null for a scalar */
    const char *other_axes; /* "K, 2 * N", or "" */
    const char *condition;  /* NAME in `if NAME` or `if !NAME`; otherwise null */
    bool negated;
} TilecDeclaration;

/* The knobs and all the parameters of the kernel with this index, and then a null name. IR has none. */
const TilecDeclaration *tilec_program_declarations(TilecReport *report, const TilecProgram *program, int kernel);

/* An argument that knobs may follow: a tensor or a list, of which shapes and types count, or an integer for an extent.
 */
typedef struct TilecKnown {
    const char *name;
    TilecArgument argument;
    bool untyped; /* the tensor's type decides no knob */
} TilecKnown;

/* The tensors and scalars that a kernel takes, with only `name`, `role` and `is_list` set, and then a null name.
 * This works before all knobs are fixed. `--kernel` names the kernel when there are several. */
const TilecParameter *tilec_program_parameters(TilecReport *report, const TilecProgram *program,
                                               const char *const *flags, const TilecKnown *known, int count);

/* A knob, which `-D NAME=VALUE` sets, or a grid's scheduling option, which `--with=GRID:NAME=VALUE` does. */
typedef struct TilecSetting {
    const char *name;
    int grid;                  /* counted from 1; 0 for a knob */
    const char *value;         /* a knob's as things stand; null for an option */
    bool fixed;                /* a knob that is not for tuning, but says which kernel this is */
    const char *const *others; /* the values worth trying */
    int other_count;
} TilecSetting;

/* What a tuner needs to know of one kernel of tile source: its knobs, apart from those that are computed, then the
 * options that it leaves open, and then a null name. */
const TilecSetting *tilec_settings(TilecReport *report, const TilecProgram *program, const char *const *flags,
                                   const TilecKnown *known, int count);

/* Instances */

typedef struct TilecInstance TilecInstance;

/* Checks the kernel that `--kernel` names, or all of them, with the knobs that `-D`, `known` and the defaults give,
 * and sets its scheduling options. A `known` that is not null is for one kernel. `--tuning` then takes the nearest
 * tuned shape for `--arch`, and otherwise all of them. The program must outlive the instance. */
TilecInstance *tilec_instantiate(TilecReport *report, const TilecProgram *program, const char *const *flags,
                                 const TilecKnown *known, int count);
void tilec_instance_free(TilecInstance *instance);

/* The instance's kernels without code, for tilec_kernel_parameters, tilec_infer and tilec_check. It lives as long as
 * the instance. Fails for IR that passes have tied to a GPU. */
const TilecModule *tilec_instance_interface(TilecReport *report, const TilecInstance *instance);

/* Gives PTX for tilec_module_load, or the text that `--emit-ir` or `--emit-llvm` asks for. With null `arguments`, each
 * kernel gets a fast variant, a general one, and a few for other sizes. Otherwise the instance has one kernel, argument
 * i is for its parameter i, and the code is right for any tensors with the same tilec_tensor_facts, and
 * quickest for these sizes, pitches and offsets on a GPU with `--sm-count=N` multiprocessors. Nothing is assumed of an
 * absent argument. */
const char *tilec_compile(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                          const TilecArgument *arguments, int count);

/* A number that says which of the ways to run the instance's one kernel suits these arguments. It is cheap. A caller
 * that keeps what tilec_compile gives should keep it by this and the tensors' facts. */
int tilec_alternative(const TilecInstance *instance, const TilecArgument *arguments, int count, int sm_count);

/* The microseconds that the GPU is predicted to take for what tilec_compile gives for the same. `--bandwidth` tells of
 * the GPU's memory. It is 0 after an error, or if the time depends on more than the shapes of the inputs. */
double tilec_estimate(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                      const TilecArgument *arguments, int count);

typedef enum TilecFormat { TILEC_TEXT, TILEC_HTML } TilecFormat;

/* Says what becomes of each source line when tilec_compile is given the same: the text of `--explain`, or the page of
 * `--report`. Both are for people, and their wording may change. */
const char *tilec_explain(TilecReport *report, const TilecInstance *instance, const char *const *flags,
                          const TilecArgument *arguments, int count, TilecFormat format);

/* Receives one line of a kernel's `print`, without a line end. */
typedef void TilecPrint(void *context, const char *line);

/* Checks the arguments as tilec_launch does, and runs the instance's one kernel on the CPU: addresses are pointers.
 * `sm_count` is the value of that name in the kernel. `print` may be null. */
bool tilec_interpret(TilecReport *report, const TilecInstance *instance, const TilecArgument *arguments, int count,
                     int sm_count, TilecPrint *print, void *context);

typedef bool TilecInterrupted(void *context);

/* Makes tilec_interpret, when given this report, ask `interrupted` several times a second, on the calling thread. Once
 * that returns true the run fails, and what it has written stays. */
void tilec_report_set_interrupt(TilecReport *report, TilecInterrupted *interrupted, void *context);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
