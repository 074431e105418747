#include "sampling.h"

#include <errno.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

#define CHOOSE(field) (given.field >= 0 ? given.field : own->field >= 0 ? own->field : rest->field)

static const lap_sampling_defaults usual = {
    .temperature = 0.6F, .top_k = 40, .top_p = 0.9F, .min_p = 0.05F, .repeat_penalty = 1};
// A filter of ours would distort the settings that a model's makers have tested.
static const lap_sampling_defaults unfiltered = {.temperature = 0.6F, .top_p = 1, .repeat_penalty = 1};

lap_generate_options lap_sampling_settle(lap_generate_options given, const lap_model *model) {
    const lap_sampling_defaults *own = &lap_model_describe(model)->sampling;
    const bool stated = own->temperature > 0 || own->top_k >= 0 || own->top_p >= 0 || own->min_p >= 0;
    const lap_sampling_defaults *rest = stated ? &unfiltered : &usual;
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
