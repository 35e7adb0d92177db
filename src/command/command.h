/* The command is a client of the library: it turns words into calls, and their results into files, messages and an exit
 * status. A Command is the state of one use.
 *
 *   - Only this layer prints. A function that returns false has said why, and has raised `status`.
 *   - Whatever can be refused is refused before any work, and files are written last, through output.h.
 *   - Every file that is read goes into `inputs`, and so is never written. */
#ifndef TILEC_SRC_COMMAND_COMMAND_H
#define TILEC_SRC_COMMAND_COMMAND_H

#include "src/options/options.h"
#include "tilec/tilec.h"

typedef struct Command {
    Arena *arena;
    Options options;
    const char *path; /* of the kernel's file */
    Strings inputs;   /* every file read, none of which may be written */
    TilecReport *report;
    size_t printed; /* how much of the report's messages */
    TilecStatus status;
    TilecProgram *program;
    TilecInstance *instance;
} Command;

/* Frees all that it holds, its arena included. */
void command_release(Command *command);

/* Prints an error and records its status. Always false. */
bool command_fail(Command *command, TilecStatus status, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Prints what the library has reported since the last time. Returns whether all is still well. */
bool relay_messages(Command *command);

/* Prints messages that came from elsewhere. Returns whether there was no error among them. */
bool relay_diagnostics(Command *command, const Diagnostics *diagnostics);

/* Makes this GPU the default target of all that follows. */
bool set_default_target(Command *command, const char *name, int capability);

/* The flags given for the library, after `defaults`, which they override. Nulls end both lists. */
const char *const *library_flags(const Command *command, const char *const *defaults);

/* Loads the kernel's file, and adds it and its imports to the inputs. */
bool load_program(Command *command);

#endif
