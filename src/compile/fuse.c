// Grows each linear node and convolution into the largest step that its back end has a kernel for.
#include <stdlib.h>

#include "compile/passes.h"
#include "graph/usage.h"

typedef struct fusion {
    const lap_graph *graph;
    lap_placement *placements;
    lap_usage *usages; // by storage id
    lap_group *groups; // by the index of the main node; empty for a node that another's step has taken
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
static void try_group(fusion *f, lap_group *group, const lap_group *larger) {
    const lap_backend *backend = backend_of(f, group->main);
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        const lap_node *node = larger->node[role];
        if (!node) continue;
        bool taken = node != group->node[role] && !f->groups[index_of(f, node)].main;
        if (taken || backend_of(f, node) != backend || !lap_reads_settled_values(f->usages, node)) return;
    }
    if (!backend->methods->kernel(backend, larger)) return;
    *group = *larger;
    for (int role = LAP_ROLE_MAIN + 1; role < LAP_ROLE_COUNT; role++)
        if (group->node[role]) f->groups[index_of(f, group->node[role])] = (lap_group){0};
}

static void try_role(fusion *f, lap_group *group, lap_role role, const lap_node *node) {
    lap_group larger = *group;
    larger.node[role] = node;
    if (node) try_group(f, group, &larger);
}

static void fuse_gated(fusion *f, lap_group *group) {
    const lap_node *gate = group->main, *gated = sole_reader(f, gate, LAP_OP_GATED, 0);
    const lap_node *up = gated ? source_of(f, &gated->inputs[1]) : NULL;
    if (!up || up->op != LAP_OP_LINEAR || !sole_reader(f, up, LAP_OP_GATED, 1) ||
        !lap_value_is_same(&up->inputs[0], &gate->inputs[0]))
        return;
    lap_group larger = {.node = {[LAP_ROLE_MAIN] = gate, [LAP_ROLE_UP] = up, [LAP_ROLE_GATED] = gated}};
    try_group(f, group, &larger);
}

static void fuse_residual(fusion *f, lap_group *group) {
    const lap_node *linear = group->main;
    for (int side = 0; side < 2; side++) {
        const lap_node *add = sole_reader(f, linear, LAP_OP_MAP, side);
        if (add && add->function == LAP_FN_ADD && add->output.shape.rank == 2 && add->output.stride[1] == 1 &&
            add->inputs[1 - side].stride[1] == 1)
            try_role(f, group, LAP_ROLE_ADD, add);
    }
}

static void fuse_rope_and_cache(fusion *f, lap_group *group) {
    try_role(f, group, LAP_ROLE_ROPE, sole_reader(f, group->main, LAP_OP_ROPE, 0));
    const lap_node *rope = group->node[LAP_ROLE_ROPE];
    const lap_node *write = sole_reader(f, rope ? rope : group->main, LAP_OP_CACHE_WRITE, 0);
    bool positioned = rope && rope->inputs[2].storage;
    if (write && (!positioned || lap_value_is_same(&rope->inputs[2], &write->inputs[1])))
        try_role(f, group, LAP_ROLE_CACHE, write);
}

// Each reader repeats the norm, which keeps its own step only while some reader cannot.
static void fuse_norm(fusion *f, lap_group *group) {
    const lap_node *norm = source_of(f, &group->node[LAP_ROLE_MAIN]->inputs[0]);
    if (!norm || norm->op != LAP_OP_RMS_NORM) return;
    try_role(f, group, LAP_ROLE_NORM, norm);
    if (!group->prologue) return;
    lap_usage *use = &f->usages[norm->output.storage->id];
    use->reads -= group->node[LAP_ROLE_UP] ? 2 : 1;
    if (use->reads == 0) f->groups[index_of(f, norm)] = (lap_group){0};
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

static void fuse_epilogue(fusion *f, lap_group *group) {
    const lap_node *next = next_map(f, group->main);
    if (next && next->function == LAP_FN_ADD) try_role(f, group, LAP_ROLE_ADD, next);
    if (group->node[LAP_ROLE_ADD]) next = next_map(f, group->node[LAP_ROLE_ADD]);
    if (next && is_activation(next->function)) try_role(f, group, LAP_ROLE_ACTIVATION, next);
}

static void for_each(fusion *f, lap_op op, void (*grow)(fusion *, lap_group *)) {
    for (size_t n = 0; n < f->graph->nodes.count; n++) {
        const lap_node *main_node = f->groups[n].main;
        if (main_node && main_node->op == op && !f->placements[n].backend->methods->claim)
            grow(f, &f->groups[n]);
    }
}

static void join_claimed(fusion *f) {
    for (size_t n = 0, first = 0; n < f->graph->nodes.count; n++) {
        const lap_node *node = &f->graph->nodes.items[n];
        if (!node->continues || !f->placements[n].backend->methods->claim) first = n;
        f->groups[first].node[LAP_ROLE_MAIN + n - first] = node;
    }
}

// Names the step's kernel in the placement of each of its nodes, and gives the index of the last of them.
static size_t settle(fusion *f, const lap_group *group) {
    const lap_backend *backend = backend_of(f, group->main);
    const char *kernel = backend->methods->kernel(backend, group);
    size_t last = 0;
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        if (!group->node[role]) continue;
        last = index_of(f, group->node[role]);
        if (!f->placements[last].kernel) f->placements[last].kernel = kernel;
    }
    return last;
}

lap_status lap_fuse(lap_graph *graph, lap_placement *placements, lap_group *groups, size_t *group_count,
                    lap_error *error) {
    size_t count = graph->nodes.count;
    fusion f = {graph, placements, NULL, LAP_NEW(&graph->arena, lap_group, count)};
    if (!f.groups || !(f.usages = lap_find_usages(graph))) return LAP_NO_MEMORY(error);
    join_claimed(&f);
    for_each(&f, LAP_OP_LINEAR, fuse_gated);
    for_each(&f, LAP_OP_LINEAR, fuse_residual);
    for_each(&f, LAP_OP_LINEAR, fuse_rope_and_cache);
    for_each(&f, LAP_OP_LINEAR, fuse_norm);
    for_each(&f, LAP_OP_CONVOLUTION, fuse_epilogue);
    free(f.usages);

    for (size_t n = 0; n < count; n++)
        if (f.groups[n].main) groups[settle(&f, &f.groups[n])] = f.groups[n];
    *group_count = 0;
    for (size_t n = 0; n < count; n++)
        if (groups[n].main) groups[(*group_count)++] = groups[n];
    return LAP_OK;
}
