// The builders of the conformance suite's graphs.
#ifndef LAP_VERIFY_CONFORMANCE_BUILDERS_H
#define LAP_VERIFY_CONFORMANCE_BUILDERS_H

#include "verify/conformance/fixture.h"

// One operator each.
lap_builder lap_build_binary, lap_build_broadcast, lap_build_argmax, lap_build_embedding, lap_build_rms_norm,
    lap_build_linear, lap_build_gated, lap_build_rope, lap_build_cache_write, lap_build_attention;

// Chains that back ends fuse, and graphs in which nodes share a matrix or state.
lap_builder lap_build_norm_linear, lap_build_norm_gated, lap_build_linear_add, lap_build_norm_rope,
    lap_build_norm_rope_cache, lap_build_linear_cache, lap_build_norm_add, lap_build_head_norm,
    lap_build_post_norm, lap_build_head_attention, lap_build_history, lap_build_projections, lap_build_tied,
    lap_build_state;

// Primitives. Each builds all the variants of its operator.
lap_builder lap_build_function, lap_build_views, lap_build_initial_state, lap_build_reduce, lap_build_scan,
    lap_build_softmax, lap_build_argsort, lap_build_gather, lap_build_scatter, lap_build_matmul,
    lap_build_convolution, lap_build_convolution_epilogues, lap_build_expansion, lap_build_pool;

// The input of a case with a window, and the spatial sizes of its result.
lap_value lap_case_images(lap_fixture *fixture, const lap_case *c, bool channels_last, lap_source *source);
void lap_case_sizes(const lap_case *c, int64_t sizes[LAP_SPATIAL_AXES]);

#endif
