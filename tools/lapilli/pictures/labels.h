// The names of a network's classes.
#ifndef LAP_CLI_PICTURES_LABELS_H
#define LAP_CLI_PICTURES_LABELS_H

#include "base/json.h"

enum { LAP_MAX_LABELS = 1000000 };

// A zeroed one has none.
typedef struct lap_labels {
    const char *source;       // a file, for messages; NULL for the model itself
    const char *const *names; // NULL for a number that the list skips
    size_t count;
    size_t first; // the class of the first name
} lap_labels;

// Text with a line for each class, which may be numbered, or JSON. Errors name the file.
lap_status lap_labels_read(lap_arena *arena, const char *path, lap_labels *labels, lap_error *error);
lap_status lap_labels_from_json(lap_arena *arena, const lap_json *list, lap_labels *labels, lap_error *error);

// Whether the list starts with a name that stands for "none of the classes".
bool lap_labels_have_background(const lap_labels *labels);
void lap_labels_drop_background(lap_labels *labels);
// Fails unless any labels are as many as the classes, but for a background that only one side has.
lap_status lap_labels_fit(lap_labels *labels, size_t classes, lap_error *error);

// NULL if the class has no name.
const char *lap_label_of(const lap_labels *labels, size_t index);

#endif
