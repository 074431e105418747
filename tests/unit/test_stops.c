// Stop texts, in a text that arrives in parts.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/text.h"
#include "llm/sampling/stops.h"

// The parts are separated by '|', and so is what each gives. A '!' marks a stop.
static void check(const char *const *texts, const char *parts, const char *expected) {
    lap_stops stops;
    char given[64] = "";
    assert_int_equal(lap_stops_open(texts, &stops, NULL), LAP_OK);
    for (bool found = false, end = false; !found && !end; parts++) {
        lap_text text;
        size_t length = strcspn(parts, "|");
        assert_int_equal(lap_stops_add(&stops, parts, length, NULL), LAP_OK);
        parts += length;
        end = !*parts;
        assert_int_equal(lap_stops_take(&stops, end, &text, &found, NULL), LAP_OK);
        assert_int_equal(text.length, strlen(text.data));
        LAP_APPEND(given, "%s%s", text.data, found ? "!" : end ? "" : "|");
    }
    assert_string_equal(given, expected);
    lap_stops_close(&stops);
}

#define TEXTS(...) ((const char *[]){__VA_ARGS__, NULL})

static void text_is_held_only_while_it_may_start_a_stop(void **state) {
    (void)state;
    check(NULL, "ab||c", "ab||c");
    check(TEXTS("END"), "aE|N|Dx|y", "a||!");
    check(TEXTS("END"), "aE|N|x|E", "a||ENx|E");
    check(TEXTS("END"), "aENDbEND", "a!");
    check(TEXTS("aab"), "a|a|a|b", "||a|!");
    check(TEXTS("cd", "bc"), "abcd", "a!");
    check(TEXTS("abcd", "c"), "ab|c|d", "|ab!");
    check(TEXTS("éa"), "xé|è|é|a", "x|éè||!");
}

static void a_stop_text_is_whole_characters(void **state) {
    (void)state;
    for (const char *const *bad = TEXTS("", "\xa9", "a\xc3"); *bad; bad++) {
        lap_stops stops;
        assert_int_equal(lap_stops_open(TEXTS("good", *bad), &stops, NULL), LAP_ERROR_ARGUMENT);
        lap_stops_close(&stops);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_held_only_while_it_may_start_a_stop),
        cmocka_unit_test(a_stop_text_is_whole_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
