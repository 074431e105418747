// A file is a magic string, a version, a Python dict with the keys descr, fortran_order and shape, and data.
#include "npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "array.h"
#include "base/arith.h"
#include "base/cursor.h"
#include "os/file.h"
#include "os/output.h"

#define MAGIC "\x93NUMPY"
#define DAMAGED(error, ...) LAP_FAIL(error, LAP_ERROR_FORMAT, __VA_ARGS__)

enum { MAGIC_BYTES = sizeof MAGIC - 1, MAX_RANK = 64, MAX_WORD = 32, ALIGNMENT = 64, MAX_HEADER = 2048 };

static const char *const codes[] = {
    [LAP_DTYPE_U8] = "u1",  [LAP_DTYPE_I8] = "i1",  [LAP_DTYPE_I16] = "i2",
    [LAP_DTYPE_I32] = "i4", [LAP_DTYPE_I64] = "i8", [LAP_DTYPE_F16] = "f2",
    [LAP_DTYPE_F32] = "f4", [LAP_DTYPE_F64] = "f8", [LAP_DTYPE_BOOL] = "b1",
};

typedef struct header {
    char descr[MAX_WORD];
    bool fortran;
    int32_t rank;
    int64_t shape[MAX_RANK];
} header;

// The next character, or 0 at the end.
static int peek(const lap_cursor *text) {
    return lap_cursor_left(text) ? text->data[text->at] : 0;
}

// Steps over spaces, and over `word` if that comes next.
static bool accept(lap_cursor *text, const char *word) {
    while (peek(text) == ' ' || peek(text) == '\n') text->at++;
    size_t length = strlen(word);
    return length <= lap_cursor_left(text) && memcmp(text->data + text->at, word, length) == 0 &&
           lap_take(text, length);
}

static bool read_string(lap_cursor *text, char word[MAX_WORD]) {
    int quote = accept(text, "'") ? '\'' : accept(text, "\"") ? '"' : 0;
    size_t length = 0;
    while (quote && peek(text) && peek(text) != quote && length < MAX_WORD - 1)
        word[length++] = (char)lap_take_u8(text);
    word[length] = '\0';
    return quote && lap_take_u8(text) == quote;
}

static bool read_size(lap_cursor *text, int64_t *size) {
    size_t start = text->at;
    for (*size = 0; peek(text) >= '0' && peek(text) <= '9'; text->at++)
        if (!LAP_MUL(*size, 10, size) || !LAP_ADD(*size, peek(text) - '0', size)) return false;
    if (text->at == start) return false;
    accept(text, "L"); // Python 2 wrote these
    return true;
}

static bool read_shape(lap_cursor *text, header *head) {
    if (!accept(text, "(")) return false;
    for (head->rank = 0; !accept(text, ")");) {
        if (head->rank == MAX_RANK || !read_size(text, &head->shape[head->rank++])) return false;
        if (!accept(text, ",")) return accept(text, ")");
    }
    return true;
}

static bool read_order(lap_cursor *text, header *head) {
    head->fortran = accept(text, "True");
    return head->fortran || accept(text, "False");
}

static lap_status read_dict(lap_cursor *text, header *head, lap_error *error) {
    bool descr = false, order = false, shape = false, sound = accept(text, "{");
    for (char key[MAX_WORD]; sound && !accept(text, "}"); accept(text, ",")) {
        sound = read_string(text, key) && accept(text, ":");
        if (sound && strcmp(key, "descr") == 0 && accept(text, "["))
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "it holds records; save one field of them");
        if (sound && strcmp(key, "descr") == 0)
            sound = descr = read_string(text, head->descr);
        else if (sound && strcmp(key, "fortran_order") == 0)
            sound = order = read_order(text, head);
        else
            sound = shape = sound && strcmp(key, "shape") == 0 && read_shape(text, head);
    }
    return sound && descr && order && shape ? LAP_OK : DAMAGED(error, "its header is damaged");
}

static lap_status read_header(lap_cursor *file, header *head, lap_error *error) {
    const uint8_t *magic = lap_take(file, MAGIC_BYTES);
    if (magic && memcmp(magic, "PK\3\4", 4) == 0)
        return DAMAGED(error, "it is a zip archive, such as .npz or .pt; save one array with numpy.save");
    if (!magic || memcmp(magic, MAGIC, MAGIC_BYTES) != 0)
        return DAMAGED(error, "it is no .npy file; write it with numpy.save");
    int major = lap_take_u8(file), minor = lap_take_u8(file);
    if (!file->failed && (major < 1 || major > 3 || minor))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "its version is %d.%d, not 1.0, 2.0 or 3.0", major,
                        minor);
    uint64_t length = lap_take_unsigned(file, major == 1 ? 2 : 4);
    const uint8_t *dict = lap_take(file, length);
    if (!dict) return DAMAGED(error, "it ends within its header");
    lap_cursor text = lap_cursor_at(dict, (size_t)length, 0);
    return read_dict(&text, head, error);
}

static lap_status find_dtype(const char *descr, lap_dtype *dtype, lap_error *error) {
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    for (size_t i = 0; i < LAP_COUNT(codes); i++) {
        *dtype = (lap_dtype)i;
        if (codes[i] && strcmp(code, codes[i]) == 0) return LAP_OK;
    }
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "its dtype is '%s'; convert it to bool, uint8, int8 to int64, or float16 to float64",
                    descr);
}

static void swap_bytes(uint8_t *data, size_t bytes, size_t width) {
    for (uint8_t *element = data; element < data + bytes; element += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            uint8_t byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

lap_status lap_npy_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_array *array,
                         lap_error *error) {
    lap_cursor file = lap_cursor_at(data, size, 0);
    header *head = LAP_NEW(arena, header, 1);
    if (!head) return LAP_NO_MEMORY(error);
    LAP_TRY(read_header(&file, head, error));
    *array = (lap_array){.rank = head->rank, .shape = head->shape};
    LAP_TRY(find_dtype(head->descr, &array->dtype, error));

    size_t bytes = lap_array_bytes(array), width = lap_dtype_bytes(array->dtype);
    if (bytes != lap_cursor_left(&file))
        return DAMAGED(error, "it has %zu bytes of data, which is too %s for %s", lap_cursor_left(&file),
                       bytes > lap_cursor_left(&file) ? "few" : "many", lap_array_type(array).text);
    uint8_t *elements = LAP_NEW(arena, uint8_t, bytes);
    if (!elements) return LAP_NO_MEMORY(error);
    int reversed[MAX_RANK];
    for (int32_t i = 0; i < head->rank; i++) reversed[i] = head->rank - 1 - i;
    lap_array_gather(array, head->fortran ? reversed : NULL, data + file.at, elements);
    if (head->descr[0] == '>') swap_bytes(elements, bytes, width);
    array->data = elements;
    return LAP_OK;
}

lap_status lap_npy_read(lap_arena *arena, const char *path, lap_array *array, lap_error *error) {
    lap_file file;
    LAP_TRY(lap_file_map(path, &file, error));
    lap_status status = lap_npy_parse(arena, file.data, file.size, array, error);
    if (status != LAP_OK) lap_error_prefix(error, "%s", path);
    lap_file_unmap(&file);
    return status;
}

// Gives the header's length.
static size_t format_header(const lap_array *array, char text[MAX_HEADER]) {
    enum { LENGTH_AT = MAGIC_BYTES + 2, DICT_AT = LENGTH_AT + 2 };
    int at = DICT_AT;
    at += sprintf(text + at, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  lap_dtype_bytes(array->dtype) > 1 ? '<' : '|', codes[array->dtype]);
    for (int32_t axis = 0; axis < array->rank; axis++)
        at += sprintf(text + at, "%" PRId64 ",", array->shape[axis]);
    at += sprintf(text + at, ")}");
    size_t length = lap_round_up((size_t)at + 1, ALIGNMENT), dict = length - DICT_AT;
    memset(text + at, ' ', length - (size_t)at);
    text[length - 1] = '\n';
    memcpy(text, MAGIC "\1", LENGTH_AT);
    memcpy(text + LENGTH_AT, (uint8_t[]){(uint8_t)dict, (uint8_t)(dict >> 8)}, 2);
    return length;
}

static lap_status write_file(const char *path, const lap_array *array, lap_error *error) {
    char head[MAX_HEADER];
    size_t length = format_header(array, head), bytes = lap_array_bytes(array);
    lap_output output;
    lap_status status = lap_output_open(&output, path, (uint64_t)length + bytes, error);
    if (status == LAP_OK) status = lap_output_write(&output, head, length, error);
    if (status == LAP_OK) status = lap_output_write(&output, array->data, bytes, error);
    if (status == LAP_OK) status = lap_output_commit(&output, error);
    lap_output_close(&output);
    return status;
}

lap_status lap_npy_write(const char *path, const lap_array *array, lap_error *error) {
    if (array->rank > MAX_RANK)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "cannot write %s: NumPy allows %d axes", path,
                        MAX_RANK);
    lap_arena arena = {0};
    lap_array stored = *array;
    lap_status status = LAP_OK;
    if (array->dtype == LAP_DTYPE_BF16) status = lap_array_widen(&arena, &stored, error);
    if (status == LAP_OK) status = write_file(path, &stored, error);
    lap_arena_free(&arena);
    return status;
}
