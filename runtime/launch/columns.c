#include "runtime/launch/columns.h"

#include "runtime/launch/strided.h"

#include <stdlib.h>

enum { OUT_OF_MEMORY = 2 }; /* the driver's code for it */

size_t column_offset(const Call *call, int column)
{
    size_t words = 0;
    for (int i = 0; i < column; i++)
        words += (size_t)call->arguments[call->variant->columns.items[i].list].list.count + 1;
    return words * sizeof(uint64_t);
}

/* Returns the word after its last. */
static uint64_t *write_column(uint64_t *word, const Column *column, TilecList list)
{
    uint64_t start = 0;
    for (int i = 0; i < list.count; i++) {
        const TilecTensor *item = &list.items[i];
        if (column->kind == ARGUMENT_STARTS) {
            *word++ = start;
            start += (uint64_t)item->shape[column->axis];
        } else {
            *word++ = column->kind == ARGUMENT_ADDRESS ? item->address : strided_passed_stride(item, column->axis);
        }
    }
    *word++ = start;
    return word;
}

/* A driver that cannot tell whether a stream is being captured refuses to wait for one that is. */
static CuResult upload_and_wait(const Driver *driver, CuAddress to, const void *words, size_t bytes, CuStream stream)
{
    CuResult result = driver->stream_wait(stream);
    result = result ? result : driver->upload(to, words, bytes);
    return result ? result : driver->stream_wait(NULL);
}

/* A graph reads the words each time that it runs, so it takes them over. */
static CuResult upload_in_graph(const Driver *driver, CuGraph graph, CuAddress to, void *words, size_t bytes,
                                CuStream stream)
{
    CuUserObject object = NULL;
    CuResult result = driver->object_create(&object, words, free, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (result) {
        free(words);
        return result;
    }
    result = driver->graph_retain(graph, object, 1, 0);
    result = result ? result : driver->upload_async(to, words, bytes, stream);
    driver->object_release(object, 1);
    return result;
}

/* The driver has read pageable memory by the time that an asynchronous copy from it returns. */
CuResult columns_upload(const Driver *driver, const Call *call, CuStream stream)
{
    size_t bytes = column_offset(call, call->variant->columns.count);
    CuCaptureStatus status = STREAM_CAPTURE_STATUS_NONE;
    uint64_t id = 0;
    CuGraph graph = NULL;
    CuResult result = driver->graph_launch ? driver->capture_info(stream, &status, &id, &graph, NULL, NULL, NULL) : 0;
    uint64_t *words = result ? NULL : malloc(bytes), *next = words;
    if (!words)
        return result ? result : OUT_OF_MEMORY;
    FOR_EACH (column, &call->variant->columns)
        next = write_column(next, column, call->arguments[column->list].list);

    if (status == STREAM_CAPTURE_STATUS_ACTIVE)
        return upload_in_graph(driver, graph, call->columns, words, bytes, stream);
    result = driver->graph_launch ? driver->upload_async(call->columns, words, bytes, stream)
                                  : upload_and_wait(driver, call->columns, words, bytes, stream);
    free(words);
    return result;
}
