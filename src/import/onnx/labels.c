// The names of a model's classes. ONNX has no place for them, so exporters put a Python or JSON literal in
// its metadata: {0: 'cat', 1: 'dog'}, {"0": "cat", "1": "dog"} or ["cat", "dog"].
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "import/onnx/program.h"

enum { MAX_LABELS = 1 << 20 };

static bool skip(char **text, char mark) {
    *text += strspn(*text, " \t\r\n");
    if (**text != mark) return false;
    ++*text;
    return true;
}

// Python escapes only quotes and backslashes in a printable text. Ends the text in place; NULL if it is none.
static const char *take_python_text(char **text) {
    const char *quote = skip(text, '\'') ? "'" : skip(text, '"') ? "\"" : NULL;
    if (!quote) return NULL;
    char *start = *text, *end = start;
    for (; **text != *quote; ++*text) {
        if (**text == '\\' && (*text)[1] && strchr("'\"\\", (*text)[1])) ++*text;
        if (!**text) return NULL;
        *end++ = **text;
    }
    ++*text;
    *end = '\0';
    return start;
}

// `labels` has room for `capacity`. Gives how many there are, or 0 if the text is no such literal.
static size_t read_python(char *text, const char **labels, size_t capacity) {
    bool has_keys = skip(&text, '{');
    size_t count = 0;
    if (!has_keys && !skip(&text, '[')) return 0;
    do {
        size_t index = has_keys ? strtoul(text, &text, 10) : count;
        if (index >= capacity || (has_keys && !skip(&text, ':'))) return 0;
        labels[index] = take_python_text(&text);
        if (!labels[index]) return 0;
        count++;
    } while (skip(&text, ','));
    return skip(&text, has_keys ? '}' : ']') ? count : 0;
}

static size_t read_json(const lap_json *root, const char **labels, size_t capacity) {
    bool has_keys = lap_json_is(root, LAP_JSON_OBJECT);
    size_t count = has_keys || lap_json_is(root, LAP_JSON_ARRAY) ? root->count : 0;
    for (size_t i = 0; i < count; i++) {
        size_t index = has_keys ? strtoul(root->members[i].key.string, NULL, 10) : i;
        if (index >= capacity) return 0;
        labels[index] = lap_json_string(has_keys ? &root->members[i].value : &root->items[i]);
    }
    return count;
}

lap_status lap_onnx_read_labels(const lap_onnx_model *model, lap_arena *arena, lap_annotation *annotation,
                                lap_error *error) {
    static const char *const keys[] = {"names", "labels", "classes", "id2label"};
    const char *text = NULL;
    for (size_t i = 0; !text && i < LAP_COUNT(keys); i++) text = lap_onnx_find_metadata(model, keys[i]);
    if (!text) return LAP_OK;
    size_t capacity = 1;
    for (const char *comma = text; capacity < MAX_LABELS && (comma = strchr(comma, ',')); comma++) capacity++;
    const char **labels = LAP_NEW(arena, const char *, capacity);
    char *copy = lap_arena_string(arena, text);
    if (!labels || !copy) return LAP_NO_MEMORY(error);
    const lap_json *root;
    lap_status status = lap_json_parse(arena, text, strlen(text), &root, NULL);
    if (status == LAP_ERROR_MEMORY) return LAP_NO_MEMORY(error);
    size_t count = status == LAP_OK ? read_json(root, labels, capacity) : read_python(copy, labels, capacity);
    for (size_t i = 0; i < count; i++)
        if (i >= capacity || !labels[i]) return LAP_OK; // its indices have a gap
    annotation->labels = count ? labels : NULL;
    annotation->label_count = count;
    return LAP_OK;
}
