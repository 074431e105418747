// Names what a picture shows, with an ImageNet classifier.
//
//     classify [--side PIXELS] MODEL.pte PICTURE [LABELS.txt]
//
// The picture is a binary PPM or a JPEG. LABELS.txt has a line for each class, and may have "background"
// before them. A program with dynamic sizes does not record the one that it was trained at, so it is run at
// ImageNet's 224 pixels, or at --side.
#include <lapilli/lapilli.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "picture.h"

#define USAGE "usage: classify [--side PIXELS] MODEL.pte PICTURE [LABELS.txt]\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { USUAL_SIDE = 224, LARGEST_SIDE = 4096, TOP = 5 };

// The weighted mean of the pixels within `radius` of a point, from 0 to 1.
static double sample(const picture *image, int channel, double x, double y, double radius) {
    double sum = 0, total = 0;
    for (long row = lround(fmax(y - radius, 0)); row < image->height && (double)row < y + radius; row++)
        for (long column = lround(fmax(x - radius, 0)); column < image->width && (double)column < x + radius;
             column++) {
            double weight = fmax(radius - fabs((double)row + 0.5 - y), 0) *
                            fmax(radius - fabs((double)column + 0.5 - x), 0);
            sum += weight * image->pixels[(row * image->width + column) * CHANNELS + channel];
            total += weight;
        }
    return sum / total / 255;
}

// As ImageNet networks are evaluated: the middle 87.5% of the picture, scaled to fit, and normalised.
static float *prepare(const picture *image, int64_t height, int64_t width) {
    static const double mean[] = {0.485, 0.456, 0.406}, deviation[] = {0.229, 0.224, 0.225};
    double step = 0.875 * fmin((double)image->width / (double)width, (double)image->height / (double)height);
    double left = ((double)image->width - step * (double)(width - 1)) / 2;
    double top = ((double)image->height - step * (double)(height - 1)) / 2;
    float *planes = allocate((size_t)(height * width), CHANNELS * sizeof *planes), *next = planes;
    for (int c = 0; c < CHANNELS; c++)
        for (int64_t y = 0; y < height; y++)
            for (int64_t x = 0; x < width; x++) {
                double value =
                    sample(image, c, left + step * (double)x, top + step * (double)y, fmax(step, 1));
                *next++ = (float)((value - mean[c]) / deviation[c]);
            }
    return planes;
}

// NULL if the program cannot be run at this size.
static const lap_array *run(lap_executor *executor, const char *method, const picture *image, int64_t height,
                            int64_t width, lap_error *error) {
    float *planes = prepare(image, height, width);
    const lap_array input = {LAP_DTYPE_F32, 4, (int64_t[]){1, CHANNELS, height, width}, planes}, *outputs;
    size_t count;
    const lap_status status = lap_executor_run(executor, method, &input, 1, &outputs, &count, error);
    free(planes);
    if (status != LAP_OK) return NULL;
    if (count < 1 || outputs->dtype != LAP_DTYPE_F32 || outputs->rank != 2 || outputs->shape[0] != 1)
        fail("classify", "the program does not give float32 logits [1, classes]");
    return outputs;
}

// The method's shape is an upper bound if it is dynamic, and only a run can tell whether it is.
static const lap_array *run_at_usual_size(lap_executor *executor, const lap_method_info *method,
                                          const picture *image, lap_error *error) {
    const int64_t height = method->inputs->shape[2], width = method->inputs->shape[3];
    int64_t side = height < width ? height : width;
    if (side > USUAL_SIDE) side = USUAL_SIDE;
    const lap_array *logits =
        side < height || side < width ? run(executor, method->name, image, side, side, error) : NULL;
    if (!logits) return run(executor, method->name, image, height, width, error);
    fprintf(stderr, "ran at %lld pixels; if the network was trained at another size, give --side\n",
            (long long)side);
    return logits;
}

static const char *next_line(const char *line) {
    line += strcspn(line, "\r\n");
    return line + (strncmp(line, "\r\n", 2) == 0 ? 2 : *line != '\0');
}

// Gives the text, for the caller to free, and where in it the first class's line starts.
static char *read_labels(const char *path, int64_t classes, const char **first) {
    char *text = NULL, problem[128];
    size_t size;
    FILE *file = fopen(path, "r");
    ssize_t length = file ? getdelim(&text, &size, '\0', file) : -1;
    if (length < 1) fail(path, "it is empty, or cannot be read");
    if (!text[length - 1]) fail(path, "it is not text, or is in UTF-16; save it as UTF-8");
    fclose(file);
    while (length > 0 && strchr(" \t\r\n", text[length - 1])) text[--length] = '\0';
    *first = text + (strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0);
    int64_t lines = 0;
    for (const char *line = *first; *line; line = next_line(line)) lines++;
    // TensorFlow's lists are for networks with one more class, which they call "background" or "dummy".
    const char *word = *first + strspn(*first, "0123456789:_ \t");
    if (lines == classes + 1 &&
        (strncasecmp(word, "background", 10) == 0 || strncasecmp(word, "dummy", 5) == 0)) {
        *first = next_line(*first);
        lines--;
    }
    snprintf(problem, sizeof problem,
             "it has %lld labels for %lld classes; give the list that goes with the network",
             (long long)lines, (long long)classes);
    if (lines != classes) fail(path, problem);
    return text;
}

static void print_label(const char *line, int64_t index) {
    while (index--) line = next_line(line);
    printf("  %.*s", (int)strcspn(line, "\r\n"), line);
}

// Some networks end with their own softmax.
static bool are_probabilities(const float *scores, int64_t classes) {
    double sum = 0;
    for (int64_t i = 0; i < classes; i++) sum += scores[i] < 0 ? INFINITY : scores[i];
    return fabs(sum - 1) < 0.01;
}

// Prints the probability, the number and the label of the likeliest classes.
static void print_top(const float *logits, int64_t classes, const char *labels) {
    for (int64_t i = 0; i < classes; i++)
        if (isnan(logits[i])) fail("classify", "the program gives NaN for this picture");
    const bool normalised = are_probabilities(logits, classes);
    for (int place = 0; place < TOP; place++)
        for (int64_t i = 0; i < classes; i++) {
            int64_t ahead = 0;
            for (int64_t j = 0; j < classes && ahead <= place; j++)
                ahead += logits[j] > logits[i] || (logits[j] == logits[i] && j < i);
            if (ahead != place) continue;
            double odds = 0;
            for (int64_t j = 0; j < classes; j++) odds += exp((double)logits[j] - logits[i]);
            printf("%5.1f%%  %3lld", normalised ? 100.0 * logits[i] : 100 / odds, (long long)i);
            if (labels) print_label(labels, i);
            putchar('\n');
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
        fail("classify", error.message);

    const lap_method_info *method = lap_module_method(module, 0);
    lap_array input = method && method->input_count == 1 ? method->inputs[0] : (lap_array){0};
    if (input.dtype != LAP_DTYPE_F32 || input.rank != 4 || input.shape[0] < 1 || input.shape[1] != CHANNELS)
        fail(argv[1], "it does not take one float32 tensor [batch, 3, height, width]");
    picture image = read_picture(argv[2]);
    const lap_array *logits = side ? run(executor, method->name, &image, side, side, &error)
                                   : run_at_usual_size(executor, method, &image, &error);
    if (!logits) fail("classify", error.message);

    const char *first_label = NULL;
    char *labels = argv[3] ? read_labels(argv[3], logits->shape[1], &first_label) : NULL;
    print_top(logits->data, logits->shape[1], first_label);

    free(labels);
    free(image.pixels);
    lap_executor_free(executor);
    lap_module_close(module);
    return 0;
}
