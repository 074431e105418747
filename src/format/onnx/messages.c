// Reads the messages of a model, from the whole down to its attributes.
#include <stdlib.h>
#include <string.h>

#include "format/onnx/reader.h"

// The fields of onnx.proto that bear on what a model computes.
enum { MODEL_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET, MODEL_METADATA = 14, MODEL_FUNCTION = 25 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT, GRAPH_SPARSE = 15 };
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP, NODE_ATTRIBUTE, NODE_DOMAIN = 7, NODE_OVERLOAD };
enum { FUNCTION_NAME = 1, FUNCTION_INPUT = 4, FUNCTION_OUTPUT, FUNCTION_NODE = 7, FUNCTION_DOMAIN = 10 };
enum { FUNCTION_DEFAULT = 11, FUNCTION_OVERLOAD = 13 };
// The value of an attribute of kind k is in field k + 1.
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_KIND = 20, ATTRIBUTE_REFERENCE };
enum { PORT_NAME = 1, PORT_TYPE, TYPE_TENSOR = 1, TENSOR_ELEMENT = 1, TENSOR_SHAPE, SHAPE_AXIS = 1 };
enum { AXIS_SIZE = 1 };

// The last field of this number. If there is none, it has the number 0 and no bytes.
static lap_protobuf_field last_field(lap_onnx_reader *r, lap_region bytes, uint64_t number) {
    lap_protobuf_field found = {.bytes = {bytes.data, 0}};
    lap_cursor message = lap_protobuf_message(bytes);
    for (lap_protobuf_field f; lap_onnx_next(r, &message, &f);)
        if (f.number == number) found = f;
    return found;
}

static const char *text_field(lap_onnx_reader *r, lap_region bytes, uint64_t number) {
    return lap_onnx_read_text(r, last_field(r, bytes, number).bytes);
}

typedef void item_reader(lap_onnx_reader *r, lap_region bytes, void *item);

// Reads a repeated field into a new array.
static void *read_list(lap_onnx_reader *r, lap_region bytes, uint64_t number, item_reader *read, size_t size,
                       size_t *count) {
    char *items = lap_onnx_new_parts(r, lap_protobuf_count(bytes, number), size);
    lap_cursor message = lap_protobuf_message(bytes);
    *count = 0;
    for (lap_protobuf_field f; items && lap_onnx_next(r, &message, &f);)
        if (f.number == number) read(r, f.bytes, items + size * (*count)++);
    return items;
}

#define READ_LIST(r, bytes, number, read, items, count) \
    ((items) = (__typeof__(items))read_list(r, bytes, number, read, sizeof *(items), &(count)))

static void read_id(lap_onnx_reader *r, lap_region bytes, void *item) {
    lap_onnx_mention_name(r, bytes, item);
}

static void read_text(lap_onnx_reader *r, lap_region bytes, void *item) {
    *(const char **)item = lap_onnx_read_text(r, bytes);
}

static void read_property(lap_onnx_reader *r, lap_region bytes, void *item) {
    *(lap_onnx_property *)item = lap_onnx_read_property(r, bytes);
}

static void read_tensor(lap_onnx_reader *r, lap_region bytes, void *item) {
    if (item) lap_onnx_read_tensor(r, bytes, item);
}

static void read_graph(lap_onnx_reader *r, lap_region bytes, lap_onnx_graph *graph);

// The oldest files leave the kind to be told by the field that is there.
static int kind_of(lap_onnx_reader *r, lap_region bytes) {
    uint64_t kind = last_field(r, bytes, ATTRIBUTE_KIND).value;
    for (int each = LAP_ONNX_REAL; !kind && each <= LAP_ONNX_TEXTS; each++)
        if (lap_protobuf_count(bytes, each + 1)) kind = each;
    return kind <= LAP_ONNX_TEXTS ? (int)kind : 0;
}

static const void *read_numbers(lap_onnx_reader *r, lap_region bytes, lap_onnx_attribute *attribute) {
    bool are_reals = attribute->kind == LAP_ONNX_REALS;
    size_t width = are_reals ? sizeof(float) : sizeof(int64_t);
    lap_protobuf_numbers numbers = {lap_protobuf_message(bytes), attribute->kind + 1,
                                    .wire = are_reals ? LAP_WIRE_32_BITS : LAP_WIRE_VARINT};
    lap_region list = lap_onnx_read_numbers(r, numbers, width);
    attribute->count = list.size / width;
    return list.data;
}

static void read_attribute(lap_onnx_reader *r, lap_region bytes, void *item) {
    lap_onnx_attribute *a = item;
    a->name = text_field(r, bytes, ATTRIBUTE_NAME);
    const char *reference = text_field(r, bytes, ATTRIBUTE_REFERENCE);
    a->reference = *reference ? reference : NULL;
    a->kind = kind_of(r, bytes);
    lap_protobuf_field value = last_field(r, bytes, a->kind + 1);
    lap_onnx_tensor *tensor;
    lap_onnx_graph *graph;
    switch (a->reference ? 0 : a->kind) {
    case LAP_ONNX_REAL: memcpy(&a->real, &(uint32_t){(uint32_t)value.value}, sizeof a->real); break;
    case LAP_ONNX_INTEGER: a->integer = (int64_t)value.value; break;
    case LAP_ONNX_TEXT: a->text = lap_onnx_read_text(r, value.bytes); break;
    case LAP_ONNX_TENSOR:
        a->tensor = tensor = LAP_ONNX_NEW(r, lap_onnx_tensor, 1);
        read_tensor(r, value.bytes, tensor);
        break;
    case LAP_ONNX_GRAPH:
        a->graph = graph = LAP_ONNX_NEW(r, lap_onnx_graph, 1);
        if (graph) read_graph(r, value.bytes, graph);
        break;
    case LAP_ONNX_REALS: a->reals = read_numbers(r, bytes, a); break;
    case LAP_ONNX_INTEGERS: a->integers = read_numbers(r, bytes, a); break;
    case LAP_ONNX_TEXTS: READ_LIST(r, bytes, a->kind + 1, read_text, a->texts, a->count); break;
    default: break;
    }
}

static bool is_default(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

// From the fields of these numbers.
static const char *qualified_name(lap_onnx_reader *r, lap_region bytes, int domain, int name, int overload) {
    const char *prefix = text_field(r, bytes, domain), *op = text_field(r, bytes, name);
    const char *suffix = text_field(r, bytes, overload);
    if (is_default(prefix) && !*suffix) return op;
    op = lap_arena_format(r->arena, "%s.%s%s%s", prefix, op, *suffix ? ":" : "", suffix);
    if (!op) LAP_ONNX_FAIL(r, LAP_ERROR_MEMORY, "out of memory");
    return op;
}

static void read_node(lap_onnx_reader *r, lap_region bytes, void *item) {
    lap_onnx_node *node = item;
    node->op = qualified_name(r, bytes, NODE_DOMAIN, NODE_OP, NODE_OVERLOAD);
    node->name = text_field(r, bytes, NODE_NAME);
    READ_LIST(r, bytes, NODE_INPUT, read_id, node->inputs, node->input_count);
    READ_LIST(r, bytes, NODE_OUTPUT, read_id, node->outputs, node->output_count);
    READ_LIST(r, bytes, NODE_ATTRIBUTE, read_attribute, node->attributes, node->attribute_count);
}

static void read_port(lap_onnx_reader *r, lap_region bytes, void *item) {
    lap_onnx_port *port = item;
    lap_onnx_mention_name(r, last_field(r, bytes, PORT_NAME).bytes, &port->id);
    lap_region tensor = last_field(r, last_field(r, bytes, PORT_TYPE).bytes, TYPE_TENSOR).bytes;
    port->type = lap_onnx_type_of((int64_t)last_field(r, tensor, TENSOR_ELEMENT).value);
    lap_protobuf_field shape = last_field(r, tensor, TENSOR_SHAPE);
    port->has_shape = shape.number != 0;
    lap_cursor axes = lap_protobuf_message(shape.bytes);
    for (lap_protobuf_field f; lap_onnx_next(r, &axes, &f);) {
        if (f.number != SHAPE_AXIS) continue;
        lap_protobuf_field size = last_field(r, f.bytes, AXIS_SIZE);
        lap_onnx_add_axis(r, &port->shape, size.number ? (int64_t)size.value : -1);
    }
}

static void read_graph(lap_onnx_reader *r, lap_region bytes, lap_onnx_graph *graph) {
    if (r->depth++ > LAP_ONNX_MAX_DEPTH)
        LAP_ONNX_FAIL(r, LAP_ERROR_UNSUPPORTED, "its graphs nest more than %d deep", LAP_ONNX_MAX_DEPTH);
    if (lap_protobuf_count(bytes, GRAPH_SPARSE))
        LAP_ONNX_FAIL(r, LAP_ERROR_UNSUPPORTED, "it has sparse initializers");
    READ_LIST(r, bytes, GRAPH_NODE, read_node, graph->nodes, graph->node_count);
    READ_LIST(r, bytes, GRAPH_INITIALIZER, read_tensor, graph->initializers, graph->initializer_count);
    READ_LIST(r, bytes, GRAPH_INPUT, read_port, graph->inputs, graph->input_count);
    READ_LIST(r, bytes, GRAPH_OUTPUT, read_port, graph->outputs, graph->output_count);
    r->depth--;
}

static void read_parameter(lap_onnx_reader *r, lap_region bytes, void *item) {
    lap_onnx_mention_name(r, bytes, &((lap_onnx_port *)item)->id);
}

static void read_function(lap_onnx_reader *r, lap_region bytes, void *item) {
    lap_onnx_node *signature = &((lap_onnx_function *)item)->signature;
    lap_onnx_graph *body = &((lap_onnx_function *)item)->body;
    signature->op = qualified_name(r, bytes, FUNCTION_DOMAIN, FUNCTION_NAME, FUNCTION_OVERLOAD);
    READ_LIST(r, bytes, FUNCTION_DEFAULT, read_attribute, signature->attributes, signature->attribute_count);
    READ_LIST(r, bytes, FUNCTION_NODE, read_node, body->nodes, body->node_count);
    READ_LIST(r, bytes, FUNCTION_INPUT, read_parameter, body->inputs, body->input_count);
    READ_LIST(r, bytes, FUNCTION_OUTPUT, read_parameter, body->outputs, body->output_count);
}

static void read_model(lap_onnx_reader *r, lap_region file, lap_onnx_model *model) {
    lap_cursor message = lap_protobuf_message(file);
    for (lap_protobuf_field f; lap_onnx_next(r, &message, &f);)
        if (f.number == MODEL_OPSET && is_default(text_field(r, f.bytes, OPSET_DOMAIN)))
            model->opset = (int64_t)last_field(r, f.bytes, OPSET_VERSION).value;
    // Operator sets follow the graph, so a file that stops between the two has none.
    if (lap_protobuf_count(file, MODEL_GRAPH) != 1 || !lap_protobuf_count(file, MODEL_OPSET))
        LAP_ONNX_DAMAGED(r, "an ONNX model has one graph, and names its operator sets");
    if (lap_protobuf_count(file, MODEL_FUNCTION) > LAP_ONNX_MAX_FUNCTIONS)
        LAP_ONNX_FAIL(r, LAP_ERROR_UNSUPPORTED, "it has more than %d functions", LAP_ONNX_MAX_FUNCTIONS);
    read_graph(r, last_field(r, file, MODEL_GRAPH).bytes, &model->graph);
    READ_LIST(r, file, MODEL_FUNCTION, read_function, model->functions, model->function_count);
    READ_LIST(r, file, MODEL_METADATA, read_property, model->metadata, model->metadata_count);
}

bool lap_onnx_has_magic(lap_region file) {
    enum { MOST_FIELDS = 32 };
    lap_cursor message = lap_protobuf_message(file);
    lap_protobuf_field f = {0};
    if (!lap_protobuf_next(&message, &f) || f.number != MODEL_VERSION || f.wire != LAP_WIRE_VARINT)
        return false;
    for (int i = 0; i < MOST_FIELDS && f.number && f.number <= MODEL_FUNCTION; i++) {
        bool is_whole = lap_protobuf_next(&message, &f);
        if (f.number == MODEL_GRAPH) return f.wire == LAP_WIRE_BYTES;
        if (!is_whole) break;
    }
    return false;
}

lap_status lap_onnx_read(lap_arena *arena, lap_region file, lap_onnx_model *model, lap_error *error) {
    lap_onnx_reader reader = {.arena = arena, .model = model};
    read_model(&reader, file, model);
    lap_onnx_number_names(&reader);
    free(reader.mentions.items);
    return reader.error.status == LAP_OK ? LAP_OK : LAP_FAIL_AS(error, reader.error);
}
