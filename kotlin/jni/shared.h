// What models, programs and reports all take or give.
#ifndef LAP_JNI_SHARED_H
#define LAP_JNI_SHARED_H

#include "structs.h"

// A path, or else assets.
typedef struct lap_jni_source {
    const char *path;
    const lap_asset *assets;
    size_t count;
} lap_jni_source;

extern const lap_jni_field lap_jni_message_fields[];

lap_jni_source lap_jni_read_source(lap_jni_call *call, jobject path, jobject assets);
lap_context_options lap_jni_read_options(lap_jni_call *call, jobject options);
const lap_array *lap_jni_read_tensors(lap_jni_call *call, jobject list, size_t *count);

jobject lap_jni_new_placement(lap_jni_call *call, const lap_context_info *info);
// Frees the verification, which may be NULL.
jobject lap_jni_new_verification(lap_jni_call *call, lap_verification *verification);

#endif
