/* A baseline is an object with a row of figures for each entry point. It is written a row to a line, in order, so that
 * its diffs read well. */
#include "src/command/baseline.h"

#include "src/command/output.h"
#include "src/support/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const double default_slack = 0.1;

/* Null after an error. */
static const Source *read_text(Command *command)
{
    char *bytes;
    size_t length;
    const char *fault = file_read(command->arena, command->path, MAX_TEXT_FILE_BYTES, &bytes, &length);
    if (fault) {
        command_fail(command, TILEC_BAD_INPUT, "cannot read the baseline '%s': %s", command->path, fault);
        return NULL;
    }
    const Source *source = file_source(command->arena, command->path, bytes, length);
    free(bytes);
    return source;
}

static bool holds_only_figures(json_t *rows)
{
    const char *label, *key;
    json_t *row, *figure;
    bool valid = json_is_object(rows);
    json_object_foreach (rows, label, row) {
        valid = valid && json_is_object(row);
        json_object_foreach (row, key, figure)
            valid = valid && json_is_number(figure);
    }
    return valid;
}

/* Null after an error. */
static json_t *read_rows(Command *command)
{
    const Source *source = read_text(command);
    json_error_t error;
    json_t *rows = source ? json_loadb(source->text, source->length, JSON_REJECT_DUPLICATES, &error) : NULL;
    if (holds_only_figures(rows))
        return rows;
    if (rows)
        command_fail(command, TILEC_BAD_INPUT,
                     "'%s' is no baseline: that has an object of numbers for each entry point", command->path);
    else if (source)
        command_fail(command, TILEC_BAD_INPUT, "'%s' is damaged at line %d: %s", command->path, error.line, error.text);
    json_decref(rows);
    return NULL;
}

/* A damaged baseline may be replaced, but not a kernel that stands first because the baseline's name was left out. */
static bool prepare_update(Command *command, Output *output)
{
    for (int i = 1; i < command->options.operands.count; i++)
        PUSH(command->arena, &command->inputs, command->options.operands.items[i]);
    struct stat status;
    if (!outputs_prepare(command, output, 1))
        return false;
    if (!output->file || stat(output->file, &status) != 0)
        return true;
    const Source *old = read_text(command);
    if (!old)
        return false;
    size_t first = strspn(old->text, " \t\r\n");
    return first == old->length || old->text[first] == '{' ||
           command_fail(command, TILEC_BAD_INPUT, "'%s' is no baseline, so --update leaves it alone", command->path);
}

static int compare_labels(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static Strings sorted_labels(Arena *arena, json_t *rows)
{
    Strings labels = {0};
    for (void *at = json_object_iter(rows); at; at = json_object_iter_next(rows, at))
        PUSH(arena, &labels, json_object_iter_key(at));
    if (labels.count)
        qsort((void *)labels.items, (size_t)labels.count, sizeof *labels.items, compare_labels);
    return labels;
}

static bool write_rows(Command *command, Output *output, json_t *rows)
{
    Text text = {.arena = command->arena};
    Strings labels = sorted_labels(command->arena, rows);
    text_put(&text, "{");
    FOR_EACH (label, &labels) {
        json_t *member = json_pack("{s:O}", *label, json_object_get(rows, *label));
        text_put(&text, label == labels.items ? "\n  " : ",\n  ");
        json_put(&text, member, JSON_EMBED | JSON_ENSURE_ASCII);
        json_decref(member);
    }
    text_put(&text, "\n}\n");
    output->body = (Bytes){text.data, text.length};
    return outputs_write(command, output, 1);
}

/* Prints each figure that has grown, and gives their count. */
static int compare_row(const char *label, const json_t *old, const json_t *row, double slack)
{
    int grown = 0;
    for (const Figure *figure = baseline_figures; figure->key; figure++) {
        const json_t *before = json_object_get(old, figure->key), *now = json_object_get(row, figure->key);
        if (!before || !now ||
            json_number_value(now) <= json_number_value(before) * (figure->has_slack ? 1 + slack : 1))
            continue;
        printf("%s: %s grew from %.15g to %.15g\n", label, figure->key, json_number_value(before),
               json_number_value(now));
        grown++;
    }
    return grown;
}

static bool compare_rows(Command *command, json_t *old, json_t *rows)
{
    double slack = command->options.slack >= 0 ? command->options.slack : default_slack;
    int problems = 0;
    Strings recorded = sorted_labels(command->arena, old), measured = sorted_labels(command->arena, rows);
    FOR_EACH (label, &recorded) {
        if (json_object_get(rows, *label))
            continue;
        printf("%s: is in the baseline, but was not compiled\n", *label);
        problems++;
    }
    FOR_EACH (label, &measured) {
        const json_t *before = json_object_get(old, *label);
        if (!before)
            printf("%s: is not in the baseline\n", *label);
        problems += before ? compare_row(*label, before, json_object_get(rows, *label), slack) : 1;
    }
    if (problems)
        command->status = TILEC_BAD_INPUT;
    else
        printf("%d entry points are within the baseline\n", measured.count);
    return !problems;
}

bool check_baseline(Command *command)
{
    const Options *options = &command->options;
    if (options->operands.count < 2)
        return command_fail(command, TILEC_BAD_USAGE,
                            "'tilec baseline' takes the baseline's file, and then the kernels' files");
    Output output = {.path = command->path};
    json_t *old = options->update ? NULL : read_rows(command), *rows = json_object();
    bool ok = (options->update ? prepare_update(command, &output) : old != NULL) && measure_sources(command, rows);
    const json_t *first = json_object_iter_value(json_object_iter(rows));
    if (ok && first && !json_object_get(first, "registers"))
        fputs("skipped: registers, spills and machine instructions, because there is no ptxas\n",
              options->update ? stderr : stdout);
    ok = ok && (options->update ? write_rows(command, &output, rows) : compare_rows(command, old, rows));
    json_decref(old);
    json_decref(rows);
    return ok;
}
