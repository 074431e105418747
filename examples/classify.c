// Names what a picture shows, with an ImageNet classifier. `lapilli classify` does so for many more models,
// and lends this its readers of pictures and labels.
//
//     classify [--side PIXELS] MODEL.pte PICTURE [LABELS.txt]
//
// A program with dynamic sizes does not record the one that it was trained at, so it is run at ImageNet's 224
// pixels, or at --side.
#include <lapilli/lapilli.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pictures/labels.h"
#include "pictures/resize.h"

#define USAGE "usage: classify [--side PIXELS] MODEL.pte PICTURE [LABELS.txt]\n"

enum { USUAL_SIDE = 224, LARGEST_SIDE = 4096, TOP = 5 };

static _Noreturn void fail(const char *problem) {
    fprintf(stderr, "classify: %s\n", problem);
    exit(1);
}

// As ImageNet networks are evaluated: the middle 87.5% of the picture, scaled to fit, and normalised.
static float *prepare(const char *path, int64_t height, int64_t width) {
    static const double mean[] = {0.485, 0.456, 0.406}, deviation[] = {0.229, 0.224, 0.225};
    const lap_resizing how = {(int)width, (int)height, LAP_FIT_CROP, 0.875, .filter = LAP_FILTER_BILINEAR};
    lap_resized resized;
    lap_error error;
    if (lap_picture_read_resized(path, &how, &resized, &error)) fail(error.message);
    float *planes = calloc((size_t)(height * width), LAP_RGB * sizeof *planes), *next = planes;
    if (!planes) fail("out of memory");
    for (int c = 0; c < LAP_RGB; c++)
        for (int64_t i = 0; i < height * width; i++)
            *next++ = (float)((resized.picture.pixels[i * LAP_RGB + c] / 255.0 - mean[c]) / deviation[c]);
    free(resized.picture.pixels);
    return planes;
}

// NULL if the program cannot be run at this size.
static const lap_array *run(lap_executor *executor, const char *method, const char *picture, int64_t height,
                            int64_t width, lap_error *error) {
    float *planes = prepare(picture, height, width);
    const lap_array input = {LAP_DTYPE_F32, 4, (int64_t[]){1, LAP_RGB, height, width}, planes}, *outputs;
    size_t count;
    const lap_status status = lap_executor_run(executor, method, &input, 1, &outputs, &count, error);
    free(planes);
    if (status != LAP_OK) return NULL;
    if (count < 1 || outputs->dtype != LAP_DTYPE_F32 || outputs->rank != 2 || outputs->shape[0] != 1)
        fail("the program does not give float32 logits [1, classes]");
    return outputs;
}

// The method's shape is an upper bound if it is dynamic, and only a run can tell whether it is.
static const lap_array *run_at_usual_size(lap_executor *executor, const lap_method_info *method,
                                          const char *picture, lap_error *error) {
    const int64_t height = method->inputs->shape[2], width = method->inputs->shape[3];
    int64_t side = height < width ? height : width;
    if (side > USUAL_SIDE) side = USUAL_SIDE;
    const lap_array *logits =
        side < height || side < width ? run(executor, method->name, picture, side, side, error) : NULL;
    if (!logits) return run(executor, method->name, picture, height, width, error);
    fprintf(stderr, "ran at %lld pixels; if the network was trained at another size, give --side\n",
            (long long)side);
    return logits;
}

// Some networks end with their own softmax.
static bool are_probabilities(const float *scores, int64_t classes) {
    double sum = 0;
    for (int64_t i = 0; i < classes; i++) sum += scores[i] < 0 ? INFINITY : scores[i];
    return fabs(sum - 1) < 0.01;
}

// Prints the probability, the number and the label of the likeliest classes.
static void print_top(const float *logits, int64_t classes, const lap_labels *labels) {
    for (int64_t i = 0; i < classes; i++)
        if (isnan(logits[i])) fail("the program gives NaN for this picture");
    const bool normalised = are_probabilities(logits, classes);
    for (int place = 0; place < TOP; place++)
        for (int64_t i = 0; i < classes; i++) {
            int64_t ahead = 0;
            for (int64_t j = 0; j < classes && ahead <= place; j++)
                ahead += logits[j] > logits[i] || (logits[j] == logits[i] && j < i);
            if (ahead != place) continue;
            double odds = 0;
            for (int64_t j = 0; j < classes; j++) odds += exp((double)logits[j] - logits[i]);
            const char *label = lap_label_of(labels, (size_t)i);
            printf("%5.1f%%  %3lld%s%s\n", normalised ? 100.0 * logits[i] : 100 / odds, (long long)i,
                   label ? "  " : "", label ? label : "");
        }
}

int main(int argc, char **argv) {
    long side = 0;
    if (argc > 2 && strcmp(argv[1], "--side") == 0) {
        char *end;
        side = strtol(argv[2], &end, 10);
        if (*end || side < 1 || side > LARGEST_SIDE)
            return fputs("--side takes 1 to 4096 pixels\n", stderr), 2;
        argc -= 2, argv += 2;
    }
    if (argc != 3 && argc != 4) return fputs(USAGE, stderr), 2;
    lap_module *module;
    lap_executor *executor;
    lap_error error;
    if (lap_module_open(argv[1], NULL, &module, &error) ||
        lap_executor_create(module, NULL, &executor, &error))
        fail(error.message);

    const lap_method_info *method = lap_module_method(module, 0);
    lap_array input = method && method->input_count == 1 ? method->inputs[0] : (lap_array){0};
    if (input.dtype != LAP_DTYPE_F32 || input.rank != 4 || input.shape[0] < 1 || input.shape[1] != LAP_RGB ||
        input.shape[2] < 1 || input.shape[3] < 1)
        fail("the program does not take one float32 tensor [batch, 3, height, width]");
    const lap_array *logits = side ? run(executor, method->name, argv[2], side, side, &error)
                                   : run_at_usual_size(executor, method, argv[2], &error);
    if (!logits) fail(error.message);

    lap_arena arena = {0};
    lap_labels labels = {0};
    if (argv[3] && (lap_labels_read(&arena, argv[3], &labels, &error) ||
                    lap_labels_fit(&labels, (size_t)logits->shape[1], &error)))
        fail(error.message);
    print_top(logits->data, logits->shape[1], &labels);

    lap_arena_free(&arena);
    lap_executor_free(executor);
    lap_module_close(module);
    return 0;
}
