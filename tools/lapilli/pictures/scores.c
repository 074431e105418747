#include "pictures/scores.h"

#include <math.h>
#include <stdlib.h>

#include "pictures/elements.h"

enum { MANY_CLASSES = 16 }; // so many logits never all lie from 0 to 1 by chance

const char *const lap_activation_names[] = {"softmax", "sigmoid", "none", NULL};

lap_status lap_scores_find(lap_outputs outputs, const lap_output_matrix **scores, lap_error *error) {
    *scores = NULL;
    for (const lap_output_matrix *o = outputs.items; o < outputs.items + outputs.count; o++) {
        if (o->columns == 4 && o->rows > 1 && outputs.count > 2) { // boxes, whose scores are a vector too
            *scores = NULL;
            break;
        }
        const bool is_vector = o->rows == 1 && o->columns;
        if (is_vector && (!*scores || (o->annotation->label_count && !(*scores)->annotation->label_count)))
            *scores = o;
    }
    if (*scores) return LAP_OK;
    return lap_outputs_refuse(outputs,
                              "is not one score for each class; for a detector, use `lapilli detect`", error);
}

bool lap_scores_are_probabilities(const lap_output_matrix *scores) {
    const size_t classes = scores->columns;
    const lap_annotation *a = scores->annotation;
    double low, high, sum = 0;
    if (lap_dtype_range(scores->array->dtype, &low, &high) && a->scale && a->zero_point == low &&
        fabs((high - low) * a->scale - 1) < 0.01)
        return true;
    for (size_t i = 0; i < classes; i++) {
        const double score = lap_output_at(scores, 0, i);
        if (score < 0 || score > 1) return false;
        sum += score;
    }
    return classes == 1 || classes >= MANY_CLASSES || fabs(sum - 1) < 0.02;
}

static int by_score(const void *a, const void *b) {
    const lap_class_score *x = a, *y = b;
    return x->score != y->score ? (x->score < y->score ? 1 : -1) : x->index < y->index ? -1 : 1;
}

lap_status lap_scores_rank(lap_arena *arena, const lap_output_matrix *scores, lap_activation activation,
                           lap_class_score **ranking, lap_error *error) {
    const size_t classes = scores->columns;
    lap_class_score *all = *ranking = LAP_NEW(arena, lap_class_score, classes);
    if (!all) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < classes; i++) {
        all[i] = (lap_class_score){i, lap_output_at(scores, 0, i)};
        if (isnan(all[i].score) || all[i].score == INFINITY)
            return LAP_FAIL(error, LAP_ERROR_FORMAT, "the model gives NaN or infinity for this picture");
    }
    qsort(all, classes, sizeof *all, by_score);
    const double best = all->score;
    double total = 0;
    for (size_t i = 0; i < classes; i++) total += exp(all[i].score - best);
    for (size_t i = 0; activation != LAP_ACTIVATION_NONE && i < classes; i++)
        all[i].score = activation == LAP_ACTIVATION_SOFTMAX ? exp(all[i].score - best) / total
                                                            : 1 / (1 + exp(-all[i].score));
    return LAP_OK;
}
