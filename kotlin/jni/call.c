#include "call.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "os/clock.h"

#define QUESTION_SECONDS 0.01 // between questions to the VM on whether to stop

// Found once, as the library loads.
static struct {
    JavaVM *machine;
    jclass bridge, array_list;
    jmethodID utf8, text, fail, cancelled, progress, log, write; // of the bridge
    jmethodID new_list, size, get, add;
} vm;

static jclass find_class(JNIEnv *env, const char *name) {
    jclass found = (*env)->ExceptionCheck(env) ? NULL : (*env)->FindClass(env, name);
    return found ? (*env)->NewGlobalRef(env, found) : NULL;
}

LAP_API jint JNICALL JNI_OnLoad(JavaVM *machine, void *reserved) {
    (void)reserved;
    JNIEnv *env;
    if ((*machine)->GetEnv(machine, (void **)&env, JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
    vm.machine = machine;
    vm.bridge = find_class(env, "dev/lapilli/Upcalls");
    vm.array_list = find_class(env, "java/util/ArrayList");
    jclass list = vm.bridge && vm.array_list ? (*env)->FindClass(env, "java/util/List") : NULL;
#define STATIC(name, type) (vm.name = (*env)->GetStaticMethodID(env, vm.bridge, #name, type))
#define OF_LIST(name, type) (vm.name = (*env)->GetMethodID(env, list, #name, type))
    const bool found = list && STATIC(utf8, "(Ljava/lang/String;)[B") &&
                       STATIC(text, "([B)Ljava/lang/String;") && STATIC(fail, "(ILjava/lang/String;)V") &&
                       STATIC(cancelled, "()Z") && STATIC(progress, "(Ljava/lang/String;JJ)V") &&
                       STATIC(log, "(Ljava/lang/String;)V") && STATIC(write, "(Ljava/lang/String;)V") &&
                       OF_LIST(size, "()I") && OF_LIST(get, "(I)Ljava/lang/Object;") &&
                       OF_LIST(add, "(Ljava/lang/Object;)Z") &&
                       (vm.new_list = (*env)->GetMethodID(env, vm.array_list, "<init>", "()V"));
    return found ? JNI_VERSION_1_6 : JNI_ERR;
}

bool lap_jni_ok(const lap_jni_call *call) {
    return !(*call->env)->ExceptionCheck(call->env);
}

bool lap_jni_check(lap_jni_call *call, lap_status status) {
    if (status == LAP_OK) return lap_jni_ok(call);
    jobject message = lap_jni_new_string(call, call->error.message);
    if (message) (*call->env)->CallStaticVoidMethod(call->env, vm.bridge, vm.fail, (jint)status, message);
    return false;
}

void lap_jni_end(lap_jni_call *call) {
    lap_arena_free(&call->arena);
}

void *lap_jni_alloc(lap_jni_call *call, size_t count, size_t size) {
    if (!lap_jni_ok(call)) return NULL;
    void *memory = lap_arena_alloc(&call->arena, count, size);
    if (!memory) lap_jni_check(call, LAP_NO_MEMORY(&call->error));
    return memory;
}

const char *lap_jni_read_text(lap_jni_call *call, jobject string, size_t *length) {
    JNIEnv *env = call->env;
    if (!string || !lap_jni_ok(call)) return NULL;
    jbyteArray bytes = (*env)->CallStaticObjectMethod(env, vm.bridge, vm.utf8, string);
    const jsize count = lap_jni_ok(call) ? (*env)->GetArrayLength(env, bytes) : 0;
    char *text = lap_jni_alloc(call, (size_t)count + 1, 1);
    if (!text) return NULL;
    (*env)->GetByteArrayRegion(env, bytes, 0, count, (jbyte *)text);
    (*env)->DeleteLocalRef(env, bytes);
    if (length) *length = (size_t)count;
    if (length || strlen(text) == (size_t)count) return text;
    lap_jni_check(call, LAP_FAIL(&call->error, LAP_ERROR_ARGUMENT, "a NUL character follows '%.200s'", text));
    return NULL;
}

static bool fits_array(lap_jni_call *call, size_t count) {
    return lap_jni_check(call, count <= INT32_MAX ? LAP_OK : LAP_NO_MEMORY(&call->error));
}

jobject lap_jni_new_text(lap_jni_call *call, const char *text, size_t length) {
    JNIEnv *env = call->env;
    jbyteArray bytes = text && fits_array(call, length) ? (*env)->NewByteArray(env, (jsize)length) : NULL;
    if (!bytes) return NULL;
    (*env)->SetByteArrayRegion(env, bytes, 0, (jsize)length, (const jbyte *)text);
    jobject string = (*env)->CallStaticObjectMethod(env, vm.bridge, vm.text, bytes);
    if (!lap_jni_ok(call)) return NULL;
    (*env)->DeleteLocalRef(env, bytes);
    return string;
}

jobject lap_jni_new_string(lap_jni_call *call, const char *text) {
    return lap_jni_new_text(call, text, text ? strlen(text) : 0);
}

const int32_t *lap_jni_read_ids(lap_jni_call *call, jintArray array, size_t *count) {
    JNIEnv *env = call->env;
    *count = lap_jni_ok(call) ? (size_t)(*env)->GetArrayLength(env, array) : 0;
    jint *ids = lap_jni_alloc(call, *count + 1, sizeof *ids);
    if (ids) (*env)->GetIntArrayRegion(env, array, 0, (jsize)*count, ids);
    return ids;
}

jintArray lap_jni_new_ids(lap_jni_call *call, const int32_t *ids, size_t count) {
    JNIEnv *env = call->env;
    jintArray array = fits_array(call, count) ? (*env)->NewIntArray(env, (jsize)count) : NULL;
    if (array && count) (*env)->SetIntArrayRegion(env, array, 0, (jsize)count, ids);
    return array;
}

size_t lap_jni_list_size(lap_jni_call *call, jobject list) {
    const jint size = lap_jni_ok(call) ? (*call->env)->CallIntMethod(call->env, list, vm.size) : 0;
    return lap_jni_ok(call) ? (size_t)size : 0;
}

jobject lap_jni_list_get(lap_jni_call *call, jobject list, size_t index) {
    if (!lap_jni_ok(call)) return NULL;
    jobject item = (*call->env)->CallObjectMethod(call->env, list, vm.get, (jint)index);
    if (lap_jni_ok(call) && !item) // Java can put one in any list
        lap_jni_check(call, LAP_FAIL(&call->error, LAP_ERROR_ARGUMENT, "item %zu of a list is null", index));
    return lap_jni_ok(call) ? item : NULL;
}

jobject lap_jni_list_new(lap_jni_call *call) {
    return lap_jni_ok(call) ? (*call->env)->NewObject(call->env, vm.array_list, vm.new_list) : NULL;
}

void lap_jni_list_add(lap_jni_call *call, jobject list, jobject item) {
    if (lap_jni_ok(call)) (*call->env)->CallBooleanMethod(call->env, list, vm.add, item);
    if (lap_jni_ok(call)) (*call->env)->DeleteLocalRef(call->env, item);
}

// The library calls back only on the thread that called it, which the VM knows.
static lap_jni_call resume(void) {
    lap_jni_call call = {0};
    (*vm.machine)->GetEnv(vm.machine, (void **)&call.env, JNI_VERSION_1_6);
    return call;
}

// The library asks between kernels, hundreds of times a token, and a call into the VM costs as much as a
// small one.
static _Thread_local double next_question;

bool lap_jni_cancelled(void *user) {
    (void)user;
    const double now = lap_seconds();
    if (now < next_question) return false;
    lap_jni_call call = resume();
    const bool cancelled = !lap_jni_ok(&call) ||
                           (*call.env)->CallStaticBooleanMethod(call.env, vm.bridge, vm.cancelled) ||
                           !lap_jni_ok(&call);
    if (!cancelled) next_question = now + QUESTION_SECONDS;
    return cancelled;
}

// What a listener throws stays pending: it cancels the work, and then reaches the caller.
static void tell(jmethodID method, const char *text, uint64_t done, uint64_t total) {
    lap_jni_call call = resume();
    next_question = 0;
    const jvalue arguments[] = {
        {.l = lap_jni_new_string(&call, text)}, {.j = (jlong)done}, {.j = (jlong)total}};
    if (arguments[0].l) (*call.env)->CallStaticVoidMethodA(call.env, vm.bridge, method, arguments);
    if (lap_jni_ok(&call)) (*call.env)->DeleteLocalRef(call.env, arguments[0].l);
}

void lap_jni_progress(void *user, const char *activity, size_t done, size_t total) {
    (void)user;
    tell(vm.progress, activity, done, total);
}

void lap_jni_load_progress(void *user, const char *device, uint64_t done, uint64_t total) {
    (void)user;
    char activity[64];
    snprintf(activity, sizeof activity, "loading on %s", device);
    tell(vm.progress, activity, done, total);
}

void lap_jni_log(void *user, const char *note) {
    (void)user;
    tell(vm.log, note, 0, 0);
}

void lap_jni_write(void *user, const char *text) {
    (void)user;
    tell(vm.write, text, 0, 0);
}
