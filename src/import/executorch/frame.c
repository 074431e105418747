#include "import/executorch/frame.h"

#include <stdlib.h>

#include "base/arith.h"

static const lap_arg none;

const lap_pte_tensor *lap_declared(const lap_frame *frame, size_t value) {
    const lap_pte_value *declared = &frame->method->values[value];
    return declared->kind == LAP_PTE_TENSOR ? declared->tensor : NULL;
}

// An empty tensor may have the place of any other.
static bool has_place(const lap_pte_tensor *tensor) {
    return tensor->arena && lap_shape_elements(&tensor->shape) > 0;
}

static int compare_places(const lap_pte_tensor *a, const lap_pte_tensor *b) {
    if (a->arena != b->arena) return a->arena < b->arena ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int compare_values(const void *first, const void *second) {
    const lap_pte_value *a = *(const lap_pte_value *const *)first, *b = *(const lap_pte_value *const *)second;
    int order = compare_places(a->tensor, b->tensor);
    return order ? order : (a > b) - (a < b);
}

bool lap_frame_open(lap_frame *frame, lap_importer *importer, const lap_pte_method *method) {
    *frame = (lap_frame){importer, method, lap_empty_call(importer), .cell_count = 0};
    frame->bindings = LAP_SCRATCH(importer, lap_binding, method->value_count);
    frame->cells = LAP_SCRATCH(importer, lap_cell, method->value_count);
    const lap_pte_value **placed = LAP_SCRATCH(importer, const lap_pte_value *, method->value_count);
    if (!frame->bindings || !frame->cells || !placed) return false;
    size_t count = 0;
    for (size_t i = 0; i < method->value_count; i++) {
        const lap_pte_tensor *tensor = lap_declared(frame, i);
        if (!tensor) continue;
        frame->bindings[i].shape = tensor->shape;
        if (has_place(tensor)) {
            placed[count++] = &method->values[i];
        } else {
            frame->bindings[i].cell = &frame->cells[frame->cell_count++];
            frame->bindings[i].cell->first = tensor;
        }
    }
    qsort((void *)placed, count, sizeof(const lap_pte_value *), compare_values);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_places(placed[i - 1]->tensor, placed[i]->tensor))
            frame->cells[frame->cell_count++].first = placed[i]->tensor;
        frame->bindings[placed[i] - method->values].cell = &frame->cells[frame->cell_count - 1];
    }
    return true;
}

lap_arg lap_declared_data(lap_importer *importer, const lap_pte_tensor *tensor) {
    lap_arg arg = lap_arg_stored(importer, tensor->data, (lap_dtype)tensor->dtype, tensor->shape);
    int64_t stride = 1;
    for (int i = tensor->shape.rank - 1; i >= 0; i--) {
        arg.stored.stride[tensor->order[i]] = stride;
        stride *= LAP_MAX(tensor->shape.size[tensor->order[i]], 1);
    }
    return arg;
}

static bool is_tensor(const lap_arg *arg) {
    return arg->kind == LAP_ARG_TYPED || arg->kind == LAP_ARG_STORED;
}

static lap_dtype dtype_of(const lap_arg *tensor) {
    return tensor->kind == LAP_ARG_TYPED ? tensor->typed.dtype : tensor->stored.dtype;
}

// A constant stays in its file where it can.
static lap_arg reshaped(lap_frame *frame, lap_arg tensor, lap_shape shape) {
    lap_shape own = lap_shape_of(&frame->call, &tensor);
    if (lap_shape_equal(&own, &shape)) return tensor;
    if (tensor.kind == LAP_ARG_STORED && lap_shape_elements(&own) == lap_shape_elements(&shape)) {
        lap_value view = {.shape = own};
        for (int axis = 0; axis < own.rank; axis++) view.stride[axis] = tensor.stored.stride[axis];
        if (lap_view_as(&view, shape, &view)) {
            tensor.stored.shape = shape;
            for (int axis = 0; axis < shape.rank; axis++) tensor.stored.stride[axis] = view.stride[axis];
            return tensor;
        }
    }
    lap_typed_value typed = lap_as_held_typed(&frame->call, &tensor);
    return lap_arg_of((lap_typed_value){typed.dtype, lap_reshape(frame->call.graph, typed.value, shape)});
}

static void fill(lap_frame *frame, lap_cell *cell) {
    const lap_pte_tensor *tensor = cell->first;
    if (lap_shape_elements(&tensor->shape) == 0 || (tensor->data.data && !tensor->arena))
        cell->content = lap_declared_data(frame->importer, tensor);
    else if (tensor->arena || *tensor->name)
        lap_open_state(frame, cell);
    else
        lap_import_fail(frame->importer, LAP_ERROR_FORMAT,
                        "the file is damaged: it reads a tensor that nothing has written");
    cell->filled = true;
}

static lap_arg read_tensor(lap_frame *frame, const lap_binding *binding, const lap_pte_tensor *declared) {
    lap_cell *cell = binding->cell;
    if (!cell->filled) fill(frame, cell);
    if (!is_tensor(&cell->content)) return none;
    if (dtype_of(&cell->content) != (lap_dtype)declared->dtype)
        lap_import_fail(frame->importer, LAP_ERROR_FORMAT,
                        "the file is damaged: it reads a tensor as another dtype than it wrote");
    return reshaped(frame, cell->content, binding->shape);
}

lap_arg lap_read(lap_frame *frame, size_t value) {
    const lap_pte_value *declared = &frame->method->values[value];
    const lap_binding *binding = &frame->bindings[value];
    if (!lap_import_is_sound(frame->importer)) return none;
    if (declared->kind == LAP_PTE_TENSOR) {
        lap_arg tensor = read_tensor(frame, binding, declared->tensor);
        return lap_import_is_sound(frame->importer) ? tensor : none;
    }
    if (binding->cell) return binding->cell->content;
    switch (declared->kind) {
    case LAP_PTE_NONE: return none;
    case LAP_PTE_INTEGER: return lap_arg_integer(declared->integer);
    case LAP_PTE_BOOL: return (lap_arg){.kind = LAP_ARG_BOOL, .integer = declared->integer};
    case LAP_PTE_REAL: return lap_arg_real(declared->real);
    case LAP_PTE_TEXT: return (lap_arg){.kind = LAP_ARG_TEXT, .text = declared->text};
    default: lap_expect(&frame->call, false, "a single value where it has a list"); return none;
    }
}

static size_t item_count(const lap_pte_value *value) {
    return lap_pte_lists_values(value) ? value->list.count : value->kind > LAP_PTE_TEXT ? value->count : 0;
}

static lap_arg read_item(lap_frame *frame, const lap_pte_value *list, size_t index) {
    if (list->kind == LAP_PTE_REALS) return lap_arg_real(list->numbers[index]);
    if (list->kind == LAP_PTE_BOOLS)
        return (lap_arg){.kind = LAP_ARG_BOOL, .integer = list->numbers[index] != 0};
    return list->list.items[index] == LAP_PTE_ABSENT ? none
                                                     : lap_read(frame, (size_t)list->list.items[index]);
}

const lap_arg *lap_read_args(lap_frame *frame, const int32_t *values, size_t count) {
    enum { ARG_WORK = 64 };
    uint64_t total = count + 1;
    for (size_t i = 0; i < count; i++) total += item_count(&frame->method->values[values[i]]);
    if (!lap_spend(frame->importer, total > UINT8_MAX ? total * ARG_WORK : total)) return NULL;
    if (!LAP_RESERVE(&frame->args, (size_t)total))
        return lap_import_fail(frame->importer, LAP_ERROR_MEMORY, "out of memory"), NULL;
    lap_arg *args = frame->args.items, *items = args + count;
    frame->args_count = count;
    for (size_t i = 0; i < count; i++) {
        const lap_pte_value *value = &frame->method->values[values[i]];
        if (value->kind < LAP_PTE_INTEGERS) {
            args[i] = lap_read(frame, (size_t)values[i]);
            continue;
        }
        args[i] = (lap_arg){.kind = LAP_ARG_LIST, .items = items, .count = item_count(value)};
        for (size_t k = 0; k < args[i].count; k++) *items++ = read_item(frame, value, k);
    }
    return lap_import_is_sound(frame->importer) ? args : NULL;
}

// A result that exceeds its bounds is refused, so that one wrong number cannot ask for endless work.
static lap_arg conform(lap_frame *frame, lap_arg tensor, const lap_pte_tensor *declared) {
    lap_call *call = &frame->call;
    lap_dtype dtype = (lap_dtype)declared->dtype;
    if (!is_tensor(&tensor) || dtype_of(&tensor) != dtype)
        tensor =
            lap_arg_of((lap_typed_value){dtype, lap_cast(call, lap_as_held_typed(call, &tensor), dtype)});
    lap_shape shape = lap_shape_of(call, &tensor);
    size_t elements = lap_shape_elements(&shape), most = lap_shape_elements(&declared->shape);
    if (declared->dynamic ? elements > most && !declared->unbounded : elements != most)
        lap_import_fail(frame->importer, LAP_ERROR_FORMAT, "%s gives a tensor of shape %s, but it has %s%s",
                        call->graph->scope ? call->graph->scope : "it", lap_shape_print(&shape).text,
                        declared->dynamic ? "room for " : "declared ",
                        lap_shape_print(&declared->shape).text);
    return declared->dynamic ? tensor : reshaped(frame, tensor, declared->shape);
}

void lap_write(lap_frame *frame, size_t value, lap_arg arg) {
    const lap_pte_tensor *declared = lap_declared(frame, value);
    lap_binding *binding = &frame->bindings[value];
    bool fits = arg.kind != LAP_ARG_LIST && frame->method->values[value].kind < LAP_PTE_INTEGERS;
    if (!lap_expect(&frame->call, fits, "a single value where it has a list")) return;
    binding->is_set = true;
    if (declared && !declared->dynamic && lap_shape_elements(&declared->shape) == 0) return;
    if (declared && arg.kind != LAP_ARG_NONE) {
        arg = conform(frame, arg, declared);
        binding->shape = lap_shape_of(&frame->call, &arg);
    }
    if (!binding->cell) binding->cell = &frame->cells[frame->cell_count++];
    binding->cell->content = arg;
    binding->cell->filled = true;
    binding->cell->stack = (lap_value){0};
}
