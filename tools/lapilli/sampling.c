#include "sampling.h"

#include <errno.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

#define CHOOSE(field) (given.field >= 0 ? given.field : usual.field)

lap_generate_options lap_sampling_settle(lap_generate_options given, const lap_model *model) {
    const lap_sampling_defaults usual = lap_model_default_sampling(model);
    if (given.top_p == 0) given.top_p = FLT_MIN; // the likeliest token alone; to the library, 0 is off
    given.temperature = CHOOSE(temperature);
    given.top_k = CHOOSE(top_k);
    given.top_p = CHOOSE(top_p);
    given.min_p = CHOOSE(min_p);
    given.repeat_penalty = CHOOSE(repeat_penalty);
    return given;
}

bool lap_seed_parse(const char *text, uint64_t *seed) {
    const char *digits = text + (*text == '-');
    errno = 0;
    *seed = digits == text ? strtoull(text, NULL, 10) : (uint64_t)strtoll(text, NULL, 10);
    return *digits && !digits[strspn(digits, "0123456789")] && !errno;
}
