// What `classify` and `detect` share: their options, and running a model on a picture.
#ifndef LAP_CLI_VISION_H
#define LAP_CLI_VISION_H

#include "invocation.h"
#include "pictures/config.h"
#include "pictures/outputs.h"

extern const lap_option lap_picture_options[];

// For lap_command.check.
lap_status lap_picture_options_check(const lap_arguments *arguments, lap_error *error);

typedef struct lap_vision {
    lap_invocation *invocation;
    lap_picture_input input;
    lap_picture_config config;
    lap_labels labels;
    bool size_is_fixed, batch_is_fixed; // as far as runs have shown
    // Of the last run.
    lap_preprocessing preprocessing;
    lap_resized resized;
    lap_outputs outputs;
    lap_arena arena;
} lap_vision;

// Whatever the result, end with lap_vision_close.
lap_status lap_vision_open(lap_invocation *invocation, lap_vision *vision, lap_error *error);
// `usual` is for this kind of model, and counts where the options, the model and the files beside it are
// silent.
lap_status lap_vision_run(lap_vision *vision, const char *picture, const lap_preprocessing *usual,
                          lap_error *error);
// Notes how the pictures were prepared, and where the model ran.
void lap_vision_note(const lap_vision *vision);
void lap_vision_close(lap_vision *vision);

// The members `index`, `label` and `score`.
void lap_vision_print_class(const lap_vision *vision, lap_printer *json, size_t index, double score);

#endif
