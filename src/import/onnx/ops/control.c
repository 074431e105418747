// Branches and loops, which are decided and unrolled at import, and the sequences that loops collect.
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "import/onnx/interpreter.h"

static const lap_onnx_graph *graph_of(lap_call *call, const char *name) {
    const lap_onnx_attribute *attribute = lap_onnx_attribute_of(call, name, LAP_ONNX_GRAPH);
    return lap_expect(call, attribute != NULL, "its graphs") && attribute ? attribute->graph : NULL;
}

static void branch(lap_call *call) {
    const lap_onnx_graph *graph =
        graph_of(call, lap_as_integer(call, lap_arg_at(call, 0)) ? "then_branch" : "else_branch");
    const lap_onnx_value *outputs = lap_onnx_run_graph(call, graph, NULL, 0);
    for (size_t i = 0; outputs && i < graph->output_count; i++) lap_onnx_give_value(call, outputs[i]);
}

// A loop's body takes some carried values and gives their successors. Its further outputs are collected.
typedef struct loop {
    const lap_onnx_graph *body;
    lap_onnx_value *inputs;
    size_t first_input, first_output, carried; // where the carried values are among the body's
    LAP_LIST(const lap_onnx_value *) turns;    // the outputs of each
} loop;

// The carried values start as the call's inputs from `first_input` on.
static bool start_loop(lap_call *call, loop *l, size_t inputs) {
    l->body = graph_of(call, "body");
    if (!l->body || !lap_expect(call,
                                l->body->input_count == inputs && inputs == call->count &&
                                    l->body->output_count >= l->first_output + l->carried,
                                "a body that takes its inputs, and gives those that it carries"))
        return false;
    l->inputs = LAP_SCRATCH(call->importer, lap_onnx_value, inputs);
    if (l->inputs) memcpy(l->inputs, lap_onnx_call_of(call)->inputs, inputs * sizeof *l->inputs);
    return l->inputs != NULL;
}

static const lap_onnx_value *turn(lap_call *call, loop *l) {
    const lap_onnx_value *outputs = lap_onnx_run_graph(call, l->body, l->inputs, l->body->input_count);
    if (!outputs) return NULL;
    memcpy(l->inputs + l->first_input, outputs + l->first_output, l->carried * sizeof *outputs);
    if (LAP_PUSH(&l->turns, outputs)) return outputs;
    lap_import_fail(call->importer, LAP_ERROR_MEMORY, "out of memory");
    return NULL;
}

static int64_t item_or_zero(lap_onnx_list list, size_t index) {
    return index < list.count ? list.items[index] : 0;
}

// What no turn has made has the shape that the body declares.
static lap_arg collected(lap_call *call, const loop *l, size_t output, int64_t axis, bool reverses) {
    size_t count = l->turns.count;
    lap_onnx_set_type(call, count ? l->turns.items[0][output].type : l->body->outputs[output].type);
    if (!count) {
        lap_shape shape = l->body->outputs[output].shape;
        for (int i = 0; i < shape.rank; i++) shape.size[i] = LAP_MAX(shape.size[i], 0);
        shape = lap_with_axis(call, shape, lap_axis(call, axis, shape.rank + 1), 0);
        return LAP_SHARED(call, "aten::zeros", lap_arg_integers(call, shape));
    }
    lap_arg *items = LAP_SCRATCH(call->importer, lap_arg, count);
    for (size_t i = 0; items && i < count; i++)
        items[i] = l->turns.items[reverses ? count - 1 - i : i][output].arg;
    return LAP_SHARED(call, "aten::stack", {LAP_ARG_LIST, .items = items, .count = count},
                      lap_arg_integer(axis));
}

static void finish_loop(lap_call *call, loop *l) {
    lap_onnx_list axes = lap_onnx_integers(call, "scan_output_axes", LAP_NO_INPUT);
    lap_onnx_list directions = lap_onnx_integers(call, "scan_output_directions", LAP_NO_INPUT);
    size_t first = l->first_output + l->carried;
    for (size_t i = 0; i < l->carried; i++) lap_onnx_give_value(call, l->inputs[l->first_input + i]);
    for (size_t i = 0; first + i < l->body->output_count && lap_import_is_sound(call->importer); i++)
        lap_onnx_give(call,
                      collected(call, l, first + i, item_or_zero(axes, i), item_or_zero(directions, i)));
    free((void *)l->turns.items);
}

static lap_onnx_value scalar(lap_call *call, lap_onnx_type type, int64_t integer) {
    return (lap_onnx_value){lap_arg_of((lap_typed_value){lap_onnx_dtype(type), lap_integer(call, integer)}),
                            .type = type};
}

// (the most turns?, whether to start?, carried values). The body has the turn's number and whether to go on.
static void while_loop(lap_call *call) {
    enum { COUNT, CONDITION, CARRIED };
    size_t inputs = LAP_MAX(call->count, (size_t)CARRIED);
    loop l = {.first_input = CARRIED, .first_output = 1, .carried = inputs - CARRIED};
    if (!start_loop(call, &l, inputs)) return;
    int64_t count = lap_integer_arg(call, COUNT, INT64_MAX);
    bool goes_on = lap_integer_arg(call, CONDITION, true);
    for (int64_t i = 0; i < count && goes_on; i++) {
        l.inputs[COUNT] = scalar(call, LAP_ONNX_INT64, i);
        l.inputs[CONDITION] = scalar(call, LAP_ONNX_BOOL, true);
        const lap_onnx_value *outputs = turn(call, &l);
        goes_on = outputs && (!lap_has_arg(call, CONDITION) || lap_as_integer(call, &outputs->arg));
    }
    finish_loop(call, &l);
}

// (carried values, the tensors that it walks along)
static void scan(lap_call *call) {
    int64_t scanned = lap_onnx_integer(call, "num_scan_inputs", 0);
    lap_onnx_list axes = lap_onnx_integers(call, "scan_input_axes", LAP_NO_INPUT);
    lap_onnx_list directions = lap_onnx_integers(call, "scan_input_directions", LAP_NO_INPUT);
    if (!lap_expect(call, lap_onnx_opset(call) >= 9 && scanned >= 1 && (uint64_t)scanned <= call->count,
                    "opset 9, and inputs to scan"))
        return;
    loop l = {.carried = call->count - (size_t)scanned};
    if (!start_loop(call, &l, call->count)) return;
    lap_shape shape = lap_onnx_input_shape(call, l.carried);
    int64_t count = shape.size[lap_axis(call, item_or_zero(axes, 0), shape.rank)];
    for (int64_t t = 0; t < count && lap_import_is_sound(call->importer); t++) {
        for (size_t i = l.carried; i < call->count; i++)
            l.inputs[i].arg =
                LAP_SHARED_AS(call, lap_onnx_dtype(l.inputs[i].type), "aten::select", call->args[i],
                              lap_arg_integer(item_or_zero(axes, i - l.carried)),
                              lap_arg_integer(item_or_zero(directions, i - l.carried) ? -1 - t : t));
        turn(call, &l);
    }
    finish_loop(call, &l);
}

static void give_sequence(lap_call *call, lap_onnx_type type, const lap_arg *items, size_t count) {
    for (size_t i = 0; i < count; i++) lap_shape_of(call, &items[i]); // which only a tensor has
    lap_onnx_give_as(call, type, (lap_arg){LAP_ARG_LIST, .items = items, .count = count});
}

static lap_arg sequence_input(lap_call *call) {
    lap_arg list = lap_onnx_input(call, 0);
    return lap_expect(call, list.kind == LAP_ARG_LIST, "a sequence") ? list : (lap_arg){.kind = LAP_ARG_LIST};
}

// From 0 to `last`. A negative one counts from the sequence's end.
static size_t position_input(lap_call *call, size_t index, int64_t fallback, int64_t last) {
    int64_t count = (int64_t)sequence_input(call).count, place = lap_integer_arg(call, index, fallback);
    if (place < 0) place += count;
    return lap_expect(call, place >= 0 && place <= last, "a position within its sequence") ? (size_t)place
                                                                                           : 0;
}

static void sequence_construct(lap_call *call) {
    lap_onnx_type type = lap_onnx_type_of(lap_onnx_integer(call, "dtype", lap_onnx_call_of(call)->type));
    lap_onnx_set_type(call, type);
    give_sequence(call, type, call->args, call->count);
}

static void sequence_at(lap_call *call) {
    lap_arg list = sequence_input(call);
    size_t place = position_input(call, 1, 0, (int64_t)list.count - 1);
    if (lap_import_is_sound(call->importer)) lap_onnx_give(call, list.items[place]);
}

static void sequence_length(lap_call *call) {
    lap_onnx_give_value(call, scalar(call, LAP_ONNX_INT64, (int64_t)sequence_input(call).count));
}

// (sequence, tensor, position?), or with the variant, which erases, (sequence, position?)
static void sequence_edit(lap_call *call) {
    enum { ITEM_WORK = 16 };
    bool erases = call->op->variant;
    lap_arg list = sequence_input(call);
    int64_t last = (int64_t)list.count - erases;
    size_t place = position_input(call, erases ? 1 : 2, last, last), count = 0;
    lap_arg *items = lap_spend(call->importer, ITEM_WORK * (uint64_t)list.count)
                         ? LAP_SCRATCH(call->importer, lap_arg, list.count + 1)
                         : NULL;
    for (size_t i = 0; items && i <= list.count; i++) {
        if (i == place && !erases) items[count++] = lap_onnx_input(call, 1);
        if (i < list.count && (i != place || !erases)) items[count++] = list.items[i];
    }
    give_sequence(call, lap_onnx_input_type(call, erases ? 0 : 1), items, count);
}

// (x, the size of each part, or of all)
static void split_to_sequence(lap_call *call) {
    lap_arg x = lap_onnx_input(call, 0), axis = lap_arg_integer(lap_onnx_integer(call, "axis", 0));
    lap_onnx_list sizes = lap_onnx_integers(call, NULL, 1);
    lap_arg *items = LAP_SCRATCH(call->importer, lap_arg, sizes.count), parts = lap_arg_integer(1);
    for (size_t i = 0; items && i < sizes.count; i++) parts = items[i] = lap_arg_integer(sizes.items[i]);
    if (lap_has_arg(call, 1) && lap_onnx_input_shape(call, 1).rank)
        parts = (lap_arg){LAP_ARG_LIST, .items = items, .count = sizes.count};
    bool drops_axis = !lap_has_arg(call, 1) && !lap_onnx_integer(call, "keepdims", 1);
    lap_arg list = drops_axis ? LAP_SHARED(call, "aten::unbind", x, axis)
                              : LAP_SHARED(call, "aten::split", x, parts, axis);
    lap_onnx_give_as(call, lap_onnx_input_type(call, 0), list);
}

static void concat_from_sequence(lap_call *call) {
    const char *name = lap_onnx_integer(call, "new_axis", 0) ? "aten::stack" : "aten::cat";
    lap_onnx_give(call, LAP_SHARED(call, name, sequence_input(call),
                                   lap_arg_integer(lap_onnx_integer(call, "axis", 0))));
}

const lap_onnx_operator lap_onnx_control_operators[] = {
    {"ConcatFromSequence", concat_from_sequence, .attributes = "axis new_axis"},
    {"If", branch, .attributes = "then_branch else_branch"},
    {"Loop", while_loop, .attributes = "body"},
    {"Scan", scan,
     .attributes = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                   "scan_output_directions"},
    {"SequenceAt", sequence_at, .attributes = ""},
    {"SequenceConstruct", sequence_construct, .attributes = ""},
    {"SequenceEmpty", sequence_construct, .attributes = "dtype"},
    {"SequenceErase", sequence_edit, .variant = true},
    {"SequenceInsert", sequence_edit, .attributes = ""},
    {"SequenceLength", sequence_length, .attributes = ""},
    {"SplitToSequence", split_to_sequence, .attributes = "axis keepdims"},
    {0},
};
