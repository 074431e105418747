#include "import/onnx/operators.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// clang-format off
#define TABLES(X) \
    X(lap_onnx_attention_operators) \
    X(lap_onnx_control_operators) \
    X(lap_onnx_creation_operators) \
    X(lap_onnx_detection_operators) \
    X(lap_onnx_einsum_operators) \
    X(lap_onnx_elementwise_operators) \
    X(lap_onnx_indexing_operators) \
    X(lap_onnx_integer_operators) \
    X(lap_onnx_matmul_operators) \
    X(lap_onnx_norm_operators) \
    X(lap_onnx_quantized_operators) \
    X(lap_onnx_recurrent_operators) \
    X(lap_onnx_reduction_operators) \
    X(lap_onnx_resize_operators) \
    X(lap_onnx_shape_operators) \
    X(lap_onnx_slice_operators) \
    X(lap_onnx_window_operators)
// clang-format on

#define DECLARE(table) extern const lap_onnx_operator table[];
#define LIST(table) table,

TABLES(DECLARE)

const lap_onnx_operator *lap_onnx_find_operator(const char *name) {
    static const lap_onnx_operator *const tables[] = {TABLES(LIST) NULL};
    for (const lap_onnx_operator *const *table = tables; *table; table++)
        for (const lap_onnx_operator *op = *table; op->name; op++)
            if (strcmp(op->name, name) == 0) return op;
    return NULL;
}

bool lap_onnx_accepts(const lap_onnx_operator *op, const lap_onnx_attribute *attribute, char *description,
                      size_t size) {
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, attribute->integer);
    const char *value =
        attribute->kind == LAP_ONNX_INTEGER && !attribute->reference ? number : attribute->text;
    bool accepted = lap_onnx_find_choice(op, attribute->name, value) >= 0;
    for (size_t i = 0; accepted && attribute->texts && i < attribute->count; i++) {
        value = attribute->texts[i];
        accepted = lap_onnx_find_choice(op, attribute->name, value) >= 0;
    }
    if (!accepted)
        snprintf(description, size, "%s (%.30s%s%.20s)", op->name, attribute->name, value ? "=" : "",
                 value ? value : "");
    return accepted;
}

lap_arg lap_onnx_lower(lap_call *call, const char *name, const lap_arg *args, size_t count) {
    lap_onnx_value output = {0}, *inputs = LAP_SCRATCH(call->importer, lap_onnx_value, count);
    if (!inputs) return output.arg;
    for (size_t i = 0; i < count; i++)
        inputs[i] = (lap_onnx_value){args[i], .type = args[i].kind ? LAP_ONNX_FLOAT : LAP_ONNX_UNDEFINED};
    lap_onnx_call inner = *lap_onnx_call_of(call);
    inner.op = lap_onnx_find_operator(name);
    inner.inputs = inputs;
    inner.call.count = count;
    inner.outputs = &output;
    inner.output_count = inner.output_count > 0;
    lap_onnx_run(&inner);
    return output.arg;
}
