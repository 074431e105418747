// ONNX models as a program format.
#include "import/onnx/interpreter.h"
#include "import/ops/operators.h"

static lap_status open_model(lap_program_file *file, lap_region bytes, lap_error *error) {
    lap_onnx_program *program = file->contents;
    LAP_TRY(lap_onnx_read(&file->arena, bytes, &program->model, error));
    LAP_TRY(lap_onnx_check(program, &file->arena, error));
    LAP_TRY(lap_onnx_map_external(file, &program->model, error));
    LAP_TRY(lap_onnx_declare(program, &file->arena, error));
    file->methods = &program->method;
    file->method_count = 1;
    return LAP_OK;
}

// Any bytes may be external data. The model finds the file by its name.
static lap_status add_data(lap_program_file *file, lap_region bytes, lap_error *error) {
    (void)file, (void)bytes, (void)error;
    return LAP_OK;
}

static void close_model(lap_program_file *file) {
    lap_onnx_free(&((lap_onnx_program *)file->contents)->model);
}

const lap_program_format lap_onnx_format = {
    .name = "ONNX",
    .advice = "docs/onnx.md lists what runs",
    .contents_size = sizeof(lap_onnx_program),
    .add_data = add_data,
    .list_data = lap_onnx_list_external,
    .open = open_model,
    .close = close_model,
    .find_operator = lap_find_shared_operator,
    .import = lap_onnx_import,
};
