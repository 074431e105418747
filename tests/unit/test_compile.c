// The builder's rules and the compiler's passes: pruning, fusing, splitting, placing and planning memory.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "backend/cpu/cpu.h"
#include "backend/fusions.h"
#include "base/random.h"
#include "graph/build.h"
#include "runtime/runtime.h"

enum { WIDTH = 32, HEADS = 2, SIZE = WIDTH / HEADS, POSITIONS = 8, MATRICES = 7 };

static float numbers[MATRICES][WIDTH * WIDTH];

static lap_value constant(lap_graph *g, int index, lap_shape shape) {
    return lap_constant(g, &(lap_tensor){.type = LAP_F32, .shape = shape, .data = numbers[index]});
}

static lap_value project(lap_graph *g, lap_value x, int index) {
    return lap_linear(g, x, constant(g, index, LAP_SHAPE(WIDTH, WIDTH)));
}

static lap_value normed(lap_graph *g, lap_value x) {
    return lap_rms_norm(g, x, constant(g, 0, LAP_SHAPE(WIDTH)), 1e-5F);
}

static lap_value heads(lap_graph *g, lap_value x) {
    return lap_reshape(g, x, LAP_SHAPE(1, HEADS, SIZE));
}

typedef struct ports {
    lap_value x, position, y;
} ports;

// One transformer layer: 17 nodes, which fuse into 7 groups.
static ports layer(lap_graph *g) {
    ports p = {.x = lap_input(g, LAP_F32, LAP_SHAPE(1, WIDTH)),
               .position = lap_input(g, LAP_I32, LAP_SHAPE(1))};
    lap_value table = constant(g, 0, LAP_SHAPE(POSITIONS, SIZE / 2, 2)), h = normed(g, p.x);
    lap_value keys = lap_state(g, 0, LAP_FULL_CACHE, LAP_F32, LAP_SHAPE(POSITIONS, HEADS, SIZE));
    lap_value values = lap_state(g, 1, LAP_FULL_CACHE, LAP_F32, keys.shape);
    lap_value query = lap_rope(g, heads(g, project(g, h, 0)), table, p.position, LAP_PAIRS_HALVES);
    lap_cache_write(g, keys, lap_rope(g, heads(g, project(g, h, 1)), table, p.position, LAP_PAIRS_HALVES),
                    p.position);
    lap_cache_write(g, values, heads(g, project(g, h, 2)), p.position);
    h = lap_reshape(g, lap_attention(g, query, keys, values, 0.25F, (lap_mask){.positions = p.position}),
                    p.x.shape);
    lap_value x = lap_binary(g, LAP_FN_ADD, p.x, project(g, h, 3));
    h = normed(g, x);
    lap_value up = project(g, h, 4);
    p.y = lap_binary(g, LAP_FN_ADD, project(g, lap_gated(g, project(g, h, 5), up, LAP_GATE_SILU), 6), x);
    lap_output(g, p.y);
    return p;
}

// A back end for compiling only, which takes every node, and every fusion of the built-in kernels.
static const char *refuses_nothing(const lap_backend *backend, const lap_node *node) {
    (void)backend, (void)node;
    return NULL;
}

static lap_kernel_info any_kernel(const lap_backend *backend, const lap_group *group) {
    (void)backend;
    unsigned fusions = group->main->op == LAP_OP_CONVOLUTION ? LAP_FUSE_POINTWISE : 0;
    if (group->main->op == LAP_OP_LINEAR)
        fusions =
            LAP_FUSE_NORM | LAP_FUSE_POST_NORM | LAP_FUSE_GATE | LAP_FUSE_RESIDUAL | LAP_FUSE_ROPE_AND_CACHE;
    if (group->main->op == LAP_OP_RMS_NORM) fusions = LAP_FUSE_RESIDUAL;
    return (lap_kernel_info){.name = lap_fusions_cover(fusions, group) ? "any" : NULL};
}

static size_t stored_bytes(const lap_backend *backend, const lap_tensor *matrix) {
    (void)backend;
    return lap_tensor_bytes(matrix);
}

static const lap_backend_methods willing = {
    .refuses = refuses_nothing, .kernel = any_kernel, .matrix_bytes = stored_bytes};
static lap_backend fusing = {.methods = &willing, .device = {.id = "mock"}, .max_binding_bytes = SIZE_MAX};

static lap_partition compile_whole(lap_graph *g) {
    lap_schedule schedule;
    assert_int_equal(lap_compile(g, &(lap_targets){.device = &fusing}, &schedule, NULL), LAP_OK);
    assert_int_equal(schedule.partition_count, 1);
    return schedule.partitions[0];
}

static void the_first_broken_rule_is_reported(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_scope(&g, "layer.%d", 3);
    lap_value y = project(&g, lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH + 1)), 0);
    lap_output(&g, lap_gated(&g, y, lap_slice(&g, y, 5, 0, 1), LAP_GATE_SILU));
    lap_schedule schedule;
    lap_error error;
    assert_int_equal(lap_compile(&g, &(lap_targets){.device = &fusing}, &schedule, &error),
                     LAP_ERROR_ARGUMENT);
    assert_string_equal(error.message,
                        "linear in layer.3 needs f32 [tokens, k] and a constant matrix [n, k]");
    lap_graph_free(&g);

    assert_null(lap_input(&g, LAP_F32, LAP_SHAPE(INT64_MAX, 4)).storage);
    lap_graph_free(&g);
}

static void a_layer_fuses_into_seven_groups_and_dead_nodes_go(void **state) {
    (void)state;
    lap_graph g = {0};
    normed(&g, project(&g, layer(&g).y, 0));
    assert_int_equal(compile_whole(&g).group_count, 7);
    assert_int_equal(g.nodes.count, 17);
    lap_graph_free(&g);
}

// x + norm(h), of which two projections read a norm. `early` also reads the sum before they do.
static lap_partition post_norm(lap_graph *g, bool early) {
    lap_value x = lap_input(g, LAP_F32, LAP_SHAPE(1, WIDTH));
    lap_value sum = lap_binary(g, LAP_FN_ADD, x, normed(g, lap_input(g, LAP_F32, x.shape))),
              h = normed(g, sum);
    if (early) lap_output(g, lap_unary(g, LAP_FN_TANH, sum));
    lap_output(g, project(g, h, 1));
    lap_output(g, project(g, h, 2));
    lap_output(g, lap_unary(g, LAP_FN_TANH, sum));
    return compile_whole(g);
}

static void the_first_group_that_repeats_a_prologue_stores_it_if_that_is_in_time(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_partition partition = post_norm(&g, false);
    assert_int_equal(partition.group_count, 3);
    assert_string_equal(lap_group_print(&partition.groups[1]).text, "rms_norm+add+rms_norm+linear");
    assert_ptr_equal(partition.groups[0].stored, &g.nodes.items[1]);
    assert_null(partition.groups[1].stored);
    lap_graph_free(&g);

    partition = post_norm(&g, true);
    assert_int_equal(partition.group_count, 5);
    assert_string_equal(lap_group_print(&partition.groups[0]).text, "rms_norm+add");
    assert_null(partition.groups[2].stored);
    lap_graph_free(&g);
}

static void a_group_runs_where_its_main_node_would(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value x = lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH)), first = project(&g, x, 1),
              second = project(&g, x, 2);
    lap_value later = lap_unary(&g, LAP_FN_TANH, x);
    lap_output(&g, lap_binary(&g, LAP_FN_ADD, first, later));
    lap_output(&g, lap_binary(&g, LAP_FN_ADD, second, x));
    lap_partition partition = compile_whole(&g);
    for (size_t i = 0; i < 3; i++) assert_ptr_equal(partition.groups[i].main, &g.nodes.items[(i + 1) % 3]);
    lap_graph_free(&g);
}

// The second of two independent groups could take the memory that the first reads, but would have to wait.
static void groups_that_run_side_by_side_share_no_memory(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value a = lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH)), b = lap_input(&g, LAP_F32, a.shape);
    lap_output(&g, project(&g, a, 1));
    lap_output(&g, project(&g, b, 2));
    assert_int_equal(compile_whole(&g).arena_bytes, 4 * LAP_ARENA_ALIGNMENT);
    lap_graph_free(&g);
}

static void a_result_that_others_read_stays_in_memory(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value h = normed(&g, lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH))), y = project(&g, h, 1);
    lap_output(&g, y);
    lap_output(&g, lap_binary(&g, LAP_FN_ADD, y, h));
    lap_partition partition = compile_whole(&g);
    assert_int_equal(partition.group_count, 3);
    assert_null(partition.groups[1].epilogues[0]);
    lap_graph_free(&g);
}

// Memory is planned from a group's inputs, so a residual that is not among them could be overwritten early.
static void a_norm_that_is_also_the_residual_stays_an_input(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value h = normed(&g, lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH)));
    lap_output(&g, lap_binary(&g, LAP_FN_ADD, project(&g, h, 1), h));
    lap_partition partition = compile_whole(&g);
    assert_int_equal(partition.group_count, 2);
    assert_string_equal(lap_group_print(&partition.groups[1]).text, "linear+add");
    lap_graph_free(&g);
}

static lap_kernel_info every_group(const lap_backend *backend, const lap_group *group) {
    (void)backend, (void)group;
    return (lap_kernel_info){.name = "every"};
}

static void a_group_grows_as_far_as_its_back_end_accepts(void **state) {
    (void)state;
    lap_backend_methods methods = willing;
    methods.kernel = every_group;
    lap_backend greedy = fusing;
    greedy.methods = &methods;
    lap_graph g = {0};
    lap_value x = lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH));
    for (int i = 0; i < LAP_MAX_EPILOGUES + 3; i++) x = lap_unary(&g, LAP_FN_TANH, x);
    lap_output(&g, x);
    lap_schedule schedule;
    assert_int_equal(lap_compile(&g, &(lap_targets){.device = &greedy}, &schedule, NULL), LAP_OK);
    assert_int_equal(schedule.partitions[0].group_count, 2);
    assert_ptr_equal(schedule.partitions[0].groups[0].epilogues[LAP_MAX_EPILOGUES - 1],
                     &g.nodes.items[LAP_MAX_EPILOGUES]);
    assert_string_equal(lap_group_print(&schedule.partitions[0].groups[1]).text, "tanh+tanh");
    lap_graph_free(&g);
}

static void a_back_end_declines_what_its_kernels_would_leave_out(void **device) {
    lap_runtime runtime;
    if (lap_runtime_open(&(lap_context_options){.device = *device}, &runtime, NULL) != LAP_OK) skip();
    const lap_backend *backend = runtime.targets.device;
    lap_graph g = {0};
    lap_value x = lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH));
    lap_unary(&g, LAP_FN_TANH, lap_binary(&g, LAP_FN_ADD, project(&g, lap_unary(&g, LAP_FN_TANH, x), 0), x));
    const lap_node *before = g.nodes.items, *linear = before + 1, *add = before + 2, *after = before + 3;
    assert_non_null(backend->methods->kernel(backend, &(lap_group){.main = linear, .epilogues = {add}}).name);
    const lap_group declined[] = {{.main = linear, .epilogues = {add, after}},
                                  {.prologue = before, .main = linear},
                                  {.main = before, .epilogues = {linear}},
                                  {.main = after, .epilogues = {before}}};
    for (size_t i = 0; i < sizeof declined / sizeof *declined; i++)
        assert_null(backend->methods->kernel(backend, &declined[i]).name);
    lap_graph_free(&g);
    lap_runtime_close(&runtime);
}

static void a_read_is_not_moved_past_a_write(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value x = lap_input(&g, LAP_F32, LAP_SHAPE(1, WIDTH)),
              memory = lap_state(&g, 0, LAP_UNDECLARED, LAP_F32, x.shape);
    lap_value old = project(&g, memory, 0);
    lap_cache_write(&g, heads(&g, memory), heads(&g, x), lap_input(&g, LAP_I32, LAP_SHAPE(1)));
    lap_output(&g, lap_binary(&g, LAP_FN_ADD, old, x));
    lap_partition partition = compile_whole(&g);
    assert_int_equal(partition.group_count, 3);
    assert_int_equal(partition.groups[0].main->op, LAP_OP_LINEAR);
    lap_graph_free(&g);
}

// As an exporter spells it, on [1, tokens, width].
static lap_value decomposed_block(lap_graph *g, lap_value x, float mean_scale) {
    lap_shape rows = LAP_SHAPE(x.shape.size[1], WIDTH);
    lap_value sum = lap_reduce(g, LAP_REDUCE_SUM, lap_binary(g, LAP_FN_MUL, x, x), 2);
    lap_value factor = lap_unary(g, LAP_FN_RSQRT, lap_affine(g, lap_affine(g, sum, mean_scale, 0), 1, 0.25F));
    lap_value h =
        lap_binary(g, LAP_FN_MUL, constant(g, 0, LAP_SHAPE(WIDTH)), lap_binary(g, LAP_FN_MUL, x, factor));
    lap_value gate = lap_reshape(g, project(g, lap_reshape(g, h, rows), 1), x.shape);
    lap_value up = lap_reshape(g, project(g, lap_reshape(g, h, rows), 2), x.shape);
    h = lap_binary(g, LAP_FN_MUL, lap_binary(g, LAP_FN_MUL, gate, lap_unary(g, LAP_FN_SIGMOID, gate)), up);
    return lap_binary(g, LAP_FN_ADD, x, lap_reshape(g, project(g, lap_reshape(g, h, rows), 3), x.shape));
}

static void decomposed_operators_are_recognised(void **state) {
    (void)state;
    for (int64_t tokens = 1; tokens <= 3; tokens += 2) {
        lap_graph g = {0};
        lap_output(&g,
                   decomposed_block(&g, lap_input(&g, LAP_F32, LAP_SHAPE(1, tokens, WIDTH)), 1.0F / WIDTH));
        lap_partition partition = compile_whole(&g);
        assert_int_equal(partition.group_count, 2);
        assert_true(partition.groups[0].prologue->epsilon == 0.25F);
        lap_graph_free(&g);

        lap_output(&g, decomposed_block(&g, lap_input(&g, LAP_F32, LAP_SHAPE(1, tokens, WIDTH)), 1));
        compile_whole(&g);
        for (size_t i = 0; i < g.nodes.count; i++) assert_int_not_equal(g.nodes.items[i].op, LAP_OP_RMS_NORM);
        lap_graph_free(&g);
    }
}

static void a_clamp_folds_into_the_convolution_that_only_it_reads(void **state) {
    (void)state;
    const lap_convolution plain = {{{1, 1, 1}, {1, 1, 1}, {0}, {1, 1, 1}}, 1, false, -INFINITY, INFINITY};
    for (size_t shared = 0; shared < 2; shared++) {
        lap_graph g = {0};
        lap_value y = lap_convolve(&g, lap_input(&g, LAP_F32, LAP_SHAPE(2, 4, 1, 3, 3)),
                                   constant(&g, 0, LAP_SHAPE(5, 4, 1, 1, 1)), constant(&g, 1, LAP_SHAPE(5)),
                                   plain, (int64_t[]){1, 3, 3});
        lap_output(&g, lap_clamp(&g, lap_reshape(&g, y, LAP_SHAPE(2, 5, 3, 3)), 0, 6));
        if (shared) lap_output(&g, y);
        assert_int_equal(compile_whole(&g).group_count, 1 + shared);
        assert_true(g.nodes.items[0].convolution.high == (shared ? INFINITY : 6));
        lap_graph_free(&g);
    }
}

static void a_chain_reuses_two_places(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value x = lap_input(&g, LAP_F32, LAP_SHAPE(64, WIDTH));
    for (int i = 0; i < 20; i++) x = project(&g, x, 0);
    lap_output(&g, x);
    assert_int_equal(compile_whole(&g).arena_bytes, 2 * x.storage->bytes);
    lap_graph_free(&g);
}

static void a_tied_matrix_is_split_once(void **state) {
    (void)state;
    lap_graph g = {0};
    lap_value ids = lap_input(&g, LAP_I32, LAP_SHAPE(1));
    lap_output(&g, project(&g, lap_embedding(&g, constant(&g, 0, LAP_SHAPE(WIDTH, WIDTH)), ids), 0));
    lap_backend small = fusing;
    small.max_binding_bytes = sizeof numbers[0] - 1;
    lap_schedule schedule;
    lap_footprint footprint;
    assert_int_equal(lap_compile(&g, &(lap_targets){.device = &small}, &schedule, NULL), LAP_OK);
    assert_int_equal(lap_measure(&g, &schedule, &small, 0, &footprint, NULL), LAP_OK);
    assert_int_equal(g.nodes.count, 4);
    assert_int_equal(footprint.constants, sizeof numbers[0]);
    assert_int_equal(footprint.largest_binding, sizeof numbers[0] / 2);
    lap_graph_free(&g);
}

// Decodes every position, and gives the count of nodes that fell back.
static size_t decode(lap_runtime *runtime, float results[POSITIONS][WIDTH]) {
    lap_graph g = {0};
    ports p = layer(&g);
    lap_program *program;
    assert_int_equal(lap_program_create(runtime, &g, &program, NULL), LAP_OK);
    for (int32_t position = 0; position < POSITIONS; position++) {
        memcpy(lap_program_memory(program, &p.x), &numbers[1][position * WIDTH], sizeof results[0]);
        memcpy(lap_program_memory(program, &p.position), &position, sizeof position);
        assert_int_equal(lap_program_run(program, NULL), LAP_OK);
        memcpy(results[position], lap_program_memory(program, &p.y), sizeof results[0]);
    }
    size_t fallback_nodes = program->schedule.fallback_nodes;
    lap_program_free(program);
    return fallback_nodes;
}

static lap_op refused;

static const char *refuses_one_op(const lap_backend *backend, const lap_node *node) {
    (void)backend;
    return node->op == refused ? "it is on strike" : NULL;
}

static void check_fallback(const char *device, lap_op op, size_t fallback_nodes, const float *expected) {
    lap_runtime runtime;
    if (lap_runtime_open(&(lap_context_options){.device = device, .strict = true}, &runtime, NULL) !=
        LAP_OK) {
        print_message("skipped: there is no %s device\n", device);
        skip();
    }
    lap_backend_methods picky = *runtime.targets.device->methods;
    picky.refuses = refuses_one_op;
    runtime.targets.device->methods = &picky;
    refused = op;

    lap_graph g = {0};
    lap_program *program;
    lap_error error;
    layer(&g);
    assert_int_equal(lap_program_create(&runtime, &g, &program, &error), LAP_ERROR_UNSUPPORTED);
    assert_non_null(strstr(error.message, "it is on strike"));

    float results[POSITIONS][WIDTH];
    assert_int_equal(lap_cpu_open(NULL, 1, &runtime.targets.fallback, NULL), LAP_OK);
    assert_int_equal(decode(&runtime, results), fallback_nodes);
    for (int i = 0; i < POSITIONS * WIDTH; i++)
        assert_true(fabsf(results[i / WIDTH][i % WIDTH] - expected[i]) < 1e-4F);
    lap_runtime_close(&runtime);
}

static void refused_nodes_fall_back_with_their_state(void **device) {
    float expected[POSITIONS][WIDTH];
    lap_runtime reference = {0};
    assert_int_equal(lap_cpu_open(LAP_REFERENCE_KERNELS, 1, &reference.targets.device, NULL), LAP_OK);
    decode(&reference, expected);
    lap_runtime_close(&reference);
    check_fallback(*device, LAP_OP_GATED, 1, (const float *)expected);
    check_fallback(*device, LAP_OP_LINEAR, 7, (const float *)expected);
    check_fallback(*device, LAP_OP_ATTENTION, 3, (const float *)expected); // and both cache writes
}

int main(void) {
    uint64_t seed = 1;
    for (int m = 0; m < MATRICES; m++)
        for (int i = 0; i < WIDTH * WIDTH; i++) numbers[m][i] = (float)lap_random_unit(&seed) - 0.5F;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_broken_rule_is_reported),
        cmocka_unit_test(a_layer_fuses_into_seven_groups_and_dead_nodes_go),
        cmocka_unit_test(the_first_group_that_repeats_a_prologue_stores_it_if_that_is_in_time),
        cmocka_unit_test(a_group_runs_where_its_main_node_would),
        cmocka_unit_test(groups_that_run_side_by_side_share_no_memory),
        cmocka_unit_test(a_result_that_others_read_stays_in_memory),
        cmocka_unit_test(a_norm_that_is_also_the_residual_stays_an_input),
        cmocka_unit_test(a_group_grows_as_far_as_its_back_end_accepts),
        cmocka_unit_test_prestate(a_back_end_declines_what_its_kernels_would_leave_out, "cpu"),
        cmocka_unit_test_prestate(a_back_end_declines_what_its_kernels_would_leave_out, "vulkan"),
        cmocka_unit_test(a_read_is_not_moved_past_a_write),
        cmocka_unit_test(decomposed_operators_are_recognised),
        cmocka_unit_test(a_clamp_folds_into_the_convolution_that_only_it_reads),
        cmocka_unit_test(a_chain_reuses_two_places),
        cmocka_unit_test(a_tied_matrix_is_split_once),
        cmocka_unit_test_prestate(refused_nodes_fall_back_with_their_state, "cpu"),
        cmocka_unit_test_prestate(refused_nodes_fall_back_with_their_state, "vulkan"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
