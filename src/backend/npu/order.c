#include "backend/npu/order.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

// A node runs in the earliest phase that its operands allow. The odd phases are the NPU's.
typedef struct timing {
    size_t written, read; // the latest phases
} timing;

typedef struct slot {
    size_t phase;
    size_t last; // the last node of its layer, where the whole layer runs
    size_t index;
} slot;

typedef struct ordering {
    lap_graph *graph;
    const lap_layers *layers;
    timing *timings; // by storage id, and one more for all state
    slot *slots;     // by node
    bool *works;     // by phase
} ordering;

static timing *timing_of(const ordering *o, const lap_value *x) {
    return &o->timings[x->storage->kind == LAP_STATE ? o->graph->storages.count : x->storage->id];
}

static const lap_npu_layer *taken_layer(const ordering *o, size_t n) {
    const lap_npu_layer *layer = o->layers->of_node[n];
    return layer && !layer->refusal ? layer : NULL;
}

static size_t find_phase(const ordering *o, const lap_group *group, bool on_npu) {
    lap_operands operands = lap_group_operands(group);
    timing *y = timing_of(o, lap_group_output(group));
    size_t phase = y->read;
    for (size_t i = 0; i < operands.count; i++)
        phase = LAP_MAX(phase, timing_of(o, operands.values[i])->written);
    phase += phase % 2 != on_npu;
    for (size_t i = 0; i < operands.count; i++) {
        timing *x = timing_of(o, operands.values[i]);
        x->read = LAP_MAX(x->read, phase);
    }
    return y->written = phase;
}

static void find_phases(const ordering *o) {
    const lap_node *nodes = o->graph->nodes.items;
    memset(o->timings, 0, (o->graph->storages.count + 1) * sizeof *o->timings);
    memset(o->works, 0, o->graph->nodes.count + 1);
    for (size_t n = 0; n < o->graph->nodes.count; n++) {
        const lap_npu_layer *layer = taken_layer(o, n);
        lap_group group = layer ? layer->group : (lap_group){.main = &nodes[n]};
        if (lap_group_output(&group) != &nodes[n].output) continue;
        size_t phase = find_phase(o, &group, layer != NULL);
        o->works[phase] |= lap_layer_is_heavy(&group);
        for (const lap_node *const *node = lap_group_nodes(&group); *node; node++)
            o->slots[*node - nodes] = (slot){phase, n, (size_t)(*node - nodes)};
    }
}

// Refuses the partitions without a heavy layer, since quantizing their inputs and dequantizing their outputs
// costs more than they save. One that is the whole graph stays.
static bool drop_idle_partitions(const ordering *o) {
    bool alone = true, dropped = false;
    for (size_t n = 0; n < o->graph->nodes.count; n++) alone &= taken_layer(o, n) != NULL;
    for (size_t n = 0; !alone && n < o->graph->nodes.count; n++) {
        if (!taken_layer(o, n) || o->works[o->slots[n].phase]) continue;
        o->layers->of_node[n]->refusal = "its partition would have no convolution or fully connected layer";
        dropped = true;
    }
    return dropped;
}

static int by_time(const void *left, const void *right) {
    const slot *a = left, *b = right;
    if (a->phase != b->phase) return a->phase < b->phase ? -1 : 1;
    if (a->last != b->last) return a->last < b->last ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

lap_status lap_order_layers(lap_graph *graph, const lap_layers *layers, const char **refusals,
                            lap_arena *arena, lap_error *error) {
    size_t count = graph->nodes.count;
    ordering o = {graph, layers, LAP_NEW(arena, timing, graph->storages.count + 1),
                  LAP_NEW(arena, slot, count), LAP_NEW(arena, bool, count + 1)};
    lap_node *nodes = LAP_NEW(arena, lap_node, count);
    const char **reasons = LAP_NEW(arena, const char *, count);
    if (!o.timings || !o.slots || !o.works || !nodes || !reasons) return LAP_NO_MEMORY(error);
    do find_phases(&o);
    while (drop_idle_partitions(&o));
    for (size_t n = 0; n < count; n++) {
        const lap_npu_layer *layer = layers->of_node[n];
        reasons[n] = layer ? layer->refusal : refusals[n];
        nodes[n] = graph->nodes.items[n];
        nodes[n].continues = !reasons[n] && layer && layer->group.main != &graph->nodes.items[n];
    }
    qsort(o.slots, count, sizeof *o.slots, by_time);
    for (size_t n = 0; n < count; n++) {
        graph->nodes.items[n] = nodes[o.slots[n].index];
        refusals[n] = reasons[o.slots[n].index];
    }
    return LAP_OK;
}
