#include "format/tflite/model.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "format/checks.h"
#include "format/tflite/names.h"

// The fields and unions of the schema.
enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS = 4, MODEL_METADATA = 6, MODEL_SIGNATURES };
enum { CODE_OLD_NUMBER, CODE_CUSTOM_NAME, CODE_NUMBER = 3 };
enum { GRAPH_TENSORS, GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_OPERATORS, GRAPH_NAME };
enum { TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_QUANT, TENSOR_IS_VARIABLE };
enum { TENSOR_SPARSITY = 6, TENSOR_SIGNATURE, TENSOR_EXTERNAL = 10 };
enum { QUANT_SCALES = 2, QUANT_ZERO_POINTS, QUANT_SCHEME, QUANT_DETAILS, QUANT_AXIS };
enum { AFFINE, BLOCKWISE = 2 };
enum { BLOCK_SCALES, BLOCK_ZERO_POINTS, BLOCK_SIZE, BLOCK_SHAPE };
enum { OP_CODE, OP_INPUTS, OP_OUTPUTS, OP_OPTIONS_TYPE, OP_OPTIONS, OP_CUSTOM };
enum { OP_CUSTOM_OFFSET = 9, OP_SECOND_OPTIONS_TYPE = 11, OP_SECOND_OPTIONS };
enum { BUFFER_DATA, BUFFER_OFFSET };
enum { ENTRY_NAME, ENTRY_INDEX }; // of metadata, and of a signature's tensors
enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_NAME, SIGNATURE_SUBGRAPH = 4 };

enum { SCHEMA_VERSION = 3, CUSTOM_OPERATOR = 32, WORD = 4, LONG = 8 };

typedef struct parser {
    lap_arena *arena;
    lap_error *error;
    lap_tflite *model;
    lap_flat_vector buffers;
    size_t tensors, operators; // so far
} parser;

bool lap_tflite_has_magic(lap_region file) {
    return file.size >= LONG && memcmp(file.data + WORD, "TFL3", WORD) == 0;
}

lap_flat_table lap_tflite_table(const lap_tflite *model, lap_flat *flat, size_t at) {
    lap_flat_root(flat, model->file.data, model->file.size);
    return (lap_flat_table){flat, at};
}

static size_t word(lap_flat_table table, int field) {
    return (size_t)lap_flat_unsigned(table, field, WORD);
}

static lap_status check_count(parser *p, size_t count, size_t most, const char *things) {
    return count <= most ? LAP_OK
                         : LAP_FAIL(p->error, LAP_ERROR_FORMAT, "it has more than %zu %s", most, things);
}

// A FlatBuffer ends at 2 GB, so a large model has its bytes behind that, at an offset and with a size. An
// offset of 1 is a converter's placeholder.
static lap_status read_bytes(parser *p, lap_flat_table table, int field, int offset_field,
                             lap_region *bytes) {
    uint64_t offset = lap_flat_unsigned(table, offset_field, LONG);
    uint64_t size = lap_flat_unsigned(table, offset_field + 1, LONG);
    *bytes = lap_flat_bytes(table, field);
    if (offset <= 1) return LAP_OK;
    LAP_TRY(lap_check_range(offset, size, p->model->file.size, p->error));
    *bytes = (lap_region){p->model->file.data + offset, (size_t)size};
    return LAP_OK;
}

static lap_status read_buffer(parser *p, size_t index, lap_region *bytes) {
    if (index == 0 && p->buffers.count == 0) return LAP_OK;
    if (index >= p->buffers.count) return LAP_DAMAGED(p->error, "it has no buffer %zu", index);
    return read_bytes(p, lap_flat_table_at(p->buffers, index), BUFFER_DATA, BUFFER_OFFSET, bytes);
}

static lap_status read_indices(parser *p, lap_flat_table table, int field, int64_t least, size_t end,
                               lap_tflite_indices *indices) {
    lap_flat_vector list = lap_flat_numbers(table, field, WORD);
    LAP_TRY(check_count(p, list.count, LAP_TFLITE_MAX_OPERANDS, "inputs or outputs in one list"));
    int32_t *items = LAP_NEW(p->arena, int32_t, list.count);
    if (!items) return LAP_NO_MEMORY(p->error);
    for (size_t i = 0; i < list.count; i++) {
        items[i] = (int32_t)lap_flat_signed_at(list, i);
        if (items[i] < least || items[i] >= (int64_t)end)
            return LAP_DAMAGED(p->error, "it refers to tensor %d of %zu", (int)items[i], end);
    }
    *indices = (lap_tflite_indices){items, list.count};
    return LAP_OK;
}

static lap_region region_of(lap_flat_vector vector) {
    return (lap_region){vector.flat->data + vector.at, vector.count * vector.width};
}

static lap_status read_scales(parser *p, lap_flat_table table, lap_tflite_tensor *tensor) {
    lap_flat_vector scales = lap_flat_numbers(table, QUANT_SCALES, WORD);
    lap_flat_vector zeros = lap_flat_numbers(table, QUANT_ZERO_POINTS, LONG);
    // Older converters write a scale of 0 for a tensor that is not quantized.
    if (scales.count == 0 || (scales.count == 1 && lap_flat_real_at(scales, 0) == 0)) return LAP_OK;
    lap_tflite_quant *quant = &tensor->quant;
    *quant = (lap_tflite_quant){scales.count, (float)lap_flat_real_at(scales, 0),
                                zeros.count ? lap_flat_signed_at(zeros, 0) : 0, region_of(scales),
                                .axis = lap_flat_signed(table, QUANT_AXIS, WORD)};
    if (tensor->shape.rank == 1) quant->axis = 0; // they also give a bias its filter's axis
    bool valid = scales.count == 1 || (quant->axis >= 0 && quant->axis < tensor->shape.rank &&
                                       tensor->shape.size[quant->axis] == (int64_t)scales.count);
    for (size_t i = 0; i < scales.count; i++) valid &= isfinite(lap_flat_real_at(scales, i));
    for (size_t i = 0; i < zeros.count; i++) {
        int64_t zero = lap_flat_signed_at(zeros, i);
        if (zero) quant->zero_points = region_of(zeros);
        valid &= zero == 0 || (zeros.count == scales.count && zero >= INT32_MIN && zero <= INT32_MAX);
    }
    return valid || tensor->unsupported
               ? LAP_OK
               : LAP_DAMAGED(p->error, "the scales or zero points of tensor '%.200s' are invalid",
                             tensor->name);
}

static lap_status read_quant(parser *p, lap_flat_table table, size_t tensors, lap_tflite_tensor *tensor) {
    uint64_t scheme = lap_flat_unsigned(table, QUANT_SCHEME, 1);
    if (scheme == AFFINE) return read_scales(p, table, tensor);
    lap_flat_table blocks = lap_flat_child(table, QUANT_DETAILS);
    if (scheme != BLOCKWISE || lap_flat_signed(blocks, BLOCK_ZERO_POINTS, WORD) >= 0 ||
        lap_flat_numbers(blocks, BLOCK_SHAPE, WORD).count) {
        tensor->unsupported = "a custom or asymmetric scheme of quantization";
        return LAP_OK;
    }
    tensor->quant.block = lap_flat_signed(blocks, BLOCK_SIZE, WORD);
    tensor->quant.block_scales = word(blocks, BLOCK_SCALES);
    return tensor->quant.block > 0 && tensor->quant.block_scales < tensors
               ? LAP_OK
               : LAP_DAMAGED(p->error, "the blocks of tensor '%.200s' are invalid", tensor->name);
}

static lap_status read_tensor(parser *p, lap_flat_table table, size_t tensors, lap_tflite_tensor *tensor) {
    lap_flat_vector sizes = lap_flat_numbers(table, TENSOR_SHAPE, WORD);
    lap_flat_vector signature = lap_flat_numbers(table, TENSOR_SIGNATURE, WORD);
    *tensor = (lap_tflite_tensor){lap_flat_text(table, TENSOR_NAME),
                                  (lap_tflite_type)lap_flat_unsigned(table, TENSOR_TYPE, 1),
                                  .shape.rank = (int)LAP_MIN(sizes.count, LAP_MAX_RANK),
                                  .is_variable = lap_flat_unsigned(table, TENSOR_IS_VARIABLE, 1),
                                  .sparsity = lap_flat_child(table, TENSOR_SPARSITY).at};
    if (sizes.count > LAP_MAX_RANK) tensor->unsupported = "more than 6 axes";
    if (word(table, TENSOR_EXTERNAL)) tensor->unsupported = "weights in another file";
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t size = lap_flat_signed_at(sizes, axis);
        if (size == -1 || (signature.count == sizes.count && lap_flat_signed_at(signature, axis) < 0))
            tensor->dynamic_axes |= 1U << axis;
        tensor->shape.size[axis] = size == -1 ? 1 : size;
    }
    LAP_TRY(lap_check_shape(&(lap_tensor){.name = tensor->name, .shape = tensor->shape}, p->error));
    LAP_TRY(read_buffer(p, word(table, TENSOR_BUFFER), &tensor->data));
    return read_quant(p, lap_flat_child(table, TENSOR_QUANT), tensors, tensor);
}

static lap_status read_operator(parser *p, lap_flat_table table, size_t tensors, lap_tflite_operator *op) {
    int second_type = (int)lap_flat_unsigned(table, OP_SECOND_OPTIONS_TYPE, 1);
    op->code = word(table, OP_CODE);
    op->options_type = second_type ? LAP_TFLITE_SECOND_UNION + second_type
                                   : (int)lap_flat_unsigned(table, OP_OPTIONS_TYPE, 1);
    op->options = lap_flat_child(table, second_type ? OP_SECOND_OPTIONS : OP_OPTIONS).at;
    if (op->code >= p->model->code_count)
        return LAP_DAMAGED(p->error, "it has no operator code %zu", op->code);
    LAP_TRY(read_bytes(p, table, OP_CUSTOM, OP_CUSTOM_OFFSET, &op->custom_options));
    LAP_TRY(read_indices(p, table, OP_INPUTS, LAP_TFLITE_ABSENT, tensors, &op->inputs));
    return read_indices(p, table, OP_OUTPUTS, 0, tensors, &op->outputs);
}

static lap_status read_subgraph(parser *p, lap_flat_table table, lap_tflite_subgraph *subgraph) {
    lap_flat_vector tensor_list = lap_flat_tables(table, GRAPH_TENSORS);
    lap_flat_vector operator_list = lap_flat_tables(table, GRAPH_OPERATORS);
    size_t count = tensor_list.count;
    LAP_TRY(check_count(p, p->tensors += count, LAP_TFLITE_MAX_ITEMS, "tensors"));
    LAP_TRY(check_count(p, p->operators += operator_list.count, LAP_TFLITE_MAX_ITEMS, "operators"));
    lap_tflite_tensor *tensors = LAP_NEW(p->arena, lap_tflite_tensor, count);
    lap_tflite_operator *operators = LAP_NEW(p->arena, lap_tflite_operator, operator_list.count);
    if (!tensors || !operators) return LAP_NO_MEMORY(p->error);
    *subgraph = (lap_tflite_subgraph){lap_flat_text(table, GRAPH_NAME), tensors, operators, count,
                                      .operator_count = operator_list.count};
    for (size_t i = 0; i < count; i++)
        LAP_TRY(read_tensor(p, lap_flat_table_at(tensor_list, i), count, &tensors[i]));
    for (size_t i = 0; i < operator_list.count; i++)
        LAP_TRY(read_operator(p, lap_flat_table_at(operator_list, i), count, &operators[i]));
    LAP_TRY(read_indices(p, table, GRAPH_INPUTS, 0, count, &subgraph->inputs));
    LAP_TRY(read_indices(p, table, GRAPH_OUTPUTS, 0, count, &subgraph->outputs));
    return check_count(p, LAP_MAX(subgraph->inputs.count, subgraph->outputs.count), LAP_TFLITE_MAX_PORTS,
                       "inputs or outputs in a subgraph");
}

static lap_status read_subgraphs(parser *p, lap_flat_vector list) {
    if (list.count == 0) return LAP_DAMAGED(p->error, "it has no subgraph");
    LAP_TRY(check_count(p, list.count, LAP_TFLITE_MAX_SUBGRAPHS, "subgraphs"));
    lap_tflite_subgraph *subgraphs = LAP_NEW(p->arena, lap_tflite_subgraph, list.count);
    if (!subgraphs) return LAP_NO_MEMORY(p->error);
    p->model->subgraphs = subgraphs;
    p->model->subgraph_count = list.count;
    for (size_t i = 0; i < list.count; i++)
        LAP_TRY(read_subgraph(p, lap_flat_table_at(list, i), &subgraphs[i]));
    return LAP_OK;
}

static lap_status read_codes(parser *p, lap_flat_vector list) {
    LAP_TRY(check_count(p, list.count, LAP_TFLITE_MAX_CODES, "kinds of operator"));
    lap_tflite_code *codes = LAP_NEW(p->arena, lap_tflite_code, list.count);
    if (!codes) return LAP_NO_MEMORY(p->error);
    p->model->codes = codes;
    p->model->code_count = list.count;
    for (size_t i = 0; i < list.count; i++) {
        lap_flat_table table = lap_flat_table_at(list, i);
        // The older field is one byte, and a file may have either or both.
        size_t old_number = (size_t)lap_flat_unsigned(table, CODE_OLD_NUMBER, 1);
        size_t number = LAP_MAX(old_number, word(table, CODE_NUMBER));
        codes[i].is_custom = number == CUSTOM_OPERATOR;
        codes[i].name =
            codes[i].is_custom ? lap_flat_text(table, CODE_CUSTOM_NAME) : lap_tflite_operator_name(number);
        if (!codes[i].name) codes[i].name = lap_arena_format(p->arena, "builtin operator %zu", number);
        if (!codes[i].name) return LAP_NO_MEMORY(p->error);
    }
    return LAP_OK;
}

static lap_status read_names(parser *p, lap_flat_vector list, lap_tflite_indices ports, const char ***names) {
    LAP_TRY(check_count(p, list.count, LAP_TFLITE_MAX_PORTS, "inputs or outputs in a signature"));
    *names = LAP_NEW(p->arena, const char *, ports.count);
    if (!*names) return LAP_NO_MEMORY(p->error);
    for (size_t i = 0; i < list.count; i++) {
        lap_flat_table entry = lap_flat_table_at(list, i);
        size_t tensor = word(entry, ENTRY_INDEX), port = 0;
        while (port < ports.count && ((size_t)ports.items[port] != tensor || (*names)[port])) port++;
        if (port < ports.count) (*names)[port] = lap_flat_text(entry, ENTRY_NAME);
    }
    return LAP_OK;
}

static lap_status read_signatures(parser *p, lap_flat_vector list) {
    LAP_TRY(check_count(p, list.count, LAP_TFLITE_MAX_SIGNATURES, "signatures"));
    lap_tflite_signature *signature = LAP_NEW(p->arena, lap_tflite_signature, list.count);
    if (!signature) return LAP_NO_MEMORY(p->error);
    p->model->signatures = signature;
    p->model->signature_count = list.count;
    for (size_t i = 0; i < list.count; i++, signature++) {
        lap_flat_table table = lap_flat_table_at(list, i);
        size_t index = word(table, SIGNATURE_SUBGRAPH);
        if (index >= p->model->subgraph_count) return LAP_DAMAGED(p->error, "it has no subgraph %zu", index);
        signature->name = lap_flat_text(table, SIGNATURE_NAME);
        signature->subgraph = &p->model->subgraphs[index];
        LAP_TRY(read_names(p, lap_flat_tables(table, SIGNATURE_INPUTS), signature->subgraph->inputs,
                           &signature->input_names));
        LAP_TRY(read_names(p, lap_flat_tables(table, SIGNATURE_OUTPUTS), signature->subgraph->outputs,
                           &signature->output_names));
    }
    return LAP_OK;
}

static lap_status read_model(parser *p, lap_flat_table root) {
    size_t version = word(root, MODEL_VERSION);
    if (version != SCHEMA_VERSION)
        return LAP_FAIL(p->error, LAP_ERROR_UNSUPPORTED, "its schema has version %zu, not 3", version);
    p->buffers = lap_flat_tables(root, MODEL_BUFFERS);
    LAP_TRY(read_codes(p, lap_flat_tables(root, MODEL_CODES)));
    LAP_TRY(read_subgraphs(p, lap_flat_tables(root, MODEL_SUBGRAPHS)));
    LAP_TRY(read_signatures(p, lap_flat_tables(root, MODEL_SIGNATURES)));
    lap_flat_vector entries = lap_flat_tables(root, MODEL_METADATA);
    for (size_t i = 0; i < entries.count; i++) {
        lap_flat_table entry = lap_flat_table_at(entries, i);
        if (strcmp(lap_flat_text(entry, ENTRY_NAME), "TFLITE_METADATA") == 0)
            return read_buffer(p, word(entry, ENTRY_INDEX), &p->model->metadata);
    }
    return LAP_OK;
}

lap_status lap_tflite_parse(lap_arena *arena, lap_region file, lap_tflite *model, lap_error *error) {
    if (!lap_tflite_has_magic(file))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "it is not a LiteRT model (it lacks the mark TFL3)");
    *model = (lap_tflite){.file = file};
    lap_flat flat;
    parser p = {arena, error, .model = model};
    lap_status status = read_model(&p, lap_flat_root(&flat, file.data, file.size));
    // Whatever else went wrong followed from this.
    return flat.failed ? LAP_FAIL(error, LAP_ERROR_FORMAT,
                                  "the file is truncated or damaged (its tables point outside it); download "
                                  "it again")
                       : status;
}
