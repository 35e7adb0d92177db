/* Writing results so that nothing is lost: a file holds its old contents or all of the new ones. */
#ifndef TILEC_SRC_COMMAND_OUTPUT_H
#define TILEC_SRC_COMMAND_OUTPUT_H

#include "src/command/command.h"

typedef struct Bytes {
    const void *data;
    size_t length;
} Bytes;

typedef struct Output {
    const char *path; /* "-" is standard output */
    Bytes head, body;

    /* Set by outputs_prepare. */
    const char *file; /* the regular file that is replaced, past any links; null for a pipe or a device */
    int descriptor;   /* one of the command's own that the path leads to, or -1 */
    unsigned mode;
    char *temporary;

    /* Set by output_lock. */
    int lock;
    bool created;
} Output;

/* Finds out where the paths lead, and refuses those that cannot be written, are inputs, or are named twice. */
bool outputs_prepare(Command *command, Output *outputs, int count);

/* Writes prepared outputs. If one fails, no file is changed. */
bool outputs_write(Command *command, Output *outputs, int count);

/* For changing a prepared regular file, from before it is read until it is written: waits until no other command holds
 * it. A file that is absent is made, empty, and goes again unless it is then written. */
bool output_lock(Command *command, Output *output);
void output_unlock(Output *output);

/* What follows the path's last slash. */
const char *base_name(const char *path);

#endif
