// A delegate that passes its work on to the one that the option `inner` names, with the faults that others
// ask for:
//
//   crash, hang, exit, fail=STAGE   at start, ask, compile or run
//   idle=1                          reports success and computes nothing
//   shift=N                         adds N to every code that it gives
//   chatter=1                       prints
//   decline=N                       declines the operator with TensorFlow Lite's number N
//   only=uint8                      declines int8, and a scale for each channel
//
// With nearest=1 it has no inner delegate, and computes a model that is one nearest-neighbour resizing.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/npu/tflite.h"

lap_tf_create tflite_plugin_create_delegate;
lap_tf_destroy tflite_plugin_destroy_delegate;

static const char *const *keys, *const *values;
static size_t option_count;
static lap_tf_delegate *inner;
static lap_tf_destroy *destroy_inner;
static lap_tf_kernel inner_kernel;
static lap_tf_context host;

static const char *option(const char *key) {
    for (size_t i = 0; i < option_count; i++)
        if (strcmp(keys[i], key) == 0) return values[i];
    return "";
}

static int number(const char *key) {
    return *option(key) ? (int)strtol(option(key), NULL, 10) : -1;
}

// True if the stage should fail.
static bool misbehave(const char *stage) {
    if (number("chatter") > 0) {
        printf("chatter at %s\n", stage);
        fflush(stdout);
    }
    if (strcmp(option("crash"), stage) == 0) raise(SIGSEGV);
    if (strcmp(option("exit"), stage) == 0) _exit(7);
    while (strcmp(option("hang"), stage) == 0) pause();
    return strcmp(option("fail"), stage) == 0;
}

static int prepare_kernel(lap_tf_context *context, lap_tf_node *node) {
    if (!misbehave("compile")) return inner_kernel.prepare(context, node);
    context->report(context, "out of %s", "SRAM");
    return LAP_TF_ERROR;
}

static int invoke(lap_tf_context *context, lap_tf_node *node) {
    if (misbehave("run")) return LAP_TF_ERROR;
    int status = number("idle") > 0 ? LAP_TF_OK : inner_kernel.invoke(context, node);
    for (int i = 0, shift = number("shift"); shift > 0 && i < node->outputs->count; i++) {
        const lap_tf_tensor *y = &context->tensors[node->outputs->items[i]];
        for (int8_t *code = y->data; code < (int8_t *)y->data + y->bytes; code++)
            *code = (int8_t)(*code + shift > INT8_MAX ? INT8_MAX : *code + shift);
    }
    return status;
}

static bool declines(lap_tf_context *context, int index) {
    lap_tf_node *node;
    lap_tf_kernel *kernel;
    context->get_node(context, index, &node, &kernel);
    bool declined = kernel->code == number("decline");
    for (int i = 0; *option("only") && i < node->inputs->count; i++) {
        const lap_tf_tensor *x = &context->tensors[node->inputs->items[i]];
        declined |=
            x->type == LAP_TF_INT8 || (x->quantization.affine && x->quantization.affine->scales->count > 1);
    }
    return declined;
}

static int replace_nodes(lap_tf_context *context, lap_tf_kernel kernel, const lap_tf_integers *nodes,
                         lap_tf_delegate *delegate) {
    lap_tf_integers *kept = calloc(1, sizeof *kept + (size_t)nodes->count * sizeof(int));
    for (int i = 0; i < nodes->count; i++)
        if (!declines(context, nodes->items[i])) kept->items[kept->count++] = nodes->items[i];
    inner_kernel = kernel;
    kernel.prepare = prepare_kernel;
    kernel.invoke = invoke;
    int status = host.replace_nodes(context, kernel, kept, delegate);
    free(kept);
    return status;
}

static int prepare(lap_tf_context *context, lap_tf_delegate *delegate) {
    (void)delegate;
    if (misbehave("ask")) return LAP_TF_ERROR;
    host = *context;
    context->replace_nodes = replace_nodes;
    return inner->prepare(context, inner);
}

static int resize(lap_tf_context *context, lap_tf_node *node) {
    const lap_tf_tensor *x = &context->tensors[node->inputs->items[0]],
                        *y = &context->tensors[node->outputs->items[0]];
    const int *from = x->shape->items, *to = context->tensors[node->inputs->items[1]].data;
    char *next = y->data;
    for (int image = 0; image < from[0]; image++)
        for (int row = 0; row < to[0]; row++)
            for (int column = 0; column < to[1]; column++, next += from[3]) {
                int pixel = (image * from[1] + row * from[1] / to[0]) * from[2] + column * from[2] / to[1];
                memcpy(next, (char *)x->data + pixel * from[3], (size_t)from[3]);
            }
    return LAP_TF_OK;
}

static int take_nearest(lap_tf_context *context, lap_tf_delegate *delegate) {
    enum { NEAREST = 97 };
    lap_tf_integers *plan;
    lap_tf_node *node;
    lap_tf_kernel *kernel;
    context->get_plan(context, &plan);
    context->get_node(context, 0, &node, &kernel);
    if (plan->count != 1 || kernel->code != NEAREST) return LAP_TF_OK;
    return context->replace_nodes(context, (lap_tf_kernel){.invoke = resize}, plan, delegate);
}

lap_tf_delegate *tflite_plugin_create_delegate(const char *const *given_keys, const char *const *given_values,
                                               size_t count, void (*report)(const char *message)) {
    static lap_tf_delegate delegate = {.prepare = prepare}, nearest = {.prepare = take_nearest};
    keys = given_keys, values = given_values, option_count = count;
    if (number("nearest") > 0) return &nearest;
    if (misbehave("start")) {
        report("no such device");
        return NULL;
    }
    void *library = dlopen(option("inner"), RTLD_NOW);
    inner = ((lap_tf_create *)dlsym(library, LAP_TF_CREATE))(NULL, NULL, 0, report);
    destroy_inner = (lap_tf_destroy *)dlsym(library, LAP_TF_DESTROY);
    return &delegate;
}

void tflite_plugin_destroy_delegate(lap_tf_delegate *delegate) {
    (void)delegate;
    if (inner) destroy_inner(inner);
}
