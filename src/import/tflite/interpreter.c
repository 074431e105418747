#include "import/tflite/interpreter.h"

#include <math.h>
#include <stdlib.h>

enum { WORK_PER_PORT = 8 }; // each takes memory until the import ends

// Whether the operator's tensors of its first result's type are all quantized as that is. Scales by channel
// are a weight's, which is only being rearranged.
static bool shares_quant_params(const lap_tfl_node *node) {
    const lap_tflite_tensor *y = lap_tfl_declared_output(node, 0);
    size_t inputs = node->op->inputs.count;
    for (size_t i = 0; i < inputs + node->op->outputs.count; i++) {
        const lap_tflite_tensor *x =
            i < inputs ? lap_tfl_declared_input(node, i) : lap_tfl_declared_output(node, i - inputs);
        if (x->type != y->type || (!lap_tfl_is_quantized(x) && !lap_tfl_is_quantized(y)) ||
            (x->quant.count > 1 && y->quant.count > 1))
            continue;
        if (x->quant.count != y->quant.count || x->quant.scale != y->quant.scale ||
            x->quant.zero_point != y->quant.zero_point)
            return false;
    }
    return true;
}

static void lower_part(lap_tfl_node *node, lap_arg *args) {
    for (size_t i = 0; i < node->op->inputs.count; i++) {
        int32_t index = node->op->inputs.items[i];
        if (index == LAP_TFLITE_ABSENT) continue;
        args[i] = (node->on_elements ? lap_tfl_elements : lap_tfl_numbers)(&node->call, node->tensors, index);
        if (node->is_imaginary && lap_tfl_declared_input(node, i)->type == LAP_TFLITE_COMPLEX)
            args[i] = node->tensors->slots[index].imaginary;
    }
    node->given = 0;
    if (lap_import_is_sound(node->call.importer)) node->kind->lower(node);
    lap_expect(&node->call, node->given == node->op->outputs.count, "as many results as it computes");
}

static void lower(lap_tfl_run *run, lap_tfl_tensors *tensors, const lap_tflite_operator *op) {
    const lap_tfl_kind *kind = run->program->kinds[op->code];
    if (!kind) {
        lap_import_fail(run->importer, LAP_ERROR_UNSUPPORTED, "a subgraph for validation cannot be run");
        return;
    }
    lap_arg *args = calloc(op->inputs.count + 1, sizeof *args);
    if (!args) {
        lap_import_fail(run->importer, LAP_ERROR_MEMORY, "out of memory");
        return;
    }
    lap_flat flat;
    // As in LiteRT, options of another type count as absent.
    lap_tfl_node node = {
        lap_empty_call(run->importer),
        kind,
        op,
        tensors,
        run,
        lap_tflite_table(tensors->model, &flat, op->options_type == kind->options ? op->options : 0),
        .low = -INFINITY,
        .high = INFINITY};
    node.call.op = &(lap_operator){.name = kind->name};
    node.call.args = args;
    node.call.count = op->inputs.count;
    const lap_tflite_tensor *y = lap_tfl_declared_output(&node, 0);
    node.is_exact =
        (kind->role == LAP_TFL_MOVES || kind->role == LAP_TFL_JOINS) && shares_quant_params(&node);
    node.on_elements = kind->role == LAP_TFL_RAW || (kind->role == LAP_TFL_MOVES && !node.is_exact);
    node.dtype = node.on_elements ? lap_tfl_dtype(y) : lap_tfl_number_dtype(y);
    if (kind->activation) lap_tfl_fuse(&node, lap_tfl_byte(&node, kind->activation - 1));

    lap_scope(node.call.graph, "%s %%%d", kind->name, op->outputs.count ? (int)op->outputs.items[0] : 0);
    lower_part(&node, args);
    node.is_imaginary = y->type == LAP_TFLITE_COMPLEX;
    if (node.is_imaginary) lower_part(&node, args);
    if (flat.failed)
        lap_import_fail(run->importer, LAP_ERROR_FORMAT, "the file is damaged: its options are invalid");
    free(args);
}

// A convolution takes over a pad only if no node comes between them, so filters are dequantized first.
static void load_filters(lap_call *call, lap_tfl_tensors *tensors) {
    for (size_t i = 0; i < tensors->subgraph->tensor_count; i++) {
        const lap_tflite_tensor *tensor = &tensors->subgraph->tensors[i];
        if (tensor->shape.rank == 4 && lap_tflite_is_constant(tensor) && lap_tfl_is_quantized(tensor))
            lap_tfl_numbers(call, tensors, i);
    }
}

static lap_arg lower_all(lap_tfl_run *run, lap_tfl_tensors *tensors) {
    const lap_tflite_subgraph *subgraph = tensors->subgraph;
    lap_call call = lap_empty_call(run->importer);
    load_filters(&call, tensors);
    for (size_t i = 0; i < subgraph->operator_count && lap_import_is_sound(run->importer); i++) {
        const lap_tflite_operator *op = &subgraph->operators[i];
        if (lap_spend(run->importer, (1 + op->inputs.count) * WORK_PER_PORT)) lower(run, tensors, op);
        if (!lap_import_is_sound(run->importer)) lap_error_prefix(&call.graph->error, "operator %zu", i);
    }
    lap_arg *outputs = LAP_SCRATCH(run->importer, lap_arg, subgraph->outputs.count);
    lap_scope(call.graph, "outputs");
    for (size_t i = 0; outputs && i < subgraph->outputs.count; i++)
        outputs[i] = lap_tfl_elements(&call, tensors, subgraph->outputs.items[i]);
    return (lap_arg){LAP_ARG_LIST, .items = outputs, .count = outputs ? subgraph->outputs.count : 0};
}

lap_arg lap_tfl_interpret(lap_tfl_run *run, const lap_tflite_subgraph *subgraph, const lap_arg *inputs,
                          size_t count) {
    lap_importer *importer = run->importer;
    lap_arg outputs = {.kind = LAP_ARG_LIST};
    if (run->depth == LAP_TFL_MAX_DEPTH)
        lap_import_fail(importer, LAP_ERROR_UNSUPPORTED, "its subgraphs are nested more than %d deep",
                        LAP_TFL_MAX_DEPTH);
    if (!lap_spend(importer, (1 + subgraph->tensor_count + subgraph->outputs.count) * WORK_PER_PORT) ||
        !lap_check_input_count(importer, count, subgraph->inputs.count))
        return outputs;
    lap_tfl_tensors tensors = {&run->program->model, subgraph,
                               calloc(subgraph->tensor_count + 1, sizeof(lap_tfl_slot))};
    if (!tensors.slots) return lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory"), outputs;
    for (size_t i = 0; i < count; i++) tensors.slots[subgraph->inputs.items[i]].elements = inputs[i];
    run->depth++;
    outputs = lower_all(run, &tensors);
    run->depth--;
    free(tensors.slots);
    return outputs;
}
