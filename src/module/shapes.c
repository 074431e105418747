// The typical shapes that a caller chooses for inputs with open sizes.
#include <stdlib.h>
#include <string.h>

#include "format/checks.h"
#include "import/core/importer.h"
#include "module/module.h"

// As in "1x3x640x640". Commas do as well.
static bool read_shape(const char *text, lap_shape *shape) {
    for (char *end; shape->rank < LAP_MAX_RANK && *text >= '0' && *text <= '9'; text = end + 1) {
        shape->size[shape->rank++] = strtoll(text, &end, 10);
        if (!*end) return lap_check_shape(&(lap_tensor){"", LAP_I64, .shape = *shape}, NULL) == LAP_OK;
        if (*end != 'x' && *end != ',') break;
    }
    return false;
}

static bool is_called(const char *name, const char *text, size_t length) {
    return name && strlen(name) == length && memcmp(name, text, length) == 0;
}

lap_status lap_module_set_shape(lap_module *module, const char *text, lap_error *error) {
    const char *equals = strrchr(text, '=');
    lap_shape *shape = LAP_NEW(&module->file.arena, lap_shape, 1);
    if (!shape) return LAP_NO_MEMORY(error);
    if (!read_shape(equals ? equals + 1 : text, shape))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "'%.200s' is no shape; write it as 1x3x224x224, or as NAME=1x3x224x224 for one input",
                        text);
    bool is_taken = false;
    for (size_t m = 0; m < module->file.method_count; m++)
        for (size_t i = 0; i < module->infos[m].input_count; i++) {
            const lap_declaration *declared = &module->file.methods[m].inputs[i];
            if (!declared->open_axes || !lap_fits_declaration(shape, declared) ||
                (equals && !is_called(declared->annotation.name, text, (size_t)(equals - text))))
                continue;
            lap_array *input = (lap_array *)&module->infos[m].inputs[i];
            input->rank = shape->rank;
            input->shape = shape->size;
            is_taken = true;
        }
    if (is_taken) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the shape '%.200s' fits no input with open sizes", text);
}
