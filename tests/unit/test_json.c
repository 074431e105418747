#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/arith.h"
#include "base/json.h"

static lap_arena arena;

static const lap_json *parse(const char *text) {
    const lap_json *root;
    lap_error error;
    if (lap_json_parse(&arena, text, strlen(text), &root, &error) != LAP_OK)
        fail_msg("%s: %s", text, error.message);
    return root;
}

static void assert_refused(const char *text, size_t size, const char *words) {
    const lap_json *root;
    lap_error error;
    assert_int_equal(lap_json_parse(&arena, text, size, &root, &error), LAP_ERROR_FORMAT);
    if (!strstr(error.message, words)) fail_msg("%.60s: \"%s\" lacks \"%s\"", text, error.message, words);
}

static void reads_a_tree(void **state) {
    (void)state;
    const lap_json *root =
        parse("\xef\xbb\xbf{\"a\": 1,\r\n\t\"b\": [true, {}, [], \"c\"], \"n\": null, \"a\": 2} ");
    const lap_json *list = lap_json_get(root, "b");
    assert_int_equal(root->count, 4);
    assert_string_equal(root->members[2].key.string, "n");
    assert_true(lap_json_get(root, "a")->number == 2);
    assert_true(lap_json_at(list, 0)->boolean);
    assert_true(lap_json_is(lap_json_at(list, 1), LAP_JSON_OBJECT));
    assert_true(lap_json_is(lap_json_at(list, 2), LAP_JSON_ARRAY));
    assert_string_equal(lap_json_string(lap_json_at(list, 3)), "c");
    assert_null(lap_json_at(list, 4));
    assert_null(lap_json_get(root, "n"));
    assert_null(lap_json_string(lap_json_at(lap_json_get(list, "a"), 0)));
}

static void reads_escapes(void **state) {
    (void)state;
    const char expected[] = "\"\\/\b\f\n\r\t\0\xc3\xa9\xc3\xa9\xf0\x9f\x98\x80\xef\xbf\xbd-\xef\xbf\xbd";
    const lap_json *value =
        parse("\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\u0000\\u00E9\xc3\xa9\\ud83d\\ude00\\ud83d\\u002d\\ude00\"");
    assert_int_equal(value->count, sizeof expected - 1);
    assert_memory_equal(value->string, expected, sizeof expected);
    assert_null(lap_json_get(parse("{\"a\\u0000b\": 1}"), "a"));
}

static void reads_numbers_as_the_compiler_does(void **state) {
    (void)state;
#define SAME(literal) assert_true(parse(#literal)->number == (literal))
    SAME(0);
    SAME(-0.1);
    SAME(1e-05);
    SAME(5.0E+5);
    SAME(0.000009999999747378752);
    SAME(9007199254740993.0);
    SAME(1000000000000000019884624838656.0);
    SAME(1.7976931348623157e308);
    SAME(4.9e-324);
#undef SAME
    assert_true(isnan(parse("NaN")->number));
    assert_true(parse("-Infinity")->number == -INFINITY);
    assert_true(parse("1e99999999999999999999")->number == INFINITY);
}

static void ignores_a_decimal_comma(void **state) {
    if (!setlocale(LC_NUMERIC, "de_DE.UTF-8")) {
        print_message("the locale de_DE.UTF-8 is not installed\n");
        skip();
    }
    reads_numbers_as_the_compiler_does(state);
    setlocale(LC_NUMERIC, "C");
}

static void finds_whole_numbers(void **state) {
    (void)state;
    int64_t value;
    assert_true(lap_json_integer(parse("2.048e3"), 0, 2048, &value));
    assert_int_equal(value, 2048);
    const char *const others[] = {"2049", "-1", "1.5", "\"1\"", "true", "NaN", "1e19", "-1e300"};
    for (size_t i = 0; i < LAP_COUNT(others); i++)
        assert_false(lap_json_integer(parse(others[i]), 0, 2048, &value));
}

static void says_what_is_wrong(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"", "empty"},
        {"{\n  \"\xc3\xa9\": 1,\n  \"\xc3\xa9\" 2}", "line 3, column 7: expected ':'"},
        {"[1,]", "a comma follows the last item"},
        {"[1, // one\n2]", "comments are not allowed"},
        {"[,1]", "expected a value"},
        {"{\"a\": 1, }", "a comma follows the last item"},
        {"{'a': 1}", "double quotes"},
        {"[1 2]", "expected ',' or ']'"},
        {"[01]", "expected ',' or ']'"},
        {"[1.]", "expected a digit"},
        {"[1e+]", "expected a digit"},
        {"[+1]", "expected a value"},
        {"{} {}", "follows the end"},
        {"\"a\nb\"", "line break"},
        {"\"\\x\"", "unknown escape"},
        {"\"\\u12g4\"", "unknown escape"},
        {"\"caf\xe9\"", "not UTF-8"},
        {"\"\xc0\x80\"", "not UTF-8"},
        {"\"\xed\xa0\x80\"", "not UTF-8"},
    };
    for (size_t i = 0; i < LAP_COUNT(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    assert_refused("\xff\xfe{\0}\0", 6, "UTF-16");
    assert_refused("\0{\0}", 4, "UTF-16");
}

static void refuses_every_prefix(void **state) {
    (void)state;
    const char *text = "{\"a\": [-1.5e+3, \"\\u00e9\\n\"], \"b\": {}}";
    parse(text);
    for (size_t size = 1; size < strlen(text); size++) assert_refused(text, size, "cut short");
}

static void keeps_its_limits(void **state) {
    (void)state;
    char text[1000] = "";
    memset(text, '[', 64);
    memset(text + 64, ']', 64);
    parse(text);
    assert_refused(memset(text, '[', sizeof text), sizeof text, "more than 64 levels");
    memset(text, '1', sizeof text);
    text[sizeof text - 1] = ' ';
    assert_refused(text, sizeof text, "too long");
}

static int free_arena(void **state) {
    (void)state;
    lap_arena_free(&arena);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_tree),
        cmocka_unit_test(reads_escapes),
        cmocka_unit_test(reads_numbers_as_the_compiler_does),
        cmocka_unit_test(ignores_a_decimal_comma),
        cmocka_unit_test(finds_whole_numbers),
        cmocka_unit_test(says_what_is_wrong),
        cmocka_unit_test(refuses_every_prefix),
        cmocka_unit_test(keeps_its_limits),
    };
    return cmocka_run_group_tests(tests, NULL, free_arena);
}
