// Programs and their executors. A tensor crosses as a dev.lapilli.RawTensor.
#include "base/error.h"
#include "shared.h"

// Its shape is in a direct buffer too, so that nothing is copied on the way in.
#define LAP_STRUCT lap_array
static const lap_jni_field tensor_fields[] = {LAP_FIELD(INT, type, dtype),
                                              LAP_FIELD(INT, rank, rank),
                                              LAP_FIELD(BUFFER, shape, shape),
                                              LAP_FIELD(BUFFER, data, data),
                                              {0}};
#undef LAP_STRUCT

const lap_array *lap_jni_read_tensors(lap_jni_call *call, jobject list, size_t *count) {
    return lap_jni_read_all(call, list, tensor_fields, sizeof(lap_array), count);
}

// The library's own memory, which Kotlin copies at once.
static jobject new_view(lap_jni_call *call, const void *memory, double bytes) {
    static char nothing;
    if (bytes > INT32_MAX)
        lap_jni_check(call,
                      LAP_FAIL(&call->error, LAP_ERROR_UNSUPPORTED,
                               "an output has %.0f bytes, and a ByteBuffer holds less than 2 GiB", bytes));
    if (!lap_jni_ok(call)) return NULL;
    return (*call->env)->NewDirectByteBuffer(call->env, bytes > 0 ? (void *)memory : &nothing, (jlong)bytes);
}

static jobject new_tensors(lap_jni_call *call, const lap_array *arrays, size_t count) {
    static const lap_jni_field fields[] = {
        {"type", LAP_JNI_INT, offsetof(lap_array, dtype), sizeof(lap_dtype)}, {0}};
    jobject list = lap_jni_list_new(call);
    for (const lap_array *array = arrays; count && array < arrays + count; array++) {
        double bytes = array->data ? (double)lap_dtype_bytes(array->dtype) : 0;
        for (int32_t axis = 0; axis < array->rank; axis++) bytes *= (double)array->shape[axis];
        jobject views = lap_jni_list_new(call);
        lap_jni_list_add(call, views, new_view(call, array->shape, (double)sizeof(int64_t) * array->rank));
        lap_jni_list_add(call, views, new_view(call, array->data, bytes));
        lap_jni_list_add(call, list, lap_jni_new(call, "RawTensor", views, fields, array));
        (*call->env)->DeleteLocalRef(call->env, views);
    }
    return list;
}

LAP_NATIVE(jlong, moduleOpen, jobject path, jobject assets, jobject options) {
#define LAP_STRUCT lap_module_options
    static const lap_jni_field fields[] = {LAP_FIELD(STRINGS, dataPaths, data_paths),
                                           LAP_FIELD(STRING, weights, weights),
                                           LAP_FIELD(STRINGS, shapes, shapes),
                                           {0}};
#undef LAP_STRUCT
    lap_jni_call call = {.env = env};
    const lap_jni_source source = lap_jni_read_source(&call, path, assets);
    lap_module_options given = {.size = sizeof given};
    lap_jni_read(&call, options, fields, &given);
    lap_module *module = NULL;
    (void)(source.path
               ? LAP_JNI_TRY(&call, lap_module_open, source.path, &given, &module)
               : LAP_JNI_TRY(&call, lap_module_open_assets, source.assets, source.count, &given, &module));
    lap_jni_end(&call);
    return LAP_HANDLE(module);
}

LAP_NATIVE(void, moduleClose, jlong module) {
    lap_module_close(LAP_POINTER(module));
}

static jobject new_annotations(lap_jni_call *call, const lap_annotation *annotations, size_t count) {
#define LAP_STRUCT lap_annotation
    static const lap_jni_field fields[] = {LAP_FIELD(STRING, name, name),
                                           LAP_FIELD(FLOAT, scale, scale),
                                           LAP_FIELD(INT, zeroPoint, zero_point),
                                           {0}};
#undef LAP_STRUCT
    jobject list = lap_jni_list_new(call);
    for (const lap_annotation *a = annotations; count && a < annotations + count; a++) {
        jobject parts = lap_jni_list_new(call);
        lap_jni_list_add(call, parts, new_view(call, a->mean, (double)(a->channels * sizeof(float))));
        lap_jni_list_add(call, parts, new_view(call, a->deviation, (double)(a->channels * sizeof(float))));
        for (size_t i = 0; i < a->label_count; i++)
            lap_jni_list_add(call, parts, lap_jni_new_string(call, a->labels[i]));
        lap_jni_list_add(call, list, lap_jni_new(call, "TensorAnnotation", parts, fields, a));
        (*call->env)->DeleteLocalRef(call->env, parts);
    }
    return list;
}

LAP_NATIVE(jobject, moduleMethod, jlong module, jint index) {
#define LAP_STRUCT lap_method_info
    static const lap_jni_field fields[] = {LAP_FIELD(STRING, name, name), {0}};
#undef LAP_STRUCT
    lap_jni_call call = {.env = env};
    const lap_method_info *method = lap_module_method(LAP_POINTER(module), (size_t)index);
    if (!method) return NULL;
    jobject parts = lap_jni_list_new(&call);
    lap_jni_list_add(&call, parts, new_tensors(&call, method->inputs, method->input_count));
    lap_jni_list_add(&call, parts, new_annotations(&call, method->input_annotations, method->input_count));
    lap_jni_list_add(&call, parts, new_annotations(&call, method->output_annotations, method->output_count));
    return lap_jni_new(&call, "Method", parts, fields, method);
}

LAP_NATIVE(jlong, executorCreate, jlong module, jobject options) {
    lap_jni_call call = {.env = env};
    const lap_context_options given = lap_jni_read_options(&call, options);
    lap_executor *executor = NULL;
    if (!LAP_JNI_TRY(&call, lap_executor_create, LAP_POINTER(module), &given, &executor))
        lap_executor_free(executor);
    lap_jni_end(&call);
    return LAP_HANDLE(executor);
}

LAP_NATIVE(void, executorFree, jlong executor) {
    lap_executor_free(LAP_POINTER(executor));
}

LAP_NATIVE(void, executorTrim, jlong executor) {
    lap_executor_trim(LAP_POINTER(executor));
}

LAP_NATIVE(jobject, executorPlacement, jlong executor) {
    return lap_jni_new_placement(&(lap_jni_call){.env = env}, lap_executor_describe(LAP_POINTER(executor)));
}

LAP_NATIVE(jobject, executorRun, jlong executor, jobject method, jobject list) {
    lap_jni_call call = {.env = env};
    size_t count, output_count = 0;
    const char *name = lap_jni_read_text(&call, method, NULL);
    const lap_array *inputs = lap_jni_read_tensors(&call, list, &count), *outputs = NULL;
    (void)LAP_JNI_TRY(&call, lap_executor_run, LAP_POINTER(executor), name, inputs, count, &outputs,
                      &output_count);
    jobject result = new_tensors(&call, outputs, output_count);
    lap_jni_end(&call);
    return result;
}

LAP_NATIVE(jobject, executorVerify, jlong executor, jobject method, jobject list) {
    lap_jni_call call = {.env = env};
    size_t count;
    const char *name = lap_jni_read_text(&call, method, NULL);
    const lap_array *inputs = lap_jni_read_tensors(&call, list, &count);
    const lap_verify_options options = {sizeof options, .progress = lap_jni_progress};
    lap_verification *verification = NULL;
    (void)LAP_JNI_TRY(&call, lap_executor_verify, LAP_POINTER(executor), name, inputs, count, &options,
                      &verification);
    lap_jni_end(&call);
    return lap_jni_new_verification(&call, verification);
}

LAP_NATIVE(jobject, executorBench, jlong executor, jobject method, jobject list, jint repeats) {
#define LAP_STRUCT lap_latency
    static const lap_jni_field fields[] = {LAP_FIELD(DOUBLE, mean, mean),
                                           LAP_FIELD(DOUBLE, deviation, deviation),
                                           LAP_FIELD(DOUBLE, fastest, fastest),
                                           {0}};
#undef LAP_STRUCT
    lap_jni_call call = {.env = env};
    size_t count;
    const char *name = lap_jni_read_text(&call, method, NULL);
    const lap_array *inputs = lap_jni_read_tensors(&call, list, &count);
    const lap_bench_options options = {sizeof options, repeats, .progress = lap_jni_progress};
    lap_latency latency;
    const bool ok = LAP_JNI_TRY(&call, lap_executor_bench, LAP_POINTER(executor), name, inputs, count,
                                &options, &latency);
    lap_jni_end(&call);
    return ok ? lap_jni_new(&call, "Latency", NULL, fields, &latency) : NULL;
}
