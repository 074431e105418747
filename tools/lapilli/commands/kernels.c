// lapilli kernels: shows what the GPU's driver makes of the kernels.
#include <stdio.h>
#include <string.h>

#include "invocation.h"

static const lap_option options[] = {
    {"--asm", NULL, NULL, "print the machine code too", LAP_INTO(assembly)},
    {0},
};

static void print_json(const lap_plan *plan) {
    const lap_device_info *device = lap_plan_describe(plan)->device;
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_print_text(&json, "device", device->id);
    lap_print_text(&json, "device_name", device->name);
    lap_print_text(&json, "driver", device->driver);
    lap_print_open(&json, "kernels", '[');
    const lap_kernel_report *kernel;
    for (size_t i = 0; (kernel = lap_plan_kernel(plan, i)); i++) {
        lap_print_open(&json, NULL, '{');
        lap_print_text(&json, "name", kernel->name);
        lap_print_text(&json, "variant", kernel->variant);
        lap_print_number(&json, "compile_s", kernel->compile_seconds);
        lap_print_open(&json, "statistics", '{');
        for (size_t k = 0; k < kernel->statistic_count; k++)
            lap_print_number(&json, kernel->statistics[k].name, kernel->statistics[k].value);
        lap_print_close(&json, '}');
        if (kernel->code) lap_print_text(&json, "code", kernel->code);
        lap_print_close(&json, '}');
    }
    lap_print_close(&json, ']');
    lap_print_close(&json, '}');
}

static void print_text(const lap_plan *plan) {
    const lap_kernel_report *kernel;
    for (size_t i = 0; (kernel = lap_plan_kernel(plan, i)); i++) {
        printf("%s%s: %s, compiled in %.3f s\n", i ? "\n" : "", kernel->name, kernel->variant,
               kernel->compile_seconds);
        for (size_t k = 0; k < kernel->statistic_count; k++)
            printf("  %-44s %g\n", kernel->statistics[k].name, kernel->statistics[k].value);
        if (kernel->code) printf("\n%s\n", kernel->code);
    }
}

static lap_status show_kernels(lap_invocation *invocation, lap_error *error) {
    lap_arguments *arguments = &invocation->arguments;
    if (strcmp(arguments->context.device, "cpu") == 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "only a GPU has a driver to ask; `lapilli plan` names the CPU's kernels");
    LAP_TRY(lap_settle_on_gpu(&arguments->context, error));
    if (strcmp(arguments->context.device, "auto") == 0) arguments->context.device = "vulkan";
    arguments->context.inspect = arguments->assembly ? LAP_INSPECT_CODE : LAP_INSPECT_STATISTICS;
    LAP_TRY(lap_invocation_plan(invocation, error));
    (arguments->json ? print_json : print_text)(invocation->plan);

    const lap_device_info *device = lap_plan_describe(invocation->plan)->device;
    const lap_kernel_report *first = lap_plan_kernel(invocation->plan, 0);
    lap_note("device: %s, %s, %s", device->id, device->name, device->driver);
    if (first && !first->statistic_count) lap_note("this driver gives no statistics");
    if (first && arguments->assembly && !first->code) lap_note("this driver gives no machine code");
    return LAP_OK;
}

const lap_command lap_command_kernels = {
    .name = "kernels",
    .usage = "[MODEL] [OPTIONS]",
    .summary = "Compile a model's GPU kernels, or one of each, and show the driver's statistics",
    .takes_model = true,
    .model_is_optional = true,
    .options = {options, lap_program_options, lap_shape_options, lap_device_options,
                lap_context_size_options},
    .run = show_kernels,
};
