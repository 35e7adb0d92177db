/* What a launch asks of the driver. */
#include "runtime/cuda/device.h"
#include "tests/runtime/mock_driver.h"
#include "tests/runtime/support.h"

#include <pthread.h>
#include <stdlib.h>

enum { STREAM = 7 };

static TilecError error;

static const char plain[] = "kernel k; variant; launch \"e\" blocks 1 warps 1";

static int reset(void **state)
{
    (void)state;
    setenv("TILEC_CUDA_DRIVER", MOCK_DRIVER, 1);
    mock_fail(NULL, 0);
    mock_enter(1);
    mock_gpu = (MockGpu)MOCK_H100;
    return 0;
}

static const char *launched(const TilecKernel *kernel, const TilecArgument *arguments, int count)
{
    mock_log();
    if (!tilec_launch(kernel, arguments, count, driver_pointer(STREAM), &error))
        fail_msg("%s", error.message);
    return mock_log();
}

static const char *refused(const TilecKernel *kernel)
{
    mock_log();
    assert_false(tilec_launch(kernel, NULL, 0, driver_pointer(STREAM), &error));
    return error.message;
}

static void passes_arguments(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor x in f32 rank 2; scalar h f16; scalar i i8; extent M; variant; shape x [M, 4];"
                    "let %0 = sm_count i64; launch \"wwwwww\" blocks M warps 2 shared_bytes 65536 dependent;"
                    "address x; stride x 0; stride x 1; value h; value i; value %0");
    assert_string_equal(
        launched(k, ARGUMENTS(matrix(TILEC_F32, 0x100, 3, 4, 9, 2), real(1.5), integer(-2))),
        "load in 1\nattribute 8 = 65536\nwwwwww 3x64 on 7 shared 65536 dependent 1 100 9 2 3e00 fffffffffffffffe a\n");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_F32, 0x100, 1, 4, 9, 2), integer(2), integer(0))),
                    " 100 0 2 4000 0 a\n");
    assert_string_equal(launched(k, ARGUMENTS(matrix(TILEC_F32, 0, 0, 4, 9, 2), real(0), integer(0))), "");
}

static void picks_the_first_variant_that_serves(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor x in bf16 rank 2; extent M; extent N;"
                    "variant; shape x [M, N] contiguous 1 aligned 16 whole bounded; launch \"fast\" blocks 1 warps 1;"
                    "variant; shape x [M, N]; launch \"general\" blocks 1 warps 1");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 16, 3, 8, 16, 1))), "fast");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 16, 1, 8, 3, 1))), "fast");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 16, 3, 8, 16, 2))), "general");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 24, 3, 8, 16, 1))), "general");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 16, 3, 8, 12, 1))), "general");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 16, 3, 7, 16, 1))), "general");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 16, 3, 8, 0, 1))), "general");
}

static void picks_a_variant_that_fits_the_gpu(void **state)
{
    (void)state;
    mock_gpu = (MockGpu){86, 1000, true};
    const TilecKernel *k =
        kernel_from("kernel k; extent N; variant; tuned [1]; launch \"tuned\" blocks 1 warps 1 shared_bytes 2000;"
                    "variant; launch \"a\" blocks 1 warps 1; launch \"b\" blocks 1 warps 1 shared_bytes 1001;"
                    "variant; choice B N 1; launch \"small\" blocks 1 warps 1 shared_bytes 1000");
    assert_string_equal(launched(k, ARGUMENTS(integer(1))),
                        "load in 1\nattribute 8 = 1000\nsmall 1x32 on 7 shared 1000\n");
    assert_false(tilec_launch(k, ARGUMENTS(integer(2)), NULL, &error));
    assert_contains(error.message, "needs 1001 bytes of shared memory, but this sm_86 GPU has 1000");
}

static void caps_blocks(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(
        "kernel k; extent N; variant; launch \"a\" blocks N warps 1; launch \"b\" blocks N warps 1 resident;"
        "launch \"c\" blocks N warps 1 cluster_size 16; launch \"d\" blocks N warps 1 cluster_size 2 resident");
    assert_contains(launched(k, ARGUMENTS(integer(16))),
                    "occupancy\nattribute 14 = 1\noccupancy\na 16x32 on 7\nb 16x32");
    assert_string_equal(launched(k, ARGUMENTS(integer(INT64_C(1) << 40))),
                        "a 2143297521x32 on 7 in 513 rows\nb 20x32 on 7\n"
                        "c 2143297536x32 on 7 in 513 rows cluster 16\nd 6x32 on 7 cluster 2\n");
    assert_contains(refused(kernel_from("kernel k; variant; launch \"f\" blocks 1000000000000000 warps 1")),
                    "needs 1000000000000000 blocks");
    assert_contains(refused(kernel_from("kernel k; variant; launch \"e\" blocks 1 warps 32 resident")), "no room");
}

static void builds_tensor_maps(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor x in bf16 rank 2; extent M; extent N; variant; shape x [M, N];"
                    "launch \"mwm\" blocks 1 warps 1; map x axes [0, 1] box [64, 8] swizzle 128; value 5;"
                    "map x axes [0] box [8] swizzle 0");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 0x100, 20, 3, 1, 24))),
                    "(0x100 type 9 swizzle 3, 64 of 20 by 1, 8 of 3 by 48) 5 (0x100 type 9 swizzle 0, 8 of 20 by 1)");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 0x100, 20, 1, 1, -3))), "8 of 1 by 16)");
    assert_contains(launched(k, ARGUMENTS(matrix(TILEC_BF16, 0, 20, 0, 1, 24))), "() 5 ()");
}

static uint64_t map_word_for(int capability, int64_t length)
{
    mock_gpu.capability = capability;
    launched(kernel_from("kernel k; tensor x in f32 rank 1; extent N; variant; shape x [N];"
                         "launch \"m\" blocks 1 warps 1; map x axes [0] box [8] swizzle 0"),
             ARGUMENTS(vector(TILEC_F32, 0x100, length, 1)));
    return mock_map_word();
}

static void clears_a_bit_of_small_maps_on_blackwell(void **state)
{
    (void)state;
    assert_int_equal(map_word_for(100, 32767), ~(UINT64_C(1) << 21));
    assert_int_equal(map_word_for(121, 8), ~(UINT64_C(1) << 21));
    assert_int_equal(map_word_for(120, 32768), UINT64_MAX);
    assert_int_equal(map_word_for(90, 8), UINT64_MAX);
}

static void lays_scratch_out_in_one_block(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(
        "kernel k; variant; let %0 = const i8 0xff; let %1 = const f16 0x3c00; let %2 = const f32 0x3f800000;"
        "scratch $0 i8 [3] fill %0; scratch $1 f16 [3, 5] fill %1; scratch $2 f32 [2] fill %2; scratch $3 i64 [2] fill "
        "7;"
        "scratch $4 i64 [2] fill -1; scratch $5 f32 [0] fill %2; scratch $6 i64 [1] fill 0; scratch $7 i64 [2, 129] "
        "fill 0;"
        "launch \"wwwm\" blocks 1 warps 1; address $1; stride $1 0; stride $7 0; map $1 axes [1, 0] box [8, 1] swizzle "
        "0");
    assert_string_equal(launched(k, NULL, 0),
                        "load in 1\nalloc 0x1000 3840 on 7\nfill32 0x1000 0 640\n"
                        "fill8 0x1a00 ff 3\nfill16 0x1b00 3c00 24\nfill32 0x1c00 3f800000 2\n"
                        "fill32 0x1d00 7 2x1 by 8\nfill32 0x1d04 0 2x1 by 8\nfill32 0x1e00 ffffffff 4\n"
                        "wwwm 1x32 on 7 1b00 8 90 (0x1b00 type 6 swizzle 0, 8 of 5 by 1, 1 of 3 by 16)\n");
}

static const char with_scratch[] =
    "kernel k; extent N; variant; scratch $0 i8 [N]; launch \"w\" blocks 1 warps 1; address $0";

static void keeps_a_block_for_each_stream(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(with_scratch);
    assert_string_equal(launched(k, ARGUMENTS(integer(300))), "load in 1\nalloc 0x1000 512 on 7\nw 1x32 on 7 1000\n");
    assert_string_equal(launched(k, ARGUMENTS(integer(9))), "w 1x32 on 7 1000\n");
    assert_string_equal(launched(k, ARGUMENTS(integer(513))),
                        "free 0x1000 on 7\nalloc 0x1000 768 on 7\nw 1x32 on 7 1000\n");
    assert_true(tilec_launch(k, ARGUMENTS(integer(9)), driver_pointer(8), &error));
    assert_string_equal(mock_log(), "alloc 0x1000 256 on 8\nw 1x32 on 8 1000\n");
    kernel_from(plain);
    assert_string_equal(mock_log(), "unload in 1\nfree 0x1000\nfree 0x1000\n");
}

static void makes_scratch_without_memory_pools(void **state)
{
    (void)state;
    mock_gpu.has_pools = false;
    mock_fail("cuMemAllocAsync", 0);
    const TilecKernel *k = kernel_from(with_scratch);
    assert_string_equal(launched(k, ARGUMENTS(integer(300))), "load in 1\nw 1x32 on 7 1000\n");
    assert_string_equal(launched(k, ARGUMENTS(integer(513))), "wait for 7\nfree 0x1000\nw 1x32 on 7 1000\n");
    mock_fail("cuStreamGetId", 0);
    assert_string_equal(launched(k, ARGUMENTS(integer(9))), "w 1x32 on 7 1000\nwait for 7\nfree 0x1000\n");
}

static void gives_a_graph_its_own_block(void **state)
{
    (void)state;
    static const char allocates[] = "mode 2\nmode 0\ngraph owns it\nw 1x32 on 7 1000\n";
    const TilecKernel *k = kernel_from(with_scratch);
    launched(k, ARGUMENTS(integer(9)));
    mock_capture(STREAM);
    assert_string_equal(launched(k, ARGUMENTS(integer(9))), allocates);
    assert_string_equal(launched(k, ARGUMENTS(integer(9))), "w 1x32 on 7 1000\n");
    assert_string_equal(launched(k, ARGUMENTS(integer(999))), allocates);
    mock_capture(STREAM);
    assert_string_equal(launched(k, ARGUMENTS(integer(9))), allocates);
    mock_destroy_graphs();
    mock_capture(STREAM);
    assert_string_equal(launched(k, ARGUMENTS(integer(999))), "graph owns it\nw 1x32 on 7 1000\n");
    mock_capture(0);
    kernel_from(plain);
    mock_destroy_graphs();
}

static void releases_scratch_after_a_fault(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from("kernel k; variant; scratch $0 i8 [3]; launch \"e\" blocks 1 warps 1");
    mock_fail("cuMemAllocAsync", 0);
    assert_contains(refused(k), "scratch tensors of 256 bytes: planted fault (MOCK_ERROR)");
    mock_fail("cuLaunchKernelEx", 0);
    assert_contains(refused(k), "cannot launch 1 blocks");
    mock_fail("cuStreamGetId", 0);
    assert_string_equal(launched(k, NULL, 0), "alloc 0x1000 256 on 7\ne 1x32 on 7\nfree 0x1000 on 7\n");
    mock_fail(NULL, 0);
    assert_string_equal(launched(k, NULL, 0), "e 1x32 on 7\n");
}

static void sends_the_columns_of_a_list(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor x in f32 rank 1 list; extent L; extent N list; variant; shape x [L, N];"
                    "launch \"www\" blocks N warps 1; address x; starts x 1; stride x 1;"
                    "launch \"w\" blocks L warps 1; starts x 1");
    TilecTensor items[] = {vector(TILEC_F32, 0x100, 3, 2).tensor, vector(TILEC_F32, 0x200, 1, 9).tensor};
    TilecArgument list = {TILEC_LIST, .list = {items, 2}};
    assert_contains(launched(k, &list, 1), "upload 0x1000 on 7: 100 200 0 0 3 4 2 0 0\n"
                                           "www 4x32 on 7 1000 1018 1030\nw 2x32 on 7 1018\n");
    for (uint64_t call = 0; call < 4; call++) { /* the same array is not the same call */
        items[1].address = 0x300 + 0x100 * (call / 3);
        assert_contains(launched(k, &list, 1), call < 3 ? ": 100 300 0" : ": 100 400 0");
    }
    mock_capture(STREAM);
    assert_contains(launched(k, &list, 1), "graph owns it\ngraph owns it\nupload");
    mock_capture(0);
    mock_destroy_graphs();
}

static void checks_that_scratch_is_bounded(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; extent N; variant; scratch $0 i8 [N] bounded; launch \"fast\" blocks 1 warps 1;"
                    "variant; scratch $0 i8 [N]; launch \"general\" blocks 1 warps 1");
    assert_contains(launched(k, ARGUMENTS(integer(5))), "fast");
    assert_contains(launched(k, ARGUMENTS(integer(0))), "general");
    assert_contains(launched(k, ARGUMENTS(integer(1 << 30))), "general");
    assert_contains(refused(kernel_from("kernel k; variant; scratch $0 i8 [0] bounded")), "needs scratch tensors with");
}

static void picks_the_nearest_tuned_variant(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(
        "kernel k; extent M; extent N;"
        "variant; tuned [1, 100]; tuned [10000, 100]; launch \"outer\" blocks 1 warps 1;"
        "variant; tuned [100, 100]; let %0 = ne bool N, 7; assert %0 \"\" \"\"; launch \"inner\" blocks 1 warps 1;"
        "variant; launch \"untuned\" blocks 1 warps 1");
    assert_contains(launched(k, ARGUMENTS(integer(9), integer(100))), "outer");
    assert_contains(launched(k, ARGUMENTS(integer(11), integer(5))), "inner");
    assert_contains(launched(k, ARGUMENTS(integer(1001), integer(0))), "outer");
    assert_contains(launched(k, ARGUMENTS(integer(100), integer(7))), "outer");
    k = kernel_from("kernel k; extent N; variant; tuned [8]; choice B N 8; launch \"tuned\" blocks 1 warps 1;"
                    "variant; launch \"other\" blocks 1 warps 1");
    assert_contains(launched(k, ARGUMENTS(integer(8))), "tuned");
    assert_contains(launched(k, ARGUMENTS(integer(9))), "other");
}

static void picks_the_quickest_variant_whatever_came_before(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; scalar pitch i64;"
                    "variant; let %0 = const f32 0x40000000; forecast %0; launch \"slow\" blocks 1 warps 1;"
                    "variant; let %0 = const f32 0x3f800000; forecast %0; relies pitch from 0 to 99 by 8;"
                    "launch \"quick\" blocks 1 warps 1");
    assert_contains(launched(k, ARGUMENTS(integer(7))), "slow");
    assert_contains(launched(k, ARGUMENTS(integer(8))), "quick");
}

static void repeats_a_call_from_memory(void **state)
{
    (void)state;
    const TilecKernel *k =
        kernel_from("kernel k; tensor x in bf16 rank 2; scalar s i32; extent M; extent N; variant; shape x [M, N];"
                    "launch \"wm\" blocks M warps 1 dependent; value s; map x axes [1, 0] box [8, 8] swizzle 0; launch "
                    "\"w\" blocks N warps 2; address x");
    launched(k, ARGUMENTS(matrix(TILEC_BF16, 16, 3, 8, 8, 1), integer(0)));
    /* More calls than there are memos, so some must replace others. */
    for (int i = 0; i < 4000; i++) {
        TilecArgument x = matrix(TILEC_BF16, 16 + 16 * (uint64_t)(i % 5), 2 + i / 5 % 5, 8, 8 + 8 * (i / 25 % 5), 1);
        char first[256];
        int before = mock_maps_encoded();
        snprintf(first, sizeof first, "%s", launched(k, ARGUMENTS(x, integer(1 + i / 125))));
        assert_string_equal(launched(k, ARGUMENTS(x, integer(1 + i / 125))), first);
        assert_string_equal(launched(k, ARGUMENTS(x, integer(1 + i / 125))), first);
        assert_int_equal(mock_maps_encoded(), before + 2);
    }
    TilecArgument x = matrix(TILEC_BF16, 16, 3, 8, 8, 1);
    launched(k, ARGUMENTS(x, integer(1)));
    launched(k, ARGUMENTS(x, integer(1)));
    assert_true(tilec_launch(k, ARGUMENTS(x, integer(1)), driver_pointer(8), &error));
    assert_contains(mock_log(), "w 8x64 on 8");
    x.tensor.type = TILEC_F16;
    assert_false(tilec_launch(k, ARGUMENTS(x, integer(1)), NULL, &error));
}

static void repeats_a_call_while_its_scratch_stays_in_place(void **state)
{
    (void)state;
    static const char at_first[] = "fill32 0x1000 0 64\nfill8 0x1100 5 32\n"
                                   "wm 1x32 on 7 1100 (0x1000 type 4 swizzle 0, 2 of 4 by 1)\n";
    const TilecKernel *k = kernel_from("kernel k; extent N; variant; let %0 = const u64 0x0; let %1 = const i8 0x5;"
                                       "scratch $0 u64 [4] fill %0; scratch $1 i8 [N] fill %1;"
                                       "launch \"wm\" blocks 1 warps 1; address $1; map $0 axes [0] box [2] swizzle 0");
    int before = mock_maps_encoded();
    for (int i = 0; i < 4; i++)
        assert_contains(launched(k, ARGUMENTS(integer(32))), at_first);
    assert_int_equal(mock_maps_encoded(), before + 2);

    /* Each other stream has a block of its own, and the last few get memory for one call. */
    for (int stream = 10; stream < 30; stream++) {
        char wanted[80];
        mock_log();
        assert_true(tilec_launch(k, ARGUMENTS(integer(32)), driver_pointer((uint64_t)stream), &error));
        assert_true(tilec_launch(k, ARGUMENTS(integer(32)), driver_pointer((uint64_t)stream + 100), &error));
        snprintf(wanted, sizeof wanted, "fill8 0x2100 5 32\nwm 1x32 on %d 2100 (0x2000 ", stream + 100);
        assert_contains(mock_log(), wanted);
    }
    assert_string_equal(launched(k, ARGUMENTS(integer(32))), at_first);
}

static void loads_once_in_each_context(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(plain);
    mock_enter(0);
    assert_string_equal(launched(k, NULL, 0), "retain\nload in 1\ne 1x32 on 7\n");
    assert_string_equal(launched(k, NULL, 0), "e 1x32 on 7\n");
    mock_enter(2);
    assert_string_equal(launched(k, NULL, 0), "load in 2\ne 1x32 on 7\n");
    mock_enter(1);
    assert_string_equal(launched(k, NULL, 0), "e 1x32 on 7\n");
    kernel_from(plain);
    assert_string_equal(mock_log(), "unload in 2\nunload in 1\n");
}

static void *launch_in_thread(void *kernel)
{
    mock_enter(1);
    return tilec_launch(kernel, NULL, 0, NULL, NULL) ? kernel : NULL;
}

static void threads_share_one_load(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from("kernel k; variant");
    mock_log();
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, launch_in_thread, (void *)k);
    for (int i = 0; i < 8; i++) {
        void *outcome = NULL;
        pthread_join(threads[i], &outcome);
        assert_non_null(outcome);
    }
    assert_string_equal(mock_log(), "load in 1\n");
}

static void explains_faults_and_recovers(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(plain);
    setenv("TILEC_CUDA_DRIVER", MOCK_DRIVER ".absent", 1);
    assert_contains(refused(k), "cannot open the CUDA driver that TILEC_CUDA_DRIVER names");
    setenv("TILEC_CUDA_DRIVER", "libm.so.6", 1);
    assert_contains(refused(k), "lacks cuInit");
    setenv("TILEC_CUDA_DRIVER", MOCK_DRIVER, 1);
    mock_fail("cuInit", 0);
    assert_contains(refused(k), "cannot start the CUDA driver");
    mock_fail("cuModuleLoadDataEx", 0);
    assert_string_equal(
        refused(k),
        "cannot load code for sm_90a on this sm_90 GPU: planted fault (MOCK_ERROR)\nline 7: unknown instruction");
    mock_fail("cuModuleGetFunction", 0);
    assert_contains(refused(k), "entry point e");
    assert_string_equal(mock_log(), "load in 1\nunload in 1\n");
    mock_fail(NULL, 0);
    assert_string_equal(launched(k, NULL, 0), "load in 1\ne 1x32 on 7\n");
}

static void times_on_a_device(void **state)
{
    (void)state;
    const TilecKernel *k = kernel_from(plain);
    Device device;
    mock_log();
    assert_true(device_open(&device, 0, &error) && device_select(&device, &error));
    assert_string_equal(device.name, "mock GPU");
    assert_true(device.capability == 90 && device.sm_count == MOCK_SMS);
    double microseconds = 0;
    assert_true(device_time(&device, k, NULL, 0, 2, &microseconds, &error));
    assert_true(microseconds == 1500);
    device_close(&device);
    assert_string_equal(
        mock_log(),
        "retain\nrecord\nload in 1\ne 1x32 on 0\ne 1x32 on 0\nrecord\ndestroy event\ndestroy event\nrelease\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(passes_arguments, reset),
        cmocka_unit_test_setup(picks_the_first_variant_that_serves, reset),
        cmocka_unit_test_setup(picks_a_variant_that_fits_the_gpu, reset),
        cmocka_unit_test_setup(caps_blocks, reset),
        cmocka_unit_test_setup(clears_a_bit_of_small_maps_on_blackwell, reset),
        cmocka_unit_test_setup(makes_scratch_without_memory_pools, reset),
        cmocka_unit_test_setup(builds_tensor_maps, reset),
        cmocka_unit_test_setup(lays_scratch_out_in_one_block, reset),
        cmocka_unit_test_setup(keeps_a_block_for_each_stream, reset),
        cmocka_unit_test_setup(gives_a_graph_its_own_block, reset),
        cmocka_unit_test_setup(sends_the_columns_of_a_list, reset),
        cmocka_unit_test_setup(checks_that_scratch_is_bounded, reset),
        cmocka_unit_test_setup(picks_the_nearest_tuned_variant, reset),
        cmocka_unit_test_setup(picks_the_quickest_variant_whatever_came_before, reset),
        cmocka_unit_test_setup(repeats_a_call_from_memory, reset),
        cmocka_unit_test_setup(repeats_a_call_while_its_scratch_stays_in_place, reset),
        cmocka_unit_test_setup(releases_scratch_after_a_fault, reset),
        cmocka_unit_test_setup(loads_once_in_each_context, reset),
        cmocka_unit_test_setup(threads_share_one_load, reset),
        cmocka_unit_test_setup(explains_faults_and_recovers, reset),
        cmocka_unit_test_setup(times_on_a_device, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
