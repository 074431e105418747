// How tokens are picked: as the user says, or else as the model's files do, or else by Lapilli's defaults.
#ifndef LAP_CLI_SAMPLING_H
#define LAP_CLI_SAMPLING_H

#include "lapilli/lapilli.h"

// Of temperature, top_k, top_p, min_p and repeat_penalty, the user's options have this where none was given.
enum { LAP_NOT_GIVEN = -1 };

// The user's options, as the library takes them.
lap_generate_options lap_sampling_settle(lap_generate_options given, const lap_model *model);

// Reads a whole number that fits 64 bits, with or without a sign. A negative one gives its two's complement.
bool lap_seed_parse(const char *text, uint64_t *seed);

#endif
