// Recurrent layers, unrolled over time. Their states are variables, which keep their contents between runs.
#include <math.h>

#include "import/tflite/node.h"

static const lap_arg none;

static lap_value activated(lap_tfl_node *node, lap_value x, int activation) {
    if (activation == LAP_TFL_TANH) return lap_unary(node->call.graph, LAP_FN_TANH, x);
    lap_tfl_node ranged = *node;
    lap_tfl_fuse(&ranged, activation);
    return activation ? lap_clamp(node->call.graph, x, ranged.low, ranged.high) : x;
}

static bool is_quantized(const lap_tfl_node *node) {
    return lap_tfl_is_quantized(lap_tfl_declared_input(node, 0));
}

// A quantized layer gets plain floats, since a compact matrix rounds its input again, and a state would add
// those errors up.
static lap_arg weight_input(lap_tfl_node *node, size_t index) {
    return is_quantized(node) && lap_has_arg(&node->call, index)
               ? lap_arg_computed(lap_copy(node->call.graph, lap_tfl_value(node, index)))
               : lap_tfl_weight(node, index, 0);
}

// Rounds `x` to what the variable at `index` can hold.
static lap_value as_state(lap_tfl_node *node, lap_value x, size_t index) {
    const lap_tflite_tensor *state = lap_tfl_declared_input(node, index);
    return lap_tfl_is_quantized(state) ? lap_tfl_requantize(&node->call, state, x, -INFINITY, INFINITY) : x;
}

static lap_value linear(lap_tfl_node *node, lap_value x, lap_arg weight, lap_arg bias) {
    return LAP_TFL_ATEN(node, "aten::linear", lap_arg_computed(x), weight, bias);
}

// A variable as [batch, n].
static lap_value state_input(lap_tfl_node *node, size_t index, int64_t batch) {
    lap_value state = lap_tfl_value(node, index);
    int64_t count = (int64_t)lap_shape_elements(&state.shape);
    if (!lap_expect(&node->call,
                    state.storage && state.storage->kind == LAP_STATE && batch > 0 && count % batch == 0,
                    "a variable for its state, with a row for each sequence") ||
        !batch)
        return (lap_value){0};
    return lap_reshape(node->call.graph, state, LAP_SHAPE(batch, count / batch));
}

// The input, which may be a single step [batch, n], as three axes.
typedef struct sequence {
    lap_value x, y;
    int time_axis;
    int64_t steps, batch;
} sequence;

static sequence read_sequence(lap_tfl_node *node, bool has_time, bool is_time_major) {
    sequence s = {lap_tfl_value(node, 0), .time_axis = has_time && !is_time_major};
    if (!has_time) s.x = lap_add_axis(&node->call, s.x, 0);
    if (!lap_expect(&node->call, s.x.shape.rank == 3, "sequences of vectors")) return (sequence){0};
    s.steps = s.x.shape.size[s.time_axis];
    s.batch = s.x.shape.size[!s.time_axis];
    return s;
}

static lap_value at_step(lap_tfl_node *node, const sequence *s, lap_value x, int64_t step) {
    return lap_drop_axis(&node->call, lap_slice(node->call.graph, x, s->time_axis, step, 1), s->time_axis);
}

static void start_output(lap_tfl_node *node, sequence *s, const lap_value *state) {
    s->y = lap_temporary(node->call.graph, LAP_F32,
                         LAP_SHAPE(s->x.shape.size[0], s->x.shape.size[1], state->shape.size[1]));
}

static void give_sequence(lap_tfl_node *node, const sequence *s, bool has_time) {
    lap_tfl_give(node, has_time ? s->y : lap_drop_axis(&node->call, s->y, 0));
}

static void run_rnn(lap_tfl_node *node, bool has_time, bool is_time_major, int activation) {
    enum { WEIGHT = 1, RECURRENT_WEIGHT, BIAS, STATE };
    lap_graph *g = node->call.graph;
    sequence s = read_sequence(node, has_time, is_time_major);
    lap_value state = state_input(node, STATE, s.batch), h = state;
    lap_expect(&node->call, !is_quantized(node), "activations that are floats");
    lap_value inputs = linear(node, s.x, weight_input(node, WEIGHT), lap_tfl_input(node, BIAS));
    lap_arg recurrent = weight_input(node, RECURRENT_WEIGHT);
    start_output(node, &s, &state);
    for (int64_t t = 0; t < s.steps && lap_spend(node->call.importer, 1); t++) {
        h = activated(
            node, lap_binary(g, LAP_FN_ADD, linear(node, h, recurrent, none), at_step(node, &s, inputs, t)),
            activation);
        lap_copy_into(g, at_step(node, &s, s.y, t), h);
    }
    lap_copy_into(g, state, h);
    give_sequence(node, &s, has_time);
}

static void rnn_step(lap_tfl_node *node) {
    run_rnn(node, false, true, lap_tfl_byte(node, 0));
}

static void rnn_sequence(lap_tfl_node *node) {
    run_rnn(node, true, lap_tfl_byte(node, 0), lap_tfl_byte(node, 1));
}

// An LSTM's inputs have a weight, a recurrent weight, a bias and a norm for each gate, and a peephole for all
// but the cell's. Without the input gate's weights, that gate is 1 minus the forget gate.
enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES };
enum { WEIGHTS = 1, RECURRENT = 5, PEEPHOLES = 9, BIASES = 12, PROJECTION = 16, HIDDEN = 18, CELL, NORMS };
enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP }; // its first options

typedef struct lstm {
    sequence s;
    lap_value inputs[GATES]; // what the input adds to each gate, at all steps
    lap_arg recurrent[GATES], projection;
    lap_value hidden, cell;
} lstm;

static lap_value gate(lap_tfl_node *node, const lstm *l, size_t which, int64_t step) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value x = lap_binary(g, LAP_FN_ADD, linear(node, l->hidden, l->recurrent[which], none),
                             at_step(node, &l->s, l->inputs[which], step));
    size_t peephole = PEEPHOLES + (which == OUTPUT_GATE ? 2 : which);
    if (which != CELL_GATE && lap_has_arg(call, peephole)) {
        lap_arg weight = weight_input(node, peephole);
        x = lap_binary(g, LAP_FN_ADD, x,
                       lap_binary(g, LAP_FN_MUL, l->cell, lap_as_typed(call, &weight).value));
    }
    if (lap_has_arg(call, NORMS + which))
        x = LAP_TFL_ATEN(node, "aten::native_layer_norm", lap_arg_computed(x),
                         lap_arg_integers(call, LAP_SHAPE(x.shape.size[1])),
                         lap_tfl_input(node, NORMS + which), lap_tfl_input(node, BIASES + which),
                         lap_arg_real(1e-8));
    if (is_quantized(node)) x = lap_clamp(g, x, -8, 8); // its 16 bits have 12 after the point
    return which == CELL_GATE ? activated(node, x, lap_tfl_byte(node, ACTIVATION))
                              : lap_unary(g, LAP_FN_SIGMOID, x);
}

static lap_value clipped(lap_tfl_node *node, lap_value x, int option) {
    float limit = lap_tfl_float(node, option);
    return limit > 0 ? lap_clamp(node->call.graph, x, -limit, limit) : x;
}

static void advance(lap_tfl_node *node, lstm *l, int64_t step) {
    lap_graph *g = node->call.graph;
    lap_value forget = gate(node, l, FORGET_GATE, step);
    lap_value admit =
        l->inputs[INPUT_GATE].storage ? gate(node, l, INPUT_GATE, step) : lap_affine(g, forget, -1, 1);
    lap_value update = lap_binary(g, LAP_FN_MUL, admit, gate(node, l, CELL_GATE, step));
    l->cell = clipped(node, lap_binary(g, LAP_FN_ADD, lap_binary(g, LAP_FN_MUL, forget, l->cell), update),
                      CELL_CLIP);
    l->cell = as_state(node, l->cell, CELL);
    lap_value shown = gate(node, l, OUTPUT_GATE, step);
    l->hidden = lap_binary(g, LAP_FN_MUL, shown, activated(node, l->cell, lap_tfl_byte(node, ACTIVATION)));
    if (l->projection.kind != LAP_ARG_NONE)
        l->hidden = clipped(node, linear(node, l->hidden, l->projection, lap_tfl_input(node, PROJECTION + 1)),
                            PROJECTION_CLIP);
    l->hidden = as_state(node, l->hidden, HIDDEN);
    lap_copy_into(g, at_step(node, &l->s, l->s.y, step), l->hidden);
}

static void run_lstm(lap_tfl_node *node, bool has_time, bool is_time_major) {
    lap_call *call = &node->call;
    lstm l = {read_sequence(node, has_time, is_time_major), .projection = weight_input(node, PROJECTION)};
    lap_value hidden = state_input(node, HIDDEN, l.s.batch), cell = state_input(node, CELL, l.s.batch);
    for (size_t i = lap_has_arg(call, WEIGHTS + INPUT_GATE) ? INPUT_GATE : FORGET_GATE; i < GATES; i++) {
        lap_arg bias = lap_has_arg(call, NORMS + i) ? none : lap_tfl_bias(node, BIASES + i, 0, WEIGHTS + i);
        l.inputs[i] = linear(node, l.s.x, weight_input(node, WEIGHTS + i), bias);
        l.recurrent[i] = weight_input(node, RECURRENT + i);
    }
    bool is_plain = !lap_has_arg(call, PROJECTION) && !lap_has_arg(call, NORMS + FORGET_GATE) &&
                    !lap_has_arg(call, PEEPHOLES + FORGET_GATE);
    lap_expect(call, !is_quantized(node) || (is_plain && lap_tfl_byte(node, ACTIVATION) == LAP_TFL_TANH),
               "tanh, and no projection, norms or peepholes, where its activations are quantized");
    l.hidden = hidden;
    l.cell = cell;
    start_output(node, &l.s, &hidden);
    for (int64_t t = 0; t < l.s.steps && lap_spend(call->importer, 1); t++) advance(node, &l, t);
    lap_copy_into(call->graph, hidden, l.hidden);
    lap_copy_into(call->graph, cell, l.cell);
    give_sequence(node, &l.s, has_time);
}

static void lstm_step(lap_tfl_node *node) {
    enum { IS_BASIC = 3 };
    if (lap_expect(&node->call, !lap_tfl_byte(node, IS_BASIC), "the kernel type FULL"))
        run_lstm(node, false, true);
}

static void lstm_sequence(lap_tfl_node *node) {
    enum { IS_TIME_MAJOR = 3, IS_DIAGONAL = 5 };
    if (lap_expect(&node->call, !lap_tfl_byte(node, IS_DIAGONAL),
                   "recurrent weights that are whole matrices"))
        run_lstm(node, true, lap_tfl_byte(node, IS_TIME_MAJOR));
}

// Keyword spotters' layer. Each filter weighs the input, and then its own latest results. `rank` filters add
// up to one unit.
static void svdf(lap_tfl_node *node) {
    enum { FEATURE_WEIGHT = 1, TIME_WEIGHT, BIAS, STATE };
    enum { RANK, FUSED };
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_arg time_weight = weight_input(node, TIME_WEIGHT);
    lap_value features = linear(node, lap_tfl_value(node, 0), weight_input(node, FEATURE_WEIGHT), none);
    int64_t batch = features.shape.size[0], filters = features.shape.size[1], rank = lap_tfl_int(node, RANK);
    int64_t memory = lap_shape_of(call, &time_weight).size[1];
    if (!lap_expect(call, rank >= 1 && filters >= rank && memory >= 1, "a rank that divides its filters") ||
        !rank)
        return;
    lap_value state = lap_reshape(g, state_input(node, STATE, batch), LAP_SHAPE(batch, filters, memory));
    lap_copy_into(g, lap_slice(g, state, 2, 0, memory - 1), lap_slice(g, state, 2, 1, memory - 1));
    lap_copy_into(g, lap_slice(g, state, 2, memory - 1, 1),
                  lap_add_axis(call, as_state(node, features, STATE), 2));
    lap_value y = lap_binary(g, LAP_FN_MUL, state, lap_as_typed(call, &time_weight).value);
    if (!y.storage) return;
    y = lap_reduce(g, LAP_REDUCE_SUM, lap_reshape(g, y, LAP_SHAPE(batch, filters / rank, rank * memory)), 2);
    y = lap_drop_axis(call, y, 2);
    lap_arg bias = lap_tfl_bias(node, BIAS, STATE, TIME_WEIGHT);
    if (bias.kind != LAP_ARG_NONE) y = lap_binary(g, LAP_FN_ADD, y, lap_as_typed(call, &bias).value);
    // LiteRT's integer kernel has no activation but the saturation of its result.
    int activation = is_quantized(node) ? LAP_TFL_NO_ACTIVATION : lap_tfl_byte(node, FUSED);
    lap_tfl_give(node, activated(node, y, activation));
}

const lap_tfl_kind lap_tfl_recurrent_kinds[] = {
    {"LSTM", lstm_step, .options = 14},
    {"RNN", rnn_step, .options = 7},
    {"SVDF", svdf, .options = 6},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", lstm_sequence, .options = 71},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", rnn_sequence, .options = 31},
    {0},
};
