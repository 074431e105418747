#include "import/executorch/executorch.h"

#include <string.h>

#include "import/core/dtype.h"
#include "import/executorch/check.h"
#include "import/executorch/delegate.h"
#include "import/executorch/interpreter.h"
#include "import/executorch/operators.h"

// The exporter has fixed the inputs that are neither tensors nor numbers, such as None or text, so a caller
// does not give them.
static lap_status describe(lap_arena *arena, const lap_pte_method *body, lap_method *method,
                           lap_error *error) {
    lap_declaration *inputs = LAP_NEW(arena, lap_declaration, body->inputs.count);
    lap_declaration *outputs = LAP_NEW(arena, lap_declaration, body->outputs.count);
    if (!inputs || !outputs) return LAP_NO_MEMORY(error);
    size_t count = 0;
    for (size_t i = 0; i < body->inputs.count; i++) {
        inputs[count] = lap_pte_declaration(&body->values[body->inputs.items[i]]);
        count += inputs[count].kind != LAP_ARG_NONE;
    }
    for (size_t i = 0; i < body->outputs.count; i++)
        outputs[i] = lap_pte_declaration(&body->values[body->outputs.items[i]]);
    *method = (lap_method){body->name, inputs, outputs, count, body->outputs.count, body};
    return LAP_OK;
}

static lap_status add_data(lap_program_file *file, lap_region bytes, lap_error *error) {
    lap_pte *pte = file->contents;
    return lap_ptd_parse(bytes, &pte->named, error);
}

static lap_status open_program(lap_program_file *file, lap_region bytes, lap_error *error) {
    lap_pte *pte = file->contents;
    LAP_TRY(lap_pte_parse(bytes, pte, error));
    LAP_TRY(lap_check_methods(pte->methods, pte->method_count, error));
    lap_method *methods = LAP_NEW(&file->arena, lap_method, pte->method_count);
    if (!methods) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < pte->method_count; i++)
        LAP_TRY(describe(&file->arena, &pte->methods[i], &methods[i], error));
    file->methods = methods;
    file->method_count = pte->method_count;
    return LAP_OK;
}

static void close_program(lap_program_file *file) {
    lap_pte_free(file->contents);
}

static int64_t integer_at(const lap_pte_tensor *tensor, size_t index) {
    lap_dtype dtype = (lap_dtype)tensor->dtype;
    const uint8_t *element = tensor->data.data + index * lap_dtype_bytes(dtype);
    return lap_dtype_element(dtype, element).i;
}

// ExecuTorch states metadata as methods without instructions, which return integers or bools, alone or in
// tensors.
static size_t metadata(const lap_program_file *file, const char *name, int64_t *integers, size_t capacity) {
    const lap_pte_method *method = lap_pte_find_method(file->contents, name);
    size_t count = 0;
    for (size_t i = 0; method && method->instruction_count == 0 && i < method->outputs.count; i++) {
        const lap_pte_value *value = &method->values[method->outputs.items[i]];
        if ((value->kind == LAP_PTE_INTEGER || value->kind == LAP_PTE_BOOL) && count < capacity)
            integers[count++] = value->integer;
        const lap_pte_tensor *tensor = value->kind == LAP_PTE_TENSOR ? value->tensor : NULL;
        if (!tensor || !tensor->data.data || lap_dtype_is_float((lap_dtype)tensor->dtype)) continue;
        for (size_t k = 0; k < lap_shape_elements(&tensor->shape) && count < capacity; k++)
            integers[count++] = integer_at(tensor, k);
    }
    return count;
}

const lap_program_format lap_executorch_format = {
    .name = "executorch",
    .advice =
        "export it again with executorch 1.5: to_edge_transform_and_lower(program, partitioner=[...]) with "
        "VulkanPartitioner(), XnnpackPartitioner() or none, or export_llama with --vulkan, -X or neither",
    .contents_size = sizeof(lap_pte),
    .add_data = add_data,
    .open = open_program,
    .close = close_program,
    .find_operator = lap_find_executorch_operator,
    .import = lap_interpret,
    .metadata = metadata,
};

lap_status lap_blob_program_create(lap_data_finder *find_data, void *user, lap_program_file *file,
                                   lap_error *error) {
    LAP_TRY(lap_program_file_create(&lap_executorch_format, file, error));
    *(lap_pte *)file->contents = (lap_pte){.lender = find_data, .lender_user = user};
    return LAP_OK;
}

lap_status lap_blob_method_add(lap_program_file *file, const char *backend, lap_region blob,
                               lap_blob_method *added, lap_error *error) {
    lap_pte_delegate *delegate = LAP_NEW(&file->arena, lap_pte_delegate, 1);
    const char *name = lap_arena_string(&file->arena, backend);
    uint8_t *copy = LAP_NEW(&file->arena, uint8_t, blob.size);
    if (!delegate || !name || !copy) return LAP_NO_MEMORY(error);
    if (blob.size) memcpy(copy, blob.data, blob.size);
    *delegate = (lap_pte_delegate){name, {copy, blob.size}, NULL};
    LAP_TRY(lap_pte_parse_delegate(file->contents, delegate, error));
    const lap_delegate *kind = lap_find_delegate(name);
    if (!kind || !kind->survey)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "a blob of %.100s cannot run outside its program",
                        name);
    lap_status status =
        lap_check_methods(&(lap_pte_method){.delegates = delegate, .delegate_count = 1}, 1, error);
    // The advice names ExecuTorch's partitioners, which do not make Lapilli's own blobs.
    LAP_TRY(delegate->method ? status : lap_advise(file->format, status, error));
    lap_arity arity;
    LAP_TRY(kind->survey(file->contents, delegate, &arity, error));
    *added = (lap_blob_method){
        {name, .input_count = arity.inputs, .output_count = arity.outputs}, delegate->blob, delegate};
    return LAP_OK;
}

// The caller's runtime has the bounds of the shapes, and checks them.
static lap_pte_value value_like(const lap_argument *argument, int rank, lap_pte_tensor *tensor) {
    lap_dtype dtype = argument->array.dtype;
    if (argument->is_number)
        return (lap_pte_value){.kind = dtype == LAP_DTYPE_BOOL     ? LAP_PTE_BOOL
                                       : lap_dtype_is_float(dtype) ? LAP_PTE_REAL
                                                                   : LAP_PTE_INTEGER};
    *tensor =
        (lap_pte_tensor){.dtype = dtype, .shape.rank = rank, .dynamic = true, .unbounded = true, .name = ""};
    return (lap_pte_value){.kind = LAP_PTE_TENSOR, .tensor = tensor};
}

lap_status lap_blob_method_declare(lap_program_file *file, lap_blob_method *blob,
                                   const lap_argument *arguments, lap_error *error) {
    size_t inputs = blob->method.input_count, count = inputs + blob->method.output_count;
    for (size_t i = inputs; i < count; i++)
        if (!lap_dtype_name(arguments[i].array.dtype))
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "output %zu has the unknown dtype %d", i - inputs,
                            (int)arguments[i].array.dtype);
    lap_arena *arena = &file->arena;
    lap_pte_value *values = LAP_NEW(arena, lap_pte_value, count);
    lap_pte_tensor *tensors = LAP_NEW(arena, lap_pte_tensor, count);
    int32_t *indices = LAP_NEW(arena, int32_t, count);
    lap_pte_instruction *call = LAP_NEW(arena, lap_pte_instruction, 1);
    lap_pte_method *body = LAP_NEW(arena, lap_pte_method, 1);
    if (!values || !tensors || !indices || !call || !body) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        indices[i] = (int32_t)i;
        values[i] = value_like(&arguments[i], i < inputs ? arguments[i].array.rank : 0, &tensors[i]);
    }
    *call = (lap_pte_instruction){.action = LAP_PTE_DELEGATE, .args = {indices, count}};
    *body = (lap_pte_method){.name = blob->method.name,
                             .values = values,
                             .instructions = call,
                             .delegates = blob->delegate,
                             .value_count = count,
                             .instruction_count = 1,
                             .delegate_count = 1,
                             .inputs = {indices, inputs},
                             .outputs = {indices + inputs, count - inputs}};
    return describe(arena, body, &blob->method, error);
}
