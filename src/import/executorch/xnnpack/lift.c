// Lifts an XnnpackBackend blob, which is a list of tensors and a list of typed nodes on their ids.
#include <math.h>
#include <stdio.h>

#include "import/executorch/xnnpack/nodes.h"
#include "import/executorch/xnnpack/values.h"

// The fields of the schema.
enum { GRAPH_NODES = 1 };
enum { NODE_KIND, NODE_BODY, NODE_LIMITS = 3 };
enum { LIMIT_LOW, LIMIT_HIGH };

enum { ID_BYTES = 4, NAME_BYTES = 32 };
#define NO_ID UINT32_MAX // of a bias that is left out

static const lap_blob_format format = {"XnnpackBackend", "XH00", {"XN00", "XN01"}};

static size_t kind_number(lap_flat_table node) {
    return (size_t)lap_flat_unsigned(node, NODE_KIND, 1);
}

static lap_status check(lap_region bytes, lap_missing *missing, lap_error *error) {
    lap_blob blob;
    LAP_TRY(lap_blob_open(&format, bytes, &blob, error));
    lap_flat_vector nodes = lap_flat_tables(blob.root, GRAPH_NODES);
    for (size_t i = 0; i < nodes.count; i++) {
        size_t number = kind_number(lap_flat_table_at(nodes, i));
        if (!lap_blob_require(&blob, number > 0)) break;
        if (lap_xnn_find_kind(number)) continue;
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "XNNPACK's node kind %zu", number);
        lap_missing_add(missing, name);
    }
    return lap_blob_status(&blob, error);
}

static float limit(lap_flat_table node, int field, float otherwise) {
    lap_flat_table limits = lap_flat_child(node, NODE_LIMITS);
    return limits.at ? (float)lap_flat_real(limits, field, sizeof(float)) : otherwise;
}

static void lift_node(lap_xnn_values *values, lap_flat_table table) {
    const lap_xnn_kind *kind = lap_xnn_find_kind(kind_number(table));
    if (!lap_blob_require(values->blob, kind != NULL) || !kind) return;
    lap_arg inputs[LAP_XNN_MAX_INPUTS] = {0};
    lap_xnn_node node = {values->outer->call, kind, lap_flat_child(table, NODE_BODY)};
    node.call.op = &(lap_operator){.name = kind->name};
    node.call.args = inputs;
    node.call.count = (size_t)kind->ids.input_count;
    size_t output = (size_t)lap_flat_unsigned(node.fields, kind->ids.output, ID_BYTES);
    lap_scope(node.call.graph, "%s %%%zu", kind->name, output);
    bool quantized = kind->selects;
    for (size_t i = 0; i < node.call.count; i++) {
        size_t id = (size_t)lap_flat_unsigned(node.fields, kind->ids.inputs[i], ID_BYTES);
        if (id == NO_ID) continue;
        inputs[i] = lap_xnn_load(values, id);
        quantized = quantized && lap_xnn_share_quant_params(values, id, output);
    }
    if (!lap_blob_is_sound(values->blob, node.call.graph)) return;
    kind->lower(&node);
    for (int i = 0; i < LAP_MAX_RESULTS && node.call.results[i].kind == LAP_ARG_TYPED; i++)
        lap_xnn_store(values, (size_t)lap_flat_unsigned(node.fields, kind->ids.output + i, ID_BYTES),
                      node.call.results[i].typed, limit(table, LIMIT_LOW, -INFINITY),
                      limit(table, LIMIT_HIGH, INFINITY), quantized);
}

static void lift(lap_delegate_call *outer) {
    lap_graph *graph = outer->call.graph;
    lap_blob blob;
    lap_xnn_values values;
    if (lap_blob_open(&format, outer->delegate->blob, &blob, &graph->error) != LAP_OK) return;
    if (!lap_xnn_values_open(outer, &blob, &values)) return;
    lap_flat_vector nodes = lap_flat_tables(blob.root, GRAPH_NODES);
    for (size_t i = 0;
         i < nodes.count && lap_blob_is_sound(&blob, graph) && lap_spend(outer->call.importer, 1); i++)
        lift_node(&values, lap_flat_table_at(nodes, i));
    lap_xnn_give_outputs(&values);
    lap_blob_is_sound(&blob, graph);
}

const lap_delegate lap_xnnpack_delegate = {"XnnpackBackend", check, lift, NULL};
