// One launch builder for each kernel. It fills in the launches, or is false if the kernel does not suit the
// group's types, shapes or layouts. kernels.c has already checked the kernel's features and fusions.
#ifndef LAP_BACKEND_GPU_DISPATCH_BUILDERS_H
#define LAP_BACKEND_GPU_DISPATCH_BUILDERS_H

#include "backend/gpu/dispatch/launch.h"

typedef bool lap_launch_builder(const lap_group *group, const lap_gpu_limits *limits, lap_launches *launches);

lap_launch_builder lap_launch_map, lap_launch_reduce, lap_launch_scan, lap_launch_softmax, lap_launch_argsort,
    lap_launch_gather, lap_launch_scatter, lap_launch_matmul_batched;
lap_launch_builder lap_launch_convolution, lap_launch_convolution_vector, lap_launch_convolution_short,
    lap_launch_pool;
lap_launch_builder lap_launch_integer_convolution, lap_launch_convolution_half, lap_launch_pool_chain,
    lap_launch_map_chain;
lap_launch_builder lap_launch_argmax, lap_launch_rms_norm, lap_launch_rms_norm_fused, lap_launch_gated,
    lap_launch_rope, lap_launch_cache_write;
lap_launch_builder lap_launch_embedding, lap_launch_matvec, lap_launch_matvec_fused,
    lap_launch_matvec_subgroup, lap_launch_matmul, lap_launch_matmul_light, lap_launch_matmul_half,
    lap_launch_matmul_matrix, lap_launch_matvec_batch, lap_launch_matvec_int8, lap_launch_matmul_int8,
    lap_launch_matmul_int8_light;
lap_launch_builder lap_launch_attention, lap_launch_attention_teams, lap_launch_attention_tiled,
    lap_launch_attention_matrix;

extern const lap_tiling lap_matvec_tilings[], lap_half_tilings[], lap_matrix_tilings[], lap_batch_tilings[],
    lap_light_int8_tilings[], lap_matvec_int8_tilings[], lap_matmul_int8_tilings[], lap_team_tilings[],
    lap_block_tilings[];

// What launch builders share.

enum {
    LAP_BASELINE_THREADS = 128, // the largest workgroup that every device has
    LAP_FEW_TOKENS = 4,         // up to here, a tile of tokens would be mostly empty
};

lap_launch *lap_add_launch(lap_launches *launches, const lap_shader *shader, uint32_t threads,
                           size_t workgroups);
// With a thread for each of `count` items.
lap_launch *lap_add_flat_launch(lap_launches *launches, const lap_shader *shader, size_t count);

// Gives the launches the default tiling, unless the autotuner has given them one, and returns what they have.
lap_tiling lap_settle_tiling(lap_launches *launches, lap_tiling default_tiling);
// The same for cooperative matrices. Tilings are stated for a side of 16 and 32 lanes, and scaled to the
// device's.
lap_tiling lap_settle_matrix_tiling(lap_launches *launches, lap_tiling default_tiling,
                                    const lap_gpu_limits *limits);
// With the settled tiling as its constants.
lap_launch *lap_add_tiled_launch(lap_launches *launches, const lap_shader *shader, size_t workgroups);

// The shader for the device's kind of cooperative matrices, and the constants of cooperative.glsl.
#ifdef LAP_KHRONOS_MATRICES
#define LAP_MATRIX_SHADER(limits, name) \
    ((limits)->khronos_matrices ? &lap_shader_##name##_khr : &lap_shader_##name)
#else
#define LAP_MATRIX_SHADER(limits, name) (&lap_shader_##name)
#endif
void lap_describe_matrices(lap_launch *launch, const lap_gpu_limits *limits);

// These take the launch's next binding. A NULL value is the group's scratch memory.
struct lap_view lap_bind(lap_launch *launch, const lap_value *value);
void lap_bind_matrix(lap_launch *launch, const lap_value *matrix);
// Binds a node's positions and pages as the uniform buffer, sets the constants of position.glsl, and gives
// the positions' index in that buffer. The shaders need one even if the node has none, and then it is
// `unread`.
uint32_t lap_bind_positions(lap_launch *launch, const lap_node *node, const lap_value *unread);
uint32_t lap_uniform_index(const lap_launch *launch, const lap_value *value);

uint32_t lap_element_of(lap_type type);
uint32_t lap_activation_of(lap_function function); // 0 if activation.glsl lacks it
void lap_describe_rope(lap_launch *launch, const lap_node *rope);
void lap_describe_gate(lap_launch *launch, const lap_node *gated);
// Sets LAP_MODE and LAP_CACHE, and gives the epilogues' other operand: the residual, RoPE's table or NULL.
const lap_value *lap_describe_epilogues(lap_launch *launch, const lap_group *group);
// Binds the second output, and sets LAP_STORES. It is the stored prologue's result, or else the first again.
struct lap_view lap_bind_stored(lap_launch *launch, const lap_group *group);
// Whether each of the launch's workgroups may repeat a prologue over so many elements: whether that takes the
// GPU less time than one more dispatch would.
bool lap_repeating_pays(const lap_launch *launch, size_t elements, const lap_gpu_limits *limits);
uint32_t lap_size_of(const lap_value *value, int axis);

// Whether every row of the value starts at, and has, a multiple of `elements`.
bool lap_rows_align(const lap_value *value, int64_t elements);
// Shaders store only whole words, so an f16 cache is written in pairs.
bool lap_cache_is_writable(const lap_value *cache);
// Whether an epilogue can write it, two elements at a time. A block of an 8-bit cache needs all its 32 at
// once.
bool lap_cache_takes_pairs(const lap_value *cache);

#endif
