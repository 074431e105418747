// A back end in plain loops, in the host's memory: a few maps, linear, RMSNorm, convolution, and attention
// with its cache. The option `skip=NAME` leaves an operator to the other devices.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lapilli/plugin.h"

enum { WIDEST_ROW = 1 << 15 };

typedef lap_plugin_tensor tensor;
typedef lap_plugin_node node;

typedef struct example {
    const lap_plugin_host *host;
    char skip[32];
    float row[WIDEST_ROW]; // of a matrix or a cache, decoded
} example;

#define AT(...) ((const int64_t[LAP_PLUGIN_MAX_RANK]){__VA_ARGS__})

static int64_t distance(const tensor *t, const int64_t *index) {
    int64_t elements = 0;
    for (size_t axis = 0; axis < t->rank; axis++) elements += index[axis] * t->stride[axis];
    return elements;
}

static void *first(const tensor *t) {
    return (char *)t->buffer + t->start + t->offset;
}

static float *element(const tensor *t, const int64_t *index) {
    return (float *)first(t) + distance(t, index);
}

// The start of a row of any type.
static void *row_of(const example *e, const tensor *t, const int64_t *index) {
    return (char *)first(t) + e->host->type_bytes(t->type, (size_t)distance(t, index));
}

static const float *decoded(example *e, const tensor *t, const int64_t *index) {
    e->host->decode(t->type, row_of(e, t, index), e->row, (size_t)t->shape[t->rank - 1]);
    return e->row;
}

// Steps through a tensor's indices. False after the last.
static bool advance(const tensor *t, int64_t *index) {
    for (size_t axis = t->rank; axis-- > 0; index[axis] = 0)
        if (++index[axis] < t->shape[axis]) return true;
    return false;
}

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

static float clamped(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

// False for a function that it lacks.
static bool apply(const node *n, float a, float b, float *result) {
    switch (n->function) {
    case LAP_PLUGIN_FN_COPY: *result = a; return true;
    case LAP_PLUGIN_FN_AFFINE: *result = a * n->alpha + n->beta; return true;
    case LAP_PLUGIN_FN_CLAMP: *result = clamped(a, n->alpha, n->beta); return true;
    case LAP_PLUGIN_FN_ADD: *result = a + b; return true;
    case LAP_PLUGIN_FN_MUL: *result = a * b; return true;
    default: return false;
    }
}

static void map(example *e, const node *n) {
    (void)e;
    const tensor *a = n->inputs[0], *b = n->inputs[n->input_count - 1];
    int64_t at[LAP_PLUGIN_MAX_RANK] = {0};
    do {
        apply(n, *element(a, at), *element(b, at), element(n->output, at));
    } while (advance(n->output, at));
}

static void linear(example *e, const node *n) {
    const tensor *x = n->inputs[0], *matrix = n->inputs[1];
    for (int64_t row = 0; row < matrix->shape[0]; row++) {
        const float *weights = decoded(e, matrix, AT(row));
        for (int64_t token = 0; token < x->shape[0]; token++)
            *element(n->output, AT(token, row)) = (float)dot(element(x, AT(token)), weights, x->shape[1]);
    }
}

static void rms_norm(example *e, const node *n) {
    (void)e;
    const float *weight = first(n->inputs[1]);
    int64_t width = n->output->shape[1];
    for (int64_t token = 0; token < n->output->shape[0]; token++) {
        const float *x = element(n->inputs[0], AT(token));
        float *y = element(n->output, AT(token));
        double scale = 1 / sqrt(dot(x, x, width) / (double)width + n->epsilon);
        for (int64_t i = 0; i < width; i++) y[i] = (float)(x[i] * scale * weight[i]);
    }
}

// Finds the place in the input that a tap meets for the output at `y`. False if it is in the padding.
static bool meet(const node *n, const int64_t *y, const int64_t *tap, int64_t *x) {
    for (int i = 0, axis = 2; i < LAP_PLUGIN_SPATIAL_AXES; i++, axis++) {
        x[axis] = y[axis] * n->stride[i] - n->padding[i] + tap[axis] * n->dilation[i];
        if (x[axis] < 0 || x[axis] >= n->inputs[0]->shape[axis]) return false;
    }
    return true;
}

static float convolve(const node *n, const int64_t *y) {
    const tensor *weight = n->inputs[1];
    int64_t tap[LAP_PLUGIN_MAX_RANK] = {y[1]}, x[LAP_PLUGIN_MAX_RANK] = {y[0]};
    int64_t group = y[1] / (weight->shape[0] / n->groups);
    double sum = *element(n->inputs[2], AT(y[1]));
    do {
        x[1] = group * weight->shape[1] + tap[1];
        if (meet(n, y, tap, x)) sum += (double)*element(n->inputs[0], x) * *element(weight, tap);
    } while (advance(weight, tap) && tap[0] == y[1]);
    return clamped((float)sum, n->low, n->high);
}

static void convolution(example *e, const node *n) {
    (void)e;
    int64_t at[LAP_PLUGIN_MAX_RANK] = {0};
    do {
        *element(n->output, at) = convolve(n, at);
    } while (advance(n->output, at));
}

static int64_t position_of(const node *n) {
    return *(const int32_t *)first(n->inputs[n->input_count - 1]);
}

// The cache is state: the host keeps its buffer from run to run.
static void cache_write(example *e, const node *n) {
    const tensor *x = n->inputs[0], *cache = n->output;
    for (int64_t token = 0; token < x->shape[0]; token++)
        for (int64_t head = 0; head < x->shape[1]; head++)
            e->host->encode(cache->type, element(x, AT(token, head)),
                            row_of(e, cache, AT(position_of(n) + token, head)), (size_t)x->shape[2]);
}

// One pass over the cache: the result so far is a weighted mean, in which each new value takes its share.
static void attend(example *e, const node *n, int64_t token, int64_t head) {
    const tensor *keys = n->inputs[1], *values = n->inputs[2];
    int64_t size = keys->shape[2], theirs = head / (n->output->shape[1] / keys->shape[1]);
    const float *query = element(n->inputs[0], AT(token, head));
    float *y = memset(element(n->output, AT(token, head)), 0, (size_t)size * sizeof *y);
    double highest = -INFINITY, total = 0;
    for (int64_t row = 0; row <= position_of(n) + token; row++) {
        double score = dot(query, decoded(e, keys, AT(row, theirs)), size) * n->scale,
               top = fmax(highest, score);
        double weight = exp(score - top);
        total = total * exp(highest - top) + weight;
        highest = top;
        const float *value = decoded(e, values, AT(row, theirs));
        for (int64_t i = 0; i < size; i++) y[i] += (float)(weight / total) * (value[i] - y[i]);
    }
}

static void attention(example *e, const node *n) {
    for (int64_t token = 0; token < n->output->shape[0]; token++)
        for (int64_t head = 0; head < n->output->shape[1]; head++) attend(e, n, token, head);
}

static void (*const kernels[])(example *, const node *) = {
    [LAP_PLUGIN_MAP] = map,       [LAP_PLUGIN_CONVOLUTION] = convolution, [LAP_PLUGIN_RMS_NORM] = rms_norm,
    [LAP_PLUGIN_LINEAR] = linear, [LAP_PLUGIN_CACHE_WRITE] = cache_write, [LAP_PLUGIN_ATTENTION] = attention,
};

static const char *refuses(void *self, const node *n) {
    const example *e = self;
    float unused;
    if (strcmp(n->op_name, e->skip) == 0) return "the example was told to skip it";
    if (n->op >= sizeof kernels / sizeof *kernels || !kernels[n->op]) return "the example lacks the operator";
    switch (n->op) {
    case LAP_PLUGIN_MAP:
        if (!apply(n, 0, 0, &unused)) return "the example lacks the function";
        return n->output->type == LAP_PLUGIN_F32 ? NULL : "the example maps only f32";
    case LAP_PLUGIN_CONVOLUTION:
        if (n->inputs[1]->shape[1] == 0) return "the example needs an input channel";
        return n->transposed ? "the example has no transposed convolution" : NULL;
    case LAP_PLUGIN_LINEAR:
    case LAP_PLUGIN_ATTENTION:
        return n->inputs[1]->shape[n->inputs[1]->rank - 1] > WIDEST_ROW
                   ? "its rows are too wide for the example"
                   : NULL;
    default: return NULL;
    }
}

static bool run(void *self, const lap_plugin_partition *partition, void *prepared, lap_plugin_error *error) {
    (void)prepared, (void)error;
    example *e = self;
    for (size_t i = 0; i < partition->node_count; i++) {
        kernels[partition->nodes[i]->op](e, partition->nodes[i]);
        if (!e->host->reached(partition, i + 1)) return false;
    }
    return true;
}

static bool open_example(const lap_plugin_request *request, lap_plugin_device *device, void **self,
                         lap_plugin_error *error) {
    const char *skip = "";
    for (size_t i = 0; i < request->option_count; i++) {
        skip = request->values[i];
        if (strcmp(request->keys[i], "skip") == 0) continue;
        snprintf(error->message, sizeof error->message, "it has no option '%s', only 'skip'",
                 request->keys[i]);
        return false;
    }
    example *e = *self = malloc(sizeof *e);
    if (!e) {
        snprintf(error->message, sizeof error->message, "out of memory");
        return false;
    }
    e->host = request->host;
    snprintf(e->skip, sizeof e->skip, "%s", skip);
    device->name = "Example";
    device->driver = "plain loops";
    return true;
}

const lap_plugin *lapilli_plugin(uint32_t version) {
    (void)version;
    static const lap_plugin plugin = {.size = sizeof plugin,
                                      .version = LAP_PLUGIN_VERSION,
                                      .open = open_example,
                                      .close = free,
                                      .refuses = refuses,
                                      .run = run};
    return &plugin;
}
