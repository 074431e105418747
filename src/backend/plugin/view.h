// Nodes and types as the plug-in ABI has them. Its numbers are fixed, and ours are free to change.
#ifndef LAP_BACKEND_PLUGIN_VIEW_H
#define LAP_BACKEND_PLUGIN_VIEW_H

#include "graph/graph.h"
#include "lapilli/plugin.h"

// It points into itself, so it cannot be moved.
typedef struct lap_node_view {
    lap_plugin_node node;
    lap_plugin_tensor operands[LAP_MAX_INPUTS + 1]; // as in lap_node_operand
    const lap_plugin_tensor *inputs[LAP_MAX_INPUTS];
} lap_node_view;

// Gives the tensors no buffers. False if the ABI has no number for the operator or for a type.
bool lap_view_node(const lap_node *node, lap_node_view *view);

// For lap_plugin_host.
size_t lap_view_type_bytes(uint32_t type, size_t elements);
bool lap_view_decode(uint32_t type, const void *source, float *target, size_t elements);
bool lap_view_encode(uint32_t type, const float *source, void *target, size_t elements);

#endif
