// Finds a model's family.
#ifndef LAP_MODEL_FAMILIES_TABLE_H
#define LAP_MODEL_FAMILIES_TABLE_H

#include "model/family.h"

// By its model type, its class or its GGUF architecture. `name` may be NULL, which fails.
lap_status lap_family_find(const char *name, const lap_family **family, lap_error *error);

// Meta's params.json names no family, and only one is published with it.
const lap_family *lap_family_of_params(void);

#endif
