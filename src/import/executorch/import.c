// Runs a method's instructions, from its inputs to its outputs.
#include <stdlib.h>

#include "import/core/evaluate.h"
#include "import/executorch/frame.h"

enum { INSTRUCTION_STEPS = 64, VALUE_STEPS = 32 };

static bool fits_bounds(const lap_shape *shape, const lap_pte_tensor *declared) {
    if (!declared->dynamic) return lap_shape_equal(shape, &declared->shape);
    bool fits = shape->rank == declared->shape.rank;
    for (int axis = 0; fits && !declared->unbounded && axis < shape->rank; axis++)
        fits = shape->size[axis] <= declared->shape.size[axis];
    return fits;
}

static void check_tensor(lap_frame *frame, size_t number, const lap_arg *input,
                         const lap_pte_tensor *declared) {
    lap_dtype dtype = (lap_dtype)declared->dtype;
    if (input->kind != LAP_ARG_TYPED)
        lap_import_fail(frame->importer, LAP_ERROR_ARGUMENT, "input %zu must be a tensor", number);
    else if (input->typed.dtype != dtype)
        lap_import_fail(frame->importer, LAP_ERROR_ARGUMENT, "input %zu must be %s, not %s", number,
                        lap_dtype_name(dtype), lap_dtype_name(input->typed.dtype));
    else if (!fits_bounds(&input->typed.value.shape, declared))
        lap_import_fail(frame->importer, LAP_ERROR_ARGUMENT, "input %zu must have %s %s, not %s", number,
                        declared->dynamic ? "a shape of at most" : "the shape",
                        lap_shape_print(&declared->shape).text,
                        lap_shape_print(&input->typed.value.shape).text);
}

static bool has_index(lap_indices indices, size_t value) {
    for (size_t i = 0; i < indices.count; i++)
        if ((size_t)indices.items[i] == value) return true;
    return false;
}

static bool is_used(lap_frame *frame, size_t value) {
    const lap_pte_method *method = frame->method;
    bool used = has_index(method->outputs, value);
    for (size_t i = 0; !used && i < method->instruction_count; i++) {
        const lap_pte_instruction *instruction = &method->instructions[i];
        used = !lap_spend(frame->importer, 1 + instruction->args.count) ||
               (instruction->action > LAP_PTE_DELEGATE ? instruction->source == value
                                                       : has_index(instruction->args, value));
    }
    for (size_t i = 0; !used && i < method->value_count; i++) {
        lap_indices list =
            lap_pte_lists_values(&method->values[i]) ? method->values[i].list : (lap_indices){0};
        used = !lap_spend(frame->importer, 1 + list.count) || has_index(list, value);
    }
    return used;
}

// The exporter bakes most numbers into the instructions, and then another would be silently ignored.
static void check_number(lap_frame *frame, size_t number, const lap_arg *input, size_t value) {
    lap_arg traced = lap_read(frame, value);
    if (input->kind == LAP_ARG_SYMBOL) return;
    double own = lap_as_real(&frame->call, &traced), given = lap_as_real(&frame->call, input);
    if (own != given && (float)own != (float)given && !is_used(frame, value))
        lap_import_fail(frame->importer, LAP_ERROR_ARGUMENT,
                        "input %zu was fixed at %g when the program was exported, so it cannot be %g", number,
                        own, given);
}

static void bind_inputs(lap_frame *frame, const lap_arg *given, size_t given_count) {
    lap_indices inputs = frame->method->inputs;
    size_t count = 0;
    for (size_t i = 0; i < inputs.count; i++) {
        size_t value = (size_t)inputs.items[i];
        if (!lap_pte_is_given(&frame->method->values[value]) || count++ >= given_count) continue;
        const lap_arg *input = &given[count - 1];
        if (lap_declared(frame, value))
            check_tensor(frame, count - 1, input, lap_declared(frame, value));
        else
            check_number(frame, count - 1, input, value);
        lap_write(frame, value, *input);
    }
    if (count != given_count)
        lap_import_fail(frame->importer, LAP_ERROR_ARGUMENT, "it takes %zu inputs, not %zu", count,
                        given_count);
}

static bool has_argument(const lap_delegate_call *call, size_t index) {
    return index < call->count || lap_import_fail(call->call.importer, LAP_ERROR_FORMAT,
                                                  "the file is damaged: a delegate lacks arguments");
}

lap_arg lap_delegate_input(lap_delegate_call *call, size_t index) {
    return has_argument(call, index) ? lap_read(call->frame, (size_t)call->values[index]) : (lap_arg){0};
}

bool lap_delegate_has_input(const lap_delegate_call *call, size_t index) {
    const lap_pte_tensor *tensor = lap_delegate_tensor(call, index);
    return index < call->count &&
           (call->frame->bindings[call->values[index]].is_set || (tensor && tensor->data.data));
}

void lap_delegate_output(lap_delegate_call *call, size_t index, lap_arg result) {
    if (has_argument(call, index)) lap_write(call->frame, (size_t)call->values[index], result);
}

const lap_pte_tensor *lap_delegate_tensor(const lap_delegate_call *call, size_t index) {
    return index < call->count ? lap_declared(call->frame, (size_t)call->values[index]) : NULL;
}

static void call_delegate(lap_frame *frame, const lap_pte_instruction *instruction) {
    const lap_pte_delegate *delegate = &frame->method->delegates[instruction->target];
    lap_delegate_call call = {frame->call, delegate, instruction->args.count, frame, instruction->args.items};
    lap_scope(frame->call.graph, "%s #%td", delegate->backend, instruction - frame->method->instructions);
    lap_find_delegate(delegate->backend)->lift(&call);
}

static bool is_true(lap_frame *frame, size_t value) {
    lap_arg condition = lap_read(frame, value);
    return lap_as_real(&frame->call, &condition) != 0;
}

static void run(lap_frame *frame) {
    const lap_pte_method *method = frame->method;
    for (size_t next = 0;
         next < method->instruction_count && lap_spend(frame->importer, INSTRUCTION_STEPS);) {
        const lap_pte_instruction *instruction = &method->instructions[next++];
        switch (instruction->action) {
        case LAP_PTE_KERNEL: lap_call_kernel(frame, instruction); break;
        case LAP_PTE_DELEGATE: call_delegate(frame, instruction); break;
        case LAP_PTE_MOVE: lap_write(frame, instruction->target, lap_read(frame, instruction->source)); break;
        case LAP_PTE_JUMP_FALSE:
            next = is_true(frame, instruction->source) ? next : instruction->target;
            break;
        case LAP_PTE_FREE: break; // compiling plans the memory anew
        }
    }
}

static void collect_outputs(lap_frame *frame) {
    lap_indices values = frame->method->outputs;
    lap_scope(frame->call.graph, "outputs");
    const lap_arg *read = lap_read_args(frame, values.items, values.count);
    lap_arg list = lap_arg_list(&frame->call, read, read ? values.count : 0);
    for (size_t i = 0; i < list.count; i++) {
        lap_arg *output = (lap_arg *)&list.items[i];
        lap_expect(&frame->call, output->kind != LAP_ARG_LIST, "outputs that are no lists");
        if (output->kind == LAP_ARG_STORED || output->kind == LAP_ARG_SYMBOL)
            *output = lap_arg_of(lap_as_typed(&frame->call, output));
    }
    frame->importer->imported->outputs = list.items;
    frame->importer->imported->output_count = list.count;
}

static void copy_outputs(lap_frame *frame, lap_delegate_call *call, size_t first) {
    lap_indices values = frame->method->outputs;
    for (size_t i = 0; i < values.count && lap_spend(frame->importer, 1); i++) {
        lap_arg output = lap_read(frame, (size_t)values.items[i]);
        // Only this frame shields the views of its state.
        if (output.kind == LAP_ARG_TYPED && output.typed.value.storage &&
            output.typed.value.storage->kind == LAP_STATE)
            output.typed.value = lap_copy(call->call.graph, output.typed.value);
        lap_delegate_output(call, first + i, output);
    }
}

// Our own blob is a method, which runs in a frame of its own.
static void call_method(lap_delegate_call *call) {
    lap_importer *importer = call->call.importer;
    const lap_pte_method *method = call->delegate->method;
    size_t count = method->inputs.count;
    if (call->count != count + method->outputs.count)
        lap_import_fail(importer, LAP_ERROR_FORMAT, "the file is damaged: a delegate's arguments do not fit");
    if (!lap_spend(importer, (count + method->value_count) * VALUE_STEPS)) return;
    lap_arg *inputs = LAP_SCRATCH(importer, lap_arg, count);
    lap_frame frame;
    if (!inputs || !lap_frame_open(&frame, importer, method)) return;
    for (size_t i = 0; i < count; i++) inputs[i] = lap_delegate_input(call, i);
    importer->frame = &frame;
    bind_inputs(&frame, inputs, count);
    run(&frame);
    lap_save_state(&frame);
    importer->frame = call->frame;
    copy_outputs(&frame, call, count);
    free(frame.args.items);
}

static lap_status survey_method(const lap_pte *pte, const lap_pte_delegate *delegate, lap_arity *arity,
                                lap_error *error) {
    (void)pte, (void)error; // parsing has found its data
    *arity = (lap_arity){delegate->method->inputs.count, delegate->method->outputs.count};
    return LAP_OK;
}

const lap_delegate lap_own_delegate = {LAP_OWN_BACKEND, NULL, call_method, survey_method};

lap_status lap_import(const lap_import_source *source, const lap_import_request *request, lap_graph *graph,
                      lap_imported *imported, lap_error *error) {
    *imported = (lap_imported){0};
    lap_frame frame;
    lap_importer importer = {.source = source,
                             .request = request,
                             .graph = graph,
                             .constants = &source->store->constants,
                             .imported = imported,
                             .frame = &frame,
                             .last_check = &imported->checks,
                             .unevaluated_check = &imported->checks};
    if (lap_frame_open(&frame, &importer, request->method)) {
        bind_inputs(&frame, request->inputs, request->input_count);
        run(&frame);
        lap_save_state(&frame);
        collect_outputs(&frame);
    }
    if (lap_spend(&importer, 0) && !imported->single_use) lap_fold(&importer);
    free(frame.args.items);
    free((void *)importer.states.items);
    free(importer.varies.items);
    lap_arena_free(&importer.scratch);
    lap_constants_drop_drafts(importer.constants);
    if (graph->error.status == LAP_OK) return LAP_OK;
    lap_error_copy(error, &graph->error);
    lap_error_prefix(error, "method '%.100s'", request->method->name);
    return graph->error.status;
}
