// Finds where a graph can be cut between two back ends. It has no names to go by, so a layer is known by its
// state: between one layer's cache and the next's, the cut is where the fewest temporaries are alive. Without
// state, any node with weights of its own begins a layer.
#include "base/arith.h"
#include "compile/compile.h"
#include "compile/passes.h"

typedef struct span {
    size_t first, last; // nodes that touch a storage
    bool used;
} span;

// What is alive just before a node.
typedef struct crossing {
    size_t temporaries, states;
} crossing;

bool lap_reads_weights(const lap_node *node, const lap_storage *weights) {
    for (int i = 0; node->op != LAP_OP_EMBEDDING && i < node->input_count; i++)
        if (lap_storage_is_same(node->inputs[i].storage, weights)) return true;
    return false;
}

static void count_crossings(const lap_graph *graph, span *spans, crossing *crossings) {
    for (size_t n = 0; n < graph->nodes.count; n++)
        for (int i = 0; i <= graph->nodes.items[n].input_count; i++) {
            span *s = &spans[lap_node_operand(&graph->nodes.items[n], i)->storage->id];
            *s = (span){s->used ? s->first : n, n, true};
        }
    for (size_t id = 0; id < graph->storages.count; id++) {
        lap_storage_kind kind = graph->storages.items[id]->kind;
        for (size_t n = spans[id].first + 1; kind != LAP_CONSTANT && n <= spans[id].last; n++)
            ++*(kind == LAP_STATE ? &crossings[n].states : &crossings[n].temporaries);
    }
}

static bool touches_state(const lap_node *node) {
    for (int i = 0; i <= node->input_count; i++)
        if (lap_node_operand(node, i)->storage->kind == LAP_STATE) return true;
    return false;
}

// The weights of a norm, a GEMM or a convolution, if no earlier node has read them; otherwise NULL.
static const lap_storage *own_weights(const lap_graph *graph, size_t n) {
    const lap_node *node = &graph->nodes.items[n];
    if (node->op != LAP_OP_RMS_NORM && node->op != LAP_OP_LINEAR && node->op != LAP_OP_CONVOLUTION &&
        node->op != LAP_OP_MATMUL)
        return NULL;
    const lap_storage *weights = node->inputs[1].storage;
    if (weights->kind != LAP_CONSTANT) return NULL;
    for (size_t earlier = 0; earlier < n; earlier++)
        if (lap_reads_weights(&graph->nodes.items[earlier], weights)) return NULL;
    return weights;
}

lap_status lap_find_layers(lap_graph *graph, lap_layer_start **starts, size_t *count, lap_error *error) {
    span *spans = LAP_NEW(&graph->arena, span, graph->storages.count);
    crossing *crossings = LAP_NEW(&graph->arena, crossing, graph->nodes.count);
    *starts = LAP_NEW(&graph->arena, lap_layer_start, graph->nodes.count);
    *count = 0;
    if (!spans || !crossings || !*starts) return LAP_NO_MEMORY(error);
    count_crossings(graph, spans, crossings);
    bool stateless = true;
    for (size_t n = 0; n < graph->nodes.count; n++) stateless &= !touches_state(&graph->nodes.items[n]);

    lap_layer_start best = {0};
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lap_storage *weights = crossings[n].states ? NULL : own_weights(graph, n);
        if (weights && (!best.weights || crossings[n].temporaries <= crossings[best.node].temporaries))
            best = (lap_layer_start){n, weights};
        if (!best.weights ||
            !(stateless || touches_state(&graph->nodes.items[n]) || n + 1 == graph->nodes.count))
            continue;
        (*starts)[(*count)++] = best;
        best.weights = NULL;
    }
    return LAP_OK;
}
