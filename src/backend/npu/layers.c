#include "backend/npu/layers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/npu/translate.h"
#include "base/arith.h"
#include "graph/usage.h"

enum { LONGEST = 1 + LAP_MAX_EPILOGUES }; // a chain is a main node and its epilogues

static const lap_npu_layer_kind kinds[] = {
    {"npu_convolution", "C", true, lap_translate_convolution},
    {"npu_fully_connected", "L+", true, lap_translate_linear},
    {"npu_fully_connected", "L", true, lap_translate_linear},
    {"npu_add", "+", true, lap_translate_map},
    {"npu_map", "e", true, lap_translate_map},
    {"npu_average_pool", "A/", true, lap_translate_average_pool},
    {"npu_mean", "Ra", true, lap_translate_mean},
    {"npu_resize_bilinear", "GeRGeR", true, lap_translate_bilinear},
    {"npu_round", "", true, lap_translate_rounding},
    {"npu_max_pool", "M", false, lap_translate_max_pool},
    {"npu_resize_nearest", "GG", false, lap_translate_nearest},
    {"npu_reorder", "y", false, lap_translate_copy},
    {"npu_pad", "0p", false, lap_translate_pad},
};
static const lap_npu_layer_kind concatenation = {"npu_concatenation", "p", false,
                                                 lap_translate_concatenation};

static bool is_zero(const lap_value *x) {
    const float *number = lap_constant_floats(x);
    return number && x->storage->bytes == sizeof *number && *number == 0;
}

static char letter_of_map(const lap_node *node) {
    switch (node->function) {
    case LAP_FN_COPY: return !lap_fills_storage(node) ? 'p' : is_zero(&node->inputs[0]) ? '0' : 'y';
    case LAP_FN_ADD: return '+';
    case LAP_FN_DIV: return '/';
    case LAP_FN_AFFINE: return 'a';
    case LAP_FN_CLAMP: return 'c';
    case LAP_FN_SNAP: return 's';
    case LAP_FN_SUB:
    case LAP_FN_MUL:
    case LAP_FN_SIGMOID:
    case LAP_FN_TANH:
    case LAP_FN_HARDSWISH: return 'e';
    default: return '?';
    }
}

static char letter_of(const lap_node *node) {
    if (node->output.type != LAP_F32) return '?';
    switch (node->op) {
    case LAP_OP_MAP: return letter_of_map(node);
    case LAP_OP_CONVOLUTION: return 'C';
    case LAP_OP_LINEAR: return 'L';
    case LAP_OP_GATHER: return 'G';
    case LAP_OP_POOL: return node->reduction == LAP_REDUCE_SUM ? 'A' : 'M';
    case LAP_OP_REDUCE: return node->reduction == LAP_REDUCE_SUM ? 'R' : '?';
    default: return '?';
    }
}

// Those that the clamps among the first nodes leave, of which the last is a snap.
static lap_levels rounded_levels(const lap_node *const *chain, size_t length) {
    const lap_node *snap = chain[length - 1];
    float low = -INFINITY, high = INFINITY;
    if (chain[0]->op == LAP_OP_CONVOLUTION)
        low = chain[0]->convolution.low, high = chain[0]->convolution.high;
    for (size_t i = 0; i < length && chain[i]; i++) {
        if (letter_of(chain[i]) != 'c') continue;
        low = fminf(fmaxf(low, chain[i]->alpha), chain[i]->beta);
        high = fminf(fmaxf(high, chain[i]->alpha), chain[i]->beta);
    }
    low = rintf(low * snap->alpha), high = rintf(high * snap->alpha);
    bool fits = isnormal(snap->beta) && snap->beta > 0 && snap->alpha == 1 / snap->beta && low <= 0 &&
                high >= 0 && high - low <= UINT8_MAX;
    return fits ? (lap_levels){snap->beta, (int16_t)low, (int16_t)high} : (lap_levels){0};
}

// Where the clamps and snaps from `first` on end, or 0 if there is no snap. Snaps to one step act as the last
// alone, which is how a ReLU that its exporter has not fused joins its layer.
static size_t end_of_rounding(const lap_node *const *chain, const char *letters, size_t first) {
    size_t end = 0;
    for (size_t i = first; letters[i] == 'c' || letters[i] == 's'; i++) {
        if (letters[i] == 'c') continue;
        lap_levels y = rounded_levels(chain, i + 1);
        if (end && (y.step != chain[end - 1]->beta || (y.low && y.high - y.low < UINT8_MAX))) break;
        end = i + 1;
    }
    return end;
}

// The kind of layer that the chain starts with, and how many nodes that has.
static const lap_npu_layer_kind *match(const lap_node *const *chain, size_t *length) {
    char letters[LONGEST + 1] = "";
    if (!chain[0]) return NULL;
    for (size_t i = 0; i < LONGEST && chain[i]; i++) letters[i] = letter_of(chain[i]);
    for (const lap_npu_layer_kind *kind = kinds; kind < kinds + LAP_COUNT(kinds); kind++) {
        *length = strlen(kind->pattern);
        if (strncmp(letters, kind->pattern, *length) != 0) continue;
        if (kind->rounds) *length = end_of_rounding(chain, letters, *length);
        if (*length) return kind;
    }
    *length = strspn(letters, concatenation.pattern);
    return *length > 1 ? &concatenation : NULL;
}

const lap_npu_layer_kind *lap_layer_kind_of(const lap_group *group) {
    size_t length;
    return match(lap_group_nodes(group), &length);
}

// Whether the storage holds one value from its last write on, and nothing reads it earlier.
static bool is_settled(const lap_usage *usages, const lap_storage *storage) {
    const lap_usage *use = &usages[storage->id];
    return storage->kind == LAP_TEMPORARY && !storage->is_input &&
           (!use->reads || use->first_reader > use->writer);
}

// The node that alone reads this one's result. A map must keep each element in its place.
static const lap_node *successor(const lap_usage *usages, const lap_node *node) {
    const lap_storage *y = node->output.storage;
    const lap_node *next = usages[y->id].reader;
    if (usages[y->id].reads != 1 || y->is_output || next->inputs[0].storage != y) return NULL;
    if (usages[next->output.storage->id].writes != 1 || !is_settled(usages, next->output.storage))
        return NULL;
    return next->op != LAP_OP_MAP || lap_maps_in_order(next, 0) ? next : NULL;
}

// The nodes that might be a layer with this one: its successors, or all that write its storage if it is the
// last.
static lap_group gather_chain(const lap_usage *usages, const lap_node *node) {
    lap_group group = {0};
    const lap_node **chain = group.slots + 1;
    const lap_usage *use = &usages[node->output.storage->id];
    if (!is_settled(usages, node->output.storage) || use->writes > LONGEST || use->writer != node)
        return group;
    if (use->writes == 1)
        for (size_t i = 0; node && i < LONGEST; node = successor(usages, node)) chain[i++] = node;
    else
        for (size_t i = use->writes; i > 0; node--)
            if (node->output.storage == use->writer->output.storage) chain[--i] = node;
    return group;
}

// Those of all the elements that the nodes move. Only the first of a chain, and pieces, read from outside it.
static lap_levels moved_levels(const lap_node *const *chain) {
    lap_levels all = {0};
    for (const lap_node *const *node = chain; *node; node++) {
        lap_levels own = (*node)->inputs[0].storage->levels;
        if (letter_of(*node) == '0' || (node != chain && letter_of(*node) != 'p')) continue;
        if (!own.step || (all.step && all.step != own.step)) return (lap_levels){0};
        all = (lap_levels){own.step, LAP_MIN(all.low, own.low), LAP_MAX(all.high, own.high)};
    }
    return all.high - all.low <= UINT8_MAX ? all : (lap_levels){0};
}

// A rounding that changes nothing keeps its input's levels, and with them its codes.
static lap_levels levels_of(const lap_npu_layer_kind *kind, const lap_node *const *chain, size_t length) {
    if (!kind->rounds) return moved_levels(chain);
    lap_levels y = rounded_levels(chain, length), x = (*chain)->inputs[0].storage->levels;
    return !*kind->pattern && x.step == y.step && x.low >= y.low && x.high <= y.high ? x : y;
}

static void find_layer(const lap_graph *graph, const lap_usage *usages, const lap_node *node,
                       lap_layers *layers) {
    lap_npu_layer layer = {gather_chain(usages, node), NULL};
    const lap_node **chain = layer.group.slots + 1;
    size_t length;
    const lap_npu_layer_kind *kind = match(chain, &length);
    if (!kind || length < usages[node->output.storage->id].writes) return;
    for (size_t i = length; i < LONGEST; i++) chain[i] = NULL;
    for (size_t i = 0; i < length; i++)
        if (!lap_reads_settled_values(usages, chain[i]) || layers->of_node[chain[i] - graph->nodes.items])
            return;
    lap_storage *y = chain[length - 1]->output.storage;
    y->levels = levels_of(kind, chain, length);
    if (!y->levels.step) return;
    for (size_t i = 0; i < length; i++)
        layers->of_node[chain[i] - graph->nodes.items] = &layers->items[layers->count];
    layers->items[layers->count++] = layer;
}

lap_status lap_find_quantized_layers(lap_graph *graph, lap_arena *arena, lap_layers *layers,
                                     lap_error *error) {
    size_t count = graph->nodes.count;
    *layers = (lap_layers){LAP_NEW(arena, lap_npu_layer, count), 0, LAP_NEW(arena, lap_npu_layer *, count)};
    lap_usage *usages = layers->items && layers->of_node ? lap_find_usages(graph) : NULL;
    if (!usages) return LAP_NO_MEMORY(error);
    for (size_t n = 0; n < count; n++) graph->nodes.items[n].output.storage->levels = (lap_levels){0};
    for (size_t n = 0; n < count; n++)
        if (!layers->of_node[n]) find_layer(graph, usages, &graph->nodes.items[n], layers);
    free(usages);
    return LAP_OK;
}
