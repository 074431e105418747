// What the CPU back end keeps resident.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/arith.h"
#include "graph/build.h"
#include "runtime/runtime.h"

static size_t peak_bytes(void) {
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return (size_t)usage.ru_maxrss * LAP_KIB;
}

// The ids are spread over `rows`.
static void run_once(lap_runtime *runtime, lap_graph *graph, lap_value ids, int64_t rows) {
    lap_program *program;
    assert_int_equal(lap_program_create(runtime, graph, &program, NULL), LAP_OK);
    int32_t *memory = lap_program_memory(program, &ids);
    for (int64_t i = 0; i < ids.shape.size[0]; i++) memory[i] = (int32_t)(i * rows / ids.shape.size[0]);
    assert_int_equal(lap_program_run(program, NULL), LAP_OK);
    lap_program_free(program);
}

static void unused_state_costs_nothing(void **state) {
    enum { HEADS = 32, POSITIONS = 32768, SIZE = 128 }; // 256 MiB
    size_t before = peak_bytes();
    lap_graph g = {0};
    lap_value cache = lap_state(&g, 0, LAP_FULL_CACHE, LAP_F16, LAP_SHAPE(HEADS, POSITIONS, SIZE));
    lap_value position = lap_input(&g, LAP_I32, LAP_SHAPE(1));
    lap_cache_write(&g, lap_transpose(&g, cache, 0, 1), lap_input(&g, LAP_F32, LAP_SHAPE(1, HEADS, SIZE)),
                    position);
    run_once(*state, &g, position, 1);
    assert_in_range(peak_bytes() - before, 0, 16 * LAP_MIB);
}

// Gives the tensor a file of zeros.
static FILE *map_zeros(lap_tensor *tensor) {
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_int_equal(ftruncate(fileno(file), (off_t)lap_tensor_bytes(tensor)), 0);
    tensor->data = mmap(NULL, lap_tensor_bytes(tensor), PROT_READ, MAP_PRIVATE, fileno(file), 0);
    assert_ptr_not_equal(tensor->data, MAP_FAILED);
    tensor->mapped = true;
    return file;
}

static void unmap(const lap_tensor *tensor, FILE *file) {
    munmap((void *)tensor->data, lap_tensor_bytes(tensor));
    fclose(file);
}

// Of one pixel. The shape of the filters says how many groups there are.
static lap_value pointwise(lap_graph *g, lap_value x, lap_value filters, lap_value bias) {
    lap_convolution c = {.window = {.size = {1, 1, 1}, .stride = {1, 1, 1}, .dilation = {1, 1, 1}},
                         .groups = (int32_t)(x.shape.size[1] / filters.shape.size[1]),
                         .low = -INFINITY,
                         .high = INFINITY};
    return lap_convolve(g, x, filters, bias, c, (int64_t[]){1, 1, 1});
}

static void fill(lap_program *program, const lap_value *input, float number) {
    float *memory = lap_program_memory(program, input);
    for (size_t i = 0; i < lap_shape_elements(&input->shape); i++) memory[i] = number;
}

// Plain and depthwise filters, each as a constant and as an input that changes.
static void only_constant_filters_are_kept(void **state) {
    enum { CHANNELS = 16, WEIGHT = 7 };
    float weights[CHANNELS * CHANNELS];
    for (size_t i = 0; i < LAP_COUNT(weights); i++) weights[i] = WEIGHT;
    for (int64_t terms = 1; terms <= CHANNELS; terms *= CHANNELS) {
        lap_tensor fixed = {.type = LAP_F32, .shape = LAP_SHAPE(CHANNELS, terms, 1, 1, 1), .data = weights};
        lap_graph g = {0};
        lap_value bias = lap_input(&g, LAP_F32, LAP_SHAPE(CHANNELS)),
                  given = lap_input(&g, LAP_F32, fixed.shape);
        lap_value x = lap_reshape(&g, bias, LAP_SHAPE(1, CHANNELS, 1, 1, 1));
        lap_value y = pointwise(&g, pointwise(&g, x, lap_constant(&g, &fixed), bias), given, bias);
        lap_output(&g, y);
        lap_program *program;
        assert_int_equal(lap_program_create(*state, &g, &program, NULL), LAP_OK);
        for (int64_t n = 1; n <= 3; n++) {
            fill(program, &bias, (float)n);
            fill(program, &given, (float)n);
            assert_int_equal(lap_program_run(program, NULL), LAP_OK);
            const float *results = lap_program_memory(program, &y);
            for (size_t i = 0; i < CHANNELS; i++)
                assert_int_equal(results[i], (n * WEIGHT * terms + n) * n * terms + n);
        }
        lap_program_free(program);
    }
}

// Each layer has its own slice of `all`.
static lap_program *run_layers(lap_runtime *runtime, const lap_tensor *all) {
    int64_t channels = all->shape.size[1];
    lap_graph g = {0};
    lap_value bias = lap_input(&g, LAP_F32, LAP_SHAPE(channels));
    lap_value x = lap_reshape(&g, bias, LAP_SHAPE(1, channels, 1, 1, 1));
    for (int64_t first = 0; first < all->shape.size[0]; first += channels) {
        lap_tensor filters = lap_tensor_rows(all, first, channels);
        x = pointwise(&g, x, lap_constant(&g, &filters), bias);
    }
    lap_output(&g, x);
    lap_program *program;
    assert_int_equal(lap_program_create(runtime, &g, &program, NULL), LAP_OK);
    assert_int_equal(lap_program_run(program, NULL), LAP_OK);
    return program;
}

// Two programs share them, and one outlives the other.
static void packed_filters_are_resident_once(void **state) {
    enum { LAYERS = 16, CHANNELS = 1024 }; // 64 MiB
    lap_tensor all = {.type = LAP_F32, .shape = LAP_SHAPE((int64_t)LAYERS * CHANNELS, CHANNELS, 1, 1, 1)};
    size_t before = peak_bytes();
    FILE *file = map_zeros(&all);
    lap_program *first = run_layers(*state, &all), *second = run_layers(*state, &all);
    lap_program_free(first);
    assert_int_equal(lap_program_run(second, NULL), LAP_OK);
    lap_program_free(second);
    assert_in_range(peak_bytes() - before, 0, lap_tensor_bytes(&all) + 24 * LAP_MIB);
    unmap(&all, file);
}

// Two graphs use one mapped matrix as both an embedding and a head.
static void a_tied_matrix_is_resident_once(void **state) {
    enum { ROWS = 65536, WIDTH = 2048, TOKENS = 1024 };
    lap_tensor matrix = {.type = LAP_Q8_0, .shape = LAP_SHAPE(ROWS, WIDTH)};
    size_t bytes = lap_tensor_bytes(&matrix), before = peak_bytes();
    FILE *file = map_zeros(&matrix);
    for (int64_t tokens = 1; tokens <= TOKENS; tokens *= TOKENS) {
        lap_graph g = {0};
        lap_value ids = lap_input(&g, LAP_I32, LAP_SHAPE(tokens));
        lap_value x = lap_embedding(&g, lap_constant(&g, &matrix), ids);
        lap_output(&g, lap_linear(&g, lap_slice(&g, x, 0, 0, 1), lap_constant(&g, &matrix)));
        run_once(*state, &g, ids, ROWS);
    }
    assert_in_range(peak_bytes() - before, 0, bytes + 32 * LAP_MIB);
    unmap(&matrix, file);
}

int main(void) {
    lap_runtime runtime;
    if (lap_runtime_open(&(lap_context_options){.device = "cpu", .threads = 2}, &runtime, NULL) != LAP_OK)
        return 1;
    // The smaller come first, since the peak never falls.
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(only_constant_filters_are_kept, &runtime),
        cmocka_unit_test_prestate(unused_state_costs_nothing, &runtime),
        cmocka_unit_test_prestate(packed_filters_are_resident_once, &runtime),
        cmocka_unit_test_prestate(a_tied_matrix_is_resident_once, &runtime),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lap_runtime_close(&runtime);
    return failures;
}
