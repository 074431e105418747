// A method's mutable buffers, and the operators that write in place.
#include "import/core/wide.h"
#include "import/executorch/frame.h"

enum { CELLS_PER_WORK = 8, ARENA_SHIFT = 48 };

// The exporter gives the methods that share their buffers one arena for them, of one size.
static lap_state_key key_of(const lap_frame *frame, const lap_pte_tensor *tensor) {
    if (!tensor->arena) return (lap_state_key){.name = tensor->name};
    const lap_pte *pte = lap_pte_of(frame->importer);
    bool shared = tensor->arena == LAP_PTE_SHARED_ARENA && frame->method->shared_bytes;
    for (size_t i = 0; shared && i < pte->method_count; i++)
        shared = !pte->methods[i].shared_bytes || pte->methods[i].shared_bytes == frame->method->shared_bytes;
    return (lap_state_key){shared ? NULL : frame->method,
                           (uint64_t)tensor->arena << ARENA_SHIFT ^ tensor->offset, ""};
}

void lap_open_state(lap_frame *frame, lap_cell *cell) {
    const lap_pte_tensor *tensor = cell->first;
    lap_stored_tensor initial = {.dtype = (lap_dtype)tensor->dtype, .shape = tensor->shape};
    if (tensor->data.data) initial = lap_declared_data(frame->importer, tensor).stored;
    if (!lap_spend(frame->importer, lap_pte_of(frame->importer)->method_count)) return;
    cell->state = lap_state_value(&frame->call, key_of(frame, tensor), &initial, frame->reads_caches);
    cell->content = lap_arg_of(cell->state);
    cell->filled = true;
}

static bool views(const lap_arg *arg, const lap_storage *storage) {
    return (arg->kind == LAP_ARG_TYPED || arg->kind == LAP_ARG_SYMBOL) && arg->typed.value.storage == storage;
}

// Copy on write. Operators that copy are lowered to views, so before state changes, each view of it gets a
// real copy, which compiling drops if nothing reads it.
static void detach_views(lap_frame *frame, const lap_storage *state) {
    if (!lap_spend(frame->importer, frame->cell_count / CELLS_PER_WORK)) return;
    for (size_t i = 0; i < frame->cell_count; i++) {
        lap_cell *cell = &frame->cells[i];
        if (views(&cell->content, state) && cell->state.value.storage != state)
            cell->content.typed.value = lap_copy(frame->call.graph, cell->content.typed.value);
    }
}

// The method's value that a lowering's argument `index` came from, or -1. A lowering that another has called
// has arguments of its own, which are then looked for among the instruction's.
static int32_t source_of(const lap_frame *frame, const lap_call *call, size_t index) {
    if (!frame->kernel) return -1;
    const lap_arg *x = lap_arg_at(call, index);
    if (call->args == frame->args.items) return index < call->count ? frame->kernel->args.items[index] : -1;
    for (size_t i = 0; x->kind == LAP_ARG_TYPED && i < frame->args_count; i++)
        if (frame->args.items[i].kind == LAP_ARG_TYPED &&
            lap_value_is_same(&frame->args.items[i].typed.value, &x->typed.value))
            return frame->kernel->args.items[i];
    return -1;
}

lap_typed_value lap_own_in_frame(void *variables, lap_call *call, size_t index) {
    lap_frame *frame = variables;
    lap_typed_value typed = lap_typed_arg(call, index);
    const lap_storage *storage = typed.value.storage;
    if (!storage || !lap_import_is_sound(call->importer)) return typed;
    int32_t source = source_of(frame, call, index);
    const lap_cell *cell = source < 0 ? NULL : frame->bindings[source].cell;
    if (storage->kind == LAP_STATE && (!cell || cell->state.value.storage == storage)) {
        detach_views(frame, storage);
        return typed;
    }
    typed.value = lap_copy(call->graph, typed.value);
    if (cell) lap_write(frame, (size_t)source, lap_arg_of(typed));
    return typed;
}

// Whether the cell's state must be written back. False also if a tensor of another size or dtype has taken
// the cell: then it was no buffer, but only the variable that a loop carries.
static bool has_changed(lap_frame *frame, const lap_cell *cell) {
    const lap_arg *content = &cell->content;
    const lap_value *state = &cell->state.value;
    if (!state->storage || (content->kind != LAP_ARG_TYPED && content->kind != LAP_ARG_STORED)) return false;
    lap_shape shape = lap_shape_of(&frame->call, content);
    lap_dtype dtype = content->kind == LAP_ARG_TYPED ? content->typed.dtype : content->stored.dtype;
    if (dtype != cell->state.dtype || lap_shape_elements(&shape) != lap_shape_elements(&state->shape))
        return false;
    lap_value view;
    return !(views(content, state->storage) && lap_view_as(&content->typed.value, state->shape, &view) &&
             lap_value_is_same(&view, state));
}

void lap_save_state(lap_frame *frame) {
    lap_graph *graph = frame->call.graph;
    lap_scope(graph, "state");
    for (size_t i = 0; i < frame->cell_count && lap_import_is_sound(frame->importer); i++) {
        lap_cell *cell = &frame->cells[i];
        if (!has_changed(frame, cell)) continue;
        lap_value state = cell->state.value, content = lap_as_held_typed(&frame->call, &cell->content).value;
        content = lap_fitted(&frame->call, content, state.type);
        detach_views(frame, state.storage);
        lap_copy_into(graph, state, lap_reshape(graph, content, state.shape));
        cell->content = lap_arg_of(cell->state);
    }
}
