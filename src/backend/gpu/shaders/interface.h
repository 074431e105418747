// What the host passes to the shaders, in the subset that C and GLSL share. Offsets and strides count
// elements.
#ifndef LAP_BACKEND_GPU_SHADERS_INTERFACE_H
#define LAP_BACKEND_GPU_SHADERS_INTERFACE_H

#ifdef GL_core_profile
#define u32 uint
#define LAP_STRUCT(name) name
#else
#include <stdint.h>
typedef uint32_t u32;
#define LAP_STRUCT(name) struct name
#endif

// Storage buffers take the bindings from 0. The tokens' positions are in a uniform buffer after them, which
// is small for the compact form, and for the per-token form as large as every device allows.
#define LAP_MAX_BINDINGS 9
#define LAP_UNIFORM_BYTES 256
#define LAP_TOKEN_TABLES_BYTES 16384

// Specialization constants. A shader uses those that it needs.
#define LAP_THREADS 0
#define LAP_ELEMENT 1 // of the matrix, or of the input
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
#define LAP_TOKENS 12       // that a workgroup takes, or pixels that a thread does
#define LAP_TEAM 13         // threads that share a line
#define LAP_NO_POSITIONS 14 // token t is at position t
#define LAP_DEPTHWISE 15
#define LAP_RESIDUAL 16
#define LAP_ACTIVATION 17
#define LAP_WINDOW 18     // and the next eleven: a lap_window
#define LAP_SIXTH_AXIS 18 // and the next four: a map's innermost size and strides, if it has six axes
#define LAP_CONSTANT_COUNT 30

// Linear layers and attention use the numbers of a convolution's constants for these.
#define LAP_FEW_REGISTERS 15
#define LAP_ROWS 16          // of a matrix, or query heads, that a workgroup takes
#define LAP_STEP 17          // columns or keys that it takes at a time
#define LAP_AHEAD 18         // steps whose loads are in flight
#define LAP_WIDE 19          // results and residuals can be moved four at a time
#define LAP_SIDE 20          // of a cooperative matrix
#define LAP_BUFFERS 21       // steps that shared memory holds
#define LAP_BY_BYTES 22      // codes become floats as bytes, and not by way of f16
#define LAP_MIXED_DOTS 26    // the dot product is of signed bytes by unsigned ones
#define LAP_SPREADS_LOADS 28 // threads that read whole cache lines start at different places in them
#define LAP_ROUNDS_INPUT 27  // the shader rounds its activations to 8 bits itself

// So do the kernels that take positions; see graph/positions.h.
#define LAP_PER_TOKEN 23
#define LAP_RING_ROWS 24
#define LAP_PAGE_SIZE 25

// Attention and short convolutions have no matrix, and use the numbers of its constants for these.
#define LAP_ALL_HEADS 7
#define LAP_HEADS_PER_KEY 2
#define LAP_QUERY_STEPS 3 // of the prologue
#define LAP_KEY_STEPS 4
#define LAP_ROPE_IN_HALVES 5
#define LAP_TAPS 2
#define LAP_HISTORY 3 // rows of the input that come from the history
#define LAP_FACTORS 4 // which gates there are

// So do the kernels with a chain of maps.
#define LAP_EARLY_STEPS 2 // before the activation; the first is in the lowest bits
#define LAP_LATE_STEPS 3
#define LAP_FORMS 4    // of the output, the input and the chain's other operand
#define LAP_UNSIGNED 5 // codes are
#define LAP_QUADS 6    // of input channels in one step
#define LAP_HAS_BIAS 7
#define LAP_BIAS_STRIDE 8
#define LAP_SHIFTED 10 // the weights have a zero point

#define LAP_STORES 29 // a prologue's result goes to memory too

#define LAP_NO_ELEMENT 0
#define LAP_ELEMENT_F32 1
#define LAP_ELEMENT_F16 2
#define LAP_ELEMENT_BF16 3
#define LAP_ELEMENT_CODES 4
#define LAP_ELEMENT_I32 5

// Values of LAP_MODE.
#define LAP_THEN_STORE 0 // what follows a product
#define LAP_THEN_ADD 1
#define LAP_THEN_GATE 2
#define LAP_THEN_ROPE_ADJACENT 3
#define LAP_THEN_ROPE_HALVES 4
#define LAP_THEN_GATE_GELU 5
#define LAP_CAUSAL 0 // attention's masks
#define LAP_SLIDING 1
#define LAP_UNMASKED 2
#define LAP_BIASED 3
#define LAP_FROM_CANDIDATES 1 // argmax, as flags
#define LAP_TO_CANDIDATES 2

#define LAP_BLOCK_UNITS 3 // of 16 bytes, in a block of blocks.glsl

// Flags of LAP_QUERY_STEPS and LAP_KEY_STEPS.
#define LAP_STEP_NORM 1
#define LAP_STEP_ROPE 2
#define LAP_STEP_WRITE 4

// Flags of LAP_FACTORS.
#define LAP_TIMES_INPUT 1
#define LAP_TIMES_OUTPUT 2

#define LAP_RECORD_HEAD 4 // floats before the values, in a record of attention.glsl

#define LAP_CEILING_READS 0
#define LAP_CEILING_PRODUCTS 1

// What a thread of ceiling.comp does: loads of 16 bytes, or rounds of multiply-adds.
#define LAP_CEILING_LOADS 16
#define LAP_CEILING_ROUNDS 256
#define LAP_CEILING_ROUND_OPERATIONS 128

// Flags of a convolution's LAP_ALIGNED.
#define LAP_WIDE_INPUTS 1
#define LAP_WIDE_OUTPUTS 2 // and weights

// Values of LAP_ACTIVATION.
#define LAP_ACTIVATE_CLAMP 1
#define LAP_ACTIVATE_HARDSWISH 2
#define LAP_ACTIVATE_SILU 3
#define LAP_ACTIVATE_GELU 4
#define LAP_ACTIVATE_SIGMOID 5
#define LAP_ACTIVATE_FAKE_QUANTIZE 6

// A chain's steps, and how many it may have on either side of its activation.
#define LAP_CHAIN_ADD 1 // these four take the other operand
#define LAP_CHAIN_SUB 2
#define LAP_CHAIN_SUB_FROM 3
#define LAP_CHAIN_MUL 4
#define LAP_CHAIN_AFFINE 5 // these take two numbers
#define LAP_CHAIN_CLAMP 6
#define LAP_CHAIN_ROUND 7 // and this one a third: the most steps below and above zero, in 16 bits each
#define LAP_CHAIN_STEP_BITS 3
#define LAP_CHAIN_STEPS 4

// Flags of each operand in LAP_FORMS.
#define LAP_FORM_PRESENT 1
#define LAP_FORM_WIDE 2 // its quads lie together, at multiples of four elements
#define LAP_FORM_CODES 4
#define LAP_FORM_BITS 3

// See filters.h.
#define LAP_PANEL_QUADS 8
#define LAP_FILTER_HEADERS 2

// Where the planes of a quad lie, in units of 16 bytes; see layout.h.
struct lap_planes {
    u32 stride, high, scale, sub, sub_low;
};

// A view of [rows, n], or of [tokens or positions, heads, size].
struct lap_view {
    u32 offset, stride, head_stride;
};

// A lap_loop_nest for the output and two inputs. Its outermost axis is the last here, and needs no size.
#define LAP_NEST_AXES 5
struct lap_nest_params {
    u32 count;
    u32 size[LAP_NEST_AXES - 1];
    u32 offset[3];
    u32 stride[3 * LAP_NEST_AXES];
};

struct lap_map_params {
    LAP_STRUCT(lap_nest_params) nest;
    u32 third_offset, third_stride[LAP_NEST_AXES];
    float alpha, beta;
};

// The loop nest is over lines.
struct lap_line_params {
    LAP_STRUCT(lap_nest_params) nest;
    u32 step[3]; // along a line, for the output and each input
    u32 input_size, output_size;
};

// The loop nest is over matrices. The output's are contiguous.
struct lap_batched_params {
    LAP_STRUCT(lap_nest_params) nest;
    u32 m, n, k;
    u32 a_stride[2], b_stride[2];
};

// A view of [N, C, D, H, W].
struct lap_image_view {
    u32 offset, stride[5];
};

// For convolutions and pools. The output is contiguous, with its channels innermost.
#define LAP_WINDOW_FIELDS                                          \
    u32 pixels, channels; /* of the output, over all its images */ \
    u32 group_inputs, group_outputs;                               \
    u32 input_size[3], output_size[3];                             \
    u32 y_offset, bias_offset;                                     \
    LAP_STRUCT(lap_image_view) x

struct lap_window_params {
    LAP_WINDOW_FIELDS;
    LAP_STRUCT(lap_image_view) weight;
    u32 bias_stride;
    float low, high;
    float alpha, beta; // of the activation
};

#define LAP_CHAIN_NUMBERS 9
struct lap_chain_params {
    float scales[3]; // of the operands' codes
    u32 zeros;       // a byte for each: its zero point, counted from its lowest code. Then the weights' shift
    u32 numbers[LAP_CHAIN_NUMBERS];
};

// For the convolutions and pools that end in a chain.
struct lap_layer_params {
    LAP_WINDOW_FIELDS;
    LAP_STRUCT(lap_chain_params) chain;
};

// A lap_loop_nest for the output and two inputs. Along its innermost axis the output is dense.
#define LAP_CHAIN_AXES 4
struct lap_chain_map_params {
    u32 count; // of quads
    u32 size[LAP_CHAIN_AXES - 1];
    u32 offset[3], step[2], stride[3 * (LAP_CHAIN_AXES - 1)];
    LAP_STRUCT(lap_chain_params) chain;
};

// For a depthwise convolution along the tokens. Its views are of [tokens, channels], or [taps, channels].
struct lap_series_params {
    u32 tokens, channels, bias_offset, bias_stride;
    LAP_STRUCT(lap_view) y, x, weights, input_factor, output_factor, history, whole;
    float low, high;
};

// For the kernels that work along rows: norm, gated activation, RoPE and cache write.
struct lap_row_params {
    u32 rows, heads, size, position, weight_offset;
    LAP_STRUCT(lap_view) x, other, y;
    float epsilon;
};

struct lap_ceiling_params {
    u32 period; // workgroups that cover the input once
    float factor;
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
    float unscale, second_unscale; // undo the prescaling of each matrix; see layout.h
    // For the post-norm prologue.
    u32 post_offset, residual_offset, stored_offset;
    float post_epsilon;
};

struct lap_attention_params {
    u32 tokens, heads, position;
    u32 splits; // the keys are cut into so many equal runs
    u32 values_offset;
    u32 window; // if LAP_MODE is LAP_SLIDING
    LAP_STRUCT(lap_view) query, keys, y;
    float scale;
    u32 rows;               // of the cache
    u32 pages, page_stride; // the page table, within the uniform buffer
    LAP_STRUCT(lap_view) bias;
    // For the prologue. The two norms' weights and epsilons are the query's and then the key's.
    LAP_STRUCT(lap_view) new_key;
    u32 table_offset, weight_offsets[2];
    float epsilons[2];
};

#endif
