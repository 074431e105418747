#include "import/executorch/interpreter.h"

#include <stdlib.h>

#include "import/executorch/delegate.h"

// What these charge to the import's work budget.
enum { INSTRUCTION_WORK = 64, VALUE_WORK = 32 };

lap_declaration lap_pte_declaration(const lap_pte_value *value) {
    switch (value->kind) {
    case LAP_PTE_BOOL: return (lap_declaration){LAP_ARG_BOOL, LAP_DTYPE_BOOL, .number.i = value->integer};
    case LAP_PTE_INTEGER:
        return (lap_declaration){LAP_ARG_INTEGER, LAP_DTYPE_I64, .number.i = value->integer};
    case LAP_PTE_REAL: return (lap_declaration){LAP_ARG_REAL, LAP_DTYPE_F64, .number.f = value->real};
    case LAP_PTE_TENSOR: break;
    default: return (lap_declaration){.kind = LAP_ARG_NONE};
    }
    const lap_pte_tensor *tensor = value->tensor;
    return (lap_declaration){LAP_ARG_TYPED,   (lap_dtype)tensor->dtype, tensor->shape,
                             tensor->dynamic, tensor->unbounded,        .order = tensor->order};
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

// The caller of a method in a blob is a file too, so this checks the inputs itself.
static void bind_inputs(lap_frame *frame, const lap_arg *given, size_t given_count) {
    lap_indices inputs = frame->method->inputs;
    size_t count = 0;
    for (size_t i = 0; i < inputs.count; i++) {
        size_t value = (size_t)inputs.items[i];
        lap_declaration declared = lap_pte_declaration(&frame->method->values[value]);
        if (declared.kind == LAP_ARG_NONE || count++ >= given_count) continue;
        const lap_arg *input = &given[count - 1];
        if (declared.kind == LAP_ARG_TYPED)
            lap_check_input(frame->importer, count - 1, input, &declared);
        else
            check_number(frame, count - 1, input, value);
        lap_write(frame, value, *input);
    }
    lap_check_input_count(frame->importer, given_count, count);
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

static void run_instructions(lap_frame *frame) {
    const lap_pte_method *method = frame->method;
    for (size_t next = 0; next < method->instruction_count && lap_spend(frame->importer, INSTRUCTION_WORK);) {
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

static void run(lap_frame *frame, const lap_arg *inputs, size_t count) {
    lap_mutation *mutation = &frame->importer->mutation, outer = *mutation;
    *mutation = (lap_mutation){lap_own_in_frame, frame};
    bind_inputs(frame, inputs, count);
    run_instructions(frame);
    lap_save_state(frame);
    *mutation = outer;
}

lap_arg lap_interpret(lap_importer *importer, const lap_method *method, const lap_arg *inputs) {
    lap_frame frame;
    if (!lap_frame_open(&frame, importer, method->body)) return (lap_arg){0};
    run(&frame, inputs, method->input_count);
    lap_scope(importer->graph, "outputs");
    const lap_arg *outputs = lap_read_args(&frame, frame.method->outputs.items, method->output_count);
    lap_arg list = lap_arg_list(&frame.call, outputs, outputs ? method->output_count : 0);
    free(frame.args.items);
    return list;
}

static void copy_outputs(lap_frame *frame, lap_delegate_call *call, size_t first) {
    lap_indices values = frame->method->outputs;
    for (size_t i = 0; i < values.count && lap_spend(frame->importer, 1); i++) {
        lap_arg output = lap_read(frame, (size_t)values.items[i]);
        // The outer frame would not copy a view of this one's state before that changes.
        if (output.kind == LAP_ARG_TYPED && output.typed.value.storage &&
            output.typed.value.storage->kind == LAP_STATE)
            output.typed.value = lap_copy(call->call.graph, output.typed.value);
        lap_delegate_output(call, first + i, output);
    }
}

// The blob of Lapilli's own delegate is a method, which runs in a frame of its own.
static void call_method(lap_delegate_call *call) {
    lap_importer *importer = call->call.importer;
    const lap_pte_method *method = call->delegate->method;
    size_t count = method->inputs.count;
    if (call->count != count + method->outputs.count)
        lap_import_fail(importer, LAP_ERROR_FORMAT, "the file is damaged: a delegate's arguments do not fit");
    if (!lap_spend(importer, (count + method->value_count) * VALUE_WORK)) return;
    lap_arg *inputs = LAP_SCRATCH(importer, lap_arg, count);
    lap_frame frame;
    if (!inputs || !lap_frame_open(&frame, importer, method)) return;
    for (size_t i = 0; i < count; i++) inputs[i] = lap_delegate_input(call, i);
    run(&frame, inputs, count);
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
