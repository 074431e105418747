// Asks the driver what it makes of kernels.
#include "backend/gpu/gpu.h"
#include "backend/gpu/record.h"
#include "backend/gpu/tune.h"
#include "base/text.h"

static bool is_reported(const lap_kernel_reports *reports, const lap_shader *shader) {
    for (size_t i = 0; i < reports->count; i++)
        if (reports->items[i].name == shader->name) return true;
    return false;
}

static const char *describe(const lap_group *group, lap_tiling tiling, lap_arena *arena) {
    const lap_node *node = group->main;
    int matrix = lap_matrix_input(node);
    const lap_value *shown = matrix < 0 ? &node->output : &node->inputs[matrix];
    return lap_arena_format(arena, "%s %s%s%s%s", lap_group_print(group).text, lap_types[shown->type].name,
                            lap_shape_print(&shown->shape).text, tiling.threads ? " " : "",
                            lap_tiling_print(tiling).text);
}

static lap_status report_on(lap_gpu_backend *backend, const lap_group *group, const lap_launch *launch,
                            lap_tiling tiling, lap_arena *arena, lap_kernel_reports *reports,
                            lap_error *error) {
    size_t known = backend->scheduler.pipelines.count, index;
    double start = lap_seconds();
    LAP_TRY(lap_gpu_find_pipeline(backend, &launch->program, &index, error));
    if (index < known) return LAP_OK;
    lap_kernel_report report = {.name = launch->program.shader->name,
                                .compile_seconds = lap_seconds() - start,
                                .variant = describe(group, tiling, arena)};
    LAP_TRY(backend->gpu->methods->inspect(
        backend->gpu, backend->scheduler.pipelines.items[index].shared->program, arena, &report, error));
    return report.variant && LAP_PUSH(reports, report) ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_gpu_inspect(const lap_partition *partition, bool once, lap_arena *arena,
                           lap_kernel_reports *reports, lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)partition->backend;
    for (const lap_group *group = partition->groups; group < partition->groups + partition->group_count;
         group++) {
        lap_launches launches;
        lap_gpu_choose(backend, group, &launches);
        for (const lap_launch *launch = launches.items; launch < launches.items + launches.count; launch++)
            if (!once || !is_reported(reports, launch->program.shader))
                LAP_TRY(report_on(backend, group, launch, launches.tiling, arena, reports, error));
    }
    return LAP_OK;
}

lap_variant_text lap_gpu_print_variant(const lap_backend *backend, const lap_group *group) {
    lap_variant_text out = {""};
    lap_launches launches;
    if (!lap_gpu_choose((const lap_gpu_backend *)backend, group, &launches)) return out;
    for (size_t i = 0; i < launches.count; i++) {
        const lap_specialization *program = &launches.items[i].program;
        LAP_APPEND(out.text, "%s%s(", i ? " " : "", program->shader->name);
        for (int id = 0; id < LAP_CONSTANT_COUNT; id++)
            if (program->constants[id])
                LAP_APPEND(out.text, "%s%d=%u", id ? " " : "", id, program->constants[id]);
        LAP_APPEND(out.text, ")");
    }
    return out;
}
