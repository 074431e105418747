// The cause and the advice of an error.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "base/error.h"

static void check(const lap_error *error, const char *message, const char *cause) {
    assert_string_equal(error->message, message);
    assert_int_equal(lap_error_cause_length(error), strlen(cause));
    assert_int_equal(lap_error_has_advice(error), strlen(cause) < strlen(message));
}

static void only_the_format_says_where_the_advice_begins(void **state) {
    (void)state;
    lap_error error;
    lap_error_set(&error, LAP_ERROR_IO, "%s is full" LAP_ADVICE ", so free %d MiB", "a; b, so " LAP_ADVICE,
                  7);
    check(&error, "a; b, so ? is full, so free 7 MiB", "a; b, so ? is full");
    lap_error_set(&error, LAP_ERROR_IO, "%s is gone", "a" LAP_ADVICE "; b");
    check(&error, "a?; b is gone", "a?; b is gone");
}

static void advice_survives_a_copy_and_a_prefix(void **state) {
    (void)state;
    lap_error kept, error;
    lap_error_set(&kept, LAP_ERROR_DEVICE, "it is lost" LAP_ADVICE "; use the CPU");
    assert_int_equal(LAP_FAIL_AS(&error, kept), LAP_ERROR_DEVICE);
    lap_error_prefix(&error, "case %d", 3);
    check(&error, "case 3: it is lost; use the CPU", "case 3: it is lost");
    assert_int_equal(error.status, LAP_ERROR_DEVICE);
}

static void a_message_that_is_cut_short_loses_its_advice_first(void **state) {
    (void)state;
    for (int width = 990; width < 1030; width++) {
        lap_error error;
        lap_error_set(&error, LAP_ERROR_IO, "x" LAP_ADVICE "; try again");
        lap_error_prefix(&error, "%*s", width, "");
        int length = (int)strlen(error.message);
        assert_int_equal(lap_error_cause_length(&error), length < width + 3 ? length : width + 3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_format_says_where_the_advice_begins),
        cmocka_unit_test(advice_survives_a_copy_and_a_prefix),
        cmocka_unit_test(a_message_that_is_cut_short_loses_its_advice_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
