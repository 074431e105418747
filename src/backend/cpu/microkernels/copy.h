// Copies between 2-D views of any strides, which may transpose them.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_COPY_H
#define LAP_BACKEND_CPU_MICROKERNELS_COPY_H

#include "backend/cpu/microkernels/floats.h"

INLINE char *plane_at(lap_type type, lap_plane plane, size_t row, size_t column) {
    return (char *)plane.data +
           ((int64_t)row * plane.down + (int64_t)column * plane.across) * (int64_t)element_bytes(type);
}

INLINE void copy_singly(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++) {
            const char *from = plane_at(type, x, i, j);
            float widened = type == LAP_F32 ? 0 : load_elements(type, from, 0, 1)[0];
            memcpy(plane_at(LAP_F32, y, i, j), type == LAP_F32 ? from : (const char *)&widened,
                   sizeof(float));
        }
}

// In these two, the last vector overlaps the one before it.
INLINE void copy_rows(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i++) {
        const char *from = plane_at(type, x, i, 0);
        float *to = (float *)plane_at(LAP_F32, y, i, 0);
        for (size_t j = 0; j < columns - LANES; j += LANES)
            store_floats(to + j, load_elements(type, from, j, LANES));
        store_floats(to + columns - LANES, load_elements(type, from, columns - LANES, LANES));
    }
}

INLINE void copy_columns(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns) {
    x.down = y.across = 1;
    for (size_t j = 0; j < columns; j += LANES)
        for (size_t i = 0; i < rows; i += LANES) {
            size_t top = LAP_MIN(i, rows - LANES), left = LAP_MIN(j, columns - LANES);
            floats v[LANES];
            UNROLLED for (size_t k = 0; k < LANES; k++) v[k] =
                load_elements(type, plane_at(type, x, top, left + k), 0, LANES);
            transpose(v);
            UNROLLED for (size_t k = 0; k < LANES; k++)
                store_floats(plane_at(LAP_F32, y, top + k, left), v[k]);
        }
}

INLINE void fill_rows(lap_plane y, lap_plane x, size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i++) {
        floats v = (floats)((words){0} + ((const lap_element *)plane_at(LAP_F32, x, i, 0))->bits);
        float *to = (float *)plane_at(LAP_F32, y, i, 0);
        for (size_t j = 0; j < columns; j += LANES) store_floats(to + LAP_MIN(j, columns - LANES), v);
    }
}

INLINE void copy_type(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns) {
    bool vectors = y.across == 1 && columns >= LANES;
    if (vectors && x.across == 1)
        copy_rows(y, type, x, rows, columns);
    else if (vectors && x.across == 0 && type == LAP_F32)
        fill_rows(y, x, rows, columns);
    else if (vectors && x.down == 1 && rows >= LANES)
        copy_columns(y, type, x, rows, columns);
    else
        copy_singly(y, type, x, rows, columns);
}

static void copy(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns) {
    switch (type) {
    case LAP_F16: copy_type(y, LAP_F16, x, rows, columns); break;
    case LAP_BF16: copy_type(y, LAP_BF16, x, rows, columns); break;
    default: copy_type(y, LAP_F32, x, rows, columns);
    }
}

#endif
