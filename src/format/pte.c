#include "format/pte.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/cursor.h"

// The numbers of the fields in each table of ExecuTorch's program.fbs.
enum {
    PROGRAM_VERSION,
    PROGRAM_METHODS,
    PROGRAM_BUFFERS,
    PROGRAM_BLOBS,
    PROGRAM_SEGMENTS,
    PROGRAM_CONSTANTS,
    PROGRAM_MUTABLES,
    PROGRAM_NAMED,
};
enum {
    METHOD_NAME,
    METHOD_VALUES = 2,
    METHOD_INPUTS,
    METHOD_OUTPUTS,
    METHOD_CHAINS,
    METHOD_OPERATORS,
    METHOD_DELEGATES,
    METHOD_ARENAS,
};
enum {
    TENSOR_DTYPE,
    TENSOR_OFFSET,
    TENSOR_SIZES,
    TENSOR_ORDER,
    TENSOR_DATA = 5,
    TENSOR_PLACE,
    TENSOR_DYNAMISM = 8,
    TENSOR_EXTRA,
};
enum { PLACE_ARENA, PLACE_LOW, PLACE_HIGH };
enum { EXTRA_MUTABLES, EXTRA_NAME, EXTRA_EXTERNAL };
enum { OFFSETS_SEGMENT, OFFSETS_ITEMS };
enum { DELEGATE_BACKEND, DELEGATE_DATA };
enum { DATA_IN_SEGMENT, DATA_INDEX };
enum { OPERATOR_NAME, OPERATOR_OVERLOAD };
enum { CHAIN_INSTRUCTIONS = 2 };
enum { UNION_KIND, UNION_TABLE };
enum { FIRST, SECOND }; // of the small tables in unions, and of buffers

enum { DYNAMISM_UNBOUNDED = 2, MAX_METHODS = 1 << 12, MAX_ITEMS = 1 << 22, BLOB_BYTES_AN_ITEM = 256 };

typedef struct reader {
    lap_pte *pte;
    lap_flat flat;
    lap_segments segments;
    lap_flat_vector buffers, blobs, mutables, constant_offsets;
    uint64_t constant_segment;
    size_t items; // so far; tables may be shared, so the file's size does not bound them
    bool is_blob;
    lap_pte_method *methods;
    size_t method_count;
    lap_error *error;
} reader;

static lap_status count_items(reader *r, size_t count) {
    if (count > MAX_ITEMS - r->items)
        return LAP_FAIL(r->error, LAP_ERROR_UNSUPPORTED,
                        "it has more than %d values, instructions and arguments", MAX_ITEMS);
    r->items += count;
    return LAP_OK;
}

static lap_status allocate(reader *r, size_t count, size_t size, void *pointer) {
    if (r->flat.failed) return LAP_MISPLACED(r->error);
    LAP_TRY(count_items(r, count));
    void *memory = lap_arena_alloc(&r->pte->arena, count, size);
    memcpy(pointer, &memory, sizeof memory);
    return memory ? LAP_OK : LAP_NO_MEMORY(r->error);
}

#define ALLOCATE(r, count, pointer) allocate(r, count, sizeof **(pointer), (void *)(pointer))

// From `offset` to the end of a segment.
static lap_status segment_tail(reader *r, uint64_t segment, lap_flat_vector offsets, size_t index,
                               lap_region *bytes) {
    if (index >= offsets.count) return LAP_DAMAGED(r->error, "a tensor refers to data that it lacks");
    uint64_t offset = lap_flat_unsigned_at(offsets, index);
    LAP_TRY(lap_segment_at(&r->segments, segment, bytes, r->error));
    if (offset > bytes->size) return LAP_DAMAGED(r->error, "a tensor's data is outside its segment");
    *bytes = (lap_region){bytes->data + offset, bytes->size - (size_t)offset};
    return LAP_OK;
}

static lap_status find_external(reader *r, lap_pte_tensor *tensor) {
    lap_named named;
    LAP_TRY(lap_pte_find_data(r->pte, tensor->name, &named, r->error));
    // The program may declare a view of it, of another shape.
    if (named.is_tensor && (named.dtype != tensor->dtype ||
                            lap_shape_elements(&named.shape) != lap_shape_elements(&tensor->shape)))
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT,
                        "'%.200s' has another dtype or shape in the .ptd file; give the one that was "
                        "exported with the program",
                        tensor->name);
    tensor->data = named.bytes;
    return LAP_OK;
}

static lap_status find_data(reader *r, size_t index, lap_flat_table extra, lap_pte_tensor *tensor) {
    if (lap_flat_unsigned(extra, EXTRA_EXTERNAL, 1)) return find_external(r, tensor);
    if (index == 0) return LAP_OK;
    if (tensor->arena) {
        size_t which = (size_t)lap_flat_unsigned(extra, EXTRA_MUTABLES, 8);
        lap_flat_table offsets = lap_flat_table_at(r->mutables, which);
        // Many tensors share these offsets, so fetching them again must not use up the allowance.
        uint64_t allowance = r->flat.allowance;
        lap_flat_vector items = lap_flat_numbers(offsets, OFFSETS_ITEMS, 8);
        r->flat.allowance = allowance;
        return segment_tail(r, lap_flat_unsigned(offsets, OFFSETS_SEGMENT, 4), items, index, &tensor->data);
    }
    if (r->constant_offsets.count)
        return segment_tail(r, r->constant_segment, r->constant_offsets, index, &tensor->data);
    tensor->data = lap_flat_bytes(lap_flat_table_at(r->buffers, index), FIRST);
    return LAP_OK;
}

static lap_status read_order(reader *r, lap_flat_vector order, lap_pte_tensor *tensor) {
    unsigned seen = 0;
    for (int i = 0; i < tensor->shape.rank; i++) {
        uint64_t axis = order.count ? lap_flat_unsigned_at(order, (size_t)i) : (uint64_t)i;
        if (axis >= (uint64_t)tensor->shape.rank || (seen >> axis & 1))
            return LAP_DAMAGED(r->error, "a tensor's dim order does not list each axis once");
        seen |= 1U << axis;
        tensor->order[i] = (int)axis;
    }
    return LAP_OK;
}

static lap_status read_tensor(reader *r, lap_flat_table table, const lap_pte_tensor **result) {
    lap_pte_tensor *tensor;
    LAP_TRY(ALLOCATE(r, 1, &tensor));
    lap_flat_table place = lap_flat_child(table, TENSOR_PLACE), extra = lap_flat_child(table, TENSOR_EXTRA);
    uint64_t dynamism = lap_flat_unsigned(table, TENSOR_DYNAMISM, 1);
    *tensor = (lap_pte_tensor){
        .dtype = (int)lap_flat_signed(table, TENSOR_DTYPE, 1),
        .dynamic = dynamism != 0,
        .unbounded = dynamism == DYNAMISM_UNBOUNDED,
        .name = lap_flat_text(extra, EXTRA_NAME),
        .arena = (uint32_t)lap_flat_unsigned(place, PLACE_ARENA, 4),
        .offset = lap_flat_unsigned(place, PLACE_LOW, 4) | lap_flat_unsigned(place, PLACE_HIGH, 4) << 32,
    };
    *result = tensor;
    if (lap_flat_unsigned(table, TENSOR_OFFSET, 4))
        return LAP_DAMAGED(r->error, "a tensor has a storage offset");
    LAP_TRY(lap_read_sizes(table, TENSOR_SIZES, &tensor->shape, r->error));
    LAP_TRY(lap_check_shape(&(lap_tensor){.name = tensor->name, .shape = tensor->shape}, r->error));
    LAP_TRY(read_order(r, lap_flat_numbers(table, TENSOR_ORDER, 1), tensor));
    return find_data(r, (size_t)lap_flat_unsigned(table, TENSOR_DATA, 4), extra, tensor);
}

// Indices of values, from `least` on.
static lap_status read_indices(reader *r, const lap_pte_method *method, lap_flat_vector vector, int least,
                               lap_indices *indices) {
    int32_t *items;
    LAP_TRY(ALLOCATE(r, vector.count, &items));
    for (size_t i = 0; i < vector.count; i++) {
        int64_t index = lap_flat_signed_at(vector, i);
        if (index < least || index >= (int64_t)method->value_count)
            return LAP_DAMAGED(r->error, "it refers to a value that it lacks");
        items[i] = (int32_t)index;
    }
    *indices = (lap_indices){items, vector.count};
    return LAP_OK;
}

static lap_status read_numbers(reader *r, lap_flat_vector vector, lap_pte_value *value) {
    double *numbers;
    LAP_TRY(ALLOCATE(r, vector.count, &numbers));
    for (size_t i = 0; i < vector.count; i++)
        numbers[i] = vector.width == 1 ? lap_flat_unsigned_at(vector, i) != 0 : lap_flat_real_at(vector, i);
    value->numbers = numbers;
    value->count = vector.count;
    return LAP_OK;
}

static lap_status read_value(reader *r, const lap_pte_method *method, lap_flat_table outer,
                             lap_pte_value *value) {
    lap_flat_table table = lap_flat_child(outer, UNION_TABLE);
    value->kind = (lap_pte_kind)lap_flat_unsigned(outer, UNION_KIND, 1);
    switch (value->kind) {
    case LAP_PTE_NONE: return LAP_OK;
    case LAP_PTE_INTEGER: value->integer = lap_flat_signed(table, FIRST, 8); return LAP_OK;
    case LAP_PTE_BOOL: value->integer = lap_flat_unsigned(table, FIRST, 1) != 0; return LAP_OK;
    case LAP_PTE_REAL: value->real = lap_flat_real(table, FIRST, 8); return LAP_OK;
    case LAP_PTE_TEXT: value->text = lap_flat_text(table, FIRST); return LAP_OK;
    case LAP_PTE_TENSOR: return read_tensor(r, table, &value->tensor);
    case LAP_PTE_REALS: return read_numbers(r, lap_flat_numbers(table, FIRST, 8), value);
    case LAP_PTE_BOOLS: return read_numbers(r, lap_flat_numbers(table, FIRST, 1), value);
    case LAP_PTE_INTEGERS: return read_indices(r, method, lap_flat_numbers(table, FIRST, 8), 0, &value->list);
    case LAP_PTE_TENSORS: return read_indices(r, method, lap_flat_numbers(table, FIRST, 4), 0, &value->list);
    case LAP_PTE_OPTIONAL_TENSORS:
        return read_indices(r, method, lap_flat_numbers(table, FIRST, 4), LAP_PTE_ABSENT, &value->list);
    default: return LAP_DAMAGED(r->error, "a value is of no known kind");
    }
}

static lap_status read_values(reader *r, lap_flat_vector tables, lap_pte_method *method) {
    lap_pte_value *values;
    LAP_TRY(ALLOCATE(r, tables.count, &values));
    method->values = values;
    method->value_count = tables.count;
    for (size_t i = 0; i < tables.count; i++)
        LAP_TRY(read_value(r, method, lap_flat_table_at(tables, i), &values[i]));
    for (size_t i = 0; i < tables.count; i++)
        for (size_t k = 0; lap_pte_lists_values(&values[i]) && k < values[i].list.count; k++) {
            int32_t item = values[i].list.items[k];
            if (item != LAP_PTE_ABSENT && values[item].kind >= LAP_PTE_INTEGERS)
                return LAP_DAMAGED(r->error, "a list holds a list");
        }
    return LAP_OK;
}

static lap_status read_instruction(reader *r, const lap_pte_method *method, lap_flat_table outer,
                                   lap_pte_instruction *instruction) {
    lap_flat_table table = lap_flat_child(outer, UNION_TABLE);
    lap_pte_action action = (lap_pte_action)lap_flat_unsigned(outer, UNION_KIND, 1);
    size_t first = (size_t)lap_flat_unsigned(table, FIRST, 4);
    if (action == LAP_PTE_KERNEL || action == LAP_PTE_DELEGATE) {
        *instruction = (lap_pte_instruction){.action = action, .target = first};
        if (first >= (action == LAP_PTE_KERNEL ? method->operator_count : method->delegate_count))
            return LAP_DAMAGED(r->error, "it calls an operator or a delegate that it lacks");
        return read_indices(r, method, lap_flat_numbers(table, SECOND, 4), 0, &instruction->args);
    }
    size_t second = (size_t)lap_flat_unsigned(table, SECOND, 4);
    *instruction = (lap_pte_instruction){.action = action, .source = first, .target = second};
    bool valid = action == LAP_PTE_FREE || (action == LAP_PTE_MOVE && second < method->value_count) ||
                 (action == LAP_PTE_JUMP_FALSE && second <= method->instruction_count);
    return valid && first < method->value_count ? LAP_OK
                                                : LAP_DAMAGED(r->error, "an instruction makes no sense");
}

static lap_status read_instructions(reader *r, lap_flat_vector chains, lap_pte_method *method) {
    if (chains.count != 1) return LAP_DAMAGED(r->error, "a method has %zu chains, not one", chains.count);
    lap_flat_vector tables = lap_flat_tables(lap_flat_table_at(chains, 0), CHAIN_INSTRUCTIONS);
    lap_pte_instruction *instructions;
    LAP_TRY(ALLOCATE(r, tables.count, &instructions));
    method->instructions = instructions;
    method->instruction_count = tables.count;
    for (size_t i = 0; i < tables.count; i++)
        LAP_TRY(read_instruction(r, method, lap_flat_table_at(tables, i), &instructions[i]));
    return LAP_OK;
}

static lap_status read_operators(reader *r, lap_flat_vector tables, lap_pte_method *method) {
    lap_pte_operator *operators;
    LAP_TRY(ALLOCATE(r, tables.count, &operators));
    for (size_t i = 0; i < tables.count; i++) {
        lap_flat_table table = lap_flat_table_at(tables, i);
        operators[i].name = lap_flat_text(table, OPERATOR_NAME);
        operators[i].overload = lap_flat_text(table, OPERATOR_OVERLOAD);
    }
    method->operators = operators;
    method->operator_count = tables.count;
    return LAP_OK;
}

static lap_status read_file(reader *r, lap_region file);

static lap_status read_own_blob(reader *outer, lap_pte_delegate *delegate) {
    if (strcmp(delegate->backend, LAP_OWN_BACKEND) != 0) return LAP_OK;
    reader r = {.pte = outer->pte, .items = outer->items, .is_blob = true, .error = outer->error};
    lap_status status = read_file(&r, delegate->blob);
    if (status != LAP_OK) lap_error_prefix(r.error, "a " LAP_OWN_BACKEND " blob");
    outer->items = r.items;
    delegate->method = r.methods;
    return status;
}

static lap_status read_delegates(reader *r, lap_flat_vector tables, lap_pte_method *method) {
    lap_pte_delegate *delegates;
    if (r->is_blob && tables.count) return LAP_DAMAGED(r->error, "it has delegates of its own");
    LAP_TRY(ALLOCATE(r, tables.count, &delegates));
    for (size_t i = 0; i < tables.count; i++) {
        lap_flat_table table = lap_flat_table_at(tables, i), data = lap_flat_child(table, DELEGATE_DATA);
        size_t index = (size_t)lap_flat_unsigned(data, DATA_INDEX, 4);
        delegates[i].backend = lap_flat_text(table, DELEGATE_BACKEND);
        if (lap_flat_unsigned(data, DATA_IN_SEGMENT, 1))
            LAP_TRY(lap_segment_at(&r->segments, index, &delegates[i].blob, r->error));
        else
            delegates[i].blob = lap_flat_bytes(lap_flat_table_at(r->blobs, index), FIRST);
        LAP_TRY(read_own_blob(r, &delegates[i]));
    }
    method->delegates = delegates;
    method->delegate_count = tables.count;
    return LAP_OK;
}

static lap_status read_method(reader *r, lap_flat_table table, lap_pte_method *method) {
    method->name = lap_flat_text(table, METHOD_NAME);
    lap_flat_vector arenas = lap_flat_numbers(table, METHOD_ARENAS, 8);
    if (arenas.count == LAP_PTE_SHARED_ARENA + 1 && !r->is_blob)
        method->shared_bytes = lap_flat_unsigned_at(arenas, LAP_PTE_SHARED_ARENA);
    LAP_TRY(read_values(r, lap_flat_tables(table, METHOD_VALUES), method));
    LAP_TRY(read_indices(r, method, lap_flat_numbers(table, METHOD_INPUTS, 4), 0, &method->inputs));
    LAP_TRY(read_indices(r, method, lap_flat_numbers(table, METHOD_OUTPUTS, 4), 0, &method->outputs));
    LAP_TRY(read_operators(r, lap_flat_tables(table, METHOD_OPERATORS), method));
    LAP_TRY(read_delegates(r, lap_flat_tables(table, METHOD_DELEGATES), method));
    return read_instructions(r, lap_flat_tables(table, METHOD_CHAINS), method);
}

static lap_status read_program(reader *r, lap_flat_table root) {
    uint64_t version = lap_flat_unsigned(root, PROGRAM_VERSION, 4);
    if (version > 0)
        return LAP_FAIL(r->error, LAP_ERROR_UNSUPPORTED, "it has version %u of the format, and we read 0",
                        (unsigned)version);
    lap_flat_table constants = lap_flat_child(root, PROGRAM_CONSTANTS);
    r->segments.table = lap_flat_tables(root, PROGRAM_SEGMENTS);
    r->buffers = lap_flat_tables(root, PROGRAM_BUFFERS);
    r->blobs = lap_flat_tables(root, PROGRAM_BLOBS);
    r->mutables = lap_flat_tables(root, PROGRAM_MUTABLES);
    r->constant_offsets = lap_flat_numbers(constants, OFFSETS_ITEMS, 8);
    r->constant_segment = lap_flat_unsigned(constants, OFFSETS_SEGMENT, 4);
    if (!r->is_blob) // a blob's is that of the program around it
        LAP_TRY(lap_named_add(&r->pte->named, lap_flat_tables(root, PROGRAM_NAMED), &r->segments, r->error));

    lap_flat_vector tables = lap_flat_tables(root, PROGRAM_METHODS);
    int most = r->is_blob ? 1 : MAX_METHODS;
    if (tables.count == 0 || tables.count > (size_t)most)
        return LAP_DAMAGED(r->error, "it has %zu methods, not from 1 to %d", tables.count, most);
    LAP_TRY(ALLOCATE(r, tables.count, &r->methods));
    for (size_t i = 0; i < tables.count; i++)
        LAP_TRY(read_method(r, lap_flat_table_at(tables, i), &r->methods[i]));
    r->method_count = tables.count;
    return LAP_OK;
}

bool lap_pte_has_magic(lap_region file) {
    const uint8_t *d = file.data;
    return file.size >= 8 && d[4] == 'E' && d[5] == 'T' && d[6] >= '0' && d[6] <= '9' && d[7] >= '0' &&
           d[7] <= '9';
}

// `r` has its program, its error and the items so far.
static lap_status read_file(reader *r, lap_region file) {
    if (!lap_pte_has_magic(file))
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT, "it is not an ExecuTorch program (.pte)");
    if (memcmp(file.data + 4, "ET12", 4) != 0)
        return LAP_FAIL(r->error, LAP_ERROR_UNSUPPORTED, "it has the format %.4s, and we read ET12",
                        (const char *)file.data + 4);
    r->segments.file = file;
    uint64_t size = file.size;
    if (file.size >= 12 && memcmp(file.data + 8, "eh00", 4) == 0) { // only a file with segments has this
        lap_cursor header = lap_cursor_at(file.data, file.size, 16);
        size = lap_take_unsigned(&header, 8);
        r->segments.base = lap_take_unsigned(&header, 8);
        if (header.failed) return LAP_TRUNCATED(r->error);
        LAP_TRY(lap_check_range(0, size, file.size, r->error));
    }
    if (r->is_blob) LAP_TRY(count_items(r, (size_t)size / BLOB_BYTES_AN_ITEM)); // delegates may share a blob
    lap_status status = read_program(r, lap_flat_root(&r->flat, file.data, (size_t)size));
    // A field that is out of bounds reads as zeros, so any other error may only be its consequence.
    return r->flat.failed ? LAP_MISPLACED(r->error) : status;
}

lap_status lap_pte_parse(lap_region file, lap_pte *pte, lap_error *error) {
    reader r = {.pte = pte, .error = error};
    LAP_TRY(read_file(&r, file));
    pte->methods = r.methods;
    pte->method_count = r.method_count;
    return LAP_OK;
}

lap_status lap_pte_parse_delegate(lap_pte *pte, lap_pte_delegate *delegate, lap_error *error) {
    return read_own_blob(&(reader){.pte = pte, .error = error}, delegate);
}

lap_status lap_pte_find_data(const lap_pte *pte, const char *key, lap_named *found, lap_error *error) {
    const lap_named *own = lap_named_find(&pte->named, key);
    const void *data = NULL;
    size_t size = 0;
    if (!own && !(pte->lender && pte->lender(pte->lender_user, key, &data, &size)))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, LAP_NEEDS_DATA, key);
    *found = own ? *own : (lap_named){.key = key, .bytes = {data, size}};
    return LAP_OK;
}

void lap_pte_free(lap_pte *pte) {
    free(pte->named.items);
    lap_arena_free(&pte->arena);
    *pte = (lap_pte){0};
}

const lap_pte_method *lap_pte_find_method(const lap_pte *pte, const char *name) {
    for (size_t i = 0; i < pte->method_count; i++)
        if (strcmp(pte->methods[i].name, name) == 0) return &pte->methods[i];
    return NULL;
}
