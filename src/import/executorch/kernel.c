// Calls of operators. Their arguments are those of the schema, with any `out` tensors last, and then the
// result: one value, or a list of them.
#include <string.h>

#include "base/arith.h"
#include "import/executorch/frame.h"
#include "import/executorch/operators.h"

static bool has_tensors(lap_frame *frame, lap_indices args, size_t count, size_t one, size_t other) {
    bool valid = args.count >= count && lap_declared(frame, (size_t)args.items[one]) &&
                 lap_declared(frame, (size_t)args.items[other]);
    return valid || lap_import_fail(frame->importer, LAP_ERROR_FORMAT,
                                    "the file is damaged: %s lacks its tensors", frame->call.graph->scope);
}

// (x, sizes, result), which shares the memory of x
static void view(lap_frame *frame, lap_indices args) {
    if (!has_tensors(frame, args, 3, 0, 2)) return;
    lap_call call = frame->call;
    call.args = lap_read_args(frame, args.items, 2);
    call.count = call.args ? 2 : 0;
    lap_shape own = lap_shape_of(&call, lap_arg_at(&call, 0)), shape = lap_integers_arg(&call, 1);
    int64_t elements = (int64_t)lap_shape_elements(&own), known = 1, *open = NULL;
    bool valid = true;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.size[axis] == -1 && !open)
            open = &shape.size[axis];
        else
            valid &= shape.size[axis] >= 0 && LAP_MUL(known, shape.size[axis], &known);
    }
    valid &= open ? known > 0 && elements % known == 0 : known == elements;
    if (valid && open) *open = elements / known;
    valid = valid && lap_check_shape(&(lap_tensor){.name = "", .shape = shape}, NULL) == LAP_OK;
    if (lap_expect(&call, valid, "each view to have as many elements as its tensor"))
        frame->bindings[args.items[2]] = (lap_binding){frame->bindings[args.items[0]].cell, shape, true};
}

// (rows, x, index) appends x to the rows, as map and scan collect their results.
static void append_row(lap_frame *frame, lap_indices args) {
    if (!has_tensors(frame, args, 3, 0, 1)) return;
    lap_call *call = &frame->call;
    const lap_pte_tensor *declared = lap_declared(frame, (size_t)args.items[0]);
    const lap_arg *read = lap_read_args(frame, args.items + 1, 2);
    if (!read) return;
    lap_dtype dtype = (lap_dtype)declared->dtype;
    lap_value x = lap_cast(call, lap_as_typed(call, &read[0]), dtype);
    int64_t index = lap_as_integer(call, &read[1]);
    lap_binding *binding = &frame->bindings[args.items[0]];
    lap_value stack = binding->cell->stack;
    bool follows = index == 0 || (stack.storage && index == binding->shape.size[0]);
    if (!lap_expect(call, follows && declared->shape.rank == x.shape.rank + 1 && declared->dynamic,
                    "each loop to collect its results in order"))
        return;
    if (index == 0) {
        lap_shape shape = declared->shape;
        memcpy(shape.size + 1, x.shape.size, (size_t)x.shape.rank * sizeof *shape.size);
        stack = lap_temporary(call->graph, x.type, shape);
    }
    if (x.type == LAP_I64 && stack.type == LAP_I32) {
        lap_value earlier = lap_slice(call->graph, stack, 0, 0, index);
        stack = lap_temporary(call->graph, x.type, stack.shape);
        lap_copy_into(call->graph, lap_slice(call->graph, stack, 0, 0, index), earlier);
    }
    lap_copy_into(call->graph, lap_slice(call->graph, stack, 0, index, 1), x);
    lap_value rows = lap_slice(call->graph, stack, 0, 0, index + 1);
    lap_write(frame, (size_t)args.items[0], lap_arg_of((lap_typed_value){dtype, rows}));
    binding->cell->stack = stack;
}

// The result of an operator that works in place is its first argument.
static void assign(lap_frame *frame, lap_indices args, lap_arg result) {
    if (result.kind != LAP_ARG_NONE) lap_write(frame, (size_t)args.items[0], result);
    frame->bindings[args.items[args.count - 1]] = frame->bindings[args.items[0]];
}

// (target, x, non_blocking, result). It does not read its target, which may be the variable that a loop
// carries, and not yet written.
static void copy(lap_frame *frame, lap_indices args) {
    if (!has_tensors(frame, args, 3, 0, args.count - 1)) return;
    const lap_binding *target = &frame->bindings[args.items[0]];
    const lap_pte_tensor *declared = lap_declared(frame, (size_t)args.items[0]);
    lap_arg x = lap_read(frame, (size_t)args.items[1]);
    if (!target->cell->filled && (declared->arena || *declared->name) && !declared->dynamic)
        lap_open_state(frame, target->cell);
    lap_shape shape = lap_shape_of(&frame->call, &x);
    if (!declared->dynamic && lap_shape_elements(&shape) != lap_shape_elements(&target->shape)) {
        lap_typed_value typed = lap_as_typed(&frame->call, &x);
        x = lap_arg_of(
            (lap_typed_value){typed.dtype, lap_expand(frame->call.graph, typed.value, target->shape)});
    }
    assign(frame, args, x);
}

typedef void frame_kernel(lap_frame *frame, lap_indices args);

// These work on the memory plan, which lowerings know nothing of.
static frame_kernel *find_frame_kernel(const char *name) {
    if (strcmp(name, "executorch_prim::et_view") == 0) return view;
    if (strcmp(name, "executorch_prim::et_copy_index") == 0) return append_row;
    return strcmp(name, "aten::copy_") == 0 ? copy : NULL;
}

bool lap_has_kernel(const char *name) {
    return find_frame_kernel(name) || lap_find_executorch_operator(name);
}

// An instruction lists its arguments and results in one flat list. This says which are which.
typedef struct signature {
    size_t count;        // of the arguments before the `out` tensors
    lap_indices results; // values
    bool one_list;       // the results are the items of one list
} signature;

static signature signature_of(const lap_frame *frame, lap_indices args, bool in_place) {
    const lap_pte_value *values = frame->method->values;
    size_t last = args.count - 1;
    const lap_pte_value *result = &values[args.items[last]];
    if (result->kind != LAP_PTE_TENSORS) {
        bool has_out =
            !in_place && result->kind == LAP_PTE_TENSOR && args.items[last - 1] == args.items[last];
        return (signature){last - has_out, {&args.items[in_place ? 0 : last], 1}, false};
    }
    bool one_list = values[args.items[last - 1]].kind == LAP_PTE_TENSORS;
    size_t count = result->list.count;
    bool has_outs = count && result->list.items[count - 1] == args.items[last - 1];
    return (signature){last - (one_list ? 1 : has_outs ? LAP_MIN(count, last) : 0), result->list, one_list};
}

static void lower(lap_frame *frame, lap_indices args, const char *name) {
    bool in_place = lap_is_in_place(name);
    if (in_place && !has_tensors(frame, args, 2, 0, args.count - 1)) return;
    signature s = signature_of(frame, args, in_place);
    lap_call call = frame->call;
    call.args = lap_read_args(frame, args.items, s.count);
    call.count = s.count;
    if (!call.args) return;
    for (size_t i = 0; i < LAP_MAX_RESULTS; i++) {
        const lap_pte_tensor *declared =
            i < s.results.count ? lap_declared(frame, (size_t)s.results.items[i]) : NULL;
        call.dtypes[i] = declared ? (lap_dtype)declared->dtype : LAP_DTYPE_F32;
    }
    lap_call_operator(&call, name);
    const lap_arg *results = s.one_list ? call.results[0].items : call.results;
    bool complete = s.one_list
                        ? call.results[0].kind == LAP_ARG_LIST && call.results[0].count == s.results.count
                        : s.results.count <= LAP_MAX_RESULTS;
    if (!lap_expect(&call, complete, "an `out` tensor for each of its results")) return;
    if (in_place)
        assign(frame, args, call.results[0]);
    else
        for (size_t i = 0; i < s.results.count; i++) lap_write(frame, (size_t)s.results.items[i], results[i]);
}

void lap_call_kernel(lap_frame *frame, const lap_pte_instruction *instruction) {
    const char *name = frame->method->operators[instruction->target].name;
    lap_scope(frame->call.graph, "%.100s #%td", name, instruction - frame->method->instructions);
    if (!lap_expect(&frame->call, instruction->args.count >= 2, "arguments for each of its operators"))
        return;
    frame->kernel = instruction;
    frame->reads_caches = strncmp(name, "llama::", strlen("llama::")) == 0;
    frame_kernel *kernel = find_frame_kernel(name);
    if (kernel)
        kernel(frame, instruction->args);
    else
        lower(frame, instruction->args, name);
    frame->kernel = NULL;
    frame->reads_caches = false;
}
