// Mutable state, and writing in place.
#include <string.h>

#include "base/arith.h"
#include "base/file.h"
#include "import/dtype.h"
#include "import/frame.h"

enum { CELLS_PER_STEP = 8, ARENA_SHIFT = 48 };

static bool is_same_key(const lap_state_key *a, const lap_state_key *b) {
    return a->owner == b->owner && a->id == b->id && strcmp(a->name, b->name) == 0;
}

static bool is_all_zeros(const lap_call *call, const lap_stored *stored) {
    size_t bytes = lap_shape_elements(&stored->shape) * lap_dtype_bytes(stored->dtype);
    const uint8_t *data = stored->data;
    bool zeros = !data || bytes == 0 || (data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0);
    if (data && zeros && lap_stored_is_mapped(call)) lap_file_release(data, bytes);
    return zeros;
}

// Adds the slot if it is new, and gives its index, or the count of slots after a failure.
static size_t find_slot(lap_call *call, lap_state_key key, const lap_stored *initial, bool is_cache) {
    lap_store *store = call->importer->source->store;
    lap_state_slot slot = {key, lap_dtype_type(initial->dtype), lap_shape_elements(&initial->shape), {0}};
    if (!lap_spend(call->importer, store->states.count)) return store->states.count;
    for (size_t i = 0; i < store->states.count; i++) {
        const lap_state_slot *other = &store->states.items[i];
        if (is_same_key(&other->key, &key) && other->elements == slot.elements &&
            (other->type == LAP_I32) == (slot.type == LAP_I32))
            return i;
    }
    if (!is_all_zeros(call, initial)) {
        const lap_storage *data = lap_stored_value(call, initial).storage;
        if (!data) return store->states.count;
        slot.initial = data->constant;
    } else if (is_cache && slot.type == LAP_F32) {
        slot.type = call->importer->request->cache_type;
    }
    size_t index = store->states.count;
    if (!LAP_PUSH(&store->states, slot)) lap_import_fail(call->importer, LAP_ERROR_MEMORY, "out of memory");
    return index;
}

lap_term lap_state_term(lap_call *call, lap_state_key key, const lap_stored *initial, bool is_cache) {
    lap_importer *importer = call->importer;
    lap_term failed = {.dtype = initial->dtype};
    if (!key.name) key.name = "";
    size_t index = find_slot(call, key, initial, is_cache);
    while (lap_import_is_sound(importer) && importer->states.count <= index)
        if (!LAP_PUSH(&importer->states, NULL)) lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory");
    if (!lap_import_is_sound(importer)) return failed;

    const lap_state_slot *slot = &importer->source->store->states.items[index];
    lap_shape flat = LAP_SHAPE((int64_t)slot->elements);
    lap_storage **storage = &importer->states.items[index];
    if (!*storage) *storage = lap_state(call->graph, index, slot->type, flat).storage;
    if (!*storage) return failed;
    (*storage)->constant = slot->initial;
    lap_value all = {*storage, slot->type, flat, {1}, 0};
    return (lap_term){initial->dtype, slot->initial.data && initial->data
                                          ? lap_restride(call->graph, all, initial->shape, initial->stride, 0)
                                          : lap_reshape(call->graph, all, initial->shape)};
}

// The exporter gives the methods that share their buffers one arena for them, of one size.
static lap_state_key key_of(const lap_frame *frame, const lap_pte_tensor *tensor) {
    if (!tensor->arena) return (lap_state_key){.name = tensor->name};
    const lap_pte *pte = frame->importer->source->pte;
    bool shared = tensor->arena == LAP_PTE_SHARED_ARENA && frame->method->shared_bytes;
    for (size_t i = 0; shared && i < pte->method_count; i++)
        shared = !pte->methods[i].shared_bytes || pte->methods[i].shared_bytes == frame->method->shared_bytes;
    return (lap_state_key){shared ? NULL : frame->method,
                           (uint64_t)tensor->arena << ARENA_SHIFT ^ tensor->offset, ""};
}

void lap_open_state(lap_frame *frame, lap_cell *cell) {
    const lap_pte_tensor *tensor = cell->first;
    lap_stored initial = {.dtype = (lap_dtype)tensor->dtype, .shape = tensor->shape};
    if (tensor->data.data) initial = lap_declared_data(frame->importer, tensor).stored;
    if (!lap_spend(frame->importer, frame->importer->source->pte->method_count)) return;
    cell->state = lap_state_term(&frame->call, key_of(frame, tensor), &initial, frame->reads_caches);
    cell->content = lap_arg_of(cell->state);
    cell->filled = true;
}

static bool views(const lap_arg *arg, const lap_storage *storage) {
    return (arg->kind == LAP_ARG_TERM || arg->kind == LAP_ARG_SYMBOL) && arg->term.value.storage == storage;
}

// Operators that copy are lowered to views. So before state changes, whatever views it gets a real copy,
// which compiling drops if nothing reads it.
static void shield(lap_frame *frame, const lap_storage *state) {
    if (!lap_spend(frame->importer, frame->cell_count / CELLS_PER_STEP)) return;
    for (size_t i = 0; i < frame->cell_count; i++) {
        lap_cell *cell = &frame->cells[i];
        if (views(&cell->content, state) && cell->state.value.storage != state)
            cell->content.term.value = lap_copy(frame->call.graph, cell->content.term.value);
    }
}

// The value that the current kernel call got `x` from, preferring the one at `index`; or -1.
static int32_t source_of(const lap_frame *frame, const lap_call *call, size_t index) {
    if (!frame->kernel) return -1;
    const lap_arg *x = lap_arg_at(call, index);
    if (call->args == frame->args.items) return index < call->count ? frame->kernel->args.items[index] : -1;
    for (size_t i = 0; x->kind == LAP_ARG_TERM && i < frame->args_count; i++)
        if (frame->args.items[i].kind == LAP_ARG_TERM &&
            lap_value_is_same(&frame->args.items[i].term.value, &x->term.value))
            return frame->kernel->args.items[i];
    return -1;
}

lap_term lap_own(lap_call *call, size_t index) {
    lap_frame *frame = call->importer->frame;
    lap_term term = lap_term_arg(call, index);
    const lap_storage *storage = term.value.storage;
    if (!storage || !lap_import_is_sound(call->importer)) return term;
    int32_t source = source_of(frame, call, index);
    const lap_cell *cell = source < 0 ? NULL : frame->bindings[source].cell;
    if (storage->kind == LAP_STATE && (!cell || cell->state.value.storage == storage)) {
        shield(frame, storage);
        return term;
    }
    term.value = lap_copy(call->graph, term.value);
    if (cell) lap_write(frame, (size_t)source, lap_arg_of(term));
    return term;
}

// False also if another tensor has taken the cell, which then was only a loop's carry.
static bool has_changed(lap_frame *frame, const lap_cell *cell) {
    const lap_arg *content = &cell->content;
    const lap_value *state = &cell->state.value;
    if (!state->storage || (content->kind != LAP_ARG_TERM && content->kind != LAP_ARG_STORED)) return false;
    lap_shape shape = lap_shape_of(&frame->call, content);
    lap_dtype dtype = content->kind == LAP_ARG_TERM ? content->term.dtype : content->stored.dtype;
    if (dtype != cell->state.dtype || lap_shape_elements(&shape) != lap_shape_elements(&state->shape))
        return false;
    lap_value view;
    return !(views(content, state->storage) && lap_view_as(&content->term.value, state->shape, &view) &&
             lap_value_is_same(&view, state));
}

void lap_save_state(lap_frame *frame) {
    lap_graph *graph = frame->call.graph;
    lap_scope(graph, "state");
    for (size_t i = 0; i < frame->cell_count && lap_import_is_sound(frame->importer); i++) {
        lap_cell *cell = &frame->cells[i];
        if (!has_changed(frame, cell)) continue;
        lap_value state = cell->state.value, content = lap_as_term(&frame->call, &cell->content).value;
        shield(frame, state.storage);
        lap_copy_into(graph, state, lap_reshape(graph, content, state.shape));
        cell->content = lap_arg_of(cell->state);
    }
}
