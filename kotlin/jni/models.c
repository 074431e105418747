// Language models, their contexts and their generators.
#include "shared.h"

lap_jni_source lap_jni_read_source(lap_jni_call *call, jobject path, jobject assets) {
#define LAP_STRUCT lap_asset
    static const lap_jni_field fields[] = {
        LAP_FIELD(STRING, name, name),          LAP_FIELD(BUFFER, buffer, data),
        LAP_FIELD(INT, descriptor, descriptor), LAP_FIELD(LONG, offset, offset),
        LAP_FIELD(LONG, length, length),        {0},
    };
#undef LAP_STRUCT
    lap_jni_source source = {.path = lap_jni_read_text(call, path, NULL)};
    source.assets = lap_jni_read_all(call, assets, fields, sizeof(lap_asset), &source.count);
    return source;
}

static lap_model_options read_model_options(lap_jni_call *call, jobject options) {
#define LAP_STRUCT lap_model_options
    static const lap_jni_field fields[] = {LAP_FIELD(STRINGS, dataPaths, data_paths),
                                           LAP_FIELD(STRING, weights, weights),
                                           LAP_FIELD(STRING, method, method),
                                           {0}};
#undef LAP_STRUCT
    lap_model_options read = {.size = sizeof read};
    lap_jni_read(call, options, fields, &read);
    return read;
}

LAP_NATIVE(jlong, modelOpen, jobject path, jobject assets, jobject options) {
    lap_jni_call call = {.env = env};
    const lap_jni_source source = lap_jni_read_source(&call, path, assets);
    const lap_model_options given = read_model_options(&call, options);
    lap_model *model = NULL;
    (void)(source.path
               ? LAP_JNI_TRY(&call, lap_model_open_with, source.path, &given, &model)
               : LAP_JNI_TRY(&call, lap_model_open_assets, source.assets, source.count, &given, &model));
    lap_jni_end(&call);
    return LAP_HANDLE(model);
}

LAP_NATIVE(void, modelClose, jlong model) {
    lap_model_close(LAP_POINTER(model));
}

LAP_NATIVE(jobject, modelInfo, jlong model) {
#define LAP_STRUCT lap_model_info
    static const lap_jni_field fields[] = {
        LAP_FIELD(STRING, name, name),
        LAP_FIELD(STRING, architecture, architecture),
        LAP_FIELD(STRING, format, format),
        LAP_FIELD(LONG, parameters, parameters),
        LAP_FIELD(LONG, weightBytes, weight_bytes),
        LAP_FIELD(INT, trainedContext, trained_context),
        {0},
    };
#undef LAP_STRUCT
    return lap_jni_new(&(lap_jni_call){.env = env}, "ModelInfo", NULL, fields,
                       lap_model_describe(LAP_POINTER(model)));
}

LAP_NATIVE(jobject, modelSampling, jlong model) {
#define LAP_STRUCT lap_sampling_defaults
    static const lap_jni_field fields[] = {
        LAP_FIELD(FLOAT, temperature, temperature),
        LAP_FIELD(INT, topK, top_k),
        LAP_FIELD(FLOAT, topP, top_p),
        LAP_FIELD(FLOAT, minP, min_p),
        LAP_FIELD(FLOAT, repeatPenalty, repeat_penalty),
        {0},
    };
#undef LAP_STRUCT
    const lap_sampling_defaults sampling = lap_model_default_sampling(LAP_POINTER(model));
    return lap_jni_new(&(lap_jni_call){.env = env}, "DefaultSampling", NULL, fields, &sampling);
}

LAP_NATIVE(void, modelCheckTokenizer, jlong model, jlong tokenizer) {
    lap_jni_call call = {.env = env};
    (void)LAP_JNI_TRY(&call, lap_model_check_tokenizer, LAP_POINTER(model), LAP_POINTER(tokenizer));
}

LAP_NATIVE(jlong, contextCreate, jlong model, jobject options) {
    lap_jni_call call = {.env = env};
    const lap_context_options given = lap_jni_read_options(&call, options);
    lap_context *context = NULL;
    // A listener may throw too late to cancel.
    if (!LAP_JNI_TRY(&call, lap_context_create, LAP_POINTER(model), &given, &context))
        lap_context_free(context);
    lap_jni_end(&call);
    return LAP_HANDLE(context);
}

LAP_NATIVE(void, contextFree, jlong context) {
    lap_context_free(LAP_POINTER(context));
}

LAP_NATIVE(void, contextTrim, jlong context) {
    lap_context_trim(LAP_POINTER(context));
}

LAP_NATIVE(jobject, contextPlacement, jlong context) {
    return lap_jni_new_placement(&(lap_jni_call){.env = env}, lap_context_describe(LAP_POINTER(context)));
}

LAP_NATIVE(jobject, contextVerify, jlong context) {
    lap_jni_call call = {.env = env};
    const lap_verify_options options = {sizeof options, .progress = lap_jni_progress};
    lap_verification *verification = NULL;
    (void)LAP_JNI_TRY(&call, lap_context_verify, LAP_POINTER(context), &options, &verification);
    return lap_jni_new_verification(&call, verification);
}

LAP_NATIVE(jobject, contextBench, jlong context, jint prefill, jint decode, jint depth, jint repeats) {
    typedef struct speed {
        lap_throughput prefill, decode;
    } speed;
#define LAP_STRUCT speed
    static const lap_jni_field fields[] = {
        LAP_FIELD(DOUBLE, prefill, prefill.tokens_per_second),
        LAP_FIELD(DOUBLE, prefillDeviation, prefill.deviation),
        LAP_FIELD(DOUBLE, decode, decode.tokens_per_second),
        LAP_FIELD(DOUBLE, decodeDeviation, decode.deviation),
        {0},
    };
#undef LAP_STRUCT
    lap_jni_call call = {.env = env};
    const lap_bench_options options = {sizeof options,     repeats,          lap_jni_progress,
                                       .prefill = prefill, .decode = decode, .depth = depth};
    speed found;
    if (!LAP_JNI_TRY(&call, lap_context_bench, LAP_POINTER(context), &options, &found.prefill, &found.decode))
        return NULL;
    return lap_jni_new(&call, "Speed", NULL, fields, &found);
}

LAP_NATIVE(jlong, generatorCreate, jlong context, jlong tokenizer, jintArray prompt, jobject options) {
#define LAP_STRUCT lap_generate_options
    static const lap_jni_field fields[] = {
        LAP_FIELD(LONG, seed, seed),
        LAP_FIELD(INT, maxTokens, max_tokens),
        LAP_FIELD(FLOAT, temperature, temperature),
        LAP_FIELD(INT, topK, top_k),
        LAP_FIELD(FLOAT, topP, top_p),
        LAP_FIELD(FLOAT, minP, min_p),
        LAP_FIELD(FLOAT, repeatPenalty, repeat_penalty),
        LAP_FIELD(INT, repeatWindow, repeat_window),
        LAP_FIELD(FLOAT, presencePenalty, presence_penalty),
        LAP_FIELD(FLOAT, frequencyPenalty, frequency_penalty),
        LAP_FIELD(BOOLEAN, ignoreStopTokens, ignore_stop_tokens),
        LAP_FIELD(STRINGS, stop, stop_texts),
        {0},
    };
#undef LAP_STRUCT
    lap_jni_call call = {.env = env};
    lap_generate_options given = {.size = sizeof given, .whole_prompt = true};
    lap_jni_read(&call, options, fields, &given);
    size_t count;
    const int32_t *ids = lap_jni_read_ids(&call, prompt, &count);
    lap_generator *generator = NULL;
    (void)LAP_JNI_TRY(&call, lap_generator_create, LAP_POINTER(context), LAP_POINTER(tokenizer), ids, count,
                      &given, &generator);
    lap_jni_end(&call);
    return LAP_HANDLE(generator);
}

LAP_NATIVE(void, generatorFree, jlong generator) {
    lap_generator_free(LAP_POINTER(generator));
}

LAP_NATIVE(jobject, generatorNext, jlong generator) {
#define LAP_STRUCT lap_piece
    static const lap_jni_field fields[] = {LAP_FIELD(INT, token, token),
                                           LAP_FIELD(TEXT, text, text),
                                           LAP_FIELD(INT, stop, stop),
                                           LAP_FIELD(INT, reused, reused),
                                           {0}};
#undef LAP_STRUCT
    lap_jni_call call = {.env = env};
    const lap_piece *piece;
    if (!LAP_JNI_TRY(&call, lap_generator_next, LAP_POINTER(generator), &piece)) return NULL;
    return lap_jni_new(&call, "Piece", NULL, fields, piece);
}
