// Grows each linear node and convolution into the largest step that its back end has a kernel for.
#include <stdlib.h>

#include "compile/passes.h"
#include "graph/usage.h"

typedef struct fusion {
    const lap_graph *graph;
    lap_placement *placements;
    lap_usage *usages; // by storage id
    lap_step *steps;   // by the index of the main node; empty for a node that another's step has taken
} fusion;

static size_t index_of(const fusion *f, const lap_node *node) {
    return (size_t)(node - f->graph->nodes.items);
}

static lap_backend *backend_of(const fusion *f, const lap_node *node) {
    return f->placements[index_of(f, node)].backend;
}

// The node that alone writes `value`, if the reader sees all of that result, token for token.
static const lap_node *source_of(const fusion *f, const lap_value *value) {
    const lap_node *node = lap_sole_writer(f->usages, value);
    if (!node || value->storage->is_input || value->storage->is_output) return NULL;
    bool whole = lap_value_is_contiguous(value) && value->shape.size[0] == node->output.shape.size[0] &&
                 lap_shape_elements(&value->shape) == lap_shape_elements(&node->output.shape);
    return whole && lap_value_is_contiguous(&node->output) ? node : NULL;
}

// The node that alone reads the result of `node`, if it does `op` and takes that result as input `index`.
static const lap_node *sole_reader(const fusion *f, const lap_node *node, lap_op op, int index) {
    const lap_usage *use = &f->usages[node->output.storage->id];
    if (!use->reader || use->reads > 1 || use->reader->op != op || index >= use->reader->input_count)
        return NULL;
    return source_of(f, &use->reader->inputs[index]) == node ? use->reader : NULL;
}

// Adopts `larger` in place of `step`, if its new nodes are free and the back end has a kernel for it.
// A step runs when its last node would, so what its earlier nodes read must not change in between.
static void try_step(fusion *f, lap_step *step, const lap_step *larger) {
    const lap_backend *backend = backend_of(f, step->node[LAP_ROLE_MAIN]);
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        const lap_node *node = larger->node[role];
        if (!node) continue;
        bool taken = node != step->node[role] && !f->steps[index_of(f, node)].node[LAP_ROLE_MAIN];
        if (taken || backend_of(f, node) != backend || !lap_reads_settled_values(f->usages, node)) return;
    }
    if (!backend->methods->kernel(backend, larger)) return;
    *step = *larger;
    for (int role = LAP_ROLE_MAIN + 1; role < LAP_ROLE_COUNT; role++)
        if (step->node[role]) f->steps[index_of(f, step->node[role])] = (lap_step){0};
}

static void try_role(fusion *f, lap_step *step, lap_role role, const lap_node *node) {
    lap_step larger = *step;
    larger.node[role] = node;
    if (node) try_step(f, step, &larger);
}

static void fuse_gated(fusion *f, lap_step *step) {
    const lap_node *gate = step->node[LAP_ROLE_MAIN], *gated = sole_reader(f, gate, LAP_OP_GATED, 0);
    const lap_node *up = gated ? source_of(f, &gated->inputs[1]) : NULL;
    if (!up || up->op != LAP_OP_LINEAR || !sole_reader(f, up, LAP_OP_GATED, 1) ||
        !lap_value_is_same(&up->inputs[0], &gate->inputs[0]))
        return;
    lap_step larger = {.node = {[LAP_ROLE_MAIN] = gate, [LAP_ROLE_UP] = up, [LAP_ROLE_GATED] = gated}};
    try_step(f, step, &larger);
}

static void fuse_residual(fusion *f, lap_step *step) {
    const lap_node *linear = step->node[LAP_ROLE_MAIN];
    for (int side = 0; side < 2; side++) {
        const lap_node *add = sole_reader(f, linear, LAP_OP_MAP, side);
        if (add && add->function == LAP_FN_ADD && add->output.shape.rank == 2 && add->output.stride[1] == 1 &&
            add->inputs[1 - side].stride[1] == 1)
            try_role(f, step, LAP_ROLE_ADD, add);
    }
}

static void fuse_rope_and_cache(fusion *f, lap_step *step) {
    try_role(f, step, LAP_ROLE_ROPE, sole_reader(f, step->node[LAP_ROLE_MAIN], LAP_OP_ROPE, 0));
    const lap_node *rope = step->node[LAP_ROLE_ROPE];
    const lap_node *write = sole_reader(f, rope ? rope : step->node[LAP_ROLE_MAIN], LAP_OP_CACHE_WRITE, 0);
    bool positioned = rope && rope->inputs[2].storage;
    if (write && (!positioned || lap_value_is_same(&rope->inputs[2], &write->inputs[1])))
        try_role(f, step, LAP_ROLE_CACHE, write);
}

// Each reader repeats the norm, which keeps its own step only while some reader cannot.
static void fuse_norm(fusion *f, lap_step *step) {
    const lap_node *norm = source_of(f, &step->node[LAP_ROLE_MAIN]->inputs[0]);
    if (!norm || norm->op != LAP_OP_RMS_NORM) return;
    try_role(f, step, LAP_ROLE_NORM, norm);
    if (!step->node[LAP_ROLE_NORM]) return;
    lap_usage *use = &f->usages[norm->output.storage->id];
    use->reads -= step->node[LAP_ROLE_UP] ? 2 : 1;
    if (use->reads == 0) f->steps[index_of(f, norm)] = (lap_step){0};
}

// The map that alone reads the result of `node`, if it takes that element for element as it lies in memory.
static const lap_node *next_map(const fusion *f, const lap_node *node) {
    const lap_usage *use = &f->usages[node->output.storage->id];
    const lap_node *map = use->reader;
    if (use->reads != 1 || use->writes != 1 || map->op != LAP_OP_MAP || node->output.storage->is_output ||
        node->output.storage->kind != LAP_TEMPORARY)
        return NULL;
    for (int i = 0; i < map->input_count; i++)
        if (!lap_maps_in_order(map, i) || map->inputs[i].storage == map->output.storage) return NULL;
    return map;
}

static bool is_activation(lap_function function) {
    return function == LAP_FN_CLAMP || function == LAP_FN_HARDSWISH || function == LAP_FN_SILU ||
           function == LAP_FN_GELU || function == LAP_FN_SIGMOID || function == LAP_FN_SNAP;
}

static void fuse_ending(fusion *f, lap_step *step) {
    const lap_node *next = next_map(f, step->node[LAP_ROLE_MAIN]);
    if (next && next->function == LAP_FN_ADD) try_role(f, step, LAP_ROLE_ADD, next);
    if (step->node[LAP_ROLE_ADD]) next = next_map(f, step->node[LAP_ROLE_ADD]);
    if (next && is_activation(next->function)) try_role(f, step, LAP_ROLE_ACTIVATION, next);
}

static void for_each(fusion *f, lap_op op, void (*grow)(fusion *, lap_step *)) {
    for (size_t n = 0; n < f->graph->nodes.count; n++) {
        const lap_node *main_node = f->steps[n].node[LAP_ROLE_MAIN];
        if (main_node && main_node->op == op && !f->placements[n].backend->methods->claim)
            grow(f, &f->steps[n]);
    }
}

static void join_claimed(fusion *f) {
    for (size_t n = 0, first = 0; n < f->graph->nodes.count; n++) {
        const lap_node *node = &f->graph->nodes.items[n];
        if (!node->continues || !f->placements[n].backend->methods->claim) first = n;
        f->steps[first].node[LAP_ROLE_MAIN + n - first] = node;
    }
}

// Names the step's kernel in the placement of each of its nodes, and gives the index of the last of them.
static size_t settle(fusion *f, const lap_step *step) {
    const lap_backend *backend = backend_of(f, step->node[LAP_ROLE_MAIN]);
    const char *kernel = backend->methods->kernel(backend, step);
    size_t last = 0;
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        if (!step->node[role]) continue;
        last = index_of(f, step->node[role]);
        if (!f->placements[last].kernel) f->placements[last].kernel = kernel;
    }
    return last;
}

lap_status lap_fuse(lap_graph *graph, lap_placement *placements, lap_step *steps, size_t *step_count,
                    lap_error *error) {
    size_t count = graph->nodes.count;
    fusion f = {graph, placements, NULL, LAP_NEW(&graph->arena, lap_step, count)};
    if (!f.steps || !(f.usages = lap_find_usages(graph))) return LAP_NO_MEMORY(error);
    join_claimed(&f);
    for_each(&f, LAP_OP_LINEAR, fuse_gated);
    for_each(&f, LAP_OP_LINEAR, fuse_residual);
    for_each(&f, LAP_OP_LINEAR, fuse_rope_and_cache);
    for_each(&f, LAP_OP_LINEAR, fuse_norm);
    for_each(&f, LAP_OP_CONVOLUTION, fuse_ending);
    free(f.usages);

    for (size_t n = 0; n < count; n++)
        if (f.steps[n].node[LAP_ROLE_MAIN]) steps[settle(&f, &f.steps[n])] = f.steps[n];
    *step_count = 0;
    for (size_t n = 0; n < count; n++)
        if (steps[n].node[LAP_ROLE_MAIN]) steps[(*step_count)++] = steps[n];
    return LAP_OK;
}
