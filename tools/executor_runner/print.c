#include "print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "array.h"

enum { EDGE = 100, ROW = 10 };

static bool is_float(lap_dtype dtype) {
    return dtype == LAP_DTYPE_F16 || dtype == LAP_DTYPE_BF16 || dtype == LAP_DTYPE_F32 ||
           dtype == LAP_DTYPE_F64;
}

static int64_t integer_at(const lap_array *array, size_t i) {
    switch (array->dtype) {
    case LAP_DTYPE_I8: return ((const int8_t *)array->data)[i];
    case LAP_DTYPE_I16: return ((const int16_t *)array->data)[i];
    case LAP_DTYPE_I32: return ((const int32_t *)array->data)[i];
    case LAP_DTYPE_I64: return ((const int64_t *)array->data)[i];
    default: return ((const uint8_t *)array->data)[i];
    }
}

// A float of 16 bits, `width` of which are its fraction.
static double decode_short(unsigned bits, int width) {
    int top = 0x7fff >> width, exponent = (int)(bits >> width) & top,
        fraction = (int)bits & ((1 << width) - 1);
    double size = exponent ? ldexp(fraction + (1 << width), exponent - top / 2 - width)
                           : ldexp(fraction, 1 - top / 2 - width);
    if (exponent == top) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static double real_at(const lap_array *array, size_t i) {
    switch (array->dtype) {
    case LAP_DTYPE_F16: return decode_short(((const uint16_t *)array->data)[i], 10);
    case LAP_DTYPE_BF16: return decode_short(((const uint16_t *)array->data)[i], 7);
    case LAP_DTYPE_F32: return ((const float *)array->data)[i];
    default: return ((const double *)array->data)[i];
    }
}

static void print_element(const lap_array *array, size_t i) {
    if (array->dtype == LAP_DTYPE_BOOL) {
        fputs(integer_at(array, i) ? "True" : "False", stdout);
    } else if (is_float(array->dtype)) {
        char text[32];
        snprintf(text, sizeof text, "%g", real_at(array, i));
        // A dot marks a float that prints as its whole part does.
        char whole[32];
        snprintf(whole, sizeof whole, "%g", trunc(real_at(array, i)));
        printf("%s%s", text, strcmp(text, whole) == 0 && !strpbrk(text, "en") ? "." : "");
    } else {
        printf("%" PRId64, integer_at(array, i));
    }
}

// Starts a line every ROW elements.
static void print_rows(const lap_array *array, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        if ((i - first) % ROW == 0) fputs("\n  ", stdout);
        print_element(array, i);
        fputs(", ", stdout);
    }
}

static void print_list(const lap_array *array) {
    size_t count = lap_array_count(array);
    putchar('[');
    if (count <= ROW) {
        for (size_t i = 0; i < count; i++) {
            if (i) fputs(", ", stdout);
            print_element(array, i);
        }
    } else if (count <= (size_t)2 * EDGE) {
        print_rows(array, 0, count);
    } else {
        print_rows(array, 0, EDGE);
        fputs("\n  ...,", stdout);
        print_rows(array, count - EDGE, count);
    }
    fputs(count <= ROW ? "]" : "\n]", stdout);
}

void lap_print_summary(size_t index, const lap_array *output) {
    int64_t rank = output->rank;
    printf("OutputX %zu: tensor(sizes=", index);
    print_list(&(lap_array){LAP_DTYPE_I64, 1, &rank, output->shape});
    fputs(", ", stdout);
    print_list(output);
    puts(")");
}

void lap_print_all(size_t index, const lap_array *output) {
    for (size_t i = 0, count = lap_array_count(output); i < count; i++) {
        printf("Output[%zu][%zu]: ", index, i);
        if (is_float(output->dtype))
            printf("(float) %f\n", real_at(output, i));
        else if (output->dtype == LAP_DTYPE_BOOL)
            puts(integer_at(output, i) ? "(bool) true  (0x1)" : "(bool) false (0x0)");
        else
            printf("(%s) %" PRId64 "\n", output->dtype == LAP_DTYPE_I8 ? "char" : "int",
                   integer_at(output, i));
    }
}
