// What the CPU back end keeps resident.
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
    lap_value cache = lap_state(&g, 0, LAP_F16, LAP_SHAPE(HEADS, POSITIONS, SIZE));
    lap_value position = lap_input(&g, LAP_I32, LAP_SHAPE(1));
    lap_cache_write(&g, lap_transpose(&g, cache, 0, 1), lap_input(&g, LAP_F32, LAP_SHAPE(1, HEADS, SIZE)),
                    position);
    run_once(*state, &g, position, 1);
    assert_in_range(peak_bytes() - before, 0, 16 * LAP_MIB);
}

// Two graphs use one mapped matrix as both an embedding and a head.
static void a_tied_matrix_is_resident_once(void **state) {
    enum { ROWS = 65536, WIDTH = 2048, TOKENS = 1024 };
    lap_tensor matrix = {.type = LAP_Q8_0, .shape = LAP_SHAPE(ROWS, WIDTH), .mapped = true};
    size_t bytes = lap_tensor_bytes(&matrix), before = peak_bytes();
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_int_equal(ftruncate(fileno(file), (off_t)bytes), 0);
    matrix.data = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    assert_ptr_not_equal(matrix.data, MAP_FAILED);
    for (int64_t tokens = 1; tokens <= TOKENS; tokens *= TOKENS) {
        lap_graph g = {0};
        lap_value ids = lap_input(&g, LAP_I32, LAP_SHAPE(tokens));
        lap_value x = lap_embedding(&g, lap_constant(&g, &matrix), ids);
        lap_output(&g, lap_linear(&g, lap_slice(&g, x, 0, 0, 1), lap_constant(&g, &matrix)));
        run_once(*state, &g, ids, ROWS);
    }
    assert_in_range(peak_bytes() - before, 0, bytes + 32 * LAP_MIB);
    munmap((void *)matrix.data, bytes);
    fclose(file);
}

int main(void) {
    lap_runtime runtime;
    if (lap_runtime_open(&(lap_context_options){.device = "cpu", .threads = 2}, &runtime, NULL) != LAP_OK)
        return 1;
    // The smaller comes first, since the peak never falls.
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(unused_state_costs_nothing, &runtime),
        cmocka_unit_test_prestate(a_tied_matrix_is_resident_once, &runtime),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lap_runtime_close(&runtime);
    return failures;
}
