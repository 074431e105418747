// What a language model is put through to verify it.
#include "base/arith.h"
#include "base/random.h"
#include "llm/context.h"
#include "llm/state.h"
#include "verify/verification.h"

// The token counts fill no tile evenly.
enum { PROMPT_TOKENS = 67, FAR_PROMPT_TOKENS = 19, ROWS = 8 };
enum { UNCACHED_TOKENS = 1043 }; // without a cache, a far position costs all the tokens before it

typedef struct exercise {
    lap_context *context;
    lap_verification *verification;
    uint64_t seed;
} exercise;

static int32_t draw(exercise *e) {
    return (int32_t)(lap_random(&e->seed) % e->context->vocabulary);
}

static lap_status ignore(void *user, size_t row, void *result, size_t vocabulary, lap_error *error) {
    (void)user, (void)row, (void)result, (void)vocabulary, (void)error;
    return LAP_OK;
}

// One batch, of as many of `count` tokens as fit and still leave `spare` positions free.
static lap_status feed(exercise *e, const char *pass, int32_t count, int32_t spare, bool greedy,
                       lap_error *error) {
    lap_context *context = e->context;
    int32_t tokens[PROMPT_TOKENS], unused = context->session.info.length - context->session.info.position;
    count = LAP_MIN(LAP_MIN(count, context->max_batch), LAP_MAX(unused - spare, LAP_MIN(unused, 1)));
    if (count == 0) return LAP_OK;
    for (int32_t i = 0; i < count; i++) tokens[i] = draw(e);
    LAP_TRY(lap_verification_begin(e->verification, pass, error));
    lap_reader reader = {.rows = (size_t)LAP_MIN(count, ROWS), .greedy = greedy, .read = ignore};
    return lap_context_run(context, tokens, (size_t)count, reader, error);
}

// Computing a long context would take the reference hours, so the rows that the caches have are repeated.
static lap_status skip_to(exercise *e, int32_t position, lap_error *error) {
    lap_context *context = e->context;
    if (position <= context->session.info.position) return LAP_OK;
    if (context->model->has_kv_cache)
        LAP_TRY(lap_state_repeat(lap_session_latest(&context->session)->program,
                                 context->session.info.position, position, error));
    while (context->session.info.position < position)
        context->tokens[context->session.info.position++] = draw(e);
    context->seen = context->cached = position;
    return LAP_OK;
}

static lap_status run_cached(exercise *e, lap_error *error) {
    lap_context *context = e->context;
    LAP_TRY(feed(e, "prefill", PROMPT_TOKENS, context->session.info.length / 2, false, error));
    LAP_TRY(feed(e, "decode", 1, 0, false, error));
    LAP_TRY(feed(e, "greedy decode", 1, 0, true, error));
    LAP_TRY(
        skip_to(e, context->session.info.length - 1 - LAP_MIN(FAR_PROMPT_TOKENS, context->max_batch), error));
    LAP_TRY(feed(e, "long prefill", FAR_PROMPT_TOKENS, 1, false, error));
    return feed(e, "long decode", 1, 0, false, error);
}

static lap_status run_uncached(exercise *e, lap_error *error) {
    lap_context *context = e->context;
    LAP_TRY(feed(e, "prefill", PROMPT_TOKENS, context->session.info.length / 2, false, error));
    LAP_TRY(feed(e, "greedy decode", 1, 0, true, error));
    LAP_TRY(skip_to(e, LAP_MIN(context->session.info.length, UNCACHED_TOKENS) - 1, error));
    return feed(e, "long decode", 1, 0, false, error);
}

static lap_status run(void *subject, lap_verification *verification, lap_error *error) {
    exercise e = {subject, verification, 0};
    verification->vocabulary = e.context->vocabulary;
    LAP_TRY(lap_context_rewind(e.context, 0, error));
    lap_status status = (e.context->model->has_kv_cache ? run_cached : run_uncached)(&e, error);
    (void)lap_context_rewind(e.context, 0, NULL);
    return status;
}

lap_status lap_context_verify(lap_context *context, const lap_verify_options *options,
                              lap_verification **verification, lap_error *error) {
    return lap_verify(&context->session.policy, options, run, context, verification, error);
}
