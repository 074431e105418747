// Generating and scoring text.
#ifndef LAPILLI_GENERATE_H
#define LAPILLI_GENERATE_H

#include "lapilli/context.h"
#include "lapilli/tokenizer.h"

// The filters apply in the order of their fields, and zero turns each off: the default is greedy decoding.
typedef struct lap_generate_options {
    size_t size;
    uint64_t seed;
    int32_t max_tokens;    // by default, until a stop token or a full context
    float repeat_penalty;  // above 1, weakens tokens among the last `repeat_window`
    int32_t repeat_window; // by default the whole context
    float temperature;
    int32_t top_k;
    float top_p;
    float min_p;
    bool ignore_stop_tokens;
    // Texts that end generation and are not given; ends with NULL, and is copied. Text that may be the start
    // of one is held back until that is known. They need a tokenizer.
    const char *const *stop_texts;
    // The prompt is the whole text, and does not continue the context's tokens. The context keeps those that
    // the prompt starts with, and forgets the rest.
    bool whole_prompt;
    bool logprobs;        // fills in each piece's `logprob`
    int32_t alternatives; // with `logprobs`, how many of the likeliest tokens a piece lists; up to 256
    // After `repeat_penalty`, a token that this generator has given loses the first from its logit, and the
    // second for each time. They may be negative.
    float presence_penalty, frequency_penalty;
} lap_generate_options;

typedef enum lap_stop_reason {
    LAP_STOP_NONE, // there is more to come
    LAP_STOP_TOKEN,
    LAP_STOP_MAX_TOKENS,
    LAP_STOP_CONTEXT_FULL,
    LAP_STOP_TEXT,
} lap_stop_reason;

// This struct never grows.
typedef struct lap_candidate {
    int32_t token;
    float logprob;
} lap_candidate;

typedef struct lap_piece {
    int32_t token;    // -1 if generation ended without one more; a stop token is never given
    const char *text; // whole UTF-8 characters, perhaps none; NUL-terminated
    size_t length;
    lap_stop_reason stop;
    size_t reused; // tokens of a whole prompt that the cache held already
    float logprob; // of the token, as the model gives it before any penalty, temperature or filter
    const lap_candidate *alternatives; // the likeliest first
    size_t alternative_count;
} lap_piece;

// Fails with LAP_ERROR_ARGUMENT if the tokenizer plainly belongs to another model. Generators ask it.
LAP_API lap_status lap_model_check_tokenizer(const lap_model *model, const lap_tokenizer *tokenizer,
                                             lap_error *error);

typedef struct lap_generator lap_generator;

// Prepares to continue the context's tokens and `prompt`, which is copied and must not be empty. Without a
// tokenizer, pieces have no text. The context and the tokenizer must outlive the generator.
LAP_API lap_status lap_generator_create(lap_context *context, const lap_tokenizer *tokenizer,
                                        const int32_t *prompt, size_t count,
                                        const lap_generate_options *options, lap_generator **generator,
                                        lap_error *error);
LAP_API void lap_generator_free(lap_generator *generator);

// Computes one more piece, valid until the next call; the first call also reads the prompt. The last piece
// has a stop reason, and may have a token and text too. If anything else has changed the context meanwhile,
// the generator puts its own tokens back first.
LAP_API lap_status lap_generator_next(lap_generator *generator, const lap_piece **piece, lap_error *error);

// Adds to `*loss` the negative log-likelihood of tokens[first..count), each given those before it. The
// context is emptied first, and 1 <= first < count <= its length.
LAP_API lap_status lap_score(lap_context *context, const int32_t *tokens, size_t count, size_t first,
                             double *loss, lap_error *error);

// Sums over the scored tokens. This struct never grows.
typedef struct lap_score_sums {
    double loss;            // as lap_score gives it
    double kl_divergence;   // KL(reference || context), in nats
    size_t top1_agreements; // tokens before which both found the same one likeliest
} lap_score_sums;

// Like lap_score, but also runs the tokens through `reference`, another context with the same vocabulary, and
// compares their predictions. Adds to `*sums`.
LAP_API lap_status lap_score_against(lap_context *context, lap_context *reference, const int32_t *tokens,
                                     size_t count, size_t first, lap_score_sums *sums, lap_error *error);

#endif
