#include "gflags.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"

#define WRONG(error, ...) LAP_FAIL(error, LAP_ERROR_ARGUMENT, __VA_ARGS__)

static const char *const kind_names[] = {"bool", "string", "int32", "uint32", "double"};

// `word` may go on with "=value".
static bool spells(const char *word, const char *name) {
    for (; *name; word++, name++)
        if (*name != (*word == '-' ? '_' : *word)) return false;
    return !*word || *word == '=';
}

static const lap_flag *find(const lap_flag *flags, const char *word) {
    while (flags->name && !spells(word, flags->name)) flags++;
    return flags->name ? flags : NULL;
}

static bool read_bool(const char *text, bool *value) {
    static const char *const pairs[] = {"0", "1", "f", "t", "false", "true", "n", "y", "no", "yes"};
    for (size_t i = 0; i < LAP_COUNT(pairs); i++) {
        *value = i % 2;
        if (strcasecmp(text, pairs[i]) == 0) return true;
    }
    return false;
}

static bool read_number(const lap_flag *flag, const char *text) {
    char *end;
    bool fits = true;
    errno = 0;
    if (flag->kind == LAP_FLAG_DOUBLE) {
        *(double *)flag->value = strtod(text, &end);
    } else {
        long long number = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
        fits = flag->kind == LAP_FLAG_INT32 ? LAP_ADD(number, 0, (int32_t *)flag->value)
                                            : LAP_ADD(number, 0, (uint32_t *)flag->value);
    }
    return fits && *text && !*end && !errno;
}

static lap_status set(const lap_flag *flag, const char *text, lap_error *error) {
    if (!text) return WRONG(error, "--%s needs a value", flag->name);
    if (flag->kind == LAP_FLAG_TEXT)
        *(const char **)flag->value = text;
    else if (!(flag->kind == LAP_FLAG_BOOL ? read_bool(text, flag->value) : read_number(flag, text)))
        return WRONG(error, "--%s takes a value of type %s, not '%s'", flag->name, kind_names[flag->kind],
                     text);
    return LAP_OK;
}

static const char *without_dashes(const char *word) {
    return word + LAP_MIN(strspn(word, "-"), 2);
}

// Reads the flag at `*words`, and moves to its value if that is the next word.
static lap_status read_flag(const lap_flag *flags, char ***words, lap_error *error) {
    const char *word = without_dashes(**words), *equals = strchr(word, '=');
    const lap_flag *flag = find(flags, word);
    if (flag && equals) return set(flag, equals + 1, error);
    if (flag) return set(flag, flag->kind == LAP_FLAG_BOOL ? "true" : *++*words, error);
    flag = strncmp(word, "no", 2) == 0 ? find(flags, word + 2) : NULL;
    if (flag && flag->kind == LAP_FLAG_BOOL) return set(flag, "false", error);
    return WRONG(error, "unknown command line flag '%.*s' (see --help)", (int)strcspn(word, "="), word);
}

static void print_flag(const lap_flag *flag) {
    printf("  --%s (%s, now ", flag->name, kind_names[flag->kind]);
    switch (flag->kind) {
    case LAP_FLAG_BOOL: fputs(*(bool *)flag->value ? "true" : "false", stdout); break;
    case LAP_FLAG_TEXT: printf("\"%s\"", *(const char **)flag->value); break;
    case LAP_FLAG_INT32: printf("%" PRId32, *(int32_t *)flag->value); break;
    case LAP_FLAG_UINT32: printf("%" PRIu32, *(uint32_t *)flag->value); break;
    case LAP_FLAG_DOUBLE: printf("%g", *(double *)flag->value); break;
    }
    printf(")\n      %s\n", flag->help);
}

lap_status lap_flags_parse(const lap_flag *flags, const char *usage, char **words, bool *helped,
                           lap_error *error) {
    *helped = false;
    // As in gflags, words that are no flags are passed over, so that `--warmup true` works.
    for (; *words && strcmp(*words, "--") != 0; words++) {
        if (**words != '-' || !(*words)[1]) continue;
        if (spells(without_dashes(*words), "help"))
            *helped = true;
        else
            LAP_TRY(read_flag(flags, &words, error));
    }
    if (*helped) printf("%s\n\n", usage);
    for (; *helped && flags->name; flags++) print_flag(flags);
    return LAP_OK;
}

const char **lap_flags_split(lap_arena *arena, const char *list) {
    size_t length = strlen(list), count = 0;
    const char **items = LAP_NEW(arena, const char *, length / 2 + 2);
    char *copy = lap_arena_text(arena, list, length), *rest;
    if (!items || !copy) return NULL;
    for (char *item = strtok_r(copy, ",", &rest); item; item = strtok_r(NULL, ",", &rest))
        items[count++] = item;
    return items;
}
