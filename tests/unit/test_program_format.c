// A made-up program format, to show that one needs only lap_program_format and the shared lowerings.
//
// A file holds the weight of one linear layer, and the names of the functions that follow it. Its method
// gives that result, and the sum of all results' elements so far, which is state.
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/arith.h"
#include "import/core/importer.h"
#include "import/ops/operators.h"
#include "module/module.h"

enum { INPUTS = 3, OUTPUTS = 2, MOST_ROWS = 4, FUNCTIONS = 2, NAME_BYTES = 16 };

typedef struct toy {
    float weight[OUTPUTS][INPUTS];
    char functions[FUNCTIONS][NAME_BYTES];
} toy;

static lap_status open_toy(lap_program_file *file, lap_region bytes, lap_error *error) {
    static const lap_declaration input = {
        LAP_ARG_TYPED, LAP_DTYPE_F32, {2, {MOST_ROWS, INPUTS}}, .dynamic = true};
    static const lap_declaration outputs[] = {
        {LAP_ARG_TYPED, LAP_DTYPE_F32, {2, {MOST_ROWS, OUTPUTS}}, .dynamic = true},
        {.kind = LAP_ARG_TYPED, .dtype = LAP_DTYPE_F32},
    };
    if (bytes.size != sizeof(toy)) return LAP_FAIL(error, LAP_ERROR_FORMAT, "it is no toy");
    const toy *body = (const void *)bytes.data;
    lap_missing missing = {.count = 0};
    for (size_t i = 0; i < FUNCTIONS; i++)
        if (!lap_find_shared_operator(body->functions[i])) lap_missing_add(&missing, body->functions[i]);
    LAP_TRY(lap_missing_status(&missing, error));
    lap_method *method = file->contents;
    *method = (lap_method){"play", &input, outputs, 1, LAP_COUNT(outputs), body};
    file->methods = method;
    file->method_count = 1;
    return LAP_OK;
}

static lap_arg apply(lap_importer *importer, const char *name, const lap_arg *args, size_t count) {
    lap_call call = lap_empty_call(importer);
    call.args = args;
    call.count = count;
    call.dtypes[0] = LAP_DTYPE_F32;
    lap_call_operator(&call, name);
    return call.results[0];
}

static lap_arg import_toy(lap_importer *importer, const lap_method *method, const lap_arg *inputs) {
    const toy *body = method->body;
    lap_region bytes = {(const uint8_t *)body->weight, sizeof body->weight};
    lap_arg weight = lap_arg_stored(importer, bytes, LAP_DTYPE_F32, LAP_SHAPE(OUTPUTS, INPUTS));
    lap_arg y = apply(importer, "aten::linear", (lap_arg[]){inputs[0], weight}, 2);
    for (size_t i = 0; i < FUNCTIONS; i++) y = apply(importer, body->functions[i], &y, 1);

    lap_call call = lap_empty_call(importer);
    lap_stored_tensor zero = {.dtype = LAP_DTYPE_F32};
    lap_typed_value total = lap_state_value(&call, (lap_state_key){.owner = method}, &zero, false);
    lap_arg sum =
        apply(importer, "aten::add", (lap_arg[]){lap_arg_of(total), apply(importer, "aten::sum", &y, 1)}, 2);
    lap_copy_into(importer->graph, total.value, lap_as_typed(&call, &sum).value);
    return lap_arg_list(&call, (lap_arg[]){y, sum}, 2);
}

static const lap_program_format toy_format = {
    .name = "toy",
    .advice = "make another toy",
    .contents_size = sizeof(lap_method),
    .open = open_toy,
    .find_operator = lap_find_shared_operator,
    .import = import_toy,
};

static const toy sound = {{{1, 2, 3}, {-1, 0, -1}}, {"aten::relu", "aten::neg"}};
static const float rows[MOST_ROWS + 1][INPUTS] = {{1, 1, 1}, {-2, 0, -1}, {0, 1, 0}};
static const lap_context_options on_cpu = {.size = sizeof on_cpu, .device = "cpu", .threads = 1};

static lap_error error;

static lap_status open_module(const toy *contents, const lap_module_options *options, lap_module **module) {
    char path[] = "/tmp/lapilli-toy-XXXXXX";
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, contents, sizeof *contents), sizeof *contents);
    close(descriptor);
    lap_status status = lap_module_open_as(&toy_format, path, (lap_assets){0}, options, module, &error);
    unlink(path);
    return status;
}

static lap_status play(lap_executor *executor, int64_t first, int64_t count, const lap_array **outputs) {
    lap_array input = {LAP_DTYPE_F32, 2, (int64_t[]){count, INPUTS}, rows[first]};
    size_t output_count;
    return lap_executor_run(executor, NULL, &input, 1, outputs, &output_count, &error);
}

static void assert_floats(const lap_array *array, const float *expected, size_t count) {
    assert_int_equal(array->rank ? array->shape[0] * array->shape[1] : 1, count);
    for (size_t i = 0; i < count; i++) assert_true(((const float *)array->data)[i] == expected[i]);
}

static void its_method_is_listed_and_planned(void **state) {
    (void)state;
    lap_module *module;
    assert_int_equal(open_module(&sound, NULL, &module), LAP_OK);
    const lap_method_info *info = lap_module_method(module, 0);
    assert_string_equal(info->name, "play");
    assert_int_equal(info->inputs[0].shape[0], MOST_ROWS);
    assert_int_equal(info->input_orders[0][1], 1);
    assert_int_equal(info->output_count, 2);
    assert_null(lap_module_method(module, 1));
    assert_false(lap_module_is_language_model(module));
    lap_plan *plan;
    assert_int_equal(lap_plan_create_for_module(module, "play", &on_cpu, &plan, &error), LAP_OK);
    lap_plan_free(plan);
    lap_module_close(module);
}

static void it_runs_at_any_size_within_its_bounds_and_keeps_its_state(void **state) {
    (void)state;
    lap_module *module;
    lap_executor *executor;
    const lap_array *outputs;
    assert_int_equal(open_module(&sound, NULL, &module), LAP_OK);
    assert_int_equal(lap_executor_create(module, &on_cpu, &executor, &error), LAP_OK);

    lap_executor_trim(executor);
    lap_executor_cancel(executor, true);
    assert_int_equal(play(executor, 0, 2, &outputs), LAP_ERROR_CANCELLED);
    lap_executor_cancel(executor, false);
    assert_int_equal(play(executor, 0, 2, &outputs), LAP_OK);
    assert_floats(&outputs[0], (float[]){-6, 0, 0, -3}, 4);
    assert_floats(&outputs[1], (float[]){-9}, 1);

    assert_int_equal(play(executor, 0, MOST_ROWS + 1, &outputs), LAP_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "a shape of at most [4, 3], not [5, 3]"));

    lap_executor_trim(executor); // which must not lose the state
    assert_int_equal(play(executor, 2, 1, &outputs), LAP_OK);
    assert_floats(&outputs[0], (float[]){-2, 0}, 2);
    assert_floats(&outputs[1], (float[]){-11}, 1);
    lap_executor_free(executor);
    lap_module_close(module);
}

static void what_it_cannot_run_is_refused_on_opening(void **state) {
    (void)state;
    lap_module *module;
    assert_int_equal(open_module(&(toy){.functions = {"toy::spin", "toy::wobble"}}, NULL, &module),
                     LAP_ERROR_UNSUPPORTED);
    assert_non_null(strstr(error.message, "lacks: toy::spin, toy::wobble; make another toy"));
    lap_module_options with_data = {sizeof with_data, .data_paths = (const char *[]){"weights.bin", NULL}};
    assert_int_equal(open_module(&sound, &with_data, &module), LAP_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, "takes no data files"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(its_method_is_listed_and_planned),
        cmocka_unit_test(it_runs_at_any_size_within_its_bounds_and_keeps_its_state),
        cmocka_unit_test(what_it_cannot_run_is_refused_on_opening),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
