// Asks the driver what it makes of kernels.
#include <stdio.h>

#include "backend/gpu/gpu.h"
#include "backend/gpu/record.h"

static bool is_reported(const lap_kernel_reports *reports, const lap_shader *shader) {
    for (size_t i = 0; i < reports->count; i++)
        if (reports->items[i].name == shader->name) return true;
    return false;
}

static const char *describe(const lap_step *step, lap_arena *arena) {
    const lap_node *node = step->node[LAP_ROLE_MAIN];
    int matrix = lap_matrix_input(node);
    const lap_value *shown = matrix < 0 ? &node->output : &node->inputs[matrix];
    char names[128] = "";
    for (int role = 0; role < LAP_ROLE_COUNT; role++)
        if (step->node[role])
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", names[0] ? "+" : "",
                     lap_node_op_name(step->node[role]));
    return lap_arena_format(arena, "%s %s%s", names, lap_types[shown->type].name,
                            lap_shape_print(&shown->shape).text);
}

static lap_status report_on(lap_gpu_backend *backend, const lap_step *step, const lap_launch *launch,
                            lap_arena *arena, lap_kernel_reports *reports, lap_error *error) {
    size_t known = backend->pacer.programs.count, index;
    double start = lap_seconds();
    LAP_TRY(lap_gpu_find_program(backend, &launch->program, &index, error));
    if (index < known) return LAP_OK;
    lap_kernel_report report = {.name = launch->program.shader->name,
                                .compile_seconds = lap_seconds() - start,
                                .variant = describe(step, arena)};
    LAP_TRY(backend->gpu->methods->inspect(backend->gpu, backend->pacer.programs.items[index].program, arena,
                                           &report, error));
    return report.variant && LAP_PUSH(reports, report) ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_gpu_inspect(const lap_partition *partition, bool once, lap_arena *arena,
                           lap_kernel_reports *reports, lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)partition->backend;
    for (const lap_step *step = partition->steps; step < partition->steps + partition->step_count; step++) {
        lap_launches launches;
        lap_choose_kernel(step, &backend->gpu->description.limits, backend->set, &launches);
        for (const lap_launch *launch = launches.items; launch < launches.items + launches.count; launch++)
            if (!once || !is_reported(reports, launch->program.shader))
                LAP_TRY(report_on(backend, step, launch, arena, reports, error));
    }
    return LAP_OK;
}
