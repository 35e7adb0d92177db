/* The compiler's public API, as a C caller uses it. */
#include "tilec/tilec.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { THREADS = 4 };

static const char source[] = "kernel add<T = f32>(x: T[M, N], s: T, out y: T[M, N]) {\n"
                             "    grid m in 0..M, n in 0..N by 4 { y[m, n +: 4] = x[m, n +: 4] + s; }\n"
                             "}\n";

typedef struct Fixture {
    TilecReport *report;
    TilecProgram *program;
} Fixture;

static int set_up(void **state)
{
    Fixture *f = *state = test_malloc(sizeof *f);
    f->report = tilec_report_create();
    f->program = tilec_program_load(f->report, "add.tile", source, strlen(source));
    return f->program ? 0 : -1;
}

static int tear_down(void **state)
{
    Fixture *f = *state;
    tilec_program_free(f->program);
    tilec_report_free(f->report);
    test_free(f);
    return 0;
}

static TilecArgument matrix(void *data, int64_t row_stride, int64_t column_stride)
{
    return (TilecArgument){.kind = TILEC_TENSOR,
                           .tensor = {(uintptr_t)data, TILEC_I32, 2, {2, 3}, {row_stride, column_stride}}};
}

static void lists_kernels_and_parameters(void **state)
{
    Fixture *f = *state;
    assert_string_equal(tilec_program_kernel(f->program, 0), "add");
    assert_null(tilec_program_kernel(f->program, 1));
    const TilecParameter *parameters = tilec_program_parameters(f->report, f->program, NULL, NULL, 0);
    assert_string_equal(parameters[1].name, "s");
    assert_int_equal(parameters[1].role, TILEC_SCALAR);
    assert_int_equal(parameters[2].role, TILEC_OUT);
    assert_null(parameters[3].name);
}

static void follows_a_transposed_argument(void **state)
{
    Fixture *f = *state;
    int32_t x[] = {1, 4, 2, 5, 3, 6}, y[6];
    TilecArgument arguments[] = {matrix(x, 1, 2), {.kind = TILEC_INTEGER, .integer = -10}, matrix(y, 3, 1)};
    TilecInstance *instance =
        tilec_instantiate(f->report, f->program, NULL, &(TilecKnown){"x", arguments[0], false}, 1);
    assert_true(tilec_interpret(f->report, instance, arguments, 3, 1, NULL, NULL));
    assert_memory_equal(y, ((int32_t[]){-9, -8, -7, -6, -5, -4}), sizeof y);

    const char *ir = tilec_compile(f->report, instance, (const char *[]){"--emit-ir=simplify", NULL}, arguments, 3);
    assert_non_null(strstr(ir, "contiguous = 0"));

    arguments[2] = arguments[0];
    assert_false(tilec_interpret(f->report, instance, arguments, 3, 1, NULL, NULL));
    assert_int_equal(tilec_report_status(f->report), TILEC_BAD_INPUT);
    tilec_instance_free(instance);
}

static void refuses_the_commands_own_flags(void **state)
{
    Fixture *f = *state;
    assert_null(tilec_instantiate(f->report, f->program, (const char *[]){"--check", NULL}, NULL, 0));
    assert_int_equal(tilec_report_status(f->report), TILEC_BAD_USAGE);
    assert_non_null(strstr(tilec_report_messages(f->report), "--check"));
}

static void messages_outlive_their_source(void **state)
{
    Fixture *f = *state;
    assert_null(tilec_program_load(f->report, "bad.tile", "kernel ?", 8));
    assert_non_null(strstr(tilec_report_messages(f->report), "bad.tile:1:8: error: "));
}

typedef struct Job {
    const TilecProgram *program;
    TilecReport *report;
    const char *text;
} Job;

static void *compile(void *context)
{
    Job *job = context;
    const char *flags[] = {"-DT=f16", "--emit-ir=simplify", NULL};
    TilecInstance *instance = tilec_instantiate(job->report, job->program, flags, NULL, 0);
    job->text = instance ? tilec_compile(job->report, instance, flags, NULL, 0) : NULL;
    tilec_instance_free(instance);
    return NULL;
}

static void threads_share_a_program(void **state)
{
    Fixture *f = *state;
    Job alone = {f->program, f->report, NULL}, jobs[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (Job){f->program, tilec_report_create(), NULL};
        assert_int_equal(pthread_create(&threads[i], NULL, compile, &jobs[i]), 0);
    }
    compile(&alone);
    assert_non_null(alone.text);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_string_equal(jobs[i].text, alone.text);
        tilec_report_free(jobs[i].report);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(lists_kernels_and_parameters, set_up, tear_down),
        cmocka_unit_test_setup_teardown(follows_a_transposed_argument, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refuses_the_commands_own_flags, set_up, tear_down),
        cmocka_unit_test_setup_teardown(messages_outlive_their_source, set_up, tear_down),
        cmocka_unit_test_setup_teardown(threads_share_a_program, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
