// Copies the nodes that some values depend on (their backward slice) into a graph of its own, and runs that.
#include <stdlib.h>

#include "base/arith.h"
#include "import/core/evaluate.h"

// What this charges to the import's work budget.
enum { RUN_WORK = 4096, NODE_WORK = 32, NODES_PER_WORK = 8 };

typedef struct evaluation {
    lap_importer *importer;
    lap_subgraph subgraph;
    lap_storage **copies; // by the id of the original
    LAP_LIST(lap_feed) feeds;
    double cost;
} evaluation;

double lap_node_cost(const lap_node *node) {
    double outputs = (double)lap_shape_elements(&node->output.shape);
    const lap_shape *x = &node->inputs[0].shape, *w = &node->inputs[1].shape;
    const int32_t *taps = node->window.size;
    switch (node->op) {
    case LAP_OP_MATMUL:
    case LAP_OP_LINEAR: return outputs * (double)(1 + x->size[x->rank - 1]);
    case LAP_OP_CONVOLUTION: return outputs * (double)lap_shape_elements(w) / (double)w->size[0];
    case LAP_OP_POOL: return outputs * taps[0] * taps[1] * taps[2];
    case LAP_OP_ATTENTION: return outputs * (double)w->size[0];
    case LAP_OP_EMBEDDING:
    case LAP_OP_GATHER: return outputs;
    default: return outputs + (double)lap_shape_elements(x);
    }
}

static bool out_of_memory(evaluation *e) {
    return lap_import_fail(e->importer, LAP_ERROR_MEMORY, "out of memory");
}

static lap_storage *add_storage(evaluation *e, lap_storage like) {
    lap_graph *graph = &e->subgraph.graph;
    lap_storage *storage = LAP_NEW(&graph->arena, lap_storage, 1);
    like.id = graph->storages.count;
    like.is_output = false;
    if (!storage || !LAP_PUSH(&graph->storages, storage)) return out_of_memory(e), NULL;
    *storage = like;
    return storage;
}

static bool feed(evaluation *e, const lap_storage *input, lap_storage *copy) {
    const void *data = lap_feed_of(e->importer, input);
    return data && (LAP_PUSH(&e->feeds, (lap_feed){{.storage = copy}, data}) || out_of_memory(e));
}

// Points the value at the subgraph's copy of its storage, which is made on first use.
static bool adopt(evaluation *e, lap_value *value) {
    const lap_storage *own = value->storage;
    lap_storage **copy = &e->copies[own->id];
    if (!*copy) {
        *copy = add_storage(e, *own);
        if (!*copy || (own->is_input && !feed(e, own, *copy))) return false;
        e->subgraph.known &= !own->is_input && own->kind != LAP_STATE;
    }
    value->storage = *copy;
    return true;
}

// The finished graph will write the state again, so the subgraph works on a copy. Cache writes need none,
// since repeating them changes nothing.
static bool protect_state(evaluation *e, const lap_node *node) {
    lap_storage *storage = node->output.storage;
    if (storage->kind != LAP_STATE || storage->state_kind == LAP_FULL_CACHE) return true;
    lap_storage *state = add_storage(e, *storage);
    if (!state) return false;
    *storage = (lap_storage){.id = storage->id, .kind = LAP_TEMPORARY, .bytes = storage->bytes};
    int64_t count = (int64_t)(state->bytes / lap_types[node->output.type].block_bytes);
    lap_value from = {state, node->output.type, LAP_SHAPE(count), {1}, 0};
    lap_value to = from;
    to.storage = storage;
    lap_copy_into(&e->subgraph.graph, to, from);
    return true;
}

// Gathers the nodes last to first, and then turns them around.
static bool copy_nodes(evaluation *e) {
    const lap_graph *whole = e->importer->graph;
    lap_graph *graph = &e->subgraph.graph;
    for (size_t n = whole->nodes.count; n-- > 0;) {
        if (!e->copies[whole->nodes.items[n].output.storage->id]) continue;
        lap_node node = whole->nodes.items[n];
        e->cost += lap_node_cost(&node);
        for (int i = 0; i <= node.input_count; i++)
            if (!adopt(e, i < node.input_count ? &node.inputs[i] : &node.output)) return false;
        if (!LAP_PUSH(&graph->nodes, node)) return out_of_memory(e);
    }
    for (size_t n = 0, count = graph->nodes.count; n < count; n++)
        if (!protect_state(e, &graph->nodes.items[n])) return false;
    for (size_t a = 0, b = graph->nodes.count; a + 1 < b; a++, b--) {
        lap_node node = graph->nodes.items[a];
        graph->nodes.items[a] = graph->nodes.items[b - 1];
        graph->nodes.items[b - 1] = node;
    }
    return lap_spend(e->importer, RUN_WORK + graph->nodes.count * NODE_WORK +
                                      (whole->nodes.count + whole->storages.count) / NODES_PER_WORK);
}

// Kernels do not check cache positions, so the range checks on the inputs come first, as before any run.
static bool check_inputs(lap_importer *importer) {
    for (const lap_range_check *check = importer->imported->checks; check; check = check->next) {
        if (!lap_spend(importer, 1)) return false;
        if (!check->index.storage->is_input) continue;
        const void *memory = lap_feed_of(importer, check->index.storage);
        if (!memory || !lap_passes(importer, check, memory)) return false;
    }
    return true;
}

static bool run(evaluation *e, const lap_fetch *wanted, size_t count) {
    lap_importer *importer = e->importer;
    lap_fetch *fetches = LAP_SCRATCH(importer, lap_fetch, count);
    if (!fetches) return false;
    for (size_t i = 0; i < count; i++) {
        fetches[i] = wanted[i];
        if (!adopt(e, &fetches[i].output)) return false;
        lap_output(&e->subgraph.graph, fetches[i].output);
    }
    if (!copy_nodes(e)) return false;
    if (e->subgraph.known) importer->known_cost += e->cost;
    if (importer->known_cost > LAP_MAX_KNOWN_COST)
        return lap_import_fail(importer, LAP_ERROR_UNSUPPORTED,
                               "its shapes or jumps take too long to compute from its constants");
    if (!e->subgraph.known && !check_inputs(importer)) return false;
    e->subgraph.feeds = e->feeds.items;
    e->subgraph.feed_count = e->feeds.count;
    e->subgraph.fetches = fetches;
    e->subgraph.fetch_count = count;
    return importer->source->run(importer->source->user, &e->subgraph, &importer->graph->error) == LAP_OK;
}

bool lap_evaluate_subgraph(lap_importer *importer, const lap_fetch *fetches, size_t count) {
    if (!lap_import_is_sound(importer)) return false;
    evaluation e = {.importer = importer, .subgraph.known = true};
    e.copies = (lap_storage **)calloc(importer->graph->storages.count, sizeof(lap_storage *));
    bool ok = e.copies ? run(&e, fetches, count) : out_of_memory(&e);
    lap_graph_free(&e.subgraph.graph);
    free((void *)e.copies);
    free(e.feeds.items);
    return ok;
}
