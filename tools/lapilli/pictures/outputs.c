#include "pictures/outputs.h"

#include <strings.h>

#include "base/text.h"
#include "pictures/elements.h"

lap_status lap_outputs_of(lap_arena *arena, const lap_array *arrays, const lap_annotation *annotations,
                          size_t count, int64_t batch, lap_outputs *outputs, lap_error *error) {
    lap_output_matrix *items = LAP_NEW(arena, lap_output_matrix, count);
    if (!items) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const int64_t *shape = arrays[i].shape;
        int32_t rank = arrays[i].rank;
        if (batch > 1 && rank && *shape == batch) shape++, rank--;
        while (rank > 2 && *shape == 1) shape++, rank--;
        if (rank == 3 && shape[1] == 1 && shape[2] == 1) rank = 1; // a pooled map of features
        items[i] = (lap_output_matrix){&arrays[i], &annotations[i], 0, 0};
        if (rank > 2) continue;
        items[i].rows = rank == 2 ? (size_t)shape[0] : 1;
        items[i].columns = rank ? (size_t)shape[rank - 1] : 1;
    }
    *outputs = (lap_outputs){items, count};
    return LAP_OK;
}

double lap_output_at(const lap_output_matrix *output, size_t row, size_t column) {
    return lap_element_to_real(output->array, output->annotation, row * output->columns + column);
}

bool lap_output_is_named(const lap_output_matrix *output, const char *word) {
    for (const char *name = output->annotation->name; name && *name; name++)
        if (strncasecmp(name, word, strlen(word)) == 0) return true;
    return false;
}

lap_status lap_outputs_refuse(lap_outputs outputs, const char *problem, lap_error *error) {
    char list[sizeof error->message / 3] = "";
    for (size_t i = 0; i < outputs.count; i++)
        LAP_APPEND(list, "%s%s", i ? ", " : "", lap_array_type(outputs.items[i].array).text);
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the model gives %s, which %s", *list ? list : "nothing",
                    problem);
}
