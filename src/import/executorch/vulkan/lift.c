// Lifts a VulkanBackend blob, which is a list of values and a chain of ATen-like calls on their indices.
// Its hints about storage and layout mean nothing to us.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "import/core/wide.h"
#include "import/executorch/blob.h"
#include "import/executorch/misexports.h"
#include "import/executorch/operators.h"

// The fields and unions of the schema.
enum { GRAPH_CHAIN = 1, GRAPH_VALUES, GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_CONSTANTS };
enum { CALL_NAME = 1, CALL_ARGS };
enum { VALUE_KIND, VALUE_BODY };
enum { TENSOR_TYPE, TENSOR_SHAPE, TENSOR_CONSTANT, TENSOR_STAGING_TYPE = 6 };
enum { CONTENT }; // the only field of the other kinds
enum { NONE = 1, INTEGER, REAL, BOOLEAN, TENSOR, INTEGERS, REALS, BOOLEANS, VALUES, TEXT, SYMBOL };

enum { ID_BYTES = 4, NAME_BYTES = 128, MAX_ARGS = 24 };
#define LARGEST_EXACT_FLOAT 0x1p24

static const lap_blob_format format = {"VulkanBackend", "VH00", {"VK00"}};
static const lap_arg none;

// Mutable buffers are stored as constants, so only their use shows what they are.
typedef enum usage { PLAIN, CACHE, BUFFER } usage;

// What one of the blob's values holds.
typedef struct holder {
    lap_arg arg;
    usage role;
    bool is_set, is_written;
    lap_typed_value state; // of a BUFFER, to which `arg` goes back at the end
} holder;

typedef struct lifting {
    lap_delegate_call *outer;
    lap_call *call;
    lap_blob blob;
    lap_flat_vector chain, values, constants;
    holder *slots;
} lifting;

typedef struct operator_call {
    char name[NAME_BYTES]; // as in lap_operator
    lap_flat_vector ids;   // of the arguments, and then of the result
} operator_call;

// Operators are named "aten.add.Tensor", or without a namespace "sym_size.int", or for Python's operators
// "add".
static operator_call read_call(lap_flat_vector chain, size_t index) {
    static const char *const namespaces[] = {"llama", "et_vk", "aten"};
    lap_flat_table table = lap_flat_table_at(chain, index);
    operator_call read = {.ids = lap_flat_numbers(table, CALL_ARGS, ID_BYTES)};
    const char *text = lap_flat_text(table, CALL_NAME), *first = strchr(text, '.'),
               *last = strrchr(text, '.');
    if (!first) {
        snprintf(read.name, NAME_BYTES, "executorch_prim::%s", text);
    } else if (first != last) {
        snprintf(read.name, NAME_BYTES, "%.*s::%.*s", (int)(first - text), text, (int)(last - first - 1),
                 first + 1);
    } else {
        for (size_t i = 0; i < LAP_COUNT(namespaces); i++) {
            snprintf(read.name, NAME_BYTES, "%s::%.*s", namespaces[i], (int)(first - text), text);
            if (lap_find_exact_operator(read.name)) break;
        }
    }
    return read;
}

static bool is_prepack(const operator_call *op) {
    return strcmp(op->name, "et_vk::prepack") == 0;
}

static lap_status check(lap_region bytes, lap_missing *missing, lap_error *error) {
    lap_blob blob;
    LAP_TRY(lap_blob_open(&format, bytes, &blob, error));
    lap_flat_vector chain = lap_flat_tables(blob.root, GRAPH_CHAIN);
    size_t value_count = lap_flat_tables(blob.root, GRAPH_VALUES).count;
    for (size_t i = 0; i < chain.count; i++) {
        operator_call op = read_call(chain, i);
        if (!lap_blob_require(&blob, op.ids.count > 0 && op.ids.count <= MAX_ARGS)) break;
        for (size_t j = 0; j < op.ids.count; j++)
            lap_blob_require(&blob, lap_flat_unsigned_at(op.ids, j) < value_count);
        if (!is_prepack(&op) && !lap_find_exact_operator(op.name)) lap_missing_add(missing, op.name);
    }
    return lap_blob_status(&blob, error);
}

// A value as the file declares it.
typedef struct entry {
    size_t id;
    int kind;
    lap_flat_table body;
} entry;

// The value whose index is at `index` of `ids`. One out of range gives the spare slot past the last.
static entry value_at(lifting *lifter, lap_flat_vector ids, size_t index) {
    size_t id = lap_flat_unsigned_at(ids, index);
    lap_flat_table table = lap_flat_table_at(lifter->values, id);
    return (entry){LAP_MIN(id, lifter->values.count), (int)lap_flat_unsigned(table, VALUE_KIND, 1),
                   lap_flat_child(table, VALUE_BODY)};
}

static bool is_constant(entry value) {
    return value.kind == TENSOR && lap_flat_signed(value.body, TENSOR_CONSTANT, ID_BYTES) >= 0;
}

static lap_dtype dtype_in(lifting *lifter, entry tensor, int field) {
    static const lap_dtype dtypes[] = {LAP_DTYPE_BOOL, LAP_DTYPE_U8,  LAP_DTYPE_I8,  LAP_DTYPE_I32,
                                       LAP_DTYPE_F16,  LAP_DTYPE_F32, LAP_DTYPE_F64, LAP_DTYPE_I64};
    uint64_t type = lap_flat_unsigned(tensor.body, field, 1);
    return lap_blob_require(&lifter->blob, type < LAP_COUNT(dtypes)) ? dtypes[type] : LAP_DTYPE_F32;
}

// An export with force_fp16 declares halves to save time. We keep such results in f32, as the model had them.
static lap_dtype result_dtype(lifting *lifter, entry result) {
    if (result.kind != TENSOR) return LAP_DTYPE_I64;
    lap_dtype dtype = dtype_in(lifter, result, TENSOR_TYPE);
    if (dtype != LAP_DTYPE_F16) return dtype;
    bool is_staged = lap_flat_has(result.body, TENSOR_STAGING_TYPE);
    return is_staged ? dtype_in(lifter, result, TENSOR_STAGING_TYPE) : LAP_DTYPE_F32;
}

// Equal caches share their bytes in the file, so the key is the value's index.
static lap_arg make_state(lifting *lifter, size_t id, const lap_stored_tensor *initial) {
    holder *slot = &lifter->slots[id];
    lap_state_key key = {lifter->outer->delegate, id, ""};
    lap_typed_value state = lap_state_value(lifter->call, key, initial, slot->role == CACHE);
    if (state.dtype == LAP_DTYPE_F16) state.dtype = LAP_DTYPE_F32;
    if (slot->role == CACHE) return lap_arg_of(state);
    slot->state = state;
    return lap_arg_of((lap_typed_value){state.dtype, lap_copy(lifter->call->graph, state.value)});
}

static void set(lifting *lifter, size_t id, lap_arg arg) {
    holder *slot = &lifter->slots[id];
    bool starts_state = !slot->is_set && slot->role != PLAIN && arg.kind == LAP_ARG_STORED;
    slot->arg = starts_state ? make_state(lifter, id, &arg.stored) : arg;
    slot->is_set = true;
}

// The exporter stores equal numbers once, so an axis of 1 may share the value of an earlier 1.0.
static lap_arg real_or_integer(double real) {
    bool is_whole = fabs(real) <= LARGEST_EXACT_FLOAT && real == trunc(real) && !(real == 0 && signbit(real));
    return is_whole ? lap_arg_integer((int64_t)real) : lap_arg_real(real);
}

static lap_arg read_constant(lifting *lifter, entry tensor) {
    lap_importer *importer = lifter->call->importer;
    size_t index = lap_flat_unsigned(tensor.body, TENSOR_CONSTANT, ID_BYTES);
    lap_region bytes = lap_blob_constant(importer, &lifter->blob, lifter->constants, index);
    lap_shape shape = lap_blob_shape(lifter->call, tensor.body, TENSOR_SHAPE);
    lap_arg constant = lap_arg_stored(importer, bytes, dtype_in(lifter, tensor, TENSOR_TYPE), shape);
    lap_check_view(importer, "Vulkan", bytes, &constant);
    return constant;
}

static lap_arg get(lifting *lifter, entry value);

static lap_arg read_item(lifting *lifter, int kind, lap_flat_vector items, size_t index) {
    if (kind == INTEGERS) return lap_arg_integer(lap_flat_signed_at(items, index));
    if (kind == REALS) return lap_arg_real(lap_flat_real_at(items, index));
    if (kind == BOOLEANS)
        return (lap_arg){.kind = LAP_ARG_BOOL, .integer = lap_flat_unsigned_at(items, index) != 0};
    entry item = value_at(lifter, items, index);
    bool is_list = item.kind >= INTEGERS && item.kind <= VALUES;
    return lap_blob_require(&lifter->blob, !is_list) ? get(lifter, item) : none;
}

static lap_arg read_list(lifting *lifter, entry list) {
    size_t width = list.kind == BOOLEANS ? 1 : list.kind == VALUES ? ID_BYTES : sizeof(int64_t);
    lap_flat_vector items = lap_flat_numbers(list.body, CONTENT, width);
    lap_importer *importer = lifter->call->importer;
    lap_arg *args = lap_spend(importer, items.count) ? LAP_SCRATCH(importer, lap_arg, items.count) : NULL;
    if (!args) return none;
    for (size_t i = 0; i < items.count; i++) args[i] = read_item(lifter, list.kind, items, i);
    return (lap_arg){.kind = LAP_ARG_LIST, .items = args, .count = items.count};
}

static lap_arg read_literal(lifting *lifter, entry value) {
    switch (value.kind) {
    case NONE: return none;
    case INTEGER: return lap_arg_integer(lap_flat_signed(value.body, CONTENT, sizeof(int64_t)));
    case REAL: return real_or_integer(lap_flat_real(value.body, CONTENT, sizeof(double)));
    case BOOLEAN:
        return (lap_arg){.kind = LAP_ARG_BOOL, .integer = lap_flat_unsigned(value.body, CONTENT, 1) != 0};
    case TEXT: return (lap_arg){.kind = LAP_ARG_TEXT, .text = lap_flat_text(value.body, CONTENT)};
    case INTEGERS:
    case REALS:
    case BOOLEANS:
    case VALUES: return read_list(lifter, value);
    default: return lap_blob_require(&lifter->blob, is_constant(value)) ? read_constant(lifter, value) : none;
    }
}

static lap_arg get(lifting *lifter, entry value) {
    if (value.kind == VALUES) return read_list(lifter, value); // its items may have changed
    if (!lifter->slots[value.id].is_set) set(lifter, value.id, read_literal(lifter, value));
    return lifter->slots[value.id].arg;
}

static void find_state(lifting *lifter, const operator_call *op) {
    static const struct {
        const char *name;
        size_t arg;
    } caches[] = {
        {"llama::sdpa_with_kv_cache", 3}, {"llama::sdpa_with_kv_cache", 4}, {"llama::update_cache", 1}};
    for (size_t i = 0; i < LAP_COUNT(caches); i++)
        if (strcmp(op->name, caches[i].name) == 0)
            lifter->slots[value_at(lifter, op->ids, caches[i].arg).id].role = CACHE;
    // With alias_buffer_mutations, a buffer's next contents are written over it.
    entry result = value_at(lifter, op->ids, op->ids.count - 1);
    holder *slot = &lifter->slots[result.id];
    if (slot->role == PLAIN && (slot->is_written || is_constant(result))) slot->role = BUFFER;
    slot->is_written = true;
}

static void set_result(lifting *lifter, entry result, lap_arg arg) {
    if (is_constant(result)) get(lifter, result); // starts the buffer's state
    set(lifter, result.id, arg);
}

static bool is_named(const operator_call *op, const char *const *names) {
    while (*names && strcmp(op->name, *names) != 0) names++;
    return *names != NULL;
}

// The exporter declares int64 as int32. Whether such a result was int64 follows from the arguments, of which
// those that the program passes have kept their dtypes. Constants have not.
static bool was_int64(const operator_call *op, lap_call *call) {
    static const char *const casts[] = {"aten::_to_copy", "dim_order_ops::_to_dim_order_copy", NULL};
    static const char *const totals[] = {"aten::sum", "aten::cumsum", "aten::prod", NULL};
    const lap_arg *first = lap_arg_at(call, 0);
    bool is_list = first->kind == LAP_ARG_LIST;
    lap_arg tensors[MAX_ARGS];
    size_t count = 0;
    for (size_t i = 0; i < (is_list ? first->count : call->count) && count < MAX_ARGS; i++) {
        const lap_arg *arg = is_list ? &first->items[i] : &call->args[i];
        if (arg->kind == LAP_ARG_TYPED) tensors[count++] = *arg;
    }
    lap_dtype given = lap_promote(call, tensors, count);
    if (is_named(op, totals)) return true;
    if (count == 0 && first->kind == LAP_ARG_STORED) return false; // so that its views stay in the file
    if (is_named(op, casts)) return given != LAP_DTYPE_I64;
    return given != LAP_DTYPE_I32 && (strstr(op->name, "aten::") || strstr(op->name, "dim_order_ops::"));
}

// Several results come as a list of values, whether the operator gives a list or a tuple.
static void lower_call(lifting *lifter, const operator_call *op) {
    lap_arg args[MAX_ARGS];
    size_t count = op->ids.count - 1;
    if (!lap_blob_require(&lifter->blob, count < MAX_ARGS)) return;
    for (size_t i = 0; i < count; i++) args[i] = get(lifter, value_at(lifter, op->ids, i));
    entry result = value_at(lifter, op->ids, count);
    if (is_prepack(op)) {
        if (lap_blob_require(&lifter->blob, count == 1)) set_result(lifter, result, args[0]);
        return;
    }
    lap_call call = {
        .importer = lifter->call->importer, .graph = lifter->call->graph, .args = args, .count = count};
    bool is_list = result.kind == VALUES;
    lap_flat_vector ids = is_list ? lap_flat_numbers(result.body, CONTENT, ID_BYTES) : (lap_flat_vector){0};
    for (size_t i = 0; i < LAP_MAX_RESULTS; i++) {
        call.dtypes[i] = result_dtype(lifter, i < ids.count ? value_at(lifter, ids, i) : result);
        if (call.dtypes[i] == LAP_DTYPE_I32 && was_int64(op, &call)) call.dtypes[i] = LAP_DTYPE_I64;
    }
    if (!lap_blob_is_sound(&lifter->blob, call.graph)) return;
    lap_scope(call.graph, "%s %%%zu", op->name, result.id);
    lap_call_operator(&call, op->name);
    if (!is_list) {
        set_result(lifter, result, call.results[0]);
        return;
    }
    lap_arg given = call.results[0];
    if (given.kind != LAP_ARG_LIST) given = (lap_arg){.items = call.results, .count = LAP_MAX_RESULTS};
    if (!lap_expect(&call, ids.count <= given.count, "no more results than it has")) return;
    for (size_t i = 0; i < ids.count; i++) set_result(lifter, value_at(lifter, ids, i), given.items[i]);
}

static void take_input(lifting *lifter, entry input, lap_arg arg) {
    // Older exporters pass a position as the tensor that holds it.
    if (input.kind == SYMBOL && arg.kind == LAP_ARG_TYPED && !lap_dtype_is_float(arg.typed.dtype)) {
        arg.kind = LAP_ARG_SYMBOL;
        arg.integer = 0;
        arg.typed.value = lap_reshape(lifter->call->graph, arg.typed.value, (lap_shape){0});
    }
    lifter->slots[input.id] = (holder){.arg = arg, .is_set = true};
}

static bool goes_on(lifting *lifter) {
    return lap_blob_is_sound(&lifter->blob, lifter->call->graph) && lap_spend(lifter->call->importer, 1);
}

// Whether the program's argument `index` could be this value of the blob.
static bool could_be(lifting *lifter, size_t index, entry value) {
    const lap_pte_tensor *given = lap_delegate_tensor(lifter->outer, index);
    if (value.kind != TENSOR) return !given || lap_shape_elements(&given->shape) == 1;
    lap_shape shape = lap_blob_shape(lifter->call, value.body, TENSOR_SHAPE);
    return given && lap_shape_equal(&given->shape, &shape) &&
           lap_dtype_is_float((lap_dtype)given->dtype) ==
               lap_dtype_is_float(dtype_in(lifter, value, TENSOR_TYPE));
}

// Of two outputs that are one tensor the exporter declares only the first, and nothing says which they were.
static void check_outputs(lifting *lifter, lap_flat_vector outputs) {
    size_t before = lifter->outer->count - outputs.count - 1;
    if (lap_delegate_has_input(lifter->outer, before)) return;
    for (size_t i = 0; i < outputs.count && goes_on(lifter); i++)
        if (could_be(lifter, before, value_at(lifter, outputs, i)))
            lap_import_fail(
                lifter->call->importer, LAP_ERROR_UNSUPPORTED,
                "the Vulkan exporter has left out one of the outputs of %s, as it does when two are "
                "copies of one tensor; return that tensor once, and export the model again",
                lifter->call->graph->scope);
}

// The exporter does not declare an input that a blob has no more use for, but the program still passes it.
// Gives each declared input's argument, if their shapes leave one way to pair them in order; or else NULL.
static const size_t *pair_inputs(lifting *lifter, lap_flat_vector inputs, size_t given) {
    size_t *earliest = LAP_SCRATCH(lifter->call->importer, size_t, inputs.count + 1), paired = 0;
    for (size_t at = 0; earliest && at < given && paired < inputs.count && goes_on(lifter); at++)
        if (given == inputs.count || could_be(lifter, at, value_at(lifter, inputs, paired)))
            earliest[paired++] = at;
    bool certain = earliest && paired == inputs.count;
    for (size_t at = given; certain && given > inputs.count && paired > 0 && at-- > 0 && goes_on(lifter);)
        if (could_be(lifter, at, value_at(lifter, inputs, paired - 1))) certain = earliest[--paired] == at;
    if (certain) return earliest;
    lap_import_fail(
        lifter->call->importer, LAP_ERROR_UNSUPPORTED,
        "the Vulkan exporter passes %zu inputs to %s, which declares %zu, and their shapes do not tell "
        "which it needs; export the model with another partitioner, or with none",
        given, lifter->call->graph->scope, inputs.count);
    return NULL;
}

static void run_chain(lifting *lifter) {
    lap_delegate_call *outer = lifter->outer;
    lap_flat_vector inputs = lap_flat_numbers(lifter->blob.root, GRAPH_INPUTS, ID_BYTES);
    lap_flat_vector outputs = lap_flat_numbers(lifter->blob.root, GRAPH_OUTPUTS, ID_BYTES);
    if (!lap_blob_require(&lifter->blob, inputs.count + outputs.count <= outer->count)) return;
    if (inputs.count + outputs.count < outer->count) check_outputs(lifter, outputs);
    const size_t *arguments = pair_inputs(lifter, inputs, outer->count - outputs.count);
    if (!arguments) return;
    for (size_t i = 0; i < lifter->chain.count && goes_on(lifter); i++) {
        operator_call op = read_call(lifter->chain, i);
        find_state(lifter, &op);
    }
    for (size_t i = 0; i < inputs.count && goes_on(lifter); i++)
        take_input(lifter, value_at(lifter, inputs, i), lap_delegate_input(outer, arguments[i]));
    for (size_t i = 0; i < lifter->chain.count && goes_on(lifter); i++) {
        operator_call op = read_call(lifter->chain, i);
        lower_call(lifter, &op);
    }
    for (size_t i = 0; i < outputs.count && goes_on(lifter); i++)
        lap_delegate_output(outer, outer->count - outputs.count + i,
                            get(lifter, value_at(lifter, outputs, i)));
    for (size_t id = 0; id < lifter->values.count && goes_on(lifter); id++) {
        const holder *slot = &lifter->slots[id];
        if (!slot->state.value.storage) continue;
        lap_value next = lap_cast(lifter->call, lap_as_typed(lifter->call, &slot->arg), slot->state.dtype);
        lap_copy_into(lifter->call->graph, slot->state.value,
                      lap_fitted(lifter->call, next, slot->state.value.type));
    }
}

static void lift(lap_delegate_call *outer) {
    lap_call *call = &outer->call;
    lifting lifter = {.outer = outer, .call = call};
    if (lap_blob_open(&format, outer->delegate->blob, &lifter.blob, &call->graph->error) != LAP_OK) return;
    lifter.chain = lap_flat_tables(lifter.blob.root, GRAPH_CHAIN);
    lifter.values = lap_flat_tables(lifter.blob.root, GRAPH_VALUES);
    lifter.constants = lap_flat_tables(lifter.blob.root, GRAPH_CONSTANTS);
    if (!lap_spend(call->importer, lifter.values.count)) return;
    lifter.slots = LAP_SCRATCH(call->importer, holder, lifter.values.count + 1);
    if (lifter.slots) run_chain(&lifter);
    lap_blob_is_sound(&lifter.blob, call->graph);
}

static lap_status survey(const lap_pte *pte, const lap_pte_delegate *delegate, lap_arity *arity,
                         lap_error *error) {
    lap_blob blob;
    LAP_TRY(lap_blob_open(&format, delegate->blob, &blob, error));
    *arity = (lap_arity){lap_flat_numbers(blob.root, GRAPH_INPUTS, ID_BYTES).count,
                         lap_flat_numbers(blob.root, GRAPH_OUTPUTS, ID_BYTES).count};
    LAP_TRY(lap_blob_find_constants(pte, lap_flat_tables(blob.root, GRAPH_CONSTANTS), error));
    return lap_blob_status(&blob, error);
}

const lap_delegate lap_vulkan_delegate = {"VulkanBackend", check, lift, survey};
