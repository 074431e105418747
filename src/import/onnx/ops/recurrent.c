// RNN, GRU and LSTM, unrolled over time. An operator's variant is its number of gates.
#include <math.h>

#include "base/arith.h"
#include "import/onnx/node.h"

enum { INPUT, WEIGHT, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { RNN = 1, GRU = 3, LSTM = 4 };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { SIGMOID, TANH, RELU };
enum { MOST_ACTIVATIONS = 3 };

// One direction of a layer. Its state is [batch, size].
typedef struct cell {
    int64_t size;
    lap_value recurrence, bias, peepholes; // the last two may be no value
    int activations[MOST_ACTIVATIONS];
    lap_value hidden, memory;
} cell;

static lap_value item(lap_call *call, lap_value x, int axis, int64_t index) {
    return lap_drop_axis(call, lap_slice(call->graph, x, axis, index, 1), axis);
}

// Some gates' part of an axis. No value for none.
static lap_value gates_of(lap_call *call, const cell *c, lap_value x, int axis, int first, int count) {
    return x.storage ? lap_slice(call->graph, x, axis, first * c->size, count * c->size) : x;
}

static lap_value linear(lap_call *call, lap_value x, lap_value weight, lap_value bias) {
    lap_arg y = LAP_SHARED_AS(call, lap_layer_dtype(call), "aten::linear", lap_arg_computed(x),
                              lap_arg_computed(weight), bias.storage ? lap_arg_computed(bias) : (lap_arg){0});
    return lap_as_typed(call, &y).value;
}

static lap_value recur(lap_call *call, const cell *c, lap_value x, int first, int count) {
    return linear(call, x, gates_of(call, c, c->recurrence, 0, first, count),
                  gates_of(call, c, c->bias, 0, first, count));
}

static lap_value apply(lap_call *call, int function, lap_value x) {
    if (function == RELU) return lap_limited(call, x, 0, INFINITY);
    return lap_unary(call->graph, function == TANH ? LAP_FN_TANH : LAP_FN_SIGMOID, x);
}

static lap_value activate(lap_call *call, const cell *c, int which, lap_value x) {
    double clip = lap_onnx_real(call, "clip", INFINITY);
    return apply(call, c->activations[which], isinf(clip) ? x : lap_limited(call, x, -clip, clip));
}

static lap_value add(lap_call *call, lap_value a, lap_value b) {
    return lap_binary(call->graph, LAP_FN_ADD, a, b);
}

static lap_value multiply(lap_call *call, lap_value a, lap_value b) {
    return lap_binary(call->graph, LAP_FN_MUL, a, b);
}

// `x` is the input's part of each gate.
static void step_gru(lap_call *call, cell *c, lap_value x) {
    enum { UPDATE, RESET, NEW };
    lap_value gates = activate(
        call, c, 0, add(call, gates_of(call, c, x, 1, UPDATE, 2), recur(call, c, c->hidden, UPDATE, 2)));
    lap_value reset = gates_of(call, c, gates, 1, RESET, 1);
    lap_value old = lap_onnx_integer(call, "linear_before_reset", 0)
                        ? multiply(call, reset, recur(call, c, c->hidden, NEW, 1))
                        : recur(call, c, multiply(call, reset, c->hidden), NEW, 1);
    lap_value fresh = activate(call, c, 1, add(call, gates_of(call, c, x, 1, NEW, 1), old));
    lap_value change = lap_binary(call->graph, LAP_FN_SUB, c->hidden, fresh);
    c->hidden = add(call, fresh, multiply(call, gates_of(call, c, gates, 1, UPDATE, 1), change));
}

static lap_value lstm_gate(lap_call *call, const cell *c, lap_value sums, int gate) {
    lap_value x = gates_of(call, c, sums, 1, gate, 1);
    if (c->peepholes.storage)
        x = add(call, x, multiply(call, c->memory, gates_of(call, c, c->peepholes, 0, gate, 1)));
    return activate(call, c, 0, x);
}

static void step_lstm(lap_call *call, cell *c, lap_value x) {
    enum { IN, OUT, FORGET, NEW };
    lap_value sums = add(call, x, recur(call, c, c->hidden, 0, LSTM));
    lap_value fresh = multiply(call, lstm_gate(call, c, sums, IN),
                               activate(call, c, 1, gates_of(call, c, sums, 1, NEW, 1)));
    c->memory = add(call, multiply(call, c->memory, lstm_gate(call, c, sums, FORGET)), fresh);
    c->hidden = multiply(call, lstm_gate(call, c, sums, OUT), apply(call, c->activations[2], c->memory));
}

static void read_activations(lap_call *call, int direction, cell *c) {
    size_t count = call->op->variant == RNN ? 1 : (size_t)call->op->variant - 1, first = direction * count;
    const lap_onnx_attribute *names = lap_onnx_attribute_of(call, "activations", LAP_ONNX_TEXTS);
    if (names && !lap_expect(call, names->count >= first + count, "activations for each direction")) return;
    for (size_t i = 0; i < count; i++)
        c->activations[i] =
            names ? lap_onnx_find_choice(lap_onnx_call_of(call)->op, "activations", names->texts[first + i])
            : i == 0 && count > 1 ? SIGMOID
                                  : TANH;
}

static lap_value of_direction(lap_call *call, size_t index, int axis, int direction) {
    return lap_has_arg(call, index) ? item(call, lap_floats_arg(call, index), axis, direction)
                                    : (lap_value){0};
}

static lap_value first_state(lap_call *call, size_t index, int direction, lap_value like) {
    lap_value given = of_direction(call, index, lap_onnx_integer(call, "layout", 0) != 0, direction);
    return lap_expand(call->graph, given.storage ? given : lap_number(call, like.type, 0), like.shape);
}

// The outputs, with the time first.
typedef struct results {
    lap_value all, hidden, memory;
} results;

static void run_direction(lap_call *call, lap_value x, int direction, bool reverses, const results *out) {
    lap_graph *g = call->graph;
    int gates = call->op->variant;
    lap_value last = item(call, out->hidden, 0, direction), bias = of_direction(call, BIAS, 0, direction),
              lengths = {0};
    cell c = {last.shape.size[1], of_direction(call, RECURRENCE, 0, direction),
              .peepholes = of_direction(call, PEEPHOLES, 0, direction),
              .hidden = first_state(call, FIRST_HIDDEN, direction, last),
              .memory = first_state(call, FIRST_CELL, direction, last)};
    c.bias = gates_of(call, &c, bias, 0, gates, gates);
    read_activations(call, direction, &c);
    if (lap_has_arg(call, LENGTHS)) lengths = lap_along_axis(call, lap_typed_arg(call, LENGTHS).value, 0, 2);
    x = linear(call, x, of_direction(call, WEIGHT, 0, direction), gates_of(call, &c, bias, 0, 0, gates));
    for (int64_t steps = x.shape.size[0], i = 0; i < steps && lap_spend(call->importer, 1024); i++) {
        int64_t t = reverses ? steps - 1 - i : i;
        cell before = c;
        lap_value now = item(call, x, 0, t);
        if (gates == RNN) c.hidden = activate(call, &c, 0, add(call, now, recur(call, &c, c.hidden, 0, RNN)));
        if (gates == GRU) step_gru(call, &c, now);
        if (gates == LSTM) step_lstm(call, &c, now);
        lap_value y = c.hidden;
        if (lengths.storage) { // past its end, a sequence keeps its state and gives zeros
            lap_value is_inside = lap_binary(g, LAP_FN_LESS, lap_integer(call, t), lengths);
            y = lap_where(g, is_inside, y, lap_number(call, y.type, 0));
            c.hidden = lap_where(g, is_inside, c.hidden, before.hidden);
            c.memory = lap_where(g, is_inside, c.memory, before.memory);
        }
        lap_copy_into(g, item(call, item(call, out->all, 0, t), 0, direction), y);
    }
    lap_copy_into(g, last, c.hidden);
    lap_copy_into(g, item(call, out->memory, 0, direction), c.memory);
}

static void layer(lap_call *call) {
    lap_graph *g = call->graph;
    bool batch_first = lap_onnx_integer(call, "layout", 0);
    int way = lap_onnx_choice(call, "direction"), directions = way == BIDIRECTIONAL ? 2 : 1;
    lap_value x = lap_floats_arg(call, INPUT);
    lap_shape recurrence = lap_onnx_input_shape(call, RECURRENCE);
    if (!lap_expect(call, x.shape.rank == 3 && recurrence.rank == 3, "an input and weights of three axes"))
        return;
    if (batch_first) x = lap_transpose(g, x, 0, 1);
    lap_shape state = LAP_SHAPE(directions, x.shape.size[1], recurrence.size[2]);
    results out = {lap_temporary(g, x.type, lap_with_axis(call, state, 0, x.shape.size[0])),
                   lap_temporary(g, x.type, state), lap_temporary(g, x.type, state)};
    for (int i = 0; i < directions; i++) run_direction(call, x, i, way == REVERSE || i == 1, &out);
    lap_onnx_give_computed(call,
                           batch_first ? lap_permute(g, out.all, (int[LAP_MAX_RANK]){2, 0, 1, 3}) : out.all);
    lap_onnx_give_computed(call, lap_transpose(g, out.hidden, 0, batch_first));
    if (call->op->variant == LSTM) lap_onnx_give_computed(call, lap_transpose(g, out.memory, 0, batch_first));
}

// None of these activations has an alpha or a beta.
#define RECURS                                                             \
    "activations=Sigmoid|Tanh|Relu activation_alpha activation_beta clip " \
    "direction=forward|reverse|bidirectional hidden_size layout"

const lap_onnx_operator lap_onnx_recurrent_operators[] = {
    {"GRU", layer, RECURS " linear_before_reset", .variant = GRU},
    {"LSTM", layer, RECURS " input_forget=0", .variant = LSTM},
    {"RNN", layer, RECURS, .variant = RNN},
    {0},
};
