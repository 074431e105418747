#include "import/onnx/interpreter.h"

#include <stdlib.h>

#include "import/onnx/operators.h"
#include "import/onnx/quantization.h"

// What a value costs of the import's work budget, which thereby bounds the memory of unrolled loops.
enum { VALUE_WORK = 32 };

typedef struct binding {
    lap_onnx_id id;
    lap_onnx_value value;
} binding;

// A call of one of the model's functions.
typedef struct invocation {
    const lap_onnx_node *node;
    const lap_onnx_function *function;
} invocation;

typedef struct lap_onnx_frame {
    lap_call call; // for what happens between nodes
    const lap_onnx_program *program;
    lap_onnx_value *values;   // by id
    LAP_LIST(binding) hidden; // what inner graphs have replaced, to be put back when they end
    int depth;                // of inner graphs and functions
    invocation caller;
    bool has_blamed; // the failure names its node
} lap_onnx_frame;

static void define(lap_onnx_frame *f, lap_onnx_id id, lap_onnx_value value) {
    if (!id || !lap_spend(f->call.importer, 1)) return;
    if (f->depth && !LAP_PUSH(&f->hidden, (binding){id, f->values[id]}))
        lap_import_fail(f->call.importer, LAP_ERROR_MEMORY, "out of memory");
    f->values[id] = value;
}

static lap_onnx_value *new_values(lap_onnx_frame *f, size_t count) {
    lap_importer *importer = f->call.importer;
    return lap_spend(importer, VALUE_WORK * (uint64_t)count) ? LAP_SCRATCH(importer, lap_onnx_value, count)
                                                             : NULL;
}

// A function's parameter is no value if the call leaves it out.
static lap_onnx_value look_up(lap_onnx_frame *f, lap_onnx_id id) {
    if (id && !f->values[id].type && !f->caller.function)
        lap_import_fail(f->call.importer, LAP_ERROR_FORMAT,
                        "the file is damaged: nothing makes '%.200s' before it is read",
                        f->program->model.names[id]);
    return f->values[id];
}

// The node, with the attributes that refer to those of its function's call filled in or left out.
static lap_onnx_node resolved(lap_onnx_frame *f, lap_onnx_node node, const lap_onnx_operator *op) {
    lap_importer *importer = f->call.importer;
    const lap_onnx_attribute *own = node.attributes, *end = own + node.attribute_count;
    lap_spend(importer, VALUE_WORK * (uint64_t)node.attribute_count);
    node.attributes = LAP_SCRATCH(importer, lap_onnx_attribute, node.attribute_count);
    for (node.attribute_count = 0; node.attributes && own < end; own++) {
        const lap_onnx_attribute *found = own->reference ? NULL : own;
        if (!found && f->caller.function) found = lap_onnx_find_attribute(f->caller.node, own->reference);
        if (!found && f->caller.function)
            found = lap_onnx_find_attribute(&f->caller.function->signature, own->reference);
        if (!found || found->reference) continue;
        lap_onnx_attribute *attribute = &node.attributes[node.attribute_count++];
        *attribute = *found;
        attribute->name = own->name;
        char name[LAP_MISSING_NAME_BYTES];
        if (op && found != own && !lap_onnx_accepts(op, attribute, name, sizeof name))
            lap_import_fail(importer, LAP_ERROR_UNSUPPORTED, "the operator %s is not supported", name);
    }
    return node;
}

static void call_function(lap_call *call) {
    lap_onnx_call *onnx = lap_onnx_call_of(call);
    lap_onnx_frame *f = onnx->frame;
    invocation outer = f->caller;
    f->caller = (invocation){onnx->node, lap_onnx_find_function(&f->program->model, onnx->node->op)};
    const lap_onnx_graph *body = &f->caller.function->body;
    const lap_onnx_value *outputs = lap_onnx_run_graph(call, body, onnx->inputs, call->count);
    for (size_t i = 0; outputs && i < body->output_count; i++) lap_onnx_give_value(call, outputs[i]);
    f->caller = outer;
}

static void run_node(lap_onnx_frame *f, const lap_onnx_node *written) {
    static const lap_onnx_operator function = {"a function", call_function, .attributes = NULL};
    const lap_onnx_operator *op = lap_onnx_find_operator(written->op);
    lap_onnx_node node = resolved(f, *written, op);
    lap_onnx_value *inputs = new_values(f, node.input_count), *outputs = new_values(f, node.output_count + 1);
    if (!inputs || !outputs) return;
    for (size_t i = 0; i < node.input_count; i++) inputs[i] = look_up(f, node.inputs[i]);
    lap_onnx_call call = {f->call,
                          f,
                          f->program,
                          &node,
                          op ? op : &function,
                          inputs,
                          outputs,
                          .output_count = node.output_count};
    call.call.count = node.input_count;
    call.is_inner = f->depth > 0;

    // Between two quantized layers, such an operator works on the numbers that the codes stand for, so that
    // no codes need exist.
    if (call.op->moves_codes && node.input_count && inputs->scale) {
        call.codes = *inputs;
        *inputs = lap_onnx_dequantize_value(&f->call, &call.codes);
    }
    lap_onnx_run(&call);
    for (size_t i = 0; i < node.output_count; i++) {
        if (call.codes.scale && outputs[i].type == LAP_ONNX_FLOAT)
            outputs[i] = lap_onnx_quantize_like(&f->call, outputs[i].arg, &call.codes);
        define(f, node.outputs[i], outputs[i]);
    }
}

static const lap_onnx_value *run_nodes(lap_onnx_frame *f, const lap_onnx_graph *graph) {
    lap_importer *importer = f->call.importer;
    for (size_t n = 0; n < graph->node_count && lap_import_is_sound(importer); n++) {
        const lap_onnx_node *node = &graph->nodes[n];
        if (*node->name)
            lap_scope(importer->graph, "%s", node->name);
        else
            lap_scope(importer->graph, "%s#%zu", node->op, n);
        run_node(f, node);
        if (lap_import_is_sound(importer) || f->has_blamed) continue;
        lap_error_prefix(&importer->graph->error, "node %zu (%.60s%s%.200s)", n, node->op,
                         *node->name ? " " : "", node->name);
        f->has_blamed = true;
    }
    lap_onnx_value *outputs = new_values(f, graph->output_count);
    for (size_t i = 0; outputs && i < graph->output_count; i++) outputs[i] = look_up(f, graph->outputs[i].id);
    return lap_import_is_sound(importer) ? outputs : NULL;
}

static void define_initializers(lap_onnx_frame *f, const lap_onnx_graph *graph) {
    for (size_t i = 0; i < graph->initializer_count && lap_spend(f->call.importer, VALUE_WORK); i++) {
        const lap_onnx_tensor *tensor = &graph->initializers[i];
        define(f, tensor->id, (lap_onnx_value){lap_onnx_constant(&f->call, tensor), .type = tensor->type});
    }
}

const lap_onnx_value *lap_onnx_run_graph(lap_call *call, const lap_onnx_graph *graph,
                                         const lap_onnx_value *inputs, size_t count) {
    lap_onnx_frame *f = lap_onnx_call_of(call)->frame;
    if (!lap_expect(call, graph && count <= graph->input_count, "a graph that takes its inputs") || !graph ||
        !lap_expect(call, f->depth < LAP_ONNX_MAX_DEPTH, "graphs and functions that nest at most 16 deep"))
        return NULL;
    size_t hidden = f->hidden.count;
    f->depth++;
    for (size_t i = 0; i < graph->input_count; i++)
        define(f, graph->inputs[i].id, i < count ? inputs[i] : (lap_onnx_value){0});
    define_initializers(f, graph);
    const lap_onnx_value *outputs = run_nodes(f, graph);
    while (f->hidden.count > hidden) {
        const binding *outer = &f->hidden.items[--f->hidden.count];
        f->values[outer->id] = outer->value;
    }
    f->depth--;
    return outputs;
}

lap_arg lap_onnx_import(lap_importer *importer, const lap_method *method, const lap_arg *inputs) {
    const lap_onnx_program *program = method->body;
    const lap_onnx_graph *graph = &program->model.graph;
    lap_onnx_frame f = {lap_empty_call(importer), program,
                        .values = LAP_SCRATCH(importer, lap_onnx_value, program->model.name_count)};
    lap_arg *results = LAP_SCRATCH(importer, lap_arg, graph->output_count);
    if (!f.values || !results) return (lap_arg){0};
    define_initializers(&f, graph);
    for (size_t i = 0; i < method->input_count; i++) {
        const lap_onnx_port *port = program->inputs[i];
        define(&f, port->id,
               (lap_onnx_value){lap_onnx_admit(&f.call, &inputs[i], port->type), .type = port->type});
    }
    const lap_onnx_value *outputs = run_nodes(&f, graph);
    free(f.hidden.items);
    for (size_t i = 0; outputs && i < graph->output_count; i++) {
        results[i] = outputs[i].arg;
        if (outputs[i].type != graph->outputs[i].type)
            lap_import_fail(importer, LAP_ERROR_FORMAT, "the output '%.200s' is declared as %s, but is %s",
                            program->model.names[graph->outputs[i].id],
                            lap_onnx_type_name(graph->outputs[i].type), lap_onnx_type_name(outputs[i].type));
    }
    return (lap_arg){.kind = LAP_ARG_LIST, .items = results, .count = graph->output_count};
}
