// What a network gave for one picture.
#ifndef LAP_CLI_PICTURES_OUTPUTS_H
#define LAP_CLI_PICTURES_OUTPUTS_H

#include "array.h"

// Of the first item in the batch, as a matrix without the axes of size 1 that lead it. A vector is one row.
typedef struct lap_output_matrix {
    const lap_array *array;
    const lap_annotation *annotation;
    size_t rows, columns; // both 0 if it has more axes
} lap_output_matrix;

typedef struct lap_outputs {
    const lap_output_matrix *items;
    size_t count;
} lap_outputs;

lap_status lap_outputs_of(lap_arena *arena, const lap_array *arrays, const lap_annotation *annotations,
                          size_t count, int64_t batch, lap_outputs *outputs, lap_error *error);

double lap_output_at(const lap_output_matrix *output, size_t row, size_t column);
// Whether the word is in its name, in any case.
bool lap_output_is_named(const lap_output_matrix *output, const char *word);

// Fails with "the model gives TYPES, which `problem`".
lap_status lap_outputs_refuse(lap_outputs outputs, const char *problem, lap_error *error);

#endif
