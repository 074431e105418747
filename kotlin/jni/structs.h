// Copies between the library's structs and Kotlin's classes, by tables of their fields.
#ifndef LAP_JNI_STRUCTS_H
#define LAP_JNI_STRUCTS_H

#include "call.h"

// What a field is in Kotlin. An integer may have any width in C.
typedef enum lap_jni_kind {
    LAP_JNI_BOOLEAN,
    LAP_JNI_INT,
    LAP_JNI_LONG,
    LAP_JNI_FLOAT,
    LAP_JNI_DOUBLE,
    LAP_JNI_STRING,
    LAP_JNI_TEXT,    // a String that may hold NUL; the struct's next member is its length
    LAP_JNI_STRINGS, // a List; in C it ends with NULL
    LAP_JNI_BUFFER,  // a direct ByteBuffer, which C only reads, and sees as its address
} lap_jni_kind;

// A table of them ends with a zeroed one.
typedef struct lap_jni_field {
    const char *name; // in Kotlin
    lap_jni_kind kind;
    size_t offset, width;
} lap_jni_field;

// For a table of the struct that LAP_STRUCT names.
#define LAP_FIELD(kind, name, member) \
    { #name, LAP_JNI_##kind, offsetof(LAP_STRUCT, member), sizeof(__typeof__(((LAP_STRUCT *)0)->member)) }

void lap_jni_read(lap_jni_call *call, jobject object, const lap_jni_field *fields, void *values);

// Gives an array of structs of `size` bytes.
void *lap_jni_read_all(lap_jni_call *call, jobject list, const lap_jni_field *fields, size_t size,
                       size_t *count);

// An object of the class dev.lapilli.NAME, whose constructor takes the fields in their order. With `more`, it
// takes that first, as an Object.
jobject lap_jni_new(lap_jni_call *call, const char *name, jobject more, const lap_jni_field *fields,
                    const void *values);

#endif
