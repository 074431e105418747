// The public compute API, with the shader of examples/copy.comp.
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "lapilli/lapilli.h"

static const uint32_t spirv[] =
#include "copy.inc"
    ;

enum { WORDS = sizeof spirv / sizeof *spirv, COUNT = 64 };

static lap_compute *gpu;
static lap_error error;

#define assert_refused(call, expected, words)          \
    do {                                               \
        assert_int_equal(call, expected);              \
        assert_non_null(strstr(error.message, words)); \
    } while (0)

static void open_or_skip(void) {
    lap_context_options options = {.size = sizeof options, .limits = "floor", .cache_folder = ""};
    if (gpu || lap_compute_open(&options, &gpu, &error) == LAP_OK) return;
    print_message("skipped: %s\n", error.message);
    skip();
}

static void a_dispatch_covers_its_groups_and_no_more(void **state) {
    (void)state;
    open_or_skip();
    lap_buffer *buffers[2];
    lap_kernel *kernel;
    for (int i = 0; i < 2; i++)
        assert_int_equal(lap_buffer_create(gpu, COUNT * sizeof(uint32_t), &buffers[i], NULL), LAP_OK);
    assert_int_equal(lap_kernel_create(gpu, spirv, sizeof spirv, &kernel, NULL), LAP_OK);
    uint32_t *a = lap_buffer_data(buffers[0]), *b = lap_buffer_data(buffers[1]);
    for (uint32_t i = 0; i < COUNT; i++) a[i] = 7 * i + 1;
    lap_dispatch_options job = {.size = sizeof job, .buffers = buffers, .buffer_count = 2, .groups = {3}};
    assert_int_equal(lap_kernel_dispatch(kernel, &job, NULL), LAP_OK);
    for (uint32_t i = 0; i < COUNT; i++) assert_int_equal(b[i], i < 48 ? a[i] : 0);

    job.groups[1] = 65536;
    assert_refused(lap_kernel_dispatch(kernel, &job, &error), LAP_ERROR_ARGUMENT, "at most 65535 workgroups");
    job.buffer_count = 1;
    assert_refused(lap_kernel_dispatch(kernel, &job, &error), LAP_ERROR_ARGUMENT, "takes 2 buffers, not 1");
    lap_kernel_free(kernel);
    for (int i = 0; i < 2; i++) lap_buffer_free(buffers[i]);
}

// Gives the last operand of the first instruction with this first word a new value.
static lap_status create_changed(uint32_t instruction, uint32_t kind, uint32_t value) {
    uint32_t words[WORDS], *at = (uint32_t *)memcpy(words, spirv, sizeof spirv) + 5;
    while (at[0] != instruction || at[2] != kind) at += *at >> 16;
    at[(*at >> 16) - 1] = value;
    lap_kernel *kernel;
    return lap_kernel_create(gpu, words, sizeof words, &kernel, &error);
}

static void what_the_device_cannot_take_is_refused(void **state) {
    (void)state;
    enum { EXECUTION_MODE = 6 << 16 | 16, LOCAL_SIZE = 17, DECORATE = 4 << 16 | 71, BINDING = 33, SET = 34 };
    open_or_skip();
    lap_kernel *kernel;
    lap_buffer *buffer;
    assert_refused(create_changed(EXECUTION_MODE, LOCAL_SIZE, 9), LAP_ERROR_UNSUPPORTED, "workgroups of 144");
    assert_refused(create_changed(DECORATE, BINDING, 4), LAP_ERROR_UNSUPPORTED, "5 bindings");
    assert_refused(create_changed(DECORATE, SET, 1), LAP_ERROR_FORMAT, "other than 0");
    assert_refused(lap_kernel_create(gpu, spirv + 1, sizeof spirv - 4, &kernel, &error), LAP_ERROR_FORMAT,
                   "not SPIR-V");
    for (size_t bytes = 0; bytes < sizeof spirv; bytes++)
        assert_int_equal(lap_kernel_create(gpu, spirv, bytes, &kernel, NULL), LAP_ERROR_FORMAT);
    assert_refused(lap_buffer_create(gpu, (128 << 20) + 1, &buffer, &error), LAP_ERROR_ARGUMENT,
                   "to 134217728 bytes");
}

static void the_cpu_runs_no_shaders(void **state) {
    (void)state;
    lap_compute *cpu;
    lap_context_options options = {.size = sizeof options, .device = "cpu"};
    assert_refused(lap_compute_open(&options, &cpu, &error), LAP_ERROR_DEVICE, "need a GPU");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_dispatch_covers_its_groups_and_no_more),
        cmocka_unit_test(what_the_device_cannot_take_is_refused),
        cmocka_unit_test(the_cpu_runs_no_shaders),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    lap_compute_close(gpu);
    return failed;
}
