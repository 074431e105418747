// Counting the deaths in kernels' checks, by a made-up clock.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#include "backend/crashes.h"

#define DAY ((time_t)24 * 60 * 60)

static char path[] = "/tmp/lapilli-crashes-XXXXXX";
static time_t now;

time_t time(time_t *timer) {
    if (timer) *timer = now;
    return now;
}

static int set_up(void **state) {
    (void)state;
    now = 1000 * DAY;
    return truncate(path, 0);
}

// A process that dies leaves its marker, and loses its lock.
static void die_in(uint64_t variant) {
    close(lap_crash_marker_set(path, "matmul", variant).file);
}

static uint64_t avoided(void) {
    lap_crashes crashes;
    lap_crashes_read(path, &crashes);
    if (crashes.count) assert_string_equal(crashes.items[0].kernel, "matmul");
    return crashes.count;
}

static void test_only_repeated_deaths_in_one_variant_count(void **state) {
    (void)state;
    die_in(1);
    die_in(2);
    lap_crash_marker_clear(lap_crash_marker_set(path, "matmul", 1));
    die_in(1);
    assert_int_equal(avoided(), 0);
    die_in(2);
    assert_int_equal(avoided(), 1);
}

static void test_the_kernel_gets_another_chance_ever_later(void **state) {
    (void)state;
    die_in(1);
    for (time_t days = 1; days <= 4; days *= 2) {
        die_in(1);
        now += days * DAY - 1;
        assert_int_equal(avoided(), 1);
        now++;
        assert_int_equal(avoided(), 0);
    }
}

static void test_checks_that_run_together_are_no_deaths(void **state) {
    (void)state;
    lap_crash_marker first = lap_crash_marker_set(path, "matmul", 1);
    lap_crash_marker second = lap_crash_marker_set(path, "matmul", 1);
    assert_int_equal(avoided(), 0);
    lap_crash_marker_clear(first);
    lap_crash_marker_clear(second);
}

static void test_a_file_that_is_cut_short_counts_nothing(void **state) {
    (void)state;
    for (off_t size = 0; size < (off_t)offsetof(lap_crashes, items[0].kernel) + 6; size++) {
        die_in(1);
        die_in(1);
        assert_int_equal(truncate(path, size), 0);
        assert_int_equal(avoided(), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_only_repeated_deaths_in_one_variant_count, set_up),
        cmocka_unit_test_setup(test_the_kernel_gets_another_chance_ever_later, set_up),
        cmocka_unit_test_setup(test_checks_that_run_together_are_no_deaths, set_up),
        cmocka_unit_test_setup(test_a_file_that_is_cut_short_counts_nothing, set_up),
    };
    close(mkstemp(path));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(path);
    return failures;
}
