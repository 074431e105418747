// lapilli classify: names what pictures show.
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "pictures/scores.h"
#include "vision.h"

enum { USUAL_SIDE = 224 };

static const lap_option options[] = {
    {"--top", "-n", "N", "how many classes to list", LAP_INTO(pictures.top), .preset = "5", .low = 1},
    {"--activation", NULL, "NAME",
     "what makes scores of the outputs (default: softmax, unless they are such)",
     LAP_INTO(pictures.activation), .choices = lap_activation_names},
    {0},
};

typedef struct answer {
    const lap_class_score *best;
    size_t count;
} answer;

// PyTorch puts the channels first and TensorFlow last, and each has its way with ImageNet.
static lap_preprocessing usual_for(const lap_picture_input *input) {
    lap_preprocessing usual = {.resizing = {USUAL_SIDE, USUAL_SIDE, LAP_FIT_STRETCH, 1, false,
                                            LAP_FILTER_BILINEAR, LAP_YOLO_PADDING},
                               .normalization = lap_uniform_normalization(0, UINT8_MAX)};
    if (input->channels == 1) return usual;
    if (input->channels_last) {
        usual.normalization = lap_uniform_normalization(127.5, 127.5);
    } else {
        usual.normalization = lap_imagenet_normalization;
        usual.resizing.fit = LAP_FIT_CROP;
        // Of such files only those of Ultralytics state a normalization, and it crops no margin.
        usual.resizing.crop = input->annotation->channels && !input->annotation->mean[0] ? 1 : 0.875;
    }
    return usual;
}

static lap_activation activation_for(const lap_vision *vision, const lap_output_matrix *scores) {
    const lap_activation usual = lap_scores_are_probabilities(scores) ? LAP_ACTIVATION_NONE
                                 : vision->config.multi_label || scores->columns == 1
                                     ? LAP_ACTIVATION_SIGMOID
                                     : LAP_ACTIVATION_SOFTMAX;
    return (lap_activation)lap_choice_index(lap_activation_names,
                                            vision->invocation->arguments.pictures.activation, (int)usual);
}

static lap_status classify_one(lap_vision *vision, const char *path, answer *a, lap_error *error) {
    const lap_preprocessing usual = usual_for(&vision->input);
    const lap_output_matrix *scores;
    lap_class_score *ranking, *best;
    LAP_TRY(lap_vision_run(vision, path, &usual, error));
    LAP_TRY(lap_scores_find(vision->outputs, &scores, error));
    const size_t classes = scores->columns;
    LAP_TRY(lap_labels_fit(&vision->labels, classes, error));
    LAP_TRY(lap_scores_rank(&vision->arena, scores, activation_for(vision, scores), &ranking, error));
    a->count = LAP_MIN(classes, (size_t)vision->invocation->arguments.pictures.top);
    a->best = best = LAP_NEW(&vision->invocation->arena, lap_class_score, a->count);
    if (!best) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < a->count; i++) best[i] = ranking[i];
    return LAP_OK;
}

static void print_json(const lap_vision *vision, const answer *answers, size_t count) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '[');
    for (const answer *a = answers; a < answers + count; a++) {
        lap_print_open(&json, NULL, '[');
        for (size_t i = 0; i < a->count; i++) {
            lap_print_open(&json, NULL, '{');
            lap_vision_print_class(vision, &json, a->best[i].index, a->best[i].score);
            lap_print_close(&json, '}');
        }
        lap_print_close(&json, ']');
    }
    lap_print_close(&json, ']');
}

static void print_text(const lap_vision *vision, size_t picture, answer a) {
    const lap_texts *paths = &vision->invocation->arguments.pictures.paths;
    if (paths->count > 1) printf("%s%s:\n", picture ? "\n" : "", lap_printable(paths->items[picture]).text);
    for (size_t i = 0; i < a.count; i++) {
        const char *label = lap_label_of(&vision->labels, a.best[i].index);
        printf("%6.3f  %4zu%s%s\n", a.best[i].score, a.best[i].index, label ? "  " : "",
               lap_printable(label ? label : "").text);
    }
}

static lap_status classify_all(lap_vision *vision, lap_error *error) {
    const lap_arguments *arguments = &vision->invocation->arguments;
    const lap_texts *paths = &arguments->pictures.paths;
    answer *answers = LAP_NEW(&vision->invocation->arena, answer, paths->count);
    if (!answers) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < paths->count; i++) {
        LAP_TRY(classify_one(vision, paths->items[i], &answers[i], error));
        if (arguments->json) continue;
        print_text(vision, i, answers[i]);
        LAP_TRY(lap_output_flush(error));
    }
    if (arguments->json) print_json(vision, answers, paths->count);
    if (vision->labels.first) lap_note("the labels start at class 1, and class 0 is the background");
    lap_vision_note(vision);
    return LAP_OK;
}

static lap_status classify(lap_invocation *invocation, lap_error *error) {
    lap_vision vision;
    lap_status status = lap_vision_open(invocation, &vision, error);
    if (status == LAP_OK) status = classify_all(&vision, error);
    lap_vision_close(&vision);
    return status;
}

const lap_command lap_command_classify = {
    .name = "classify",
    .usage = "MODEL IMAGE... [OPTIONS]",
    .summary = "Name what pictures show",
    .takes_model = true,
    .most_pictures = SIZE_MAX,
    .options = {options, lap_picture_options, lap_program_options, lap_device_options},
    .check = lap_picture_options_check,
    .run = classify,
};
