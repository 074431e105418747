// Makes Google's XNNPACK delegate an external one. LiteRT's Python package has it but does not export it, so
// the build gives its two functions as distances from a symbol that is exported.
#include "backend/npu/tflite.h"

#ifdef ANCHOR
extern char ANCHOR[];

lap_tf_create tflite_plugin_create_delegate;
lap_tf_destroy tflite_plugin_destroy_delegate;

lap_tf_delegate *tflite_plugin_create_delegate(const char *const *keys, const char *const *values,
                                               size_t count, void (*report)(const char *message)) {
    (void)keys, (void)values;
    enum { INT8 = 1, UINT8 = 2 };
    static const struct {
        int32_t threads;
        uint32_t runtime_flags, flags;
        void *rest[16];
    } options = {.threads = 1, .flags = INT8 | UINT8};
    if (count == 0) return ((lap_tf_delegate * (*)(const void *))((uintptr_t)ANCHOR + CREATE))(&options);
    report("it has no options");
    return NULL;
}

void tflite_plugin_destroy_delegate(lap_tf_delegate *delegate) {
    ((lap_tf_destroy *)((uintptr_t)ANCHOR + DESTROY))(delegate);
}
#endif
