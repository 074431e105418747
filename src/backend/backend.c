#include "backend/backend.h"

#include "base/text.h"

static bool is_passed_within(const lap_step *step, int reader, const lap_value *value) {
    for (int role = 0; role < reader; role++)
        if (step->node[role] && step->node[role]->output.storage == value->storage) return true;
    return false;
}

size_t lap_step_inputs(const lap_step *step, const lap_value *inputs[LAP_MAX_STEP_INPUTS]) {
    size_t count = 0;
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        const lap_node *node = step->node[role];
        for (int i = 0; node && i < node->input_count; i++)
            if (!is_passed_within(step, role, &node->inputs[i])) inputs[count++] = &node->inputs[i];
    }
    return count;
}

const lap_value *lap_step_output(const lap_step *step) {
    int role = LAP_ROLE_COUNT - 1;
    while (role > LAP_ROLE_MAIN && !step->node[role]) role--;
    return &step->node[role]->output;
}

lap_operands lap_step_operands(const lap_step *step) {
    lap_operands operands;
    operands.count = lap_step_inputs(step, operands.values);
    operands.values[operands.count++] = lap_step_output(step);
    return operands;
}

const lap_value *lap_step_residual(const lap_step *step) {
    const lap_node *add = step->node[LAP_ROLE_ADD];
    if (!add) return NULL;
    return &add->inputs[add->inputs[0].storage == step->node[LAP_ROLE_MAIN]->output.storage];
}

lap_step_text lap_step_print(const lap_step *step) {
    lap_step_text out = {""};
    for (int role = 0; role < LAP_ROLE_COUNT; role++)
        if (step->node[role])
            LAP_APPEND(out.text, "%s%s", *out.text ? "+" : "", lap_node_op_name(step->node[role]));
    return out;
}

bool lap_backend_is_cpu(const lap_backend *backend) {
    return strcmp(backend->device.kind, "cpu") == 0;
}

size_t lap_backend_input_bytes(const lap_backend *backend, const lap_node *node, int index) {
    const lap_storage *storage = node->inputs[index].storage;
    if (index != lap_matrix_input(node)) return storage->bytes;
    return backend->methods->matrix_bytes(backend, &storage->constant);
}

lap_status lap_find_kernel_set(const lap_device_info *device, const char *name, size_t *index,
                               lap_error *error) {
    char known[128] = "";
    for (*index = 0; device->kernel_sets[*index]; ++*index) {
        const char *set = device->kernel_sets[*index];
        if (name ? strcmp(name, set) == 0 : !device->kernel_sets[*index + 1]) return LAP_OK;
        LAP_APPEND(known, "%s%s", *known ? ", " : "", set);
    }
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s has no kernel set '%s'; choose from %s", device->id,
                    name ? name : "", known);
}
