#include "import/executorch/misexports.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "import/core/dtype.h"

enum { BYTES_PER_WORK = 4096 };

// ExecuTorch 0.7 declares an int64 scalar as int32 and writes all 8 bytes, of which the first 4 are right.
static bool is_narrowed_scalar(const lap_stored_tensor *stored, lap_region bytes) {
    int64_t value;
    if (stored->dtype != LAP_DTYPE_I32 || stored->shape.rank != 0 || bytes.size != sizeof value) return false;
    memcpy(&value, bytes.data, sizeof value);
    return value >= INT32_MIN && value <= INT32_MAX;
}

void lap_check_view(lap_importer *importer, const char *backend, lap_region bytes, const lap_arg *constant) {
    if (constant->kind != LAP_ARG_STORED) return;
    const lap_stored_tensor *stored = &constant->stored;
    size_t size = lap_shape_elements(&stored->shape) * lap_dtype_bytes(stored->dtype);
    if (size == 0 || size >= bytes.size || is_narrowed_scalar(stored, bytes)) return;
    if (!lap_spend(importer, bytes.size / BYTES_PER_WORK)) return;
    // If the storage only repeats the view, it does not matter which part was meant.
    if (bytes.size % size == 0 && memcmp(bytes.data, bytes.data + size, bytes.size - size) == 0) return;
    lap_import_fail(
        importer, LAP_ERROR_UNSUPPORTED,
        "a constant of shape %s is part of a larger tensor, and the %s exporter does not say which "
        "part; clone() such constants in the model, and export it again",
        lap_shape_print(&stored->shape).text, backend);
}

enum { LOWEST_CODE = -8, HIGHEST_CODE = 7, SMALLEST_GROUP = 16, LARGEST_GROUP = 256, SAMPLE = 1 << 20 };

// With fewer groups than this expected to miss, luck could explain that none does.
enum { TELLING_MISSES = 20 };

static double weight_at(const lap_stored_tensor *weight, size_t index) {
    return lap_dtype_element(weight->dtype,
                             (const char *)weight->data + index * lap_dtype_bytes(weight->dtype))
        .f;
}

// Quantizing scales each group so that its largest weight gets a code at the end of the range. Whole numbers
// from anywhere else miss the ends in a share of the groups, which follows from how rare the ends are.
static bool is_scaled_in_groups(const lap_stored_tensor *weight, size_t count, size_t group) {
    size_t groups = count / group, ends = 0, misses = 0;
    for (size_t g = 0; g < groups; g++) {
        size_t before = ends;
        for (size_t i = 0; i < group; i++) ends += fabs(weight_at(weight, g * group + i)) >= HIGHEST_CODE;
        misses += ends == before;
    }
    double expected = (double)groups * pow(1 - (double)ends / (double)(groups * group), (double)group);
    return expected >= TELLING_MISSES && (double)misses < expected / TELLING_MISSES;
}

void lap_check_scales(lap_importer *importer, const lap_arg *weight) {
    const lap_stored_tensor *w = &weight->stored;
    if (weight->kind != LAP_ARG_STORED || !lap_dtype_is_float(w->dtype) || w->shape.rank != 2 ||
        w->stride[1] != 1 || w->stride[0] != w->shape.size[1])
        return;
    size_t count = LAP_MIN(lap_shape_elements(&w->shape), SAMPLE), columns = (size_t)w->shape.size[1];
    for (size_t i = 0; i < count; i++) {
        double x = weight_at(w, i);
        if (x != trunc(x) || x < LOWEST_CODE || x > HIGHEST_CODE) return;
    }
    // A scale for each whole row could be applied after the layer, and then nothing is lost.
    for (size_t group = SMALLEST_GROUP; group <= LARGEST_GROUP && group < columns; group *= 2)
        if (count && columns % group == 0 && lap_spend(importer, count / BYTES_PER_WORK) &&
            is_scaled_in_groups(w, count, group))
            lap_import_fail(
                importer, LAP_ERROR_UNSUPPORTED,
                "the XNNPACK exporter has kept the 4-bit codes of a weight of shape %s, and lost their "
                "scales; export it with -qmode 8da4w in place of 4w, or with --vulkan",
                lap_shape_print(&w->shape).text);
}
