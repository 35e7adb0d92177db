#include "src/selftest/examples.h"

#include "src/support/embed.h"

#include <string.h>

#define EXAMPLE(name) EMBED(example_##name, EXAMPLES_PATH "/" #name ".tile")

EXAMPLE(attention);
EXAMPLE(attention_fp8);
EXAMPLE(batched_matmul);
EXAMPLE(matmul);
EXAMPLE(matmul_fp8);
EXAMPLE(matmul_mxfp4);
EXAMPLE(softmax);
EXAMPLE(transpose);
EXAMPLE(vector_add);
EMBED(library_online_softmax, EXAMPLES_PATH "/lib/online_softmax.tile");
EMBED(library_row, EXAMPLES_PATH "/lib/row.tile");

#define CUBE "M=4096 N=4096 K=4096", .operations = 2.0 * 4096 * 4096 * 4096
#define HEADS "B=1 H=16 HK=4 M=4096 N=4096", .operations = 4.0 * 16 * 4096 * 4096 * 128

/* clang-format off */
const Example selftest_examples[] = {
    {"vector_add",       example_vector_add,     NULL,                   "",                        "N=9004",                   .timed = "N=16777216"},
    {"transpose",        example_transpose,      NULL,                   "",                        "M=200 N=136",              .timed = "M=8192 N=4096"},
    {"softmax",          example_softmax,        library_row,            "--kernel=softmax_rows",   "M=9 N=4000",               .timed = "M=8192 N=4000"},
    {"matmul",           example_matmul,         NULL,                   "",                        "N=136 K=72",               CUBE, .rows_per_sm = 136},
    {"batched_matmul",   example_batched_matmul, NULL,                   "-DT=f16",                 "B=2 M=264 N=264 K=520",    "B=1 " CUBE},
    {"matmul_fp8",       example_matmul_fp8,     NULL,                   "--kernel=matmul_fp8",     "M=264 N=136 K=1040",       CUBE},
    {"matmul_mxfp4",     example_matmul_mxfp4,   NULL,                   "",                        "M=12 N=264 K=2560",        .timed = "M=16 N=16384 K=4096"},
    {"attention",        example_attention,      library_online_softmax, "scale=0.1",               "B=1 H=1 HK=1 N=72",        HEADS, .rows_per_sm = 136},
    {"attention_causal", example_attention,      library_online_softmax, "-DCAUSAL=true scale=0.1", "B=1 H=2 HK=1 M=392 N=392", HEADS / 2},
    {"attention_fp8",    example_attention_fp8,  library_online_softmax, "scale=0.1 v_scale=1",     "B=1 H=2 HK=1 M=136 N=528", HEADS},
    {0},
};
/* clang-format on */

Text example_text(Arena *arena, const Example *example)
{
    Text text = {.arena = arena};
    const char *import = example->library ? strstr(example->source, "\nimport ") + 1 : NULL;
    if (import)
        text_format(&text, "%.*s// %s%s", (int)(import - example->source), example->source, import, example->library);
    else
        text_put(&text, example->source);
    return text;
}
