// What a plug-in's host does that the command line cannot show. tests/python/backends/test_plugin.py has the
// rest.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "backend/plugin/view.h"
#include "lapilli/doctor.h"

static bool cancels_later(void *user) {
    return --*(int *)user < 0;
}

static void count_result(void *user, const lap_kernel_result *result) {
    (void)result;
    ++*(int *)user;
}

// The host asks before the run, and then for the plug-in after each of the case's two nodes.
static void a_run_can_be_cancelled_between_nodes(void **state) {
    (void)state;
    for (int patience = 0; patience < 3; patience++) {
        int left = patience, results = 0;
        lap_context_options options = {.size = sizeof options,
                                       .device = "plugin:" EXAMPLE_PLUGIN,
                                       .cancelled = cancels_later,
                                       .user = &left};
        assert_int_equal(lap_kernels_check(&options, "norm_linear", count_result, &results, NULL),
                         LAP_ERROR_CANCELLED);
        assert_int_equal(left, -1);
        assert_int_equal(results, 0);
    }
}

static void the_host_refuses_types_that_it_cannot_convert(void **state) {
    (void)state;
    float numbers[32] = {0}, bytes[32] = {0};
    const uint32_t unknown[] = {0, 1000};
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(lap_view_type_bytes(unknown[i], 32), 0);
        assert_false(lap_view_decode(unknown[i], bytes, numbers, 32));
        assert_false(lap_view_encode(unknown[i], numbers, bytes, 32));
    }
    assert_false(lap_view_encode(LAP_PLUGIN_Q4_1, numbers, bytes, 32));
    assert_int_equal(lap_view_type_bytes(LAP_PLUGIN_Q4_1, 64), 40);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_can_be_cancelled_between_nodes),
        cmocka_unit_test(the_host_refuses_types_that_it_cannot_convert),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
