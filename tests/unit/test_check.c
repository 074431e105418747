// The runner of kernel cases must notice a back end that goes wrong.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "verify/conformance/check.h"

#define CASE_NAME "gated tokens=33 n=64 view"
enum { ELEMENTS = 33 * 64 };

typedef void fault(float *input, float *output);

static const lap_backend_methods *sound;
static fault *injected;

static float *start_of(void *const *host, const lap_value *value) {
    return (float *)host[value->storage->id] + value->offset;
}

static lap_status run_with_fault(lap_backend *backend, lap_executable *executable, void *const *host,
                                 lap_error *error) {
    const lap_node *node = executable->partition->groups[0].main;
    lap_status status = sound->run(backend, executable, host, error);
    if (injected) injected(start_of(host, &node->inputs[0]), start_of(host, &node->output));
    return status;
}

static lap_case_result verdict_with(fault *chosen) {
    size_t index = 0;
    while (strcmp(lap_case_print(index).text, CASE_NAME) != 0) assert_true(++index < lap_case_count());
    lap_checker checker;
    assert_int_equal(lap_checker_open(&(lap_context_options){.device = "cpu"}, &checker, NULL), LAP_OK);
    sound = checker.subject.targets.device->methods;
    lap_backend_methods faulty = *sound;
    faulty.run = run_with_fault;
    checker.subject.targets.device->methods = &faulty;
    injected = chosen;
    lap_case_result verdict;
    assert_int_equal(lap_check_case(&checker, index, &verdict, NULL), LAP_OK);
    lap_checker_close(&checker);
    assert_int_equal(verdict.passed, chosen == NULL);
    return verdict;
}

static void write_around(float *input, float *output) {
    input[0] = output[-1] = output[ELEMENTS] = 0;
}

static void scale_slightly(float *input, float *output) {
    (void)input;
    for (size_t i = 0; i < ELEMENTS; i++) output[i] *= 1.00002F;
}

static void nudge_one(float *input, float *output) {
    (void)input;
    output[ELEMENTS - 1] += 5e-5F;
}

static void read_outside(float *input, float *output) {
    output[0] += 0 * input[-1];
}

static void a_sound_back_end_passes(void **state) {
    (void)state;
    assert_int_equal(verdict_with(NULL).kernel_count, 1);
}

static void stray_writes_are_counted(void **state) {
    (void)state;
    assert_int_equal(verdict_with(write_around).overwritten, 3);
}

static void each_measure_sees_what_the_other_misses(void **state) {
    (void)state;
    lap_case_result everywhere = verdict_with(scale_slightly), once = verdict_with(nudge_one);
    assert_true(everywhere.error > everywhere.tolerance);
    assert_true(once.error < once.tolerance);
}

static void a_stray_read_shows_as_nan(void **state) {
    (void)state;
    assert_true(isnan(verdict_with(read_outside).error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_back_end_passes),
        cmocka_unit_test(stray_writes_are_counted),
        cmocka_unit_test(each_measure_sees_what_the_other_misses),
        cmocka_unit_test(a_stray_read_shows_as_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
