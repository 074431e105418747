// The elements of values, for lowerings that need them, and checks on indices.
#include "import/evaluate.h"

#include <inttypes.h>
#include <string.h>

#include "base/arith.h"

enum { ELEMENTS_PER_STEP = 4 };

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

const void *lap_evaluate(lap_call *call, lap_value value) {
    lap_importer *importer = call->importer;
    bool valid = value.storage && (value.type == LAP_F32 || value.type == LAP_I32) &&
                 (value.storage->kind != LAP_CONSTANT || value.storage->constant.data);
    size_t count = lap_shape_elements(&value.shape);
    if (!lap_expect(call, valid, "a tensor whose elements it can read") ||
        !lap_spend(importer, 1 + count / ELEMENTS_PER_STEP))
        return NULL;
    int32_t *elements = LAP_SCRATCH(importer, int32_t, LAP_MAX(count, 1));
    if (!elements || count == 0) return elements;
    if (!lap_is_known(call, value) && !may_vary(importer)) return NULL;
    const lap_storage *storage = value.storage;
    if (storage->kind != LAP_CONSTANT && !storage->is_input)
        return lap_try(importer, &(lap_fetch){lap_copy(call->graph, value), elements}, 1) ? elements : NULL;
    const int32_t *memory = storage->is_input ? lap_feed_of(importer, storage) : storage->constant.data;
    for (size_t i = 0; memory && i < count; i++)
        memcpy(&elements[i], &memory[offset_of(&value, i)], sizeof *elements);
    return memory ? elements : NULL;
}

lap_status lap_range_check_run(const lap_range_check *check, const int32_t *memory, lap_error *error) {
    for (size_t i = 0, count = lap_shape_elements(&check->index.shape); i < count; i++) {
        int32_t index = memory[offset_of(&check->index, i)];
        if (index < check->low || index >= check->end)
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                            "%s needs %s, but %" PRId32 " is not from %" PRId64 " to %" PRId64, check->op,
                            check->rule, index, check->low, check->end - 1);
    }
    return LAP_OK;
}

void lap_expect_range(lap_call *call, lap_value index, int64_t low, int64_t end, const char *rule) {
    lap_importer *importer = call->importer;
    if (!lap_expect(call, index.storage && index.type == LAP_I32, "indices that are integers")) return;
    for (int axis = 0; axis < index.shape.rank; axis++)
        if (index.stride[axis] == 0) index.shape.size[axis] = LAP_MIN(index.shape.size[axis], 1);
    size_t count = lap_shape_elements(&index.shape);
    if (count == 0) return;
    lap_range_check check = {index, low, LAP_MAX(end, INT32_MIN), call->op ? call->op->name : "the program",
                             rule,  NULL};
    if (lap_is_known(call, index)) {
        const int32_t *elements = lap_evaluate(call, index);
        check.index = (lap_value){.shape = LAP_SHAPE((int64_t)count), .stride = {1}};
        if (elements) (void)lap_range_check_run(&check, elements, &call->graph->error);
        return;
    }
    if (!index.storage->is_input) {
        bool whole = index.storage->kind == LAP_TEMPORARY && index.storage->bytes == count * sizeof(int32_t);
        if (!whole) check.index = lap_copy(call->graph, index);
        lap_output(call->graph, check.index);
    }
    lap_range_check *kept = LAP_NEW(&call->graph->arena, lap_range_check, 1);
    if (!kept) lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory");
    if (!kept || !lap_import_is_sound(importer)) return;
    *kept = check;
    *importer->last_check = kept;
    importer->last_check = &kept->next;
}
