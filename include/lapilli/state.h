// A context's tokens and cache in a file, from which another process resumes on any device.
#ifndef LAPILLI_STATE_H
#define LAPILLI_STATE_H

#include "lapilli/chat.h"
#include "lapilli/context.h"

// A conversation to store beside the tokens. The library only gives it back.
typedef struct lap_save_options {
    size_t size;
    const lap_message *messages;
    size_t message_count;
    size_t dropped_messages; // the oldest of them, after a system message, that the model no longer sees
    const char *variables;   // as in lap_prompt_options
} lap_save_options;

// Writes the context's tokens, and as much of their cache as it has: this computes nothing, so after
// lap_context_trim it writes the tokens alone. The file appears whole or not at all, and only its owner may
// read it. It replaces nothing but another state or an empty file.
LAP_API lap_status lap_context_save(lap_context *context, const char *path, const lap_save_options *options,
                                    lap_error *error);

// An open file of that kind. It is immutable, and may be shared between threads.
typedef struct lap_saved_state lap_saved_state;

typedef struct lap_saved_state_info {
    const int32_t *tokens;
    size_t token_count;
    const lap_message *messages;
    size_t message_count;
    size_t dropped_messages;
    const char *variables; // or NULL
} lap_saved_state_info;

// A damaged file gives LAP_ERROR_FORMAT, and one of another model LAP_ERROR_ARGUMENT. The model must outlive
// the state.
LAP_API lap_status lap_saved_state_open(const lap_model *model, const char *path, lap_saved_state **state,
                                        lap_error *error);
LAP_API void lap_saved_state_close(lap_saved_state *state);

LAP_API const lap_saved_state_info *lap_saved_state_describe(const lap_saved_state *state);

// Replaces the tokens of a context of that model with the state's first `count`, and copies in their cache.
// If that does not suit the context, a note says so, and the next call that computes prefills them again. On
// failure the context holds the tokens that it held before.
LAP_API lap_status lap_context_restore(lap_context *context, const lap_saved_state *state, size_t count,
                                       lap_error *error);

#endif
