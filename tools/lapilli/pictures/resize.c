#include "pictures/resize.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

// With weights of this precision, and bytes between the two passes, the results are Pillow's.
enum { WEIGHT_BITS = 22 };

const char *const lap_fit_names[] = {"crop", "stretch", "letterbox", NULL};
const char *const lap_filter_names[] = {"nearest", "lanczos", "bilinear", "bicubic", "linear", NULL};

static double box(double x) {
    (void)x;
    return 1;
}

static double triangle(double x) {
    return fmax(1 - x, 0);
}

static double catmull_rom(double x) {
    return x < 1 ? 1 + x * x * (1.5 * x - 2.5) : x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
}

static double lanczos(double x) {
    return x == 0 ? 1 : x < 3 ? 3 * sin(M_PI * x) * sin(M_PI * x / 3) / (M_PI * M_PI * x * x) : 0;
}

static const struct filter {
    double (*weigh)(double distance);
    double radius;
    bool antialiased;
} filters[] = {
    [LAP_FILTER_NEAREST] = {box, 0.5, false},    [LAP_FILTER_LANCZOS] = {lanczos, 3, true},
    [LAP_FILTER_BILINEAR] = {triangle, 1, true}, [LAP_FILTER_BICUBIC] = {catmull_rom, 2, true},
    [LAP_FILTER_LINEAR] = {triangle, 1, false},
};

// The source pixels that make one of the result.
typedef struct taps {
    int first, count;
    int32_t *weights;
} taps;

// One axis of the result, without its padding.
typedef struct pass {
    int start, count;
    taps *taps;
} pass;

static bool plan_pass(lap_arena *arena, const struct filter *filter, const lap_axis_mapping *axis, int size,
                      pass *p) {
    const double step = axis->source / (double)axis->scaled;
    const double spread = filter->antialiased ? fmax(step, 1) : 1, reach = filter->radius * spread;
    p->start = (int)LAP_MAX(-axis->offset, 0);
    p->count = (int)LAP_MIN(axis->scaled - axis->offset, size) - p->start;
    p->taps = LAP_NEW(arena, taps, (size_t)p->count);
    for (int i = 0; p->taps && i < p->count; i++) {
        const double centre = ((double)(axis->offset + p->start + i) + 0.5) * step;
        taps *t = &p->taps[i];
        t->first = (int)fmax(centre - reach + 0.5, 0);
        t->count = LAP_MAX((int)fmin(centre + reach + 0.5, axis->source) - t->first, 1);
        t->weights = LAP_NEW(arena, int32_t, (size_t)t->count);
        if (!t->weights) return false;
        const double origin = t->first + 0.5 - centre;
        double total = 0;
        for (int k = 0; k < t->count; k++) total += filter->weigh(fabs(origin + k) / spread);
        for (int k = 0; k < t->count; k++)
            t->weights[k] =
                (int32_t)lround(filter->weigh(fabs(origin + k) / spread) / total * (1 << WEIGHT_BITS));
    }
    return p->taps != NULL;
}

static uint8_t to_byte(int32_t sum) {
    return sum < 0 ? 0 : (uint8_t)LAP_MIN(sum >> WEIGHT_BITS, UINT8_MAX);
}

static void scale_line(const pass *p, const uint8_t *from, size_t from_step, uint8_t *to, size_t to_step) {
    for (const taps *t = p->taps; t < p->taps + p->count; t++, to += to_step) {
        const uint8_t *pixel = from + (size_t)t->first * from_step;
        int32_t red = 1 << (WEIGHT_BITS - 1), green = red, blue = red;
        for (int k = 0; k < t->count; k++, pixel += from_step) {
            red += pixel[0] * t->weights[k];
            green += pixel[1] * t->weights[k];
            blue += pixel[2] * t->weights[k];
        }
        to[0] = to_byte(red), to[1] = to_byte(green), to[2] = to_byte(blue);
    }
}

// Along the lines as they come, and then across them.
static lap_status scale(lap_arena *arena, lap_picture_reader *reader, const lap_resizing *resizing,
                        lap_resized *resized, lap_error *error) {
    lap_picture *picture = &resized->picture;
    pass x, y;
    if (!plan_pass(arena, &filters[resizing->filter], &resized->x, picture->width, &x) ||
        !plan_pass(arena, &filters[resizing->filter], &resized->y, picture->height, &y))
        return LAP_NO_MEMORY(error);
    const pass *along = reader->turned ? &y : &x, *across = reader->turned ? &x : &y;
    const int line_count = reader->turned ? reader->width : reader->height;
    const size_t line_bytes = (size_t)along->count * LAP_RGB, row = (size_t)picture->width * LAP_RGB;
    uint8_t *lines = lap_arena_alloc(arena, (size_t)line_count, line_bytes);
    picture->pixels = malloc((size_t)picture->height * row);
    if (!lines || !picture->pixels) return LAP_NO_MEMORY(error);
    for (int i = 0; i < line_count; i++) {
        const uint8_t *line;
        int number;
        LAP_TRY(lap_picture_next_line(reader, &line, &number, error));
        scale_line(along, line, LAP_RGB, lines + (size_t)number * line_bytes, LAP_RGB);
    }
    memset(picture->pixels, resizing->padding, (size_t)picture->height * row);
    uint8_t *corner = picture->pixels + (size_t)y.start * row + (size_t)x.start * LAP_RGB;
    for (size_t i = 0; i < (size_t)along->count; i++)
        scale_line(across, lines + i * LAP_RGB, line_bytes, corner + i * (reader->turned ? row : LAP_RGB),
                   reader->turned ? LAP_RGB : row);
    return LAP_OK;
}

static lap_axis_mapping centred(int source, int64_t scaled, int size, bool rounds_down) {
    const double margin = (double)(scaled - size) / 2;
    return (lap_axis_mapping){source, scaled,
                              (int64_t)(rounds_down || margin < 0 ? margin : nearbyint(margin))};
}

static void fit(const lap_resizing *resizing, int source_width, int source_height, lap_resized *resized) {
    const double slack = 1e-3; // so that 224 / 0.8 is 280 however 0.8 was rounded
    int64_t width = (int64_t)(resizing->width / resizing->crop + slack),
            height = (int64_t)(resizing->height / resizing->crop + slack);
    const bool is_wider = source_width * height > source_height * width;
    if (resizing->fit == LAP_FIT_CROP && is_wider)
        width = height * source_width / source_height;
    else if (resizing->fit == LAP_FIT_CROP)
        height = width * source_height / source_width;
    else if (resizing->fit == LAP_FIT_LETTERBOX && is_wider)
        height = LAP_MAX(llrint((double)width / source_width * source_height), 1);
    else if (resizing->fit == LAP_FIT_LETTERBOX)
        width = LAP_MAX(llrint((double)height / source_height * source_width), 1);
    resized->x = centred(source_width, width, resizing->width, resizing->rounds_down);
    resized->y = centred(source_height, height, resizing->height, resizing->rounds_down);
}

lap_status lap_picture_read_resized(const char *path, const lap_resizing *resizing, lap_resized *resized,
                                    lap_error *error) {
    lap_picture_reader reader;
    lap_arena arena = {0};
    *resized = (lap_resized){.picture = {resizing->width, resizing->height, NULL}};
    lap_status status = lap_picture_open(path, &reader, error);
    if (status == LAP_OK) {
        fit(resizing, reader.width, reader.height, resized);
        status = scale(&arena, &reader, resizing, resized, error);
    }
    lap_arena_free(&arena);
    lap_picture_close(&reader);
    return status;
}

double lap_axis_to_source(const lap_axis_mapping *axis, double coordinate) {
    return fmin(fmax((coordinate + (double)axis->offset) / (double)axis->scaled, 0), 1) * axis->source;
}
