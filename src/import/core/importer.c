#include "import/core/importer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/text.h"

enum { MAX_WORK = 1 << 26, MAX_NODES = 1 << 17, MAX_STORAGES = 1 << 19 };

lap_constants *lap_importer_constants(lap_importer *importer) {
    return importer->constants;
}

bool lap_stored_is_mapped(const lap_call *call, const lap_stored_tensor *stored) {
    const lap_program_file *file = call->importer->source->file;
    return lap_files_map(file->files.items, file->files.count, stored->data);
}

bool lap_import_fail(lap_importer *importer, lap_status status, const char *format, ...) {
    lap_error *error = &importer->graph->error;
    if (error->status != LAP_OK) return false;
    char message[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    lap_error_set(error, status, "%s", message);
    return false;
}

void *lap_scratch(lap_importer *importer, size_t count, size_t size) {
    void *memory = lap_arena_alloc(&importer->scratch, count, size);
    if (!memory) lap_import_fail(importer, LAP_ERROR_MEMORY, "out of memory");
    return memory;
}

bool lap_spend(lap_importer *importer, uint64_t work) {
    importer->work += LAP_MIN(work, (uint64_t)MAX_WORK + 1);
    if (importer->work > MAX_WORK)
        return lap_import_fail(importer, LAP_ERROR_UNSUPPORTED,
                               "it takes too many steps to import; one of its loops may never end");
    if (importer->graph->nodes.count > MAX_NODES || importer->graph->storages.count > MAX_STORAGES)
        return lap_import_fail(importer, LAP_ERROR_UNSUPPORTED,
                               "with its loops unrolled, it has more than %d nodes or %d tensors", MAX_NODES,
                               MAX_STORAGES);
    return lap_import_is_sound(importer);
}

bool lap_check_input_count(lap_importer *importer, size_t given, size_t declared) {
    return given == declared ||
           lap_import_fail(importer, LAP_ERROR_ARGUMENT, "it takes %zu inputs, not %zu", declared, given);
}

bool lap_fits_declaration(const lap_shape *shape, const lap_declaration *declared) {
    if (declared->open_axes == LAP_ANY_SHAPE) return true;
    bool fits = shape->rank == declared->shape.rank;
    for (int axis = 0; fits && !declared->unbounded && axis < shape->rank; axis++)
        fits = shape->size[axis] == declared->shape.size[axis] || declared->open_axes >> axis & 1 ||
               (declared->dynamic && shape->size[axis] < declared->shape.size[axis]);
    return fits;
}

// With "?" for an open size.
static lap_shape_text print_declared(const lap_declaration *declared) {
    lap_shape_text printed = {"["};
    for (int axis = 0; axis < declared->shape.rank; axis++) {
        if (axis) LAP_APPEND(printed.text, ", ");
        if (declared->open_axes >> axis & 1)
            LAP_APPEND(printed.text, "?");
        else
            LAP_APPEND(printed.text, "%" PRId64, declared->shape.size[axis]);
    }
    LAP_APPEND(printed.text, "]");
    return printed;
}

bool lap_check_input(lap_importer *importer, size_t index, const lap_arg *input,
                     const lap_declaration *declared) {
    if (declared->kind != LAP_ARG_TYPED) return true;
    if (input->kind != LAP_ARG_TYPED)
        return lap_import_fail(importer, LAP_ERROR_ARGUMENT, "input %zu must be a tensor", index);
    if (input->typed.dtype != declared->dtype)
        return lap_import_fail(importer, LAP_ERROR_ARGUMENT, "input %zu must be %s, not %s", index,
                               lap_dtype_name(declared->dtype), lap_dtype_name(input->typed.dtype));
    return lap_fits_declaration(&input->typed.value.shape, declared) ||
           lap_import_fail(importer, LAP_ERROR_ARGUMENT, "input %zu must have %s %s, not %s", index,
                           declared->dynamic ? "a shape of at most" : "the shape",
                           print_declared(declared).text, lap_shape_print(&input->typed.value.shape).text);
}

// False unless the sizes are such that the tensor's bytes, as floats, can be counted.
static bool set_dense_strides(lap_stored_tensor *tensor) {
    const lap_shape *shape = &tensor->shape;
    if (shape->rank < 0 || shape->rank > LAP_MAX_RANK) return false;
    ptrdiff_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        tensor->stride[axis] = stride;
        if (shape->size[axis] < 0 || !LAP_MUL(stride, LAP_MAX(shape->size[axis], 1), &stride)) return false;
    }
    return stride <= PTRDIFF_MAX / (ptrdiff_t)sizeof(float);
}

static lap_arg refuse_constant(lap_importer *importer) {
    lap_import_fail(importer, LAP_ERROR_FORMAT,
                    "the file is damaged: a constant's dtype, shape or alignment does not fit its data");
    return (lap_arg){0};
}

lap_arg lap_arg_stored_unaligned(lap_importer *importer, lap_region bytes, lap_dtype dtype, lap_shape shape) {
    lap_arg arg = {.kind = LAP_ARG_STORED, .stored = {.dtype = dtype, .shape = shape, .data = bytes.data}};
    size_t width = lap_dtype_bytes(dtype);
    bool valid = width && set_dense_strides(&arg.stored) && lap_shape_elements(&shape) <= bytes.size / width;
    return valid && lap_import_is_sound(importer) ? arg : refuse_constant(importer);
}

lap_arg lap_arg_stored(lap_importer *importer, lap_region bytes, lap_dtype dtype, lap_shape shape) {
    lap_arg arg = lap_arg_stored_unaligned(importer, bytes, dtype, shape);
    if (arg.kind == LAP_ARG_NONE || lap_shape_elements(&shape) == 0) return arg;
    size_t width = lap_dtype_bytes(dtype);
    if ((uintptr_t)bytes.data % LAP_MIN(width, sizeof(float))) return refuse_constant(importer);
    // An asset may start at any multiple of 4 bytes, which does not suit numbers of 8.
    if ((uintptr_t)bytes.data % width)
        arg.stored.data =
            lap_aligned_copy(&(lap_call){.importer = importer, .graph = importer->graph}, &arg.stored);
    return lap_import_is_sound(importer) ? arg : (lap_arg){0};
}
