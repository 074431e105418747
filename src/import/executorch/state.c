// Mutable state, and writing in place.
#include <string.h>

#include "base/arith.h"
#include "import/core/dtype.h"
#include "import/core/evaluate.h"
#include "import/core/wide.h"
#include "import/executorch/frame.h"
#include "os/file.h"

enum { CELLS_PER_STEP = 8, ARENA_SHIFT = 48 };

static bool is_same_key(const lap_state_key *a, const lap_state_key *b) {
    return a->owner == b->owner && a->id == b->id && strcmp(a->name, b->name) == 0;
}

static bool is_all_zeros(const lap_call *call, const lap_stored_tensor *stored) {
    size_t bytes = lap_shape_elements(&stored->shape) * lap_dtype_bytes(stored->dtype);
    const uint8_t *data = stored->data;
    bool zeros = !data || bytes == 0 || (data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0);
    if (data && zeros && lap_stored_is_mapped(call)) lap_file_release(data, bytes);
    return zeros;
}

// Gives the slot's index, or the count of slots after a failure.
static size_t add_slot(lap_call *call, lap_state_slot slot) {
    lap_store *store = call->importer->source->store;
    size_t index = store->states.count;
    if (lap_import_is_sound(call->importer) && !LAP_PUSH(&store->states, slot))
        lap_import_fail(call->importer, LAP_ERROR_MEMORY, "out of memory");
    return index;
}

// A slot of i64 that starts as an i32 one is now.
static lap_state_slot widened(lap_call *call, size_t index) {
    lap_state_slot slot = call->importer->source->store->states.items[index];
    lap_shape flat = LAP_SHAPE((int64_t)slot.elements);
    lap_value old = lap_state(call->graph, index, slot.kind, LAP_I32, flat);
    if (old.storage) old.storage->constant = slot.initial;
    int32_t *narrow = LAP_SCRATCH(call->importer, int32_t, slot.elements + 1);
    int64_t *wide = lap_draft(call, LAP_I64, flat);
    if (!wide || !lap_evaluate_subgraph(call->importer, &(lap_fetch){lap_copy(call->graph, old), narrow}, 1))
        return slot;
    for (size_t i = 0; i < slot.elements; i++) wide[i] = narrow[i];
    const lap_storage *contents = lap_keep(call, LAP_I64, flat, wide).storage;
    if (contents) slot.initial = contents->constant;
    slot.type = LAP_I64;
    return slot;
}

static bool is_alike(lap_type a, lap_type b) {
    return lap_type_is_integer(a) == lap_type_is_integer(b) && (a == LAP_F64) == (b == LAP_F64);
}

// Adds the slot if it is new. Of several with one key, the last counts.
static size_t find_slot(lap_call *call, lap_state_key key, const lap_stored_tensor *initial, bool is_cache) {
    lap_store *store = call->importer->source->store;
    bool wide = call->importer->request->wide && initial->dtype == LAP_DTYPE_I64;
    lap_state_slot slot = {key, wide ? LAP_I64 : lap_dtype_type(initial->dtype),
                           lap_shape_elements(&initial->shape), .is_strided = false};
    if (!lap_spend(call->importer, store->states.count)) return store->states.count;
    for (size_t i = store->states.count; i-- > 0;) {
        const lap_state_slot *other = &store->states.items[i];
        if (is_same_key(&other->key, &key) && other->elements == slot.elements &&
            is_alike(other->type, slot.type))
            return wide && other->type == LAP_I32 ? add_slot(call, widened(call, i)) : i;
    }
    if (!is_all_zeros(call, initial)) {
        const lap_storage *data = lap_stored_value(call, initial).storage;
        if (!data) return store->states.count;
        slot.initial = data->constant;
        if (wide) slot.initial.type = LAP_I64, slot.initial.data = initial->data;
        slot.type = slot.initial.type;
        slot.is_strided = true;
    } else if (is_cache && slot.type == LAP_F32) {
        slot.type = call->importer->request->cache_type;
        // Only a cache write can store the narrower types. Any operator may yet write one of f32.
        if (slot.type != LAP_F32) slot.kind = LAP_FULL_CACHE;
    }
    return add_slot(call, slot);
}

lap_typed_value lap_state_value(lap_call *call, lap_state_key key, const lap_stored_tensor *initial,
                                bool is_cache) {
    lap_importer *importer = call->importer;
    lap_typed_value failed = {.dtype = initial->dtype};
    if (!key.name) key.name = "";
    size_t index = find_slot(call, key, initial, is_cache);
    while (lap_import_is_sound(importer) && importer->states.count <= index)
        if (!LAP_PUSH(&importer->states, NULL)) lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory");
    if (!lap_import_is_sound(importer)) return failed;

    const lap_state_slot *slot = &importer->source->store->states.items[index];
    lap_shape flat = LAP_SHAPE((int64_t)slot->elements);
    lap_storage **storage = &importer->states.items[index];
    if (!*storage) *storage = lap_state(call->graph, index, slot->kind, slot->type, flat).storage;
    if (!*storage) return failed;
    (*storage)->constant = slot->initial;
    lap_value all = {*storage, slot->type, flat, {1}, 0};
    return (lap_typed_value){initial->dtype,
                             slot->is_strided && initial->data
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
    lap_stored_tensor initial = {.dtype = (lap_dtype)tensor->dtype, .shape = tensor->shape};
    if (tensor->data.data) initial = lap_declared_data(frame->importer, tensor).stored;
    if (!lap_spend(frame->importer, frame->importer->source->pte->method_count)) return;
    cell->state = lap_state_value(&frame->call, key_of(frame, tensor), &initial, frame->reads_caches);
    cell->content = lap_arg_of(cell->state);
    cell->filled = true;
}

static bool views(const lap_arg *arg, const lap_storage *storage) {
    return (arg->kind == LAP_ARG_TYPED || arg->kind == LAP_ARG_SYMBOL) && arg->typed.value.storage == storage;
}

// Operators that copy are lowered to views. So before state changes, whatever views it gets a real copy,
// which compiling drops if nothing reads it.
static void shield(lap_frame *frame, const lap_storage *state) {
    if (!lap_spend(frame->importer, frame->cell_count / CELLS_PER_STEP)) return;
    for (size_t i = 0; i < frame->cell_count; i++) {
        lap_cell *cell = &frame->cells[i];
        if (views(&cell->content, state) && cell->state.value.storage != state)
            cell->content.typed.value = lap_copy(frame->call.graph, cell->content.typed.value);
    }
}

// The value that the current kernel call got `x` from, preferring the one at `index`; or -1.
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

lap_typed_value lap_own(lap_call *call, size_t index) {
    lap_frame *frame = call->importer->frame;
    lap_typed_value typed = lap_typed_arg(call, index);
    const lap_storage *storage = typed.value.storage;
    if (!storage || !lap_import_is_sound(call->importer)) return typed;
    int32_t source = source_of(frame, call, index);
    const lap_cell *cell = source < 0 ? NULL : frame->bindings[source].cell;
    if (storage->kind == LAP_STATE && (!cell || cell->state.value.storage == storage)) {
        shield(frame, storage);
        return typed;
    }
    typed.value = lap_copy(call->graph, typed.value);
    if (cell) lap_write(frame, (size_t)source, lap_arg_of(typed));
    return typed;
}

// False also if another tensor has taken the cell, which then was only a loop's carry.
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
        shield(frame, state.storage);
        lap_copy_into(graph, state, lap_reshape(graph, content, state.shape));
        cell->content = lap_arg_of(cell->state);
    }
}
