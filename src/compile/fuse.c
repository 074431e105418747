// Operator fusion. Grows each node into the largest fusion group that its back end has a kernel for.
//
// This pass knows data flow and no operator. It offers the back end one larger group after another, and keeps
// those that are accepted. backend/fusions.h lists what the built-in kernels accept.
#include <stdlib.h>
#include <string.h>

#include "backend/work.h"
#include "compile/passes.h"
#include "graph/usage.h"

enum { CHEAP_OPERATIONS = 4 }; // for each element of a result that may be computed again

typedef struct fusion {
    const lap_graph *graph;
    lap_placement *placements;
    lap_usage *usages; // by storage id
    lap_group *groups; // by the index of the main node; empty for a node that another group has taken
    size_t *mains;     // by the index of a node: that of the main node whose group it is in
} fusion;

// The first groups, in running order, that read a storage from memory and that compute it as a prologue.
typedef struct demand {
    lap_group *reader, *repeater;
} demand;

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

// The node in whose place a group runs: its main one, if nothing up to its last is in the way. The query, key
// and value projections then stay together however late each is used, and a GPU runs them side by side.
static const lap_node *place_of(const fusion *f, const lap_group *group) {
    const lap_node *last = lap_group_last(group);
    lap_group tail = {.main = group->main};
    memcpy(tail.epilogues, group->epilogues, sizeof tail.epilogues);
    const lap_value *inputs[LAP_MAX_GROUP_INPUTS];
    for (size_t i = 0, count = lap_group_inputs(&tail, inputs); i < count; i++)
        if (lap_is_written_within(f->usages, inputs[i], group->main, last)) return last;
    const lap_usage *result = &f->usages[last->output.storage->id];
    return result->writes == 1 && (!result->reads || result->first_reader > last) ? group->main : last;
}

// Nothing that a node reads may be written before its group runs. A prologue may be repeated, so it must not
// even work in place.
static bool is_accepted(const fusion *f, const lap_group *group) {
    const lap_node *place = place_of(f, group);
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++) {
        const lap_node *first = *node < group->main ? *node : *node + 1;
        for (int i = 0; i < (*node)->input_count; i++)
            if (lap_is_written_within(f->usages, &(*node)->inputs[i], first, place)) return false;
    }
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
    for (const lap_node *const *node = group->epilogues; *node; node++) {
        f->groups[index_of(f, *node)] = (lap_group){0};
        f->mains[index_of(f, *node)] = index_of(f, group->main);
    }
    return true;
}

static void add_epilogues(fusion *f, lap_group *group) {
    for (const lap_node *next = consumer_of(f, group->main); next; next = consumer_of(f, next)) {
        const lap_node *sibling = sibling_of(f, group->main, next);
        if (!(sibling && try_epilogue(f, group, sibling, next)) && !try_epilogue(f, group, NULL, next))
            return;
    }
}

static lap_group *group_of(const fusion *f, const lap_node *node) {
    return &f->groups[f->mains[index_of(f, node)]];
}

// Puts all the nodes of the writer's group before those of `group`.
static bool prepend_writer(const fusion *f, lap_group *group, const lap_node *writer) {
    const lap_group *own = group_of(f, writer);
    if (!own->main || own->prologue || backend_of(f, writer) != backend_of(f, group->main)) return false;
    bool is_cheap = lap_node_operations(own->main, -1) <=
                    CHEAP_OPERATIONS * (double)lap_shape_elements(&own->main->output.shape);
    if (!is_cheap && !consumer_of(f, writer)) return false;
    for (size_t slot = LAP_MAX_GROUP_NODES; slot-- > 0;)
        if (own->slots[slot] && !lap_group_prepend(group, own->slots[slot])) return false;
    return true;
}

// The groups that write an input become prologues. A temporary is computed again, and so several groups may
// each take it. A cache has to reach memory, so its write can only move into the group of its one reader.
static bool try_prologue(fusion *f, lap_group *group, const lap_value *input) {
    const lap_usage *use = &f->usages[input->storage->id];
    if (!use->writes || use->writes > LAP_KNOWN_WRITERS || use->writer >= group->main ||
        lap_group_producer(group, input))
        return false;
    lap_group larger = *group;
    for (size_t i = use->writes; i-- > 0;)
        if (!prepend_writer(f, &larger, use->first_writers[i])) return false;
    if (input->storage->kind != LAP_TEMPORARY || !is_accepted(f, &larger)) {
        larger.stored = use->writer;
        bool is_sole = use->writes == 1 && use->reads == 1 && use->reader == group->main;
        if (group->stored || !is_sole || !is_accepted(f, &larger)) return false;
        *group_of(f, use->writer) = (lap_group){0};
    }
    *group = larger;
    return true;
}

static void add_prologues(fusion *f, lap_group *group) {
    const lap_value *inputs[LAP_MAX_GROUP_INPUTS];
    for (size_t i = 0, count = lap_group_inputs(group, inputs); i < count;)
        if (try_prologue(f, group, inputs[i++])) i = 0, count = lap_group_inputs(group, inputs);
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
        f->mains[n] = first;
    }
}

// Whether the group that first repeats this result can also store it, in time for those that read it.
static bool try_storing(const fusion *f, demand wanted, const lap_value *result) {
    if (wanted.reader && wanted.reader <= wanted.repeater) return false;
    lap_group storing = *wanted.repeater;
    storing.stored = lap_group_producer(&storing, result);
    if (wanted.repeater->stored) return wanted.repeater->stored == storing.stored;
    if (!is_accepted(f, &storing)) return false;
    *wanted.repeater = storing;
    return true;
}

// Drops the groups that prologues have made needless. `groups` are in running order, with empty ones between.
static void drop_repeated(const fusion *f, lap_group *groups, demand *demands) {
    for (size_t n = f->graph->nodes.count; n-- > 0;) {
        lap_group *group = &groups[n];
        if (!group->main) continue;
        const lap_value *result = lap_group_output(group);
        demand wanted = demands[result->storage->id];
        bool is_unread = !wanted.reader && !result->storage->is_output;
        if (wanted.repeater && (is_unread || try_storing(f, wanted, result))) {
            *group = (lap_group){0};
            continue;
        }
        lap_operands operands = lap_group_operands(group);
        for (size_t i = 0; i < operands.input_count; i++)
            demands[operands.values[i]->storage->id].reader = group;
        for (const lap_node *const *node = lap_group_nodes(group); *node != group->main; node++)
            demands[(*node)->output.storage->id].repeater = group;
    }
}

// Notes the group's kernel in the placement of each of its nodes that no earlier group computes.
static void assign_kernel(fusion *f, const lap_group *group) {
    const lap_backend *backend = backend_of(f, group->main);
    lap_kernel_info kernel = backend->methods->kernel(backend, group);
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++) {
        lap_placement *placement = &f->placements[index_of(f, *node)];
        if (placement->kernel) continue;
        placement->kernel = kernel.name;
        placement->precision = kernel.precision;
    }
}

static size_t make_groups(fusion *f, lap_group *groups, demand *demands) {
    size_t count = f->graph->nodes.count, kept = 0;
    start_groups(f);
    grow_groups(f, add_epilogues);
    grow_groups(f, add_prologues);
    for (size_t n = 0; n < count; n++)
        if (f->groups[n].main) groups[index_of(f, place_of(f, &f->groups[n]))] = f->groups[n];
    drop_repeated(f, groups, demands);
    for (size_t n = 0; n < count; n++) {
        if (!groups[n].main) continue;
        assign_kernel(f, &groups[n]);
        groups[kept++] = groups[n];
    }
    return kept;
}

lap_status lap_fuse(lap_graph *graph, lap_placement *placements, lap_group *groups, size_t *group_count,
                    lap_error *error) {
    lap_arena arena = {0};
    size_t count = graph->nodes.count;
    fusion f = {graph, placements, lap_find_usages(graph), LAP_NEW(&arena, lap_group, count),
                LAP_NEW(&arena, size_t, count)};
    demand *demands = LAP_NEW(&arena, demand, graph->storages.count);
    bool has_memory = f.usages && f.groups && f.mains && demands;
    if (has_memory) *group_count = make_groups(&f, groups, demands);
    free(f.usages);
    lap_arena_free(&arena);
    return has_memory ? LAP_OK : LAP_NO_MEMORY(error);
}
