// How to sample where the caller does not say.
#include "lapilli/model.h"

#define CHOOSE(field) .field = own->field >= 0 ? own->field : rest->field

static const lap_sampling_defaults usual = {
    .temperature = 0.6F, .top_k = 40, .top_p = 0.9F, .min_p = 0.05F, .repeat_penalty = 1};
// A filter of ours would distort the settings that a model's makers have tested.
static const lap_sampling_defaults unfiltered = {.temperature = 0.6F, .top_p = 1, .repeat_penalty = 1};

lap_sampling_defaults lap_model_default_sampling(const lap_model *model) {
    const lap_sampling_defaults *own = &lap_model_describe(model)->sampling;
    const bool stated = own->temperature > 0 || own->top_k >= 0 || own->top_p >= 0 || own->min_p >= 0;
    const lap_sampling_defaults *rest = stated ? &unfiltered : &usual;
    return (lap_sampling_defaults){CHOOSE(temperature), CHOOSE(top_p), CHOOSE(min_p), CHOOSE(repeat_penalty),
                                   CHOOSE(top_k)};
}
