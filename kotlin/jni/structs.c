#include "structs.h"

#include "base/text.h"

enum { MOST_FIELDS = 16 };

static const char *const signatures[] = {
    [LAP_JNI_BOOLEAN] = "Z",
    [LAP_JNI_INT] = "I",
    [LAP_JNI_LONG] = "J",
    [LAP_JNI_FLOAT] = "F",
    [LAP_JNI_DOUBLE] = "D",
    [LAP_JNI_STRING] = "Ljava/lang/String;",
    [LAP_JNI_TEXT] = "Ljava/lang/String;",
    [LAP_JNI_STRINGS] = "Ljava/util/List;",
    [LAP_JNI_BUFFER] = "Ljava/nio/ByteBuffer;",
};

// A field of any kind. The host is little-endian, so a narrower integer is the start of a wider one.
typedef union member {
    bool truth;
    int64_t integer;
    float single;
    double real;
    const void *pointer;
    struct {
        const char *start;
        size_t length;
    } text;
} member;

static size_t width_of(const lap_jni_field *field) {
    return field->kind == LAP_JNI_TEXT ? sizeof((member){0}.text) : field->width;
}

static const char **read_strings(lap_jni_call *call, jobject list) {
    const size_t count = lap_jni_list_size(call, list);
    const char **strings = count ? lap_jni_alloc(call, count + 1, sizeof *strings) : NULL;
    for (size_t i = 0; strings && i < count; i++) {
        jobject string = lap_jni_list_get(call, list, i);
        strings[i] = lap_jni_read_text(call, string, NULL);
        (*call->env)->DeleteLocalRef(call->env, string);
    }
    return strings;
}

static member read_member(lap_jni_call *call, jobject object, jfieldID id, lap_jni_kind kind) {
    JNIEnv *env = call->env;
    switch (kind) {
    case LAP_JNI_BOOLEAN: return (member){.truth = (*env)->GetBooleanField(env, object, id)};
    case LAP_JNI_INT: return (member){.integer = (*env)->GetIntField(env, object, id)};
    case LAP_JNI_LONG: return (member){.integer = (*env)->GetLongField(env, object, id)};
    case LAP_JNI_FLOAT: return (member){.single = (*env)->GetFloatField(env, object, id)};
    case LAP_JNI_DOUBLE: return (member){.real = (*env)->GetDoubleField(env, object, id)};
    default: break;
    }
    member value = {.text = {0}};
    jobject held = (*env)->GetObjectField(env, object, id);
    if (held && kind == LAP_JNI_BUFFER)
        value.pointer = (*env)->GetDirectBufferAddress(env, held);
    else if (held && kind == LAP_JNI_STRINGS)
        value.pointer = read_strings(call, held);
    else
        value.text.start = lap_jni_read_text(call, held, kind == LAP_JNI_TEXT ? &value.text.length : NULL);
    (*env)->DeleteLocalRef(env, held);
    return value;
}

void lap_jni_read(lap_jni_call *call, jobject object, const lap_jni_field *fields, void *values) {
    JNIEnv *env = call->env;
    jclass type = lap_jni_ok(call) ? (*env)->GetObjectClass(env, object) : NULL;
    for (const lap_jni_field *field = fields; field->name && lap_jni_ok(call); field++) {
        jfieldID id = (*env)->GetFieldID(env, type, field->name, signatures[field->kind]);
        if (!id) break;
        const member value = read_member(call, object, id, field->kind);
        memcpy((char *)values + field->offset, &value, width_of(field));
    }
    (*env)->DeleteLocalRef(env, type);
}

void *lap_jni_read_all(lap_jni_call *call, jobject list, const lap_jni_field *fields, size_t size,
                       size_t *count) {
    *count = lap_jni_list_size(call, list);
    char *all = lap_jni_alloc(call, *count + 1, size);
    for (size_t i = 0; all && i < *count; i++) {
        jobject item = lap_jni_list_get(call, list, i);
        lap_jni_read(call, item, fields, all + i * size);
        (*call->env)->DeleteLocalRef(call->env, item);
    }
    return all;
}

static jobject new_strings(lap_jni_call *call, const char *const *strings) {
    jobject list = lap_jni_list_new(call);
    for (; strings && *strings; strings++) lap_jni_list_add(call, list, lap_jni_new_string(call, *strings));
    return list;
}

static jvalue argument_of(lap_jni_call *call, const lap_jni_field *field, const void *values) {
    member value = {.text = {0}};
    memcpy(&value, (const char *)values + field->offset, width_of(field));
    switch (field->kind) {
    case LAP_JNI_BOOLEAN: return (jvalue){.z = value.truth};
    case LAP_JNI_INT: return (jvalue){.i = (jint)value.integer};
    case LAP_JNI_LONG: return (jvalue){.j = value.integer};
    case LAP_JNI_FLOAT: return (jvalue){.f = value.single};
    case LAP_JNI_DOUBLE: return (jvalue){.d = value.real};
    case LAP_JNI_STRING: return (jvalue){.l = lap_jni_new_string(call, value.text.start)};
    case LAP_JNI_TEXT: return (jvalue){.l = lap_jni_new_text(call, value.text.start, value.text.length)};
    case LAP_JNI_STRINGS: return (jvalue){.l = new_strings(call, value.pointer)};
    default: return (jvalue){.l = NULL};
    }
}

jobject lap_jni_new(lap_jni_call *call, const char *name, jobject more, const lap_jni_field *fields,
                    const void *values) {
    JNIEnv *env = call->env;
    if (!lap_jni_ok(call) || (*env)->PushLocalFrame(env, 2 * MOST_FIELDS) != JNI_OK) return NULL;
    char path[64] = "dev/lapilli/", signature[MOST_FIELDS * 24] = "(";
    jvalue arguments[MOST_FIELDS] = {{.l = more}}, *next = arguments + (more != NULL);
    if (more) LAP_APPEND(signature, "Ljava/lang/Object;");
    for (const lap_jni_field *field = fields; field->name; field++) {
        LAP_APPEND(signature, "%s", signatures[field->kind]);
        *next++ = argument_of(call, field, values);
    }
    LAP_APPEND(signature, ")V");
    LAP_APPEND(path, "%s", name);
    jclass type = lap_jni_ok(call) ? (*env)->FindClass(env, path) : NULL;
    jmethodID constructor = type ? (*env)->GetMethodID(env, type, "<init>", signature) : NULL;
    jobject object = constructor ? (*env)->NewObjectA(env, type, constructor, arguments) : NULL;
    return (*env)->PopLocalFrame(env, lap_jni_ok(call) ? object : NULL);
}
