// Which type each weight gets. A name such as "q4_k_m" stands for a mix of types, which llama.cpp has fixed.
#ifndef LAP_EXPORT_MIX_H
#define LAP_EXPORT_MIX_H

#include "model/weights.h"

typedef struct lap_mix {
    const char *name;
    uint32_t file_type; // GGUF's number for the mix
    lap_type body, head;
    lap_type sensitive; // the value and down matrices of about half the layers
} lap_mix;

// Case does not matter, and NULL is "f16".
lap_status lap_mix_find(const char *name, const lap_mix **mix, lap_error *error);

lap_type lap_mix_type(const lap_mix *mix, const lap_model *model, const lap_weight *weight);

#endif
