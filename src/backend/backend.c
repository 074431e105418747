#include "backend/backend.h"

#include "base/text.h"

static bool is_passed_within(const lap_group *group, int reader, const lap_value *value) {
    for (int role = 0; role < reader; role++)
        if (group->node[role] && group->node[role]->output.storage == value->storage) return true;
    return false;
}

size_t lap_group_inputs(const lap_group *group, const lap_value *inputs[LAP_MAX_GROUP_INPUTS]) {
    size_t count = 0;
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        const lap_node *node = group->node[role];
        for (int i = 0; node && i < node->input_count; i++)
            if (!is_passed_within(group, role, &node->inputs[i])) inputs[count++] = &node->inputs[i];
    }
    return count;
}

const lap_value *lap_group_output(const lap_group *group) {
    int role = LAP_ROLE_COUNT - 1;
    while (role > LAP_ROLE_MAIN && !group->node[role]) role--;
    return &group->node[role]->output;
}

lap_operands lap_group_operands(const lap_group *group) {
    lap_operands operands;
    operands.count = lap_group_inputs(group, operands.values);
    operands.values[operands.count++] = lap_group_output(group);
    return operands;
}

const lap_value *lap_group_residual(const lap_group *group) {
    const lap_node *add = group->node[LAP_ROLE_ADD];
    if (!add) return NULL;
    return &add->inputs[add->inputs[0].storage == group->main->output.storage];
}

lap_group_text lap_group_print(const lap_group *group) {
    lap_group_text out = {""};
    for (int role = 0; role < LAP_ROLE_COUNT; role++)
        if (group->node[role])
            LAP_APPEND(out.text, "%s%s", *out.text ? "+" : "", lap_node_op_name(group->node[role]));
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
