#include "import/core/evaluate.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"
#include "tensor/element.h"

enum { ELEMENTS_PER_WORK = 4 };

#define NARROW_RULE "int64 results that fit 32 bits"

bool lap_storage_is_known(lap_importer *importer, const lap_storage *storage) {
    const lap_graph *graph = importer->graph;
    while (importer->varies.count < graph->storages.count) {
        const lap_storage *next = graph->storages.items[importer->varies.count];
        if (!LAP_PUSH(&importer->varies, next->is_input || next->kind == LAP_STATE))
            return lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory");
    }
    bool *varies = importer->varies.items;
    for (; importer->nodes_seen < graph->nodes.count; importer->nodes_seen++) {
        const lap_node *node = &graph->nodes.items[importer->nodes_seen];
        for (int i = 0; i < node->input_count; i++)
            varies[node->output.storage->id] |= varies[node->inputs[i].storage->id];
    }
    return !varies[storage->id];
}

bool lap_is_known(lap_call *call, lap_value value) {
    return value.storage && lap_import_is_sound(call->importer) &&
           lap_storage_is_known(call->importer, value.storage);
}

// Makes the graph single-use, which is possible only if the request has feeds.
static bool may_vary(lap_importer *importer) {
    importer->imported->single_use = true;
    return importer->request->feeds ||
           lap_import_fail(importer, LAP_ERROR_UNSUPPORTED,
                           "what follows %s depends on the values of its inputs or its state, so it can "
                           "only be compiled as it runs",
                           importer->graph->scope ? importer->graph->scope : "its start");
}

const void *lap_feed_of(lap_importer *importer, const lap_storage *input) {
    const lap_import_request *request = importer->request;
    if (!may_vary(importer)) return NULL;
    for (size_t i = 0; i < request->feed_count; i++)
        if (request->feeds[i].input.storage == input) return request->feeds[i].data;
    lap_import_fail(importer, LAP_ERROR_ARGUMENT, "the elements of an input are not given");
    return NULL;
}

// Where in its storage a value has its element number `index`.
static int64_t offset_of(const lap_value *x, size_t index) {
    int64_t offset = x->offset;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        offset += (int64_t)(index % (size_t)x->shape.size[axis]) * x->stride[axis];
        index /= (size_t)x->shape.size[axis];
    }
    return offset;
}

// Computes `x`. It may derive from an int64 that has overflowed, so this also runs the overflow guards that
// no earlier subgraph has.
static bool compute(lap_importer *importer, lap_value x, void *elements, bool is_known) {
    const lap_range_check *first = is_known ? NULL : *importer->unevaluated_check;
    size_t count = 1;
    for (const lap_range_check *each = first; each; each = each->next) count++;
    lap_fetch *fetches = LAP_SCRATCH(importer, lap_fetch, count), *next = fetches;
    if (!fetches) return false;
    *next++ = (lap_fetch){lap_copy(importer->graph, x), elements};
    for (const lap_range_check *each = first; each; each = each->next)
        if (each->is_guard && !each->index.storage->is_input &&
            lap_spend(importer, each->index.storage->bytes / sizeof(int32_t) / ELEMENTS_PER_WORK))
            *next++ = (lap_fetch){each->index, lap_scratch(importer, each->index.storage->bytes, 1)};
    if (!lap_evaluate_subgraph(importer, fetches, (size_t)(next - fetches))) return false;
    if (!is_known) importer->unevaluated_check = importer->last_check;
    for (next = fetches + 1; first; first = first->next)
        if (first->is_guard && !first->index.storage->is_input && !lap_passes(importer, first, next++->data))
            return false;
    return true;
}

const void *lap_evaluate(lap_call *call, lap_value value) {
    lap_importer *importer = call->importer;
    bool valid = value.storage && lap_type_is_computed(value.type) &&
                 (value.storage->kind != LAP_CONSTANT || value.storage->constant.data);
    size_t count = lap_shape_elements(&value.shape);
    if (!lap_expect(call, valid, "a tensor whose elements it can read") ||
        !lap_spend(importer, 1 + count / ELEMENTS_PER_WORK))
        return NULL;
    size_t width = lap_types[value.type].block_bytes;
    char *elements = lap_scratch(importer, LAP_MAX(count, 1), width);
    if (!elements || count == 0) return elements;
    bool is_known = lap_is_known(call, value);
    if (!is_known && !may_vary(importer)) return NULL;
    const lap_storage *storage = value.storage;
    if (storage->kind != LAP_CONSTANT && !storage->is_input)
        return compute(importer, value, elements, is_known) ? elements : NULL;
    const char *memory = storage->is_input ? lap_feed_of(importer, storage) : storage->constant.data;
    for (size_t i = 0; memory && i < count; i++)
        memcpy(elements + i * width, memory + (size_t)offset_of(&value, i) * width, width);
    return memory ? elements : NULL;
}

lap_status lap_range_check_run(const lap_range_check *check, const void *memory, lap_error *error) {
    for (size_t i = 0, count = lap_shape_elements(&check->index.shape); i < count; i++) {
        int64_t index = lap_element_load(check->index.type, memory, offset_of(&check->index, i)).i;
        if (index >= check->low && index < check->end) continue;
        if (check->is_guard)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s needs " NARROW_RULE, check->op);
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "%s needs %s, but %" PRId64 " is not from %" PRId64 " to %" PRId64, check->op,
                        check->rule, index, check->low, check->end - 1);
    }
    return LAP_OK;
}

bool lap_passes(lap_importer *importer, const lap_range_check *check, const void *memory) {
    if (lap_range_check_run(check, memory, &importer->graph->error) == LAP_OK) return true;
    importer->imported->overflowed = check->is_guard;
    return false;
}

// Checks known elements at once. Others are checked after each run, so they become an output of the graph.
static lap_status add_check(lap_call *call, lap_range_check check, lap_error *error) {
    lap_importer *importer = call->importer;
    lap_value *x = &check.index;
    if (!lap_expect(call, x->storage && lap_type_is_integer(x->type), "indices that are integers"))
        return LAP_OK;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (x->stride[axis] == 0) x->shape.size[axis] = LAP_MIN(x->shape.size[axis], 1);
    size_t count = lap_shape_elements(&x->shape);
    if (count == 0) return LAP_OK;
    check.op = call->op ? call->op->name : "the program";
    if (lap_is_known(call, *x)) {
        const void *elements = lap_evaluate(call, *x);
        *x = (lap_value){.type = x->type, .shape = LAP_SHAPE((int64_t)count), .stride = {1}};
        return elements ? lap_range_check_run(&check, elements, error) : LAP_OK;
    }
    if (!x->storage->is_input) {
        bool whole = x->storage->kind == LAP_TEMPORARY && x->storage->bytes == lap_type_bytes(x->type, count);
        if (!whole) *x = lap_copy(call->graph, *x);
        lap_output(call->graph, *x);
    }
    lap_range_check *kept = LAP_NEW(&call->graph->arena, lap_range_check, 1);
    if (!kept) lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory");
    if (!kept || !lap_import_is_sound(importer)) return LAP_OK;
    *kept = check;
    *importer->last_check = kept;
    importer->last_check = &kept->next;
    return LAP_OK;
}

void lap_expect_range(lap_call *call, lap_value index, int64_t low, int64_t end, const char *rule) {
    lap_range_check check = {index, low, LAP_MAX(end, INT32_MIN), .rule = rule};
    (void)add_check(call, check, &call->graph->error);
}

bool lap_add_guard(lap_call *call, lap_value x, int64_t low, int64_t end) {
    return add_check(call, (lap_range_check){x, low, end, .is_guard = true}, NULL) == LAP_OK;
}

void lap_fail_as_overflow(lap_call *call) {
    call->importer->imported->overflowed |= lap_import_is_sound(call->importer);
    lap_refuse(call, NARROW_RULE);
}
