// One call from the VM: its values, and how it fails.
//
// JNI forbids nearly everything while an exception is pending. So each function here does nothing then, and
// gives zero, and a caller need ask lap_jni_ok only before it calls the library.
#ifndef LAP_JNI_CALL_H
#define LAP_JNI_CALL_H

#include <jni.h>

#include "base/arena.h"
#include "lapilli/lapilli.h"

// Defines the function NAME of dev.lapilli.Native. An object of the library crosses as a jlong.
#define LAP_NATIVE(result, name, ...)                      \
    LAP_API result JNICALL Java_dev_lapilli_Native_##name( \
        __attribute__((unused)) JNIEnv *env, __attribute__((unused)) jobject native, ##__VA_ARGS__)
#define LAP_POINTER(handle) ((void *)(intptr_t)(handle)) // NOLINT(performance-no-int-to-ptr)
#define LAP_HANDLE(pointer) ((jlong)(intptr_t)(pointer))

typedef struct lap_jni_call {
    JNIEnv *env;
    lap_arena arena; // holds what has been read from the VM
    lap_error error;
} lap_jni_call;

bool lap_jni_ok(const lap_jni_call *call);
// Throws `call->error` unless the status is LAP_OK, and then answers as lap_jni_ok.
bool lap_jni_check(lap_jni_call *call, lap_status status);
// Calls the library, unless an exception is pending, and throws its failure.
#define LAP_JNI_TRY(call, function, ...) \
    (lap_jni_ok(call) && lap_jni_check(call, function(__VA_ARGS__, &(call)->error)))
void lap_jni_end(lap_jni_call *call);

void *lap_jni_alloc(lap_jni_call *call, size_t count, size_t size);

// Text is real UTF-8, not JNI's own dialect of it. NULL stands for null. Without `length`, a NUL is refused.
const char *lap_jni_read_text(lap_jni_call *call, jobject string, size_t *length);
jobject lap_jni_new_text(lap_jni_call *call, const char *text, size_t length);
jobject lap_jni_new_string(lap_jni_call *call, const char *text);

const int32_t *lap_jni_read_ids(lap_jni_call *call, jintArray array, size_t *count);
jintArray lap_jni_new_ids(lap_jni_call *call, const int32_t *ids, size_t count);

// Of a java.util.List. `get` gives a local reference, and `add` deletes one.
size_t lap_jni_list_size(lap_jni_call *call, jobject list);
jobject lap_jni_list_get(lap_jni_call *call, jobject list, size_t index);
jobject lap_jni_list_new(lap_jni_call *call);
void lap_jni_list_add(lap_jni_call *call, jobject list, jobject item);

// The library's callbacks. Each goes to the dev.lapilli.Call of the calling thread, and ignores `user`.
bool lap_jni_cancelled(void *user);
void lap_jni_progress(void *user, const char *activity, size_t done, size_t total);
void lap_jni_load_progress(void *user, const char *device, uint64_t done, uint64_t total);
void lap_jni_log(void *user, const char *note);
void lap_jni_write(void *user, const char *text);

#endif
