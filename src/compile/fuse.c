// Operator fusion. Grows each node into the largest fusion group that its back end has a kernel for.
//
// This pass knows data flow and no operator. It offers the back end one larger group after another, and keeps
// those that are accepted. backend/fusions.h lists what the built-in kernels accept.
#include <stdlib.h>

#include "compile/passes.h"
#include "graph/usage.h"

typedef struct fusion {
    const lap_graph *graph;
    lap_placement *placements;
    lap_usage *usages; // by storage id
    lap_group *groups; // by the index of the main node; empty for a node that another group has taken
} fusion;

static size_t index_of(const fusion *f, const lap_node *node) {
    return (size_t)(node - f->graph->nodes.items);
}

static lap_backend *backend_of(const fusion *f, const lap_node *node) {
    return f->placements[index_of(f, node)].backend;
}

// The node that alone writes `value`, if only other nodes see that result. Otherwise NULL.
static const lap_node *producer_of(const fusion *f, const lap_value *value) {
    return value->storage->is_input || value->storage->is_output ? NULL : lap_sole_writer(f->usages, value);
}

// The node that alone reads this one's result, which therefore need not reach memory. Otherwise NULL.
static const lap_node *consumer_of(const fusion *f, const lap_node *node) {
    const lap_usage *use = &f->usages[node->output.storage->id];
    return use->reads == 1 && producer_of(f, &node->output) == node ? use->reader : NULL;
}

// A node like `main`, on the same input, that also feeds only `consumer`: the "up" beside a gate. Or NULL.
static const lap_node *sibling_of(const fusion *f, const lap_node *main_node, const lap_node *consumer) {
    for (int i = 0; i < consumer->input_count; i++) {
        const lap_node *other = producer_of(f, &consumer->inputs[i]);
        if (other && other != main_node && other->op == main_node->op && consumer_of(f, other) &&
            lap_value_is_same(&other->inputs[0], &main_node->inputs[0]))
            return other;
    }
    return NULL;
}

// Whether the node is on the group's back end, and still in a group of its own.
static bool can_join(const fusion *f, const lap_group *group, const lap_node *node) {
    const lap_group *own = &f->groups[index_of(f, node)];
    return own->main && lap_group_is_single(own) && backend_of(f, node) == backend_of(f, group->main);
}

// A group runs when its last node would, so nothing that its nodes read may be written in between.
static bool is_accepted(const fusion *f, const lap_group *group) {
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
        if (!lap_reads_settled_values(f->usages, *node)) return false;
    const lap_backend *backend = backend_of(f, group->main);
    return backend->methods->kernel(backend, group).name != NULL;
}

// `sibling` may be NULL.
static bool try_epilogue(fusion *f, lap_group *group, const lap_node *sibling, const lap_node *consumer) {
    lap_group larger = *group;
    if (sibling && !(can_join(f, group, sibling) && lap_group_append(&larger, sibling))) return false;
    if (!can_join(f, group, consumer) || !lap_group_append(&larger, consumer) || !is_accepted(f, &larger))
        return false;
    *group = larger;
    for (const lap_node *const *node = group->epilogues; *node; node++)
        f->groups[index_of(f, *node)] = (lap_group){0};
    return true;
}

static void add_epilogues(fusion *f, lap_group *group) {
    for (const lap_node *next = consumer_of(f, group->main); next; next = consumer_of(f, next)) {
        const lap_node *sibling = sibling_of(f, group->main, next);
        if (!(sibling && try_epilogue(f, group, sibling, next)) && !try_epilogue(f, group, NULL, next))
            return;
    }
}

// Several groups may each recompute one prologue. It keeps its own group while any reader needs it in memory.
static void add_prologue(fusion *f, lap_group *group) {
    lap_group larger = *group;
    const lap_node *prologue = larger.prologue = producer_of(f, &group->main->inputs[0]);
    if (!prologue || !can_join(f, group, prologue) || !is_accepted(f, &larger)) return;
    lap_usage *use = &f->usages[prologue->output.storage->id];
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
        for (int i = 0; i < (*node)->input_count; i++)
            use->reads -= (*node)->inputs[i].storage == prologue->output.storage;
    if (use->reads == 0) f->groups[index_of(f, prologue)] = (lap_group){0};
    *group = larger;
}

// A back end that claims nodes has made its own groups.
static void grow_groups(fusion *f, void (*grow)(fusion *, lap_group *)) {
    for (size_t n = 0; n < f->graph->nodes.count; n++)
        if (f->groups[n].main && !f->placements[n].backend->methods->claim) grow(f, &f->groups[n]);
}

// Each node starts as a group of its own, unless a back end has claimed it to continue the one before it.
static void start_groups(fusion *f) {
    for (size_t n = 0, first = 0; n < f->graph->nodes.count; n++) {
        const lap_node *node = &f->graph->nodes.items[n];
        bool continues = node->continues && f->placements[n].backend->methods->claim;
        if (!continues || !lap_group_append(&f->groups[first], node)) f->groups[first = n].main = node;
    }
}

// Notes the group's kernel in the placement of each of its nodes, and gives the index of the last of them.
static size_t assign_kernel(fusion *f, const lap_group *group) {
    const lap_backend *backend = backend_of(f, group->main);
    lap_kernel_info kernel = backend->methods->kernel(backend, group);
    size_t last = 0;
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++) {
        last = index_of(f, *node);
        if (f->placements[last].kernel) continue;
        f->placements[last].kernel = kernel.name;
        f->placements[last].precision = kernel.precision;
    }
    return last;
}

lap_status lap_fuse(lap_graph *graph, lap_placement *placements, lap_group *groups, size_t *group_count,
                    lap_error *error) {
    size_t count = graph->nodes.count;
    fusion f = {graph, placements, NULL, LAP_NEW(&graph->arena, lap_group, count)};
    if (!f.groups || !(f.usages = lap_find_usages(graph))) return LAP_NO_MEMORY(error);
    start_groups(&f);
    grow_groups(&f, add_epilogues);
    grow_groups(&f, add_prologue);
    free(f.usages);

    for (size_t n = 0; n < count; n++)
        if (f.groups[n].main) groups[assign_kernel(&f, &f.groups[n])] = f.groups[n];
    *group_count = 0;
    for (size_t n = 0; n < count; n++)
        if (groups[n].main) groups[(*group_count)++] = groups[n];
    return LAP_OK;
}
