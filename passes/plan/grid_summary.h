/* What a grid's body holds, and the blocks and warps that it calls for. */
#ifndef TILEC_PASSES_PLAN_GRID_SUMMARY_H
#define TILEC_PASSES_PLAN_GRID_SUMMARY_H

#include "passes/plan/tiling.h"

typedef struct GridSummary {
    int largest_tile;
    const Op *product;      /* the one with the largest accumulator */
    int sum_words;          /* of all the accumulators that may be live together */
    int result_words;       /* of each product, once */
    bool decodes_operand;   /* in a loop, a second operand passes through registers on its way from memory */
    bool wants_decoder;     /* with one, a first operand can be read in whole words */
    bool streams_decoded;   /* a loop does little but decode a first operand */
    bool has_one_row_group; /* some wgmma has rows for only one warpgroup */
    int looped_wgmmas;
    int role_warps;
    int looped_loads, unaligned_pitch_loads; /* in loops */
    bool streams;                            /* a producer had better load some large tile in a loop */
    bool has_wgmma, has_aligned_loads, has_loop_of_products, has_loop_of_wide_products, has_loop_of_scaled_products,
        cooperates;
    bool collects;          /* it has a histogram, a compaction or a sort, whose ending each block would repeat */
    const Op *reaches_peer; /* an operation that needs the blocks of a cluster to run together */
    IntList split;          /* the first that the author gave */
} GridSummary;

GridSummary summarize_grid(const PassContext *cx, Op *grid);

/* A point too large for one block spreads over a cluster, so that it is still read only once. */
int choose_blocks(const PassContext *cx, const Op *grid, const GridSummary *summary);

/* Of each of those blocks, without a producer's. */
int choose_warps(const PassContext *cx, const Op *grid, const GridSummary *summary, int blocks);

/* Whether it only loops over large tiles of memory, on a GPU whose producers can hand their registers on. */
bool streams_tiles(const PassContext *cx, const GridSummary *summary);

bool wants_producer(const PassContext *cx, const Op *grid, const GridSummary *summary, int warps);

#endif
