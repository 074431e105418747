// From a classifier's output to its likeliest classes.
#ifndef LAP_CLI_PICTURES_SCORES_H
#define LAP_CLI_PICTURES_SCORES_H

#include "pictures/outputs.h"

typedef enum lap_activation {
    LAP_ACTIVATION_SOFTMAX,
    LAP_ACTIVATION_SIGMOID,
    LAP_ACTIVATION_NONE,
} lap_activation;

// In that order, and ending with NULL.
extern const char *const lap_activation_names[];

typedef struct lap_class_score {
    size_t index;
    double score;
} lap_class_score;

// The first output that is a vector, or the first such with labels.
lap_status lap_scores_find(lap_outputs outputs, const lap_output_matrix **scores, lap_error *error);
// Many networks end with their own softmax or sigmoid.
bool lap_scores_are_probabilities(const lap_output_matrix *scores);
// All classes, the best first, in the arena.
lap_status lap_scores_rank(lap_arena *arena, const lap_output_matrix *scores, lap_activation activation,
                           lap_class_score **ranking, lap_error *error);

#endif
