// lapilli exec: runs a method of a program on .npy files.
#include <stdio.h>

#include "array.h"
#include "invocation.h"
#include "npy.h"
#include "os/file.h"

static const lap_option options[] = {
    {"--input", "-i", "FILE", "a .npy file; give one for each input, in order", LAP_INTO(inputs),
     .remote_use = LAP_REMOTE_FILE},
    {"--output", "-o", "FOLDER", "where to write output_0.npy and so on", LAP_INTO(output),
     .remote_use = LAP_REMOTE_RESULTS},
    {0},
};

static const char *output_path(lap_invocation *invocation, size_t index) {
    const char *name = lap_arena_format(&invocation->arena, "output_%zu.npy", index);
    return name ? lap_path_join(&invocation->arena, invocation->arguments.output, name) : NULL;
}

static lap_status check_outputs(lap_invocation *invocation, lap_error *error) {
    if (!lap_path_is_folder(invocation->arguments.output)) return LAP_OK;
    for (size_t i = 0; i < invocation->method->output_count; i++) {
        const char *path = output_path(invocation, i);
        if (!path) return LAP_NO_MEMORY(error);
        LAP_TRY(lap_invocation_check_output(invocation, path, LAP_CONTENT_NPY, error));
    }
    return LAP_OK;
}

static lap_status write_outputs(lap_invocation *invocation, const lap_array *outputs, size_t count,
                                const char **paths, lap_error *error) {
    LAP_TRY(lap_folder_create(invocation->arguments.output, error));
    for (size_t i = 0; i < count; i++) {
        paths[i] = output_path(invocation, i);
        if (!paths[i]) return LAP_NO_MEMORY(error);
        LAP_TRY(lap_npy_write(paths[i], &outputs[i], error));
    }
    const char *next = output_path(invocation, count);
    if (next && lap_path_is_file(next)) lap_note("%s is left from an earlier run", next);
    return LAP_OK;
}

static void print_json(const lap_invocation *invocation, const lap_array *outputs, size_t count,
                       const char *const *paths) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_invocation_print_device(invocation, &json);
    lap_print_open(&json, "outputs", '[');
    for (size_t i = 0; i < count; i++) {
        lap_print_open(&json, NULL, '{');
        lap_print_text(&json, "path", paths[i]);
        lap_print_text(&json, "dtype", lap_dtype_name(outputs[i].dtype));
        lap_print_open(&json, "shape", '[');
        for (int32_t axis = 0; axis < outputs[i].rank; axis++)
            lap_print_count(&json, NULL, (uint64_t)outputs[i].shape[axis]);
        lap_print_close(&json, ']');
        lap_print_close(&json, '}');
    }
    lap_print_close(&json, ']');
    lap_print_close(&json, '}');
}

static lap_status execute(lap_invocation *invocation, lap_error *error) {
    lap_array *inputs;
    const lap_array *outputs;
    size_t count;
    LAP_TRY(lap_invocation_open_module(invocation, error));
    LAP_TRY(lap_invocation_read_inputs(invocation, &inputs, error));
    LAP_TRY(check_outputs(invocation, error));
    LAP_TRY(lap_invocation_create_executor(invocation, error));
    LAP_TRY(lap_executor_run(invocation->executor, invocation->method->name, inputs,
                             invocation->method->input_count, &outputs, &count, error));
    const char **paths = LAP_NEW(&invocation->arena, const char *, count);
    if (!paths) return LAP_NO_MEMORY(error);
    LAP_TRY(write_outputs(invocation, outputs, count, paths, error));
    lap_invocation_note_device(invocation);
    if (invocation->arguments.json)
        print_json(invocation, outputs, count, paths);
    else
        for (size_t i = 0; i < count; i++) printf("%s  %s\n", paths[i], lap_array_type(&outputs[i]).text);
    return LAP_OK;
}

const lap_command lap_command_exec = {
    .name = "exec",
    .usage = "PROGRAM [-i IN.npy]... -o FOLDER [OPTIONS]",
    .summary = "Run a program, such as a vision model, on .npy files",
    .takes_model = true,
    .options = {options, lap_program_options, lap_device_options},
    .run = execute,
};
