// Operators that run other subgraphs, and the variables that those share. Branches are chosen and loops are
// unrolled as the graph is imported.
#include <string.h>

#include "base/hash.h"
#include "format/checks.h"
#include "import/core/dtype.h"
#include "import/tflite/interpreter.h"

// A resource variable. Its handle is an argument whose text is its name, and whose integer is its container's
// hash.
typedef struct lap_tfl_variable {
    lap_state_key key;
    lap_stored_tensor initial; // without data if it starts as zeros
    struct lap_tfl_variable *next;
} lap_tfl_variable;

static lap_arg run_subgraph(lap_tfl_node *node, int option, const lap_arg *inputs, size_t count) {
    const lap_tflite *model = node->tensors->model;
    int64_t index = lap_tfl_int(node, option);
    if (!lap_expect(&node->call, index >= 0 && (size_t)index < model->subgraph_count,
                    "a subgraph that exists"))
        return (lap_arg){.kind = LAP_ARG_LIST};
    return lap_tfl_interpret(node->run, &model->subgraphs[index], inputs, count);
}

static void pass_all(lap_tfl_node *node, lap_arg list) {
    for (size_t i = 0; i < list.count; i++) {
        const lap_arg *result = &list.items[i];
        lap_expect(&node->call,
                   result->kind == LAP_ARG_TEXT ||
                       lap_promote(&node->call, result, 1) == lap_tfl_dtype(lap_tfl_declared_output(node, i)),
                   "results of the types that its subgraph gives");
        lap_tfl_pass(node, *result);
    }
}

// (condition, the inputs of either branch)
static void branch(lap_tfl_node *node) {
    enum { THEN, ELSE };
    lap_call *call = &node->call;
    if (!lap_expect(call, call->count > 0, "a condition")) return;
    int option = lap_as_integer(call, call->args) ? THEN : ELSE;
    pass_all(node, run_subgraph(node, option, call->args + 1, call->count - 1));
}

// Something that is known, as a constant of its own.
static lap_value evaluated(lap_call *call, lap_value x) {
    const void *elements = lap_evaluate(call, x);
    void *draft = elements ? lap_draft(call, x.type, x.shape) : NULL;
    if (draft) memcpy(draft, elements, lap_type_bytes(x.type, lap_shape_elements(&x.shape)));
    return lap_keep(call, x.type, x.shape, draft);
}

// Makes the counters of a loop constants, or each turn would compute them again from the first.
static void settle(lap_call *call, lap_arg *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        lap_value *x = &values[i].typed.value;
        if (values[i].kind == LAP_ARG_TYPED && lap_shape_elements(&x->shape) == 1 && lap_is_known(call, *x) &&
            x->storage->kind != LAP_CONSTANT)
            *x = evaluated(call, *x);
    }
}

static void loop(lap_tfl_node *node) {
    enum { CONDITION, BODY };
    lap_call *call = &node->call;
    lap_arg values = {LAP_ARG_LIST, .items = call->args, .count = call->count};
    for (;;) {
        lap_arg goes_on = run_subgraph(node, CONDITION, values.items, values.count);
        if (!lap_expect(call, goes_on.count == 1, "a condition with one result") ||
            !lap_as_integer(call, goes_on.items))
            break;
        values = run_subgraph(node, BODY, values.items, values.count);
        settle(call, (lap_arg *)values.items, values.count);
    }
    pass_all(node, values);
}

// An operator of a higher level, such as attention, which comes with a subgraph that computes it.
static void composite(lap_tfl_node *node) {
    enum { DECOMPOSITION = 1 };
    pass_all(node, run_subgraph(node, DECOMPOSITION, node->call.args, node->call.count));
}

// What its subgraph assigns becomes what the variables start as, so it adds nothing to each run.
static void call_once(lap_tfl_node *node) {
    bool outer = node->run->initializes;
    node->run->initializes = true;
    run_subgraph(node, 0, NULL, 0);
    node->run->initializes = outer;
}

static void handle(lap_tfl_node *node) {
    enum { CONTAINER, NAME };
    const char *container = lap_flat_text(node->options, CONTAINER),
               *name = lap_flat_text(node->options, NAME);
    if (!lap_expect(&node->call, strlen(container) + strlen(name) <= LAP_MAX_NAME, "a shorter name")) return;
    lap_tfl_pass(node,
                 (lap_arg){LAP_ARG_TEXT, (int64_t)lap_hash_text(LAP_HASH_START, container), .text = name});
}

// The variable that the first input names. One that is new starts as zeros of this dtype and shape.
static lap_tfl_variable *find_variable(lap_tfl_node *node, lap_dtype dtype, lap_shape shape) {
    lap_call *call = &node->call;
    const lap_arg *name = lap_arg_at(call, 0);
    if (!lap_expect(call, name->kind == LAP_ARG_TEXT, "the handle of a variable")) return NULL;
    lap_state_key key = {NULL, (uint64_t)name->integer, name->text};
    lap_tfl_variable *v = node->run->variables;
    while (v && (v->key.id != key.id || strcmp(v->key.name, key.name) != 0) && lap_spend(call->importer, 1))
        v = v->next;
    if (v) return lap_expect(call, v->initial.dtype == dtype, "a variable that keeps its type") ? v : NULL;
    v = LAP_SCRATCH(call->importer, lap_tfl_variable, 1);
    if (!v) return NULL;
    *v = (lap_tfl_variable){key, {dtype, .shape = shape}, node->run->variables};
    return node->run->variables = v;
}

static void read_variable(lap_tfl_node *node) {
    const lap_tfl_variable *v = find_variable(node, node->dtype, lap_tfl_declared_output(node, 0)->shape);
    if (v)
        lap_tfl_give(
            node, lap_copy(node->call.graph, lap_state_value(&node->call, v->key, &v->initial, false).value));
}

// A computed value as the elements of its dtype, in memory that lives as long as the state does.
static lap_arg stored(lap_call *call, lap_typed_value x) {
    if (!lap_expect(call, lap_is_known(call, x.value), "first values that are constants"))
        return (lap_arg){0};
    size_t count = lap_shape_elements(&x.value.shape);
    const void *elements = lap_evaluate(call, x.value);
    void *draft = elements ? lap_draft(call, LAP_I64, LAP_SHAPE((int64_t)count)) : NULL;
    if (draft) lap_dtype_store(x.value.type, elements, x.dtype, draft, count);
    const lap_storage *kept = lap_keep(call, LAP_I64, LAP_SHAPE((int64_t)count), draft).storage;
    return kept ? lap_arg_stored(call->importer, (lap_region){kept->constant.data, kept->bytes}, x.dtype,
                                 x.value.shape)
                : (lap_arg){0};
}

// (handle, value)
static void assign_variable(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_arg value = *lap_arg_at(call, 1);
    lap_shape shape = lap_shape_of(call, &value);
    lap_tfl_variable *v = find_variable(node, lap_common_dtype(call, 1, 1), shape);
    if (!v ||
        !lap_expect(call, lap_shape_equal(&shape, &v->initial.shape), "a variable that keeps its shape"))
        return;
    if (!node->run->initializes) {
        lap_value state = lap_state_value(call, v->key, &v->initial, false).value;
        lap_copy_into(call->graph, state, lap_fitted(call, lap_tfl_value(node, 1), state.type));
        return;
    }
    if (value.kind != LAP_ARG_STORED) value = stored(call, lap_as_typed(call, &value));
    if (value.kind == LAP_ARG_STORED) v->initial = value.stored;
}

const lap_tfl_kind lap_tfl_control_kinds[] = {
    {"ASSIGN_VARIABLE", assign_variable, .role = LAP_TFL_RAW},
    {"CALL_ONCE", call_once, LAP_TFL_RAW, .options = 103},
    {"IF", branch, LAP_TFL_RAW, .options = 92},
    {"READ_VARIABLE", read_variable, .role = LAP_TFL_RAW},
    {"STABLEHLO_COMPOSITE", composite, LAP_TFL_RAW, .options = LAP_TFLITE_SECOND_UNION + 21},
    {"VAR_HANDLE", handle, LAP_TFL_RAW, .options = 111},
    {"WHILE", loop, LAP_TFL_RAW, .options = 93},
    {0},
};
