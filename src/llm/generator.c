#include <stdlib.h>
#include <string.h>

#include "backend/work.h"
#include "base/arith.h"
#include "base/options.h"
#include "llm/context.h"
#include "llm/sampling/candidates.h"
#include "llm/sampling/logprobs.h"
#include "llm/sampling/sampler.h"
#include "llm/sampling/stops.h"
#include "text/tokenizer.h"

enum { MOST_MISSES = 4 };

struct lap_generator {
    lap_context *context;
    const lap_tokenizer *tokenizer;
    lap_decoder *decoder; // NULL without a tokenizer
    lap_sampler sampler;
    LAP_LIST(int32_t) tokens; // the whole text so far, of which the context may hold any part
    int32_t generated;
    int misses; // times that the top-k candidates did not settle the token, which costs a second pass
    lap_stops stops;
    lap_logprobs logprobs; // empty unless they are asked for
    lap_piece piece;
};

// Makes the context forget what is not this generator's, and gives the tokens that it has yet to see. The
// last is always among them, since its logits are needed.
static const int32_t *take_context(lap_generator *generator, size_t *count) {
    lap_context *context = generator->context;
    const int32_t *tokens = generator->tokens.items;
    size_t most = LAP_MIN((size_t)context->session.info.position, generator->tokens.count - 1), shared = 0;
    while (shared < most && context->tokens[shared] == tokens[shared]) shared++;
    (void)lap_context_rewind(context, (int32_t)shared, NULL);
    if (generator->sampler.options.whole_prompt && !generator->generated)
        generator->piece.reused = LAP_MIN(generator->piece.reused, lap_context_reusable(context));
    // The next prompt often shares all of this one, and then needs the logits after its last token.
    if (!generator->generated) lap_context_pin(context, generator->tokens.count - 1);
    *count = generator->tokens.count - shared;
    return tokens + shared;
}

// The check may read a file, and a server makes a generator for each request.
static lap_status check_tokenizer(lap_context *context, const lap_tokenizer *tokenizer, lap_error *error) {
    if (context->tokenizer_hash != tokenizer->hash)
        LAP_TRY(lap_model_check_tokenizer(&context->model->base, tokenizer, error));
    context->tokenizer_hash = tokenizer->hash;
    return LAP_OK;
}

static lap_status start(lap_generator *generator, const int32_t *prompt, size_t count,
                        const lap_generate_options *options, lap_error *error) {
    lap_context *context = generator->context;
    lap_generate_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    if (generator->tokenizer) LAP_TRY(check_tokenizer(context, generator->tokenizer, error));
    LAP_TRY(lap_sampler_open(&own, context->vocabulary, &generator->sampler, error));
    LAP_TRY(lap_stops_open(own.stop_texts, &generator->stops, error));
    if (generator->stops.texts.count && !generator->tokenizer)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "stop texts need a tokenizer");
    if (own.logprobs)
        LAP_TRY(
            lap_logprobs_open(context->vocabulary, (size_t)own.alternatives, &generator->logprobs, error));
    if (count == 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "the prompt is empty; give the model some text to continue");
    const size_t held = own.whole_prompt ? 0 : (size_t)context->session.info.position;
    LAP_TRY(lap_context_check(context, (int32_t)held, prompt, count, error));
    if (!LAP_RESERVE(&generator->tokens, held + count)) return LAP_NO_MEMORY(error);
    memcpy(generator->tokens.items, context->tokens, held * sizeof *prompt);
    memcpy(generator->tokens.items + held, prompt, count * sizeof *prompt);
    generator->tokens.count = held + count;
    generator->piece.reused = own.whole_prompt ? count : 0;
    take_context(generator, &count);
    if (!generator->tokenizer) return LAP_OK;
    bool only_bos =
        generator->tokens.count == 1 && prompt[0] == lap_tokenizer_describe(generator->tokenizer)->bos;
    return lap_decoder_create(generator->tokenizer, !only_bos, &generator->decoder, error);
}

lap_status lap_generator_create(lap_context *context, const lap_tokenizer *tokenizer, const int32_t *prompt,
                                size_t count, const lap_generate_options *options, lap_generator **generator,
                                lap_error *error) {
    *generator = NULL;
    lap_generator *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    made->context = context;
    made->tokenizer = tokenizer;
    lap_status status = start(made, prompt, count, options, error);
    if (status == LAP_OK)
        *generator = made;
    else
        lap_generator_free(made);
    return status;
}

void lap_generator_free(lap_generator *generator) {
    if (!generator) return;
    lap_decoder_free(generator->decoder);
    lap_sampler_close(&generator->sampler);
    free(generator->tokens.items);
    lap_stops_close(&generator->stops);
    lap_logprobs_close(&generator->logprobs);
    free(generator);
}

static lap_status sample(void *user, size_t row, void *logits, size_t vocabulary, lap_error *error) {
    (void)row;
    lap_generator *generator = user;
    lap_context *context = generator->context;
    lap_tally_node(&context->session.policy.monitor.tally, false, (double)vocabulary);
    if (generator->logprobs.all) LAP_TRY(lap_logprobs_compute(&generator->logprobs, logits, error));
    return lap_sampler_pick(&generator->sampler, logits, generator->tokens.items, generator->tokens.count,
                            &generator->piece.token, error);
}

static lap_status sample_candidates(void *user, size_t row, void *result, size_t vocabulary,
                                    lap_error *error) {
    (void)row, (void)vocabulary;
    lap_generator *generator = user;
    lap_context *context = generator->context;
    const lap_candidates *list = result;
    lap_tally_node(&context->session.policy.monitor.tally, false,
                   (double)list->shape.chunks * list->shape.width);
    return lap_candidates_pick(list, &generator->sampler, generator->tokens.items, generator->tokens.count,
                               &generator->piece.token, error);
}

// Feeds the pending tokens and has the device find the argmax or the top-k candidates, if it can. The token
// stays -1 where that does not settle it.
static lap_status pick_quickly(lap_generator *generator, lap_error *error) {
    lap_context *context = generator->context;
    int32_t *token = &generator->piece.token;
    size_t count;
    const int32_t *pending = take_context(generator, &count);
    lap_reader reader = {.rows = 1,
                         .candidates = lap_candidates_for(&generator->sampler),
                         .read = sample_candidates,
                         .user = generator};
    if (lap_sampler_is_greedy(&generator->sampler)) {
        LAP_TRY(lap_context_feed_greedy(context, pending, count, token, error));
        if (*token == 0) *token = -1; // a device also answers 0 when the logits are NaN
    } else if (reader.candidates.chunks && context->rewinds && !context->on_cpu &&
               generator->misses < MOST_MISSES) {
        LAP_TRY(lap_context_run(context, pending, count, reader, error));
        generator->misses += *token < 0;
    }
    return LAP_OK;
}

// Feeds the pending tokens, and puts the one that follows them into the piece.
static lap_status pick(lap_generator *generator, lap_error *error) {
    if (!generator->logprobs.all) LAP_TRY(pick_quickly(generator, error));
    if (generator->piece.token >= 0) return LAP_OK;
    lap_reader reader = {.rows = 1, .read = sample, .user = generator};
    size_t count;
    const int32_t *pending = take_context(generator, &count);
    return lap_context_run(generator->context, pending, count, reader, error);
}

static bool contains(const int32_t *tokens, size_t count, int32_t token) {
    for (size_t i = 0; i < count; i++)
        if (tokens[i] == token) return true;
    return false;
}

static bool is_stop_token(const lap_generator *generator, int32_t token) {
    const lap_model_info *model = &generator->context->model->base.info;
    if (contains(model->stop_tokens, model->stop_token_count, token)) return true;
    if (!generator->tokenizer) return false;
    const lap_tokenizer_info *tokenizer = lap_tokenizer_describe(generator->tokenizer);
    return contains(tokenizer->stop_tokens, tokenizer->stop_token_count, token);
}

static lap_stop_reason stop_reason(const lap_generator *generator, int32_t token) {
    const lap_generate_options *options = &generator->sampler.options;
    const lap_context_info *context = &generator->context->session.info;
    if (!options->ignore_stop_tokens && is_stop_token(generator, token)) return LAP_STOP_TOKEN;
    if (generator->generated == options->max_tokens) return LAP_STOP_MAX_TOKENS;
    return context->position == context->length ? LAP_STOP_CONTEXT_FULL : LAP_STOP_NONE;
}

// Gives the piece the text that its token settles and, if it is the last, all that is still held.
static lap_status spell(lap_generator *generator, lap_error *error) {
    lap_piece *piece = &generator->piece;
    bool last = piece->stop != LAP_STOP_NONE, found;
    size_t length;
    const char *part = lap_decoder_push(generator->decoder, piece->token, &length);
    LAP_TRY(lap_stops_add(&generator->stops, part, length, error));
    if (last) {
        part = lap_decoder_finish(generator->decoder, &length);
        LAP_TRY(lap_stops_add(&generator->stops, part, length, error));
    }
    lap_text text;
    LAP_TRY(lap_stops_take(&generator->stops, last, &text, &found, error));
    piece->text = text.data;
    piece->length = text.length;
    if (found) piece->stop = LAP_STOP_TEXT;
    return LAP_OK;
}

lap_status lap_generator_next(lap_generator *generator, const lap_piece **piece, lap_error *error) {
    lap_piece *next = &generator->piece;
    *next = (lap_piece){.token = -1, .text = "", .stop = next->stop, .reused = next->reused};
    *piece = next;
    if (next->stop != LAP_STOP_NONE) return LAP_OK;
    if (!LAP_RESERVE(&generator->tokens, 1)) return LAP_NO_MEMORY(error);
    LAP_TRY(pick(generator, error));
    generator->tokens.items[generator->tokens.count++] = next->token;
    generator->generated++;
    generator->sampler.uses[next->token]++;
    if (generator->logprobs.all) {
        next->logprob = generator->logprobs.all[next->token];
        next->alternatives = generator->logprobs.best;
        next->alternative_count = generator->logprobs.count;
    }
    next->stop = stop_reason(generator, next->token);
    if (next->stop == LAP_STOP_TOKEN) next->token = -1;
    return generator->decoder ? spell(generator, error) : LAP_OK;
}
