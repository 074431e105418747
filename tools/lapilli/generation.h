// Generating one text, and reporting on it: what `run` and `chat` share.
#ifndef LAP_CLI_GENERATION_H
#define LAP_CLI_GENERATION_H

#include "invocation.h"

extern const lap_option lap_generation_options[];

typedef struct lap_generation {
    const int32_t *prompt;
    size_t prompt_count;
    lap_generate_options options;
    char seed[24];  // as the user would spell it
    bool is_answer; // in a chat, where the text loses the space that starts it
    size_t dropped; // messages that the chat left out

    lap_bytes text;
    LAP_LIST(int32_t) tokens;
    lap_stop_reason stop;
    size_t reused, decode_steps;
    double prefill_seconds, decode_seconds;
} lap_generation;

// One that has yet to start, with the invocation's options and --seed, or else a new seed.
lap_generation lap_generation_of(const lap_invocation *invocation, const int32_t *prompt, size_t count);
void lap_generation_free(lap_generation *result);

// Streams the text, unless the result is to be JSON. An interruption ends it, and is no failure.
lap_status lap_generation_run(const lap_invocation *invocation, lap_generation *result, lap_error *error);
// Computes the prompt, and gives no text.
lap_status lap_generation_prefill(const lap_invocation *invocation, lap_generation *result, lap_error *error);

void lap_generation_note_end(const lap_invocation *invocation, const lap_generation *result);
void lap_generation_note_speed(const lap_generation *result);
void lap_generation_print(const lap_invocation *invocation, const lap_generation *result);

#endif
