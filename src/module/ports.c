#include "module/ports.h"

#include <string.h>

#include "format/checks.h"
#include "import/core/dtype.h"

static lap_shape shape_of(const lap_array *array) {
    lap_shape shape = {.rank = array->rank};
    for (int axis = 0; axis < array->rank; axis++) shape.size[axis] = array->shape[axis];
    return shape;
}

lap_status lap_check_arrays(const lap_method_info *method, const lap_array *inputs, size_t count,
                            lap_error *error) {
    if (count != method->input_count || (count && !inputs))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "method '%.100s' takes %zu input%s, not %zu", method->name,
                        method->input_count, method->input_count == 1 ? "" : "s", inputs ? count : 0);
    for (size_t i = 0; i < count; i++) {
        const lap_array *x = &inputs[i];
        if (!lap_dtype_name(x->dtype) || x->rank < 0 || x->rank > LAP_MAX_RANK || (x->rank && !x->shape))
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                            "input %zu needs a dtype and a shape of at most %d axes", i, LAP_MAX_RANK);
        lap_shape shape = shape_of(x);
        if (lap_check_shape(&(lap_tensor){.name = "", .shape = shape}, NULL) != LAP_OK)
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "input %zu has the impossible shape %s", i,
                            lap_shape_print(&shape).text);
        if (!x->data && lap_shape_elements(&shape))
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "input %zu has no data", i);
    }
    return LAP_OK;
}

bool lap_arrays_are_narrow(const lap_array *arrays, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const lap_array *x = &arrays[i];
        if (!lap_dtype_fits_i32(x->dtype, x->data, lap_array_bytes(x) / sizeof(int64_t))) return false;
    }
    return true;
}

// None unless the array is one number that can be of this kind.
static lap_arg number_of(const lap_array *array, lap_arg_kind kind) {
    lap_shape shape = shape_of(array);
    bool is_float = lap_dtype_is_float(array->dtype);
    if (!array->data || lap_shape_elements(&shape) != 1 || (is_float && kind != LAP_ARG_REAL))
        return (lap_arg){0};
    lap_scalar x = lap_dtype_element(array->dtype, array->data);
    if (is_float) return lap_arg_real(x.f);
    int64_t integer = x.i;
    if (kind == LAP_ARG_REAL) return lap_arg_real((double)integer);
    return (lap_arg){.kind = kind, .integer = kind == LAP_ARG_BOOL ? integer != 0 : integer};
}

static lap_arg traced_number(const lap_declaration *declared) {
    if (declared->kind == LAP_ARG_REAL) return lap_arg_real(declared->number.f);
    return (lap_arg){.kind = declared->kind, .integer = declared->number.i};
}

static lap_status add_inputs(lap_ports *ports, const lap_array *arrays, lap_graph *graph, lap_error *error) {
    for (size_t i = 0; i < ports->method->input_count; i++) {
        const lap_declaration *declared = &ports->method->inputs[i];
        const lap_array *array = &arrays[i];
        lap_arg *input = &ports->inputs[i];
        if (declared->kind == LAP_ARG_TYPED) {
            bool is_i64 = ports->wide && array->dtype == LAP_DTYPE_I64;
            lap_value x = lap_input(graph, is_i64 ? LAP_I64 : lap_dtype_type(array->dtype), shape_of(array));
            *input = lap_arg_of((lap_typed_value){array->dtype, x});
            continue;
        }
        *input = traced_number(declared);
        if (array->data || array->rank) *input = number_of(array, input->kind);
        if (input->kind == LAP_ARG_NONE)
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "input %zu must be one %s", i,
                            declared->kind == LAP_ARG_REAL ? "number" : "integer or bool");
    }
    return graph->error.status == LAP_OK ? LAP_OK : LAP_FAIL_AS(error, graph->error);
}

static void load(const lap_array *array, const lap_value *input, void *memory) {
    lap_dtype_load(array->dtype, array->data, input->type, memory, lap_shape_elements(&input->shape));
}

static lap_status make_feeds(const lap_ports *ports, const lap_array *inputs, lap_arena *arena,
                             lap_import_request *request, lap_error *error) {
    lap_feed *feeds = LAP_NEW(arena, lap_feed, ports->input_count);
    if (!feeds) return LAP_NO_MEMORY(error);
    request->feeds = feeds;
    request->kv_length = LAP_KV_LENGTH_AS_FED;
    for (size_t i = 0; i < ports->input_count; i++) {
        if (ports->inputs[i].kind != LAP_ARG_TYPED) continue;
        lap_value input = ports->inputs[i].typed.value;
        void *memory = lap_arena_alloc(arena, input.storage->bytes, 1);
        if (!memory) return LAP_NO_MEMORY(error);
        load(&inputs[i], &input, memory);
        feeds[request->feed_count++] = (lap_feed){input, memory};
    }
    return LAP_OK;
}

static bool needs_conversion(lap_dtype dtype) {
    return dtype != LAP_DTYPE_F32 && dtype != LAP_DTYPE_I32;
}

// Gives the array no data if it will point into the program, or memory runs out.
static lap_array add_tensor(lap_graph *graph, lap_typed_value *typed) {
    lap_value *x = &typed->value;
    size_t count = lap_shape_elements(&x->shape);
    bool whole = x->storage->kind == LAP_TEMPORARY && !x->storage->is_input && lap_value_is_contiguous(x) &&
                 x->storage->bytes == lap_type_bytes(x->type, count);
    if (!whole) *x = lap_copy(graph, *x);
    lap_output(graph, *x);
    size_t width = lap_dtype_bytes(typed->dtype);
    return (lap_array){typed->dtype, x->shape.rank, x->shape.size,
                       needs_conversion(typed->dtype) ? lap_arena_alloc(&graph->arena, count, width) : NULL};
}

// Text is an array of its bytes, and None an empty one.
static lap_array add_output(lap_graph *graph, lap_arg *output) {
    static const uint8_t bools[] = {0, 1};
    switch (output->kind) {
    case LAP_ARG_TYPED: return add_tensor(graph, &output->typed);
    case LAP_ARG_BOOL: return (lap_array){LAP_DTYPE_BOOL, 0, NULL, &bools[output->integer != 0]};
    case LAP_ARG_INTEGER: return (lap_array){LAP_DTYPE_I64, 0, NULL, &output->integer};
    case LAP_ARG_REAL: return (lap_array){LAP_DTYPE_F64, 0, NULL, &output->real};
    default: {
        const char *text = output->kind == LAP_ARG_TEXT ? output->text : "";
        output->integer = (int64_t)strlen(text);
        return (lap_array){LAP_DTYPE_U8, 1, &output->integer, text};
    }
    }
}

static lap_status add_outputs(lap_ports *ports, lap_graph *graph, lap_error *error) {
    ports->outputs = LAP_NEW(&graph->arena, lap_array, ports->imported.output_count);
    if (!ports->outputs) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < ports->imported.output_count; i++) {
        lap_array *output = &ports->outputs[i];
        *output = add_output(graph, (lap_arg *)&ports->imported.outputs[i]);
        if (!output->data && needs_conversion(output->dtype)) return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

lap_status lap_ports_import(lap_import_scope *scope, const lap_method_call *call, lap_type cache_type,
                            lap_graph *graph, lap_ports *ports, lap_error *error) {
    *ports = (lap_ports){.method = call->method,
                         .inputs = LAP_NEW(&graph->arena, lap_arg, call->input_count),
                         .input_count = call->input_count,
                         .wide = call->wide};
    if (!ports->inputs) return LAP_NO_MEMORY(error);
    LAP_TRY(add_inputs(ports, call->inputs, graph, error));
    lap_import_request request = {.method = call->method,
                                  .inputs = ports->inputs,
                                  .input_count = call->input_count,
                                  .wide = call->wide,
                                  .cache_type = cache_type};
    lap_arena feeds = {0};
    lap_status status = call->shapes_only ? LAP_OK : make_feeds(ports, call->inputs, &feeds, &request, error);
    if (status == LAP_OK) status = lap_module_import(scope, &request, graph, &ports->imported, error);
    lap_arena_free(&feeds);
    return status == LAP_OK ? add_outputs(ports, graph, error) : status;
}

static bool fits(const lap_arg *input, const lap_array *array) {
    lap_shape shape = shape_of(array);
    if (input->kind == LAP_ARG_TYPED)
        return array->dtype == input->typed.dtype && lap_shape_equal(&shape, &input->typed.value.shape);
    lap_arg number = number_of(array, input->kind);
    return number.kind == input->kind &&
           (number.kind == LAP_ARG_REAL ? number.real == input->real : number.integer == input->integer);
}

static bool meets(const lap_ports *ports, const lap_range_check *condition, const lap_array *inputs) {
    size_t i = 0;
    while (ports->inputs[i].kind != LAP_ARG_TYPED ||
           ports->inputs[i].typed.value.storage != condition->index.storage)
        i++;
    const char *data =
        (const char *)inputs[i].data + condition->index.offset * lap_dtype_bytes(inputs[i].dtype);
    int64_t element = number_of(&(lap_array){inputs[i].dtype, 0, NULL, data}, LAP_ARG_INTEGER).integer;
    return element >= condition->low && element < condition->end;
}

bool lap_ports_serve(const lap_ports *ports, const lap_method_call *call) {
    const lap_array *inputs = call->inputs;
    bool same = ports->wide == call->wide;
    for (size_t i = 0; same && i < ports->input_count; i++) same = fits(&ports->inputs[i], &inputs[i]);
    for (const lap_range_check *each = ports->imported.conditions; same && each; each = each->next)
        same = meets(ports, each, inputs);
    return same;
}

void lap_ports_fill(const lap_ports *ports, const lap_program *program, const lap_array *inputs) {
    for (size_t i = 0; i < ports->input_count; i++) {
        const lap_value *input = &ports->inputs[i].typed.value;
        if (ports->inputs[i].kind == LAP_ARG_TYPED)
            load(&inputs[i], input, lap_program_memory(program, input));
    }
}

void lap_ports_collect(const lap_ports *ports, const lap_program *program) {
    for (size_t i = 0; i < ports->imported.output_count; i++) {
        const lap_arg *output = &ports->imported.outputs[i];
        if (output->kind != LAP_ARG_TYPED) continue;
        const void *memory = lap_program_memory(program, &output->typed.value);
        if (needs_conversion(output->typed.dtype))
            lap_dtype_store(output->typed.value.type, memory, output->typed.dtype,
                            (void *)ports->outputs[i].data, lap_shape_elements(&output->typed.value.shape));
        else
            ports->outputs[i].data = memory;
    }
}
