#include "pictures/labels.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "base/arith.h"
#include "input.h"

#define MALFORMED(error, ...) LAP_FAIL(error, LAP_ERROR_FORMAT, __VA_ARGS__)
#define DIGITS "0123456789"
#define SPACE " \t\r\n"
#define SEPARATORS " \t:,;|="
#define WORDNET_ID "n[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]"

enum { WORDNET_ID_LENGTH = 9, IMAGENET_CLASSES = 1000 };

typedef struct entry {
    size_t number;
    const char *name;
} entry;

typedef LAP_LIST(char *) lines;

static lap_status place(lap_arena *arena, const entry *entries, size_t count, lap_labels *labels,
                        lap_error *error) {
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].number >= LAP_MAX_LABELS)
            return MALFORMED(error, "it has more than %d classes", LAP_MAX_LABELS);
        end = LAP_MAX(end, entries[i].number + 1);
    }
    if (!end) return MALFORMED(error, "it is empty");
    const char **names = LAP_NEW(arena, const char *, end);
    if (!names) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        if (names[entries[i].number]) return MALFORMED(error, "it names class %zu twice", entries[i].number);
        names[entries[i].number] = entries[i].name;
    }
    labels->names = names;
    labels->count = end;
    return LAP_OK;
}

// "tench", Keras's ["n01440764", "tench"], or {"name": "tench"}.
static const char *name_in(const lap_json *value) {
    if (lap_json_is(value, LAP_JSON_ARRAY) && value->count == 2)
        return lap_json_string(lap_json_at(value, 1));
    return lap_json_string(lap_json_is(value, LAP_JSON_OBJECT) ? lap_json_get(value, "name") : value);
}

// An item of a list, or a member that maps a number to a name or a name to a number.
static entry entry_at(const lap_json *list, size_t index) {
    int64_t number = (int64_t)index;
    if (list->kind == LAP_JSON_ARRAY) {
        const lap_json *id = lap_json_get(&list->items[index], "id");
        if (id && !lap_json_integer(id, 0, INT32_MAX, &number)) return (entry){0};
        return (entry){(size_t)number, name_in(&list->items[index])};
    }
    const char *key = list->members[index].key.string;
    const lap_json *value = &list->members[index].value;
    if (lap_json_integer(value, 0, INT32_MAX, &number)) return (entry){(size_t)number, key};
    return (entry){strtoul(key, NULL, 10), *key && !key[strspn(key, DIGITS)] ? name_in(value) : NULL};
}

lap_status lap_labels_from_json(lap_arena *arena, const lap_json *list, lap_labels *labels,
                                lap_error *error) {
    if (!lap_json_is(list, LAP_JSON_ARRAY) && !lap_json_is(list, LAP_JSON_OBJECT))
        return MALFORMED(error, "its labels are no list");
    entry *entries = LAP_NEW(arena, entry, list->count);
    if (!entries) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < list->count; i++)
        if (!(entries[i] = entry_at(list, i)).name)
            return MALFORMED(error,
                             "its entry %zu is no label; give a list of names, or an object such as "
                             "{\"0\": \"cat\"}",
                             i + 1);
    return place(arena, entries, list->count, labels, error);
}

// The labels may be one member of a larger file.
static const lap_json *list_in(const lap_json *root) {
    static const char *const keys[] = {"id2label", "label_names", "labels", "names", "classes", "categories"};
    for (size_t i = 0; i < LAP_COUNT(keys); i++) {
        const lap_json *list = lap_json_get(root, keys[i]);
        if (lap_json_is(list, LAP_JSON_ARRAY) || lap_json_is(list, LAP_JSON_OBJECT)) return list;
    }
    return root;
}

// A spreadsheet leaves separators at the end of a row, and Python a comma.
static char *trim(char *text) {
    char *end = text + strlen(text);
    text += strspn(text, SPACE);
    while (end > text && (strchr(SPACE, end[-1]) || (end > text + 1 && strchr(",;", end[-1])))) *--end = '\0';
    return text;
}

static char *unquote(char *text) {
    const size_t length = strlen(text);
    if (length < 3 || !strchr("'\"", *text) || text[length - 1] != *text) return text;
    text[length - 1] = '\0';
    return text + 1;
}

static const char *name_of(char *text) {
    text = unquote(text);
    if (fnmatch(WORDNET_ID "[" SEPARATORS "]?*", text, 0) != 0) return text;
    return unquote(text + WORDNET_ID_LENGTH + strspn(text + WORDNET_ID_LENGTH, SEPARATORS));
}

// What follows the number that starts "7 cat", "7: 'cat'", "7. cat" or "7,cat"; or NULL.
static char *after_number(char *line, size_t *number) {
    const size_t quote = *line == '"';
    if (!isdigit((unsigned char)line[quote])) return NULL;
    *number = strtoul(line + quote, &line, 10);
    line += quote && *line == '"';
    line += *line == '.' || *line == ')';
    const size_t gap = strspn(line, SEPARATORS);
    return gap && line[gap] ? line + gap : NULL;
}

// Numbers count from 0 or 1, and may have a heading. So "20 km/h" and "30 km/h" are names.
static bool is_numbered(const lines *all) {
    size_t numbered = 0, others = 0, least = SIZE_MAX, number;
    for (size_t i = 0; i < all->count; i++) {
        if (!all->items[i][strspn(all->items[i], SEPARATORS)]) continue;
        if (after_number(all->items[i], &number))
            numbered++, least = LAP_MIN(least, number);
        else if (numbered || others++)
            return false;
    }
    return least <= 1 && numbered > others;
}

static lap_status check_line(const char *line, size_t number, lap_error *error) {
    int32_t code;
    for (ptrdiff_t at = 0, size; line[at]; at += size)
        if ((size = utf8proc_iterate((const uint8_t *)line + at, -1, &code)) < 1)
            return MALFORMED(error, "line %zu is not in UTF-8; save it as UTF-8", number);
    if (strncmp(line, "```", 3) == 0)
        return MALFORMED(error, "line %zu is a Markdown fence; remove it", number);
    const bool is_yaml = strncmp(line, "names:", strlen("names:")) == 0;
    if (is_yaml || strcmp(line, "item {") == 0 || strcmp(line, "item{") == 0)
        return MALFORMED(error, "it is %s, which is not read; give a line for each class, as `0: person`",
                         is_yaml ? "YAML" : "a TensorFlow label map");
    return LAP_OK;
}

static lap_status split(char *text, lines *all, lap_error *error) {
    for (size_t number = 1; *text; number++) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        line = trim(line);
        LAP_TRY(check_line(line, number, error));
        if (number > LAP_MAX_LABELS) return MALFORMED(error, "it has more than %d lines", LAP_MAX_LABELS);
        if (!LAP_PUSH(all, line)) return LAP_NO_MEMORY(error);
    }
    while (all->count && !*all->items[all->count - 1]) all->count--;
    return LAP_OK;
}

static lap_status from_lines(lap_arena *arena, const lines *all, lap_labels *labels, lap_error *error) {
    const bool numbered = is_numbered(all);
    entry *entries = LAP_NEW(arena, entry, all->count);
    size_t count = 0;
    if (!entries) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < all->count; i++) {
        size_t number = count;
        char *name = numbered ? after_number(all->items[i], &number) : all->items[i];
        if (name && !*name)
            return MALFORMED(error, "line %zu is empty; remove it, or give that class a name", i + 1);
        if (name && strncmp(name, "# ", 2) != 0) entries[count++] = (entry){number, name_of(name)};
    }
    return place(arena, entries, count, labels, error);
}

// A list or a dictionary as Python prints it becomes JSON: keys and 'strings' get double quotes.
static char *python_to_json(lap_arena *arena, const char *text) {
    char *json = lap_arena_alloc(arena, strlen(text) + 1, 3), *to = json;
    for (char quote = 0; json && *text; text++) {
        const size_t digits = quote ? 0 : strspn(text, DIGITS);
        if (digits) {
            to += sprintf(to, text[digits] == ':' ? "\"%.*s\"" : "%.*s", (int)digits, text);
            text += digits - 1;
        } else if (quote && *text == '\\' && text[1]) {
            if (*++text != '\'') *to++ = '\\';
            *to++ = *text;
        } else if (quote ? *text == quote : *text == '\'' || *text == '"') {
            quote = quote ? 0 : *text;
            *to++ = '"';
        } else if (quote || *text != ',' || !strchr("]}", text[1 + strspn(text + 1, SPACE)])) {
            if (*text == '"') *to++ = '\\';
            *to++ = *text;
        }
    }
    return json;
}

static lap_status parse(lap_arena *arena, char *text, lap_labels *labels, lap_error *error) {
    const char *start = text + strspn(text, SPACE);
    // A first label may be "[blank]".
    if ((*start == '{' || *start == '[') && strchr("\"'[]{}" DIGITS, start[1 + strspn(start + 1, SPACE)])) {
        const char *json = python_to_json(arena, text);
        const lap_json *root;
        if (!json) return LAP_NO_MEMORY(error);
        LAP_TRY(lap_json_parse(arena, json, strlen(json), &root, error));
        return lap_labels_from_json(arena, list_in(root), labels, error);
    }
    lines all = {0};
    lap_status status = split(text, &all, error);
    if (status == LAP_OK) status = from_lines(arena, &all, labels, error);
    free(all.items);
    return status;
}

lap_status lap_labels_read(lap_arena *arena, const char *path, lap_labels *labels, lap_error *error) {
    lap_bytes bytes = {0};
    lap_status status = lap_read_text(NULL, path, false, &bytes, error);
    char *text = lap_arena_text(arena, bytes.count ? bytes.items : "", bytes.count);
    free(bytes.items);
    LAP_TRY(status);
    *labels = (lap_labels){.source = path};
    status = text ? parse(arena, text, labels, error) : LAP_NO_MEMORY(error);
    if (status != LAP_OK) lap_error_prefix(error, "%s", path);
    return status;
}

bool lap_labels_have_background(const lap_labels *labels) {
    static const char *const words[] = {"background", "dummy", "???", "unlabeled", "N/A"};
    if (!labels->count || !labels->names[0]) return labels->count > 0;
    const char *name = labels->names[0] + strspn(labels->names[0], "_");
    for (size_t i = 0; i < LAP_COUNT(words); i++)
        if (strncasecmp(name, words[i], strlen(words[i])) == 0) return true;
    return false;
}

void lap_labels_drop_background(lap_labels *labels) {
    if (lap_labels_have_background(labels)) labels->names++, labels->count--;
}

lap_status lap_labels_fit(lap_labels *labels, size_t classes, lap_error *error) {
    if (labels->count == classes + 1) lap_labels_drop_background(labels);
    // TensorFlow's ImageNet networks have a class for the background, before the usual ones.
    labels->first = labels->count == IMAGENET_CLASSES && classes == IMAGENET_CLASSES + 1 &&
                    !lap_labels_have_background(labels);
    if (!labels->count || labels->first + labels->count == classes) return LAP_OK;
    if (!labels->source)
        return MALFORMED(error,
                         "the model names %zu classes and its output has room for %zu, so that may hold more "
                         "than scores; if it does not, give --labels",
                         labels->count, classes);
    // The ends show a heading, or a column that is out of place.
    return MALFORMED(
        error,
        "%s has %zu label%s for %zu classes, from '%.40s' to '%.40s'; give the list that goes with "
        "the network, with a line for each class and nothing else",
        labels->source, labels->count, labels->count == 1 ? "" : "s", classes,
        labels->names[0] ? labels->names[0] : "", labels->names[labels->count - 1]);
}

const char *lap_label_of(const lap_labels *labels, size_t index) {
    if (index < labels->first) return "background";
    return index - labels->first < labels->count ? labels->names[index - labels->first] : NULL;
}
