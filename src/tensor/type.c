#include "tensor/type.h"

const lap_type_info lap_types[LAP_TYPE_COUNT] = {
    [LAP_F32] = {"f32", 1, 4},           [LAP_F16] = {"f16", 1, 2},       [LAP_BF16] = {"bf16", 1, 2},
    [LAP_I32] = {"i32", 1, 4},           [LAP_Q4_0] = {"q4_0", 32, 18},   [LAP_Q4_1] = {"q4_1", 32, 20},
    [LAP_Q5_0] = {"q5_0", 32, 22},       [LAP_Q5_1] = {"q5_1", 32, 24},   [LAP_Q8_0] = {"q8_0", 32, 34},
    [LAP_Q4_K] = {"q4_k", 256, 144},     [LAP_Q5_K] = {"q5_k", 256, 176}, [LAP_Q6_K] = {"q6_k", 256, 210},
    [LAP_IQ4_NL] = {"iq4_nl", 32, 18},   [LAP_Q2_K] = {"q2_k", 256, 84},  [LAP_Q3_K] = {"q3_k", 256, 110},
    [LAP_IQ4_XS] = {"iq4_xs", 256, 136}, [LAP_Q8_CACHE] = {"q8", 32, 36}, [LAP_F64] = {"f64", 1, 8},
    [LAP_I64] = {"i64", 1, 8},
};
