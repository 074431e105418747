// Devices, their options, and the checks of them.
#include "shared.h"

lap_context_options lap_jni_read_options(lap_jni_call *call, jobject options) {
#define LAP_STRUCT lap_context_options
    static const lap_jni_field fields[] = {
        LAP_FIELD(STRING, device, device),
        LAP_FIELD(STRING, kernels, kernels),
        LAP_FIELD(STRING, precision, precision),
        LAP_FIELD(INT, contextLength, length),
        LAP_FIELD(INT, batch, batch),
        LAP_FIELD(STRING, kvCache, kv_cache),
        LAP_FIELD(INT, threads, threads),
        LAP_FIELD(BOOLEAN, strict, strict),
        LAP_FIELD(STRING, limits, limits),
        LAP_FIELD(STRING, cacheFolder, cache_folder),
        LAP_FIELD(LONG, gpuMemory, gpu_memory),
        LAP_FIELD(INT, submitMillis, submit_ms),
        LAP_FIELD(BOOLEAN, skipSelfCheck, no_self_check),
        {0},
    };
#undef LAP_STRUCT
    lap_context_options read = {.size = sizeof read,
                                .cancelled = lap_jni_cancelled,
                                .progress = lap_jni_load_progress,
                                .log = lap_jni_log};
    lap_jni_read(call, options, fields, &read);
    return read;
}

static jobject new_device(lap_jni_call *call, const lap_device_info *device) {
#define LAP_STRUCT lap_device_info
    static const lap_jni_field fields[] = {
        LAP_FIELD(STRING, id, id),
        LAP_FIELD(STRING, name, name),
        LAP_FIELD(STRING, kind, kind),
        LAP_FIELD(STRING, driver, driver),
        LAP_FIELD(STRINGS, kernelSets, kernel_sets),
        LAP_FIELD(LONG, memoryBytes, memory_bytes),
        LAP_FIELD(INT, threads, threads),
        {0},
    };
#undef LAP_STRUCT
    return lap_jni_new(call, "Device", NULL, fields, device);
}

jobject lap_jni_new_placement(lap_jni_call *call, const lap_context_info *info) {
#define LAP_STRUCT lap_context_info
    static const lap_jni_field fields[] = {
        LAP_FIELD(STRING, kernels, kernels), LAP_FIELD(INT, contextLength, length),
        LAP_FIELD(INT, nodes, nodes),        LAP_FIELD(INT, fallbackNodes, fallback_nodes),
        LAP_FIELD(STRINGS, notes, notes),    {0},
    };
#undef LAP_STRUCT
    return lap_jni_new(call, "Placement", new_device(call, info->device), fields, info);
}

jobject lap_jni_new_verification(lap_jni_call *call, lap_verification *verification) {
#define LAP_STRUCT lap_verify_pass
    static const lap_jni_field pass_fields[] = {
        LAP_FIELD(STRING, name, name),
        LAP_FIELD(BOOLEAN, ok, ok),
        LAP_FIELD(INT, nodesChecked, nodes_checked),
        LAP_FIELD(INT, nodesWrong, nodes_wrong),
        LAP_FIELD(DOUBLE, error, error),
        LAP_FIELD(DOUBLE, tolerance, tolerance),
        {0},
    };
#undef LAP_STRUCT
#define LAP_STRUCT lap_mismatch
    static const lap_jni_field mismatch_fields[] = {
        LAP_FIELD(STRING, pass, pass),           LAP_FIELD(STRING, flaw, flaw),
        LAP_FIELD(STRING, operators, operators), LAP_FIELD(STRING, node, name),
        LAP_FIELD(STRING, kernel, kernel),       LAP_FIELD(DOUBLE, error, error),
        LAP_FIELD(DOUBLE, tolerance, tolerance), {0},
    };
#undef LAP_STRUCT
#define LAP_STRUCT lap_verification_info
    static const lap_jni_field fields[] = {LAP_FIELD(BOOLEAN, ok, ok), {0}};
#undef LAP_STRUCT
    if (!verification) return NULL;
    jobject parts = lap_jni_list_new(call);
    const void *part;
    for (size_t i = 0; (part = lap_verification_pass(verification, i)); i++)
        lap_jni_list_add(call, parts, lap_jni_new(call, "Verification$Pass", NULL, pass_fields, part));
    for (size_t i = 0; (part = lap_verification_mismatch(verification, i)); i++)
        lap_jni_list_add(call, parts,
                         lap_jni_new(call, "Verification$Mismatch", NULL, mismatch_fields, part));
    jobject result =
        lap_jni_new(call, "Verification", parts, fields, lap_verification_describe(verification));
    lap_verification_free(verification);
    return result;
}

LAP_NATIVE(jobject, version) {
    return lap_jni_new_string(&(lap_jni_call){.env = env}, lap_version());
}

LAP_NATIVE(jobject, devices) {
    lap_jni_call call = {.env = env};
    lap_devices *devices;
    if (!LAP_JNI_TRY(&call, lap_devices_open, &devices)) return NULL;
    jobject list = lap_jni_list_new(&call);
    const lap_device_info *device;
    for (size_t i = 0; (device = lap_devices_get(devices, i)); i++)
        lap_jni_list_add(&call, list, new_device(&call, device));
    lap_devices_close(devices);
    return list;
}

LAP_NATIVE(jboolean, report, jobject options, jobject filter, jlong model, jlong module, jobject method,
           jobject inputs) {
    lap_jni_call call = {.env = env};
    const lap_context_options place = lap_jni_read_options(&call, options);
    lap_report_options asked = {.size = sizeof asked,
                                .write = lap_jni_write,
                                .progress = lap_jni_progress,
                                .model = LAP_POINTER(model),
                                .module = LAP_POINTER(module)};
    asked.filter = lap_jni_read_text(&call, filter, NULL);
    asked.method = lap_jni_read_text(&call, method, NULL);
    asked.inputs = lap_jni_read_tensors(&call, inputs, &asked.input_count);
    lap_report_summary summary;
    const bool ok =
        LAP_JNI_TRY(&call, lap_report_write, &place, &asked, &summary) && !summary.wrong && !summary.failed;
    lap_jni_end(&call);
    return ok;
}
