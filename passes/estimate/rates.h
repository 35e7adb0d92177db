/* The rates and latencies behind every estimate of time: of an operation, a layout, a schedule, a plan or a whole call.
 *
 * They are Hopper's, in cycles. What differs much between GPUs is in the table of targets; the rest keeps about these
 * proportions. */
#ifndef TILEC_PASSES_ESTIMATE_RATES_H
#define TILEC_PASSES_ESTIMATE_RATES_H

/* Latencies. */
enum {
    ALU_LATENCY = 5,
    SPECIAL_LATENCY = 20,
    SHUFFLE_LATENCY = 28,
    SHARED_LATENCY = 30,
    BARRIER_LATENCY = 40,
    HANDOVER_CYCLES = 80,  /* from one thread to the rest, through shared memory */
    PRODUCT_LATENCY = 100, /* from a wgmma's last step until its sums can be read */
    CACHED_LATENCY = 250,
    MEMORY_LATENCY = 1200, /* when memory is busy */
};

/* What one SM does in a cycle. */
enum {
    SM_LANES = 128,
    SHARED_RATE = 128, /* bytes */
    L2_RATE = 64,      /* bytes */
    L2_SPEEDUP = 4,    /* over DRAM */
    WGMMA_RATE = 4096, /* sums times bytes of K */
    MMA_SYNC_RATE = 2048,
};

enum {
    LINE_BYTES = 128,
    BLOCK_START_CYCLES = 280, /* between two blocks that start on one SM */
    SPECIAL_CYCLES = 8,       /* for a warp's 32 results of a special function */
    COPY_INSTRUCTIONS = 4,    /* for each vector that a thread moves to or from global memory */
    HOLDING_CYCLES = 2,       /* of a register through an iteration, since fewer warps then fit */
    USUAL_TRIPS = 32,         /* of a loop whose length is not known */
    LIKELY_TRIPS = 8,         /* the same, where it weighs a layout: that must suit short loops too */
};

static const double lone_issue_cycles = 1.6; /* a warp by itself cannot issue in every cycle */
static const double usable_bandwidth = 0.9;  /* of DRAM's peak */

/* The rest bear only on whole calls. They are a least-squares fit to products and attention of many shapes and tiles on
 * an H200, which the benchmark's suite `estimate` checks. First, cycles. */
static const double launch_cycles = 2900;
static const double next_launch_cycles = 1000; /* of the same call, which waits for the one before to drain */
static const double cluster_cycles = 400;      /* more, for a launch in clusters */
static const double point_cycles = 290;        /* from one point's products to the next one's */
static const double pipelined_trip = 110;      /* the least that a trip takes when its loads run ahead */
static const double lockstep_cycles = 32;      /* more in each trip, for blocks that share their loads */
static const double part_cycles = 40;          /* to add one more part of a divided loop, however small */
static const double short_row_cycles =
    5;                                  /* of TMA, for each line of a row of constant length that starts in a sector */
static const double stall_cycles = 130; /* of a warp, for each product or reduction whose result its trip needs */
static const double reduce_cycles = 40; /* of an SM, for a warpgroup's reduction */

/* Bytes in a cycle of one SM. */
static const double fetch_rate = 120;
static const double store_rate = 50;
static const double staging_rate = 170;      /* operands into shared memory and out again */
static const double padding_rate = 22;       /* of rows outside a tensor, which TMA fills with zeros */
static const double crowded_l2_rate = 79;    /* with all SMs at work */
static const double scratch_rate = 20;       /* there and back, between two grids */
static const double narrow_copy_rate = 20;   /* cp.async, where rows are aligned to 4 or 8 bytes */
static const double element_copy_rate = 5.5; /* where they start anywhere */
static const double element_load_rate = 40;  /* the same into registers */

/* For each SM: of rows that are read twice, L2 holds all of so many bytes, and of twice as many none. */
static const double kept_row_bytes = 250e3;

/* Factors. */
static const double lone_streaming_block = 1.15; /* on the time of two */
static const double odd_pitch_fetch = 2.9;       /* rows that start within sectors take more requests */
static const double odd_pitch_l2 = 2.05;
static const double odd_pitch_store = 5.14;
static const double half_odd_pitch = 0.36; /* of those, for rows that start within cache lines but not sectors */
static const double short_runs = 1.03;     /* on DRAM's time, for boxes one cache line wide */
static const double second_reading = 0.18; /* of DRAM's time again, for bytes that several SMs load */
static const double saturating_sms = 0.81; /* the share of SMs that keeps DRAM busy, however their points lie */
static const double uneven_dram = 0.75;    /* of DRAM's time again, for the share that a grid lacks of those */
static const double few_stages = 1.34;
static const double padded_rows = 1.3;       /* on a wgmma that has some, whose copies are not trimmed */
static const double lone_store = 1.3;        /* of sums that one warpgroup holds */
static const double transposed_store = 3;    /* on L2's time, where each warp stores 16 columns of narrow elements */
static const double lockstep_staging = 1.15; /* on staging, where blocks share their loads */
static const double thin_product = 4.08;     /* of fewer rows than wgmma takes */
static const double issue_slack = 1.46;      /* instructions for each that the source shows */
static const double lone_tensor = 0.273;     /* of a warpgroup's products, which its own arithmetic does not hide */
static const double throttling = 0.1;        /* the clock drops by so much when all Tensor Cores are at work */
static const double narrow_point = 0.42;     /* the least that a point with few columns takes of a whole one's time */

/* Factors on products of f32 and f64. A tile's side divides those that are named so. */
static const double fma_slack = 1.26; /* the least */
static const double fma_base = 0.75, fma_side = 66;
static const double thin_fmas = 1.15; /* of few rows, and not transposed */
static const double f64_side = 6;
static const double unthrottled = 0.85; /* f64 leaves the clock above the table's */

#endif
