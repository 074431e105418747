#include "model/settings/values.h"

#include <float.h>
#include <string.h>

static bool is_number(const lap_json *value, double number) {
    return lap_json_is(value, LAP_JSON_NUMBER) && value->number == number;
}

// Ends a message about a value that should not be a string.
static const char *quotes_hint(const lap_json *value) {
    return value->kind == LAP_JSON_STRING ? ", without quotes" : "";
}

lap_status lap_setting_size(const lap_json *settings, const char *key, int32_t limit, int32_t *value,
                            lap_error *error) {
    const lap_json *given = lap_json_get(settings, key);
    int64_t size;
    if (!given || is_number(given, -1)) return LAP_OK; // Meta writes -1 for "not given"
    if (!lap_json_integer(given, 1, limit, &size))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be a whole number from 1 to %d%s", key, limit,
                        quotes_hint(given));
    *value = (int32_t)size;
    return LAP_OK;
}

lap_status lap_setting_count(const lap_json *settings, const char *key, int32_t limit, int32_t *value,
                             lap_error *error) {
    if (!is_number(lap_json_get(settings, key), 0))
        return lap_setting_size(settings, key, limit, value, error);
    *value = 0;
    return LAP_OK;
}

lap_status lap_setting_positive(const lap_json *settings, const char *key, float *value, lap_error *error) {
    const lap_json *given = lap_json_get(settings, key);
    if (!given) return LAP_OK;
    if (given->kind != LAP_JSON_NUMBER || !(given->number >= FLT_MIN && given->number <= FLT_MAX))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be a positive number%s", key, quotes_hint(given));
    *value = (float)given->number;
    return LAP_OK;
}

lap_status lap_setting_unless_zero(const lap_json *settings, const char *key, float *value,
                                   lap_error *error) {
    return is_number(lap_json_get(settings, key), 0) ? LAP_OK
                                                     : lap_setting_positive(settings, key, value, error);
}

lap_status lap_setting_number(const lap_json *settings, const char *key, float low, float high, float *value,
                              lap_error *error) {
    const lap_json *given = lap_json_get(settings, key);
    if (!given) return LAP_OK;
    if (given->kind != LAP_JSON_NUMBER || !(given->number >= low && given->number <= high))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be a number from %g to %g%s", key, low, high,
                        quotes_hint(given));
    *value = (float)given->number;
    return LAP_OK;
}

lap_status lap_setting_flag(const lap_json *settings, const char *key, bool *value, lap_error *error) {
    const lap_json *given = lap_json_get(settings, key);
    if (!given) return LAP_OK;
    if (given->kind != LAP_JSON_BOOL)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be true or false%s", key, quotes_hint(given));
    *value = given->boolean;
    return LAP_OK;
}

lap_status lap_setting_text(const lap_json *settings, const char *key, const char **value, lap_error *error) {
    const lap_json *given = lap_json_get(settings, key);
    if (!given) return LAP_OK;
    if (given->kind != LAP_JSON_STRING) return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be a string", key);
    *value = given->string;
    return LAP_OK;
}

lap_status lap_setting_expect(const lap_json *settings, const char *key, double expected, lap_error *error) {
    const lap_json *given = lap_json_get(settings, key);
    if (!given || is_number(given, expected)) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s is not %g, and other values are not supported", key,
                    expected);
}

bool lap_setting_is_set(const lap_json *settings, const char *key) {
    const lap_json *value = lap_json_get(settings, key);
    if (!value) return false;
    if (value->kind == LAP_JSON_BOOL) return value->boolean;
    return value->kind == LAP_JSON_NUMBER ? value->number != 0 : value->count > 0;
}

lap_status lap_settings_refuse(const lap_json *settings, const char *const *keys, lap_error *error) {
    for (; *keys; keys++)
        if (lap_setting_is_set(settings, *keys))
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the model sets %s, which is not supported", *keys);
    return LAP_OK;
}

// Of repeated keys the last counts.
lap_status lap_settings_add(lap_arena *arena, lap_json *settings, const lap_json *more, lap_error *error) {
    if (!lap_json_is(more, LAP_JSON_OBJECT)) return LAP_OK;
    lap_json_member *members = LAP_NEW(arena, lap_json_member, (size_t)settings->count + more->count);
    if (!members) return LAP_NO_MEMORY(error);
    for (uint32_t i = 0; i < settings->count; i++) members[i] = settings->members[i];
    for (uint32_t i = 0; i < more->count; i++) members[settings->count + i] = more->members[i];
    *settings = (lap_json){LAP_JSON_OBJECT, settings->count + more->count, .members = members};
    return LAP_OK;
}

lap_status lap_settings_put(lap_arena *arena, lap_json *settings, const char *key, lap_json value,
                            lap_error *error) {
    lap_json_member member = {
        {LAP_JSON_STRING, (uint32_t)strlen(key), .string = lap_arena_string(arena, key)}, value};
    if (!member.key.string) return LAP_NO_MEMORY(error);
    return lap_settings_add(arena, settings, &(lap_json){LAP_JSON_OBJECT, 1, .members = &member}, error);
}
