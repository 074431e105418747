// Constant folding: computes once, at import, what depends on constants alone.
//
// Only the values that the rest of the graph reads are kept, and only within a budget. What exceeds it, such
// as a large dequantized weight, is computed in each run, where it shares its memory with other temporaries.
#include "base/arith.h"
#include "graph/propagate.h"
#include "import/core/evaluate.h"

#define IMPORT_BUDGET (256 * LAP_MIB)
#define STORE_BUDGET (768 * LAP_MIB) // leaves lowerings room for their own constants

// How the graph uses one storage.
typedef struct use {
    bool read;
    bool rewritten; // a node writes it after another has read it, so it has no one content
    bool needed;    // by an output, or by a node that stays in the graph
    bool folded;
    lap_type type;
} use;

typedef struct folding {
    lap_importer *importer;
    use *uses;     // by storage id
    size_t budget; // the bytes that are left
    size_t count;  // of the folded storages
} folding;

static void need(folding *f, const lap_value *value) {
    const lap_storage *storage = value->storage;
    use *u = &f->uses[storage->id];
    if (u->needed) return;
    u->needed = true;
    u->type = value->type;
    u->folded = storage->kind == LAP_TEMPORARY && !storage->is_output && !u->rewritten &&
                storage->bytes <= f->budget && storage->bytes % lap_types[u->type].block_bytes == 0 &&
                lap_storage_is_known(f->importer, storage);
    if (u->folded) f->budget -= storage->bytes, f->count++;
}

// Goes backwards from the outputs, and folds the first known values on the way that fit the budget.
static void choose(folding *f) {
    const lap_graph *graph = f->importer->graph;
    const lap_imported *imported = f->importer->imported;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) f->uses[node->inputs[i].storage->id].read = true;
        use *output = &f->uses[node->output.storage->id];
        output->rewritten |= output->read;
    }
    for (size_t i = 0; i < imported->output_count; i++)
        if (imported->outputs[i].kind == LAP_ARG_TYPED) need(f, &imported->outputs[i].typed.value);
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const lap_node *node = &graph->nodes.items[n];
        const lap_storage *target = node->output.storage;
        const use *u = &f->uses[target->id];
        if ((u->needed && !u->folded) || target->is_output || target->kind == LAP_STATE)
            for (int i = 0; i < node->input_count; i++) need(f, &node->inputs[i]);
    }
}

static bool is_affordable(const folding *f) {
    const lap_graph *graph = f->importer->graph;
    bool *used = LAP_SCRATCH(f->importer, bool, graph->storages.count);
    double cost = f->importer->known_cost;
    for (size_t n = graph->nodes.count; used && n-- > 0;) {
        const lap_node *node = &graph->nodes.items[n];
        if (!used[node->output.storage->id] && !f->uses[node->output.storage->id].folded) continue;
        cost += lap_node_cost(node);
        for (int i = 0; i < node->input_count; i++) used[node->inputs[i].storage->id] = true;
    }
    return used && cost <= LAP_MAX_KNOWN_COST;
}

// Runs the folded storages' nodes, removes them, and makes those storages constants.
static void replace(const folding *f, lap_fetch *fetches) {
    lap_graph *graph = f->importer->graph;
    lap_call call = {.importer = f->importer, .graph = graph};
    for (size_t id = 0, i = 0; i < f->count; id++) {
        if (!f->uses[id].folded) continue;
        lap_storage *storage = graph->storages.items[id];
        lap_type type = f->uses[id].type;
        lap_shape shape = LAP_SHAPE((int64_t)(storage->bytes / lap_types[type].block_bytes));
        fetches[i++] = (lap_fetch){{storage, type, shape, {1}, 0}, lap_draft(&call, type, shape)};
    }
    if (!lap_evaluate_subgraph(f->importer, fetches, f->count)) return;
    size_t kept = 0;
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (!f->uses[graph->nodes.items[n].output.storage->id].folded)
            graph->nodes.items[kept++] = graph->nodes.items[n];
    graph->nodes.count = kept;
    for (size_t i = f->count; i-- > 0;) {
        const lap_value *folded = &fetches[i].output;
        const lap_storage *constant = lap_keep(&call, folded->type, folded->shape, fetches[i].data).storage;
        if (!constant) return;
        folded->storage->kind = LAP_CONSTANT;
        folded->storage->constant = constant->constant;
    }
}

void lap_fold(lap_importer *importer) {
    size_t left = STORE_BUDGET - LAP_MIN(importer->constants->computed_bytes, STORE_BUDGET);
    folding f = {importer, LAP_SCRATCH(importer, use, importer->graph->storages.count),
                 LAP_MIN(left, IMPORT_BUDGET), 0};
    // A weight that has been laid out anew needs its parameters before the copy is gone.
    if (!f.uses || lap_propagate_quant_params(importer->graph, &importer->graph->error) != LAP_OK) return;
    choose(&f);
    lap_fetch *fetches = LAP_SCRATCH(importer, lap_fetch, f.count);
    if (fetches && f.count && is_affordable(&f)) replace(&f, fetches);
}
