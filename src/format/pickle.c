#include "format/pickle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/list.h"
#include "format/checks.h"

enum { MAX_INSTRUCTIONS = 1 << 21, MAX_GLOBAL = 200 };

// As Python's pickletools names them.
enum {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

typedef struct machine {
    lap_cursor in;
    const char *const *allowed;
    lap_arena *arena;
    lap_error *error;
    LAP_LIST(lap_pickle *) stack, memo;
    LAP_LIST(size_t) marks; // heights of the stack
} machine;

static lap_status invalid(const machine *m) {
    if (m->in.failed) return LAP_TRUNCATED(m->error);
    return LAP_DAMAGED(m->error, "its pickle is invalid near byte %zu", m->in.at);
}

// Whether the stack holds `count` values above the last mark.
static bool holds(const machine *m, size_t count) {
    return m->stack.count - (m->marks.count ? m->marks.items[m->marks.count - 1] : 0) >= count;
}

static lap_pickle *pop(machine *m) {
    return holds(m, 1) ? m->stack.items[--m->stack.count] : NULL;
}

static lap_pickle *top(const machine *m) {
    return holds(m, 1) ? m->stack.items[m->stack.count - 1] : NULL;
}

// Drops the last mark and counts the values above it. With no mark, gives more than any stack holds.
static size_t pop_mark(machine *m) {
    return m->marks.count ? m->stack.count - m->marks.items[--m->marks.count] : MAX_INSTRUCTIONS;
}

static lap_status push(machine *m, lap_pickle value) {
    lap_pickle *copy = LAP_NEW(m->arena, lap_pickle, 1);
    if (!copy || !LAP_PUSH(&m->stack, copy)) return LAP_NO_MEMORY(m->error);
    *copy = value;
    return LAP_OK;
}

static lap_status push_integer(machine *m, int64_t integer) {
    return push(m, (lap_pickle){.kind = LAP_PICKLE_INTEGER, .integer = integer});
}

static lap_status push_long(machine *m, size_t width) {
    if (width <= sizeof(int64_t)) return push_integer(m, lap_take_signed(&m->in, width));
    return lap_take(&m->in, width) ? push(m, (lap_pickle){.kind = LAP_PICKLE_OTHER}) : invalid(m);
}

static lap_status push_string(machine *m, size_t length) {
    lap_pickle value = {.kind = LAP_PICKLE_STRING};
    const uint8_t *text = lap_take(&m->in, length);
    if (!text) return invalid(m);
    LAP_TRY(lap_read_name(m->arena, text, length, &value.string, m->error));
    return push(m, value);
}

// Moves the top `count` values to the end of a container, whose room is always a power of two.
static lap_status move_items(machine *m, size_t count, lap_pickle *container) {
    if (count == 0) return LAP_OK;
    size_t room = lap_power_of_two(container->count + count);
    if (container->count <= room / 2) {
        lap_pickle **items = LAP_NEW(m->arena, lap_pickle *, room);
        if (!items) return LAP_NO_MEMORY(m->error);
        if (container->count) memcpy(items, container->items, container->count * sizeof *items);
        container->items = items;
    }
    m->stack.count -= count;
    memcpy(container->items + container->count, m->stack.items + m->stack.count,
           count * sizeof *container->items);
    container->count += count;
    return LAP_OK;
}

static lap_status push_tuple(machine *m, size_t count) {
    lap_pickle tuple = {.kind = LAP_PICKLE_TUPLE};
    if (!holds(m, count)) return invalid(m);
    LAP_TRY(move_items(m, count, &tuple));
    return push(m, tuple);
}

static lap_status extend(machine *m, lap_pickle_kind kind, size_t count) {
    if (!holds(m, count + 1)) return invalid(m);
    lap_pickle *container = m->stack.items[m->stack.count - count - 1];
    lap_pickle_kind acts_as = container->kind == LAP_PICKLE_CALL ? LAP_PICKLE_DICT : container->kind;
    if (acts_as != kind || (kind == LAP_PICKLE_DICT && count % 2 != 0)) return invalid(m);
    return move_items(m, count, container);
}

static lap_status push_line(machine *m) {
    const uint8_t *line = m->in.data + m->in.at, *end = memchr(line, '\n', lap_cursor_left(&m->in));
    if (!end) return LAP_TRUNCATED(m->error);
    LAP_TRY(push_string(m, (size_t)(end - line)));
    lap_take_u8(&m->in);
    return LAP_OK;
}

static lap_status push_global(machine *m) {
    const lap_pickle *name = pop(m), *module = pop(m);
    if (!name || !module || name->kind != LAP_PICKLE_STRING || module->kind != LAP_PICKLE_STRING)
        return invalid(m);
    char full_name[MAX_GLOBAL];
    snprintf(full_name, sizeof full_name, "%s.%s", module->string, name->string);
    for (size_t i = 0; m->allowed[i]; i++)
        if (strcmp(full_name, m->allowed[i]) == 0)
            return push(m, (lap_pickle){.kind = LAP_PICKLE_GLOBAL, .global = i});
    return LAP_FAIL(
        m->error, LAP_ERROR_UNSUPPORTED,
        "its pickle asks for '%s', which is not allowed; only plain f32, f16 and bf16 tensors are read",
        full_name);
}

static lap_status push_call(machine *m) {
    const lap_pickle *arguments = pop(m), *callee = pop(m);
    if (!arguments || !callee || arguments->kind != LAP_PICKLE_TUPLE || callee->kind != LAP_PICKLE_GLOBAL)
        return invalid(m);
    return push(m, (lap_pickle){.kind = LAP_PICKLE_CALL, .global = callee->global, .arguments = arguments});
}

static lap_status push_persistent(machine *m) {
    const lap_pickle *id = pop(m);
    return id ? push(m, (lap_pickle){.kind = LAP_PICKLE_PERSISTENT, .arguments = id}) : invalid(m);
}

static lap_status drop_state(machine *m) {
    lap_pickle *object = pop(m) ? top(m) : NULL;
    if (!object) return invalid(m);
    object->has_state = true;
    return LAP_OK;
}

// Python numbers its memo in order.
static lap_status remember(machine *m, size_t index) {
    lap_pickle *value = top(m);
    if (!value || index != m->memo.count) return invalid(m);
    return LAP_PUSH(&m->memo, value) ? LAP_OK : LAP_NO_MEMORY(m->error);
}

static lap_status recall(machine *m, size_t index) {
    if (index >= m->memo.count) return invalid(m);
    return LAP_PUSH(&m->stack, m->memo.items[index]) ? LAP_OK : LAP_NO_MEMORY(m->error);
}

static lap_status skip(machine *m, size_t count) {
    return lap_take(&m->in, count) ? LAP_OK : invalid(m);
}

static lap_status execute(machine *m, uint8_t instruction) {
    lap_cursor *in = &m->in;
    switch (instruction) {
    case PROTO: return skip(m, 1);
    case FRAME: return skip(m, sizeof(uint64_t));
    case MARK: return LAP_PUSH(&m->marks, m->stack.count) ? LAP_OK : LAP_NO_MEMORY(m->error);
    case BINFLOAT: LAP_TRY(skip(m, sizeof(double))); __attribute__((fallthrough));
    case NONE: return push(m, (lap_pickle){.kind = LAP_PICKLE_OTHER});
    case NEWFALSE: return push_integer(m, 0);
    case NEWTRUE: return push_integer(m, 1);
    case BININT1: return push_integer(m, lap_take_u8(in));
    case BININT2: return push_integer(m, lap_take_u16(in));
    case BININT: return push_long(m, sizeof(int32_t));
    case LONG1: return push_long(m, lap_take_u8(in));
    case SHORT_BINUNICODE: return push_string(m, lap_take_u8(in));
    case BINUNICODE: return push_string(m, lap_take_u32(in));
    case EMPTY_TUPLE: return push_tuple(m, 0);
    case TUPLE1: return push_tuple(m, 1);
    case TUPLE2: return push_tuple(m, 2);
    case TUPLE3: return push_tuple(m, 3);
    case TUPLE: return push_tuple(m, pop_mark(m));
    case EMPTY_LIST: return push(m, (lap_pickle){.kind = LAP_PICKLE_LIST});
    case APPEND: return extend(m, LAP_PICKLE_LIST, 1);
    case APPENDS: return extend(m, LAP_PICKLE_LIST, pop_mark(m));
    case EMPTY_DICT: return push(m, (lap_pickle){.kind = LAP_PICKLE_DICT});
    case SETITEM: return extend(m, LAP_PICKLE_DICT, 2);
    case SETITEMS: return extend(m, LAP_PICKLE_DICT, pop_mark(m));
    case BINPUT: return remember(m, lap_take_u8(in));
    case LONG_BINPUT: return remember(m, lap_take_u32(in));
    case MEMOIZE: return remember(m, m->memo.count);
    case BINGET: return recall(m, lap_take_u8(in));
    case LONG_BINGET: return recall(m, lap_take_u32(in));
    case GLOBAL:
        LAP_TRY(push_line(m));
        LAP_TRY(push_line(m));
        return push_global(m);
    case STACK_GLOBAL: return push_global(m);
    case REDUCE: return push_call(m);
    case BUILD: return drop_state(m);
    case BINPERSID: return push_persistent(m);
    default:
        return LAP_FAIL(m->error, LAP_ERROR_UNSUPPORTED,
                        "its pickle uses instruction 0x%02x, which is not allowed", instruction);
    }
}

static lap_status run(machine *m, const lap_pickle **root) {
    for (size_t count = 0; count < MAX_INSTRUCTIONS; count++) {
        uint8_t instruction = lap_take_u8(&m->in);
        if (m->in.failed) return invalid(m);
        if (instruction == STOP) {
            *root = pop(m);
            return *root ? LAP_OK : invalid(m);
        }
        LAP_TRY(execute(m, instruction));
    }
    return LAP_DAMAGED(m->error, "its pickle has more than %d instructions", MAX_INSTRUCTIONS);
}

lap_status lap_pickle_parse(lap_arena *arena, lap_cursor *in, const char *const *allowed,
                            const lap_pickle **root, lap_error *error) {
    machine m = {.in = *in, .allowed = allowed, .arena = arena, .error = error};
    lap_status status = run(&m, root);
    *in = m.in;
    free(m.stack.items);
    free(m.memo.items);
    free(m.marks.items);
    return status;
}

const lap_pickle *lap_pickle_item(const lap_pickle *tuple, size_t index, lap_pickle_kind kind) {
    if (!tuple || tuple->kind != LAP_PICKLE_TUPLE || index >= tuple->count) return NULL;
    return tuple->items[index]->kind == kind ? tuple->items[index] : NULL;
}
