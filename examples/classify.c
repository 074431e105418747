// Names what a picture shows, with an ImageNet classifier: classify MODEL.pte PICTURE [LABELS.txt]
// The picture is a binary PPM, or a JPEG in a build that found libjpeg. LABELS.txt has a line for each class.
#include <lapilli/lapilli.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef HAVE_JPEG
#include <jpeglib.h>
#endif

enum { CHANNELS = 3, MAX_SIDE = 16384, TOP = 5 };

typedef struct picture {
    long width, height;
    unsigned char *pixels; // rows of red, green, blue
} picture;

static _Noreturn void fail(const char *subject, const char *problem) {
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(1);
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) fail("classify", "out of memory");
    return memory;
}

static picture new_picture(const char *path, long width, long height) {
    if (width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE)
        fail(path, "its sides are not from 1 to 16384 pixels");
    return (picture){width, height, allocate((size_t)(width * height), CHANNELS)};
}

// The next number of a PPM header, and the space after it.
static long read_number(FILE *file) {
    char word[16] = "";
    while (fscanf(file, " %1[#]", word) == 1)
        for (int c = 0; c != '\n' && c != EOF;) c = fgetc(file);
    return fscanf(file, "%15[0-9]%*c", word) == 1 ? strtol(word, NULL, 10) : 0;
}

static picture read_ppm(const char *path, FILE *file) {
    long width = read_number(file), height = read_number(file);
    if (read_number(file) != 255) fail(path, "it is no PPM of 8 bits a channel");
    picture image = new_picture(path, width, height);
    if (fread(image.pixels, (size_t)(width * height), CHANNELS, file) != CHANNELS)
        fail(path, "it ends early");
    return image;
}

#ifdef HAVE_JPEG
// libjpeg prints what is wrong with a file, and exits.
static picture read_jpeg(const char *path, FILE *file) {
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    rewind(file);
    jpeg_stdio_src(&jpeg, file);
    jpeg_read_header(&jpeg, TRUE);
    picture image = new_picture(path, jpeg.image_width, jpeg.image_height);
    jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    for (long y = 0; y < image.height; y++)
        jpeg_read_scanlines(&jpeg, &(JSAMPROW){image.pixels + y * image.width * CHANNELS}, 1);
    if (errors.num_warnings) fail(path, "it is damaged");
    jpeg_destroy_decompress(&jpeg);
    return image;
}
#else
static picture read_jpeg(const char *path, FILE *file) {
    (void)file;
    fail(path, "this build has no libjpeg; convert the picture to PPM");
}
#endif

static picture read_picture(const char *path) {
    char magic[3] = "";
    FILE *file = fopen(path, "rb");
    if (!file || fread(magic, 1, 2, file) != 2) fail(path, "cannot read it");
    bool ppm = strcmp(magic, "P6") == 0;
    if (!ppm && strcmp(magic, "\xff\xd8") != 0) fail(path, "it is neither a JPEG nor a binary PPM");
    picture image = ppm ? read_ppm(path, file) : read_jpeg(path, file);
    fclose(file);
    return image;
}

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

static void print_label(const char *path, int64_t index) {
    char *line = NULL;
    size_t size;
    FILE *file = fopen(path, "r");
    for (int64_t i = 0; i <= index; i++)
        if (!file || getline(&line, &size, file) < 0) fail(path, "cannot read a line for each class from it");
    printf("  %.*s", (int)strcspn(line, "\r\n"), line);
    free(line);
    fclose(file);
}

// Prints the probability, the number and the label of the likeliest classes.
static void print_top(const float *logits, int64_t classes, const char *labels) {
    for (int place = 0; place < TOP; place++)
        for (int64_t i = 0; i < classes; i++) {
            int64_t ahead = 0;
            for (int64_t j = 0; j < classes && ahead <= place; j++)
                ahead += logits[j] > logits[i] || (logits[j] == logits[i] && j < i);
            if (ahead != place) continue;
            double odds = 0;
            for (int64_t j = 0; j < classes; j++) odds += exp((double)logits[j] - logits[i]);
            printf("%5.1f%%  %3lld", 100 / odds, (long long)i);
            if (labels) print_label(labels, i);
            putchar('\n');
        }
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4) return fputs("usage: classify MODEL.pte PICTURE [LABELS.txt]\n", stderr), 2;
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
    input.shape = (int64_t[]){1, CHANNELS, input.shape[2], input.shape[3]};
    picture image = read_picture(argv[2]);
    float *planes = prepare(&image, input.shape[2], input.shape[3]);
    input.data = planes;

    const lap_array *outputs;
    size_t count;
    if (lap_executor_run(executor, method->name, &input, 1, &outputs, &count, &error))
        fail("classify", error.message);
    if (count < 1 || outputs->dtype != LAP_DTYPE_F32 || outputs->rank != 2 || outputs->shape[0] != 1)
        fail(argv[1], "it does not give float32 logits [1, classes]");
    print_top(outputs->data, outputs->shape[1], argv[3]);

    free(planes);
    free(image.pixels);
    lap_executor_free(executor);
    lap_module_close(module);
    return 0;
}
