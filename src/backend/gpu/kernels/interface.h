// What the host passes to the shaders, in the subset that C and GLSL share. Offsets and strides count
// elements.
#ifndef LAP_BACKEND_GPU_KERNELS_INTERFACE_H
#define LAP_BACKEND_GPU_KERNELS_INTERFACE_H

#ifdef GL_core_profile
#define u32 uint
#define LAP_STRUCT(name) name
#else
#include <stdint.h>
typedef uint32_t u32;
#define LAP_STRUCT(name) struct name
#endif

// Storage buffers take the bindings from 0. The position is a small uniform buffer after them.
#define LAP_MAX_BINDINGS 6
#define LAP_UNIFORM_BYTES 256

// Specialization constants. A shader uses those that it needs.
#define LAP_THREADS 0
#define LAP_ELEMENT 1 // of the matrix
#define LAP_BITS 2    // the next four describe a quantized matrix, as lap_block_format does
#define LAP_ZERO 3
#define LAP_LEVELS 4
#define LAP_SCALING 5
#define LAP_COLUMNS 6
#define LAP_ALIGNED 7 // activations can be read four at a time
#define LAP_NORM 8
#define LAP_MODE 9   // a choice that each shader defines
#define LAP_CACHE 10 // the cache's element; LAP_NO_ELEMENT for no cache
#define LAP_HEAD_SIZE 11
#define LAP_TOKENS 12 // that a workgroup takes
#define LAP_CONSTANT_COUNT 13

#define LAP_NO_ELEMENT 0
#define LAP_ELEMENT_F32 1
#define LAP_ELEMENT_F16 2
#define LAP_ELEMENT_BF16 3
#define LAP_ELEMENT_CODES 4

// Values of LAP_MODE.
#define LAP_THEN_STORE 0 // what follows a matrix-vector product
#define LAP_THEN_ADD 1
#define LAP_THEN_GATE 2
#define LAP_THEN_ROPE_ADJACENT 3
#define LAP_THEN_ROPE_HALVES 4
#define LAP_DO_ADD 0 // binary
#define LAP_DO_MULTIPLY 1
#define LAP_FROM_CANDIDATES 1 // argmax, as flags
#define LAP_TO_CANDIDATES 2

// Where the planes of a quad lie, in units of 16 bytes; see layout.h.
struct lap_planes {
    u32 stride, high, scale, sub, sub_low;
};

// A view of [rows, n], or of [tokens or positions, heads, size].
struct lap_view {
    u32 offset, stride, head_stride;
};

struct lap_binary_params {
    u32 count;
    u32 size[6];
    u32 offset[3];  // of a, b and the output
    u32 stride[18]; // likewise, six each
};

// For the kernels that work along rows: norm, gated activation, RoPE and cache write.
struct lap_row_params {
    u32 rows, heads, size, position;
    LAP_STRUCT(lap_view) x, other, y;
    float epsilon;
};

struct lap_argmax_params {
    u32 size, parts, part_size;
    LAP_STRUCT(lap_view) x, y;
};

// For linear layers and embeddings.
struct lap_matrix_params {
    u32 tokens, rows, first_row, position, norm_offset;
    LAP_STRUCT(lap_planes) planes;
    LAP_STRUCT(lap_view) x, other, y;
    float epsilon;
};

struct lap_attention_params {
    u32 tokens, heads, heads_per_key, position;
    u32 splits, span; // the keys are cut into `splits` runs of `span`
    u32 values_offset;
    LAP_STRUCT(lap_view) query, keys, y;
    float scale;
};

#endif
