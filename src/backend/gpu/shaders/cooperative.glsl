// Cooperative matrices of SIDE by SIDE, under NVIDIA's extension or with KHR under Khronos's. Include it first.
#ifdef KHR
#extension GL_KHR_cooperative_matrix : require
#else
#extension GL_NV_cooperative_matrix : require
#endif
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#pragma use_vulkan_memory_model
#include "interface.h"

layout(constant_id = LAP_SIDE) const uint SIDE = 16;
layout(constant_id = LAP_TEAM) const uint LANES = 32; // of a subgroup

#define ROUNDS_TO_EVEN
#define KEEPS_DENORMALS
#define LANE gl_SubgroupInvocationID

// Matrices are loaded from and stored to the shared array `staged`. The start and the pitch count its elements.
#ifdef KHR
#define Left coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseB>
#define Sum coopmat<float, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUseAccumulator>
#define LOAD(matrix, start, pitch) coopMatLoad(matrix, staged, start, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define LOAD_TRANSPOSED(matrix, start, pitch) coopMatLoad(matrix, staged, start, pitch, gl_CooperativeMatrixLayoutColumnMajor)
#define STORE(matrix, start, pitch) coopMatStore(matrix, staged, start, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define MULTIPLY_ADD coopMatMulAdd
#else
#define Left fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>
#define Right Left
#define Sum fcoopmatNV<32, gl_ScopeSubgroup, 16, 16>
#define LOAD(matrix, start, pitch) coopMatLoadNV(matrix, staged, start, pitch, false)
#define LOAD_TRANSPOSED(matrix, start, pitch) coopMatLoadNV(matrix, staged, start, pitch, true)
#define STORE(matrix, start, pitch) coopMatStoreNV(matrix, staged, start, pitch, false)
#define MULTIPLY_ADD coopMatMulAddNV
#endif
