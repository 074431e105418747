#include "backend/npu/host.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const lap_npu_op_info lap_npu_ops[LAP_NPU_OP_COUNT] = {
#define X(op, name, code, unsigned_version, signed_version) {name, code, unsigned_version, signed_version},
    LAP_NPU_OPS(X)
#undef X
};

// XNNPACK's delegate reads the interpreter as a C++ object, in which zeros stand for empty containers.
enum { INTERPRETER_BYTES = 8192 };
enum { NAME_BYTES = 16 };

struct lap_npu_host {
    lap_tf_context context; // first, so that the services find the rest
    const lap_npu_model *model;
    lap_error *error;
    uint8_t *taken;
    bool compiles;
    lap_tf_integers *plan;
    lap_tf_node *nodes;
    lap_tf_kernel *kernels;

    lap_tf_delegate *delegate;
    lap_tf_destroy *destroy;
    lap_tf_kernel kernel; // the delegate's
    lap_tf_node node;     // that has replaced all others, if it has a delegate
};

// A delegate may free a list and put in its own, as XNNPACK's does with scales.
static void *allocate(lap_npu_host *host, size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (memory) return memory;
    (void)LAP_NO_MEMORY(host->error);
    _exit(1);
}

static lap_tf_integers *integers(lap_npu_host *host, const int *items, int count) {
    lap_tf_integers *list = allocate(host, 1 + (size_t)count, sizeof(int));
    list->count = count;
    if (items) memcpy(list->items, items, (size_t)count * sizeof(int));
    return list;
}

static lap_tf_affine *affine_of(lap_npu_host *host, const lap_npu_tensor *tensor) {
    int count = tensor->scales ? (int)tensor->shape.size[tensor->axis] : 1;
    lap_tf_affine *affine = allocate(host, 1, sizeof *affine);
    *affine = (lap_tf_affine){allocate(host, 1 + (size_t)count, sizeof(float)), integers(host, NULL, count),
                              tensor->scales ? tensor->axis : 0};
    affine->scales->count = count;
    for (int i = 0; i < count; i++) {
        affine->scales->items[i] = tensor->scales ? tensor->scales[i] : tensor->scale;
        affine->zeros->items[i] = tensor->zero;
    }
    return affine;
}

// Teflon takes any tensor with data for a constant, so the others get theirs later.
static lap_tf_tensor show_tensor(lap_npu_host *host, int index) {
    const lap_npu_tensor *tensor = &host->model->tensors[index];
    char *name = allocate(host, NAME_BYTES, 1);
    snprintf(name, NAME_BYTES, "t%d", index);
    lap_tf_tensor shown = {.type = tensor->type,
                           .data = tensor->constant,
                           .shape = integers(host, NULL, tensor->shape.rank),
                           .scale = tensor->scales ? 0 : tensor->scale,
                           .zero = tensor->zero,
                           .allocation = tensor->constant ? LAP_TF_CONSTANT : LAP_TF_ACTIVATION,
                           .bytes = lap_npu_bytes(tensor),
                           .name = name,
                           .handle = -1};
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        shown.shape->items[axis] = (int)tensor->shape.size[axis];
    if (!tensor->scale) return shown;
    shown.quantization.kind = LAP_TF_AFFINE;
    shown.quantization.affine = affine_of(host, tensor);
    return shown;
}

static lap_tf_node node_of(lap_npu_host *host, lap_tf_integers *inputs, lap_tf_integers *outputs,
                           void *settings) {
    return (lap_tf_node){inputs, outputs, integers(host, NULL, 0), integers(host, NULL, 0),
                         .settings = settings};
}

static void show_model(lap_npu_host *host) {
    const lap_npu_model *model = host->model;
    host->context.tensor_count = (size_t)model->tensor_count;
    host->context.tensors = allocate(host, host->context.tensor_count, sizeof(lap_tf_tensor));
    for (int i = 0; i < model->tensor_count; i++) host->context.tensors[i] = show_tensor(host, i);
    host->plan = integers(host, NULL, model->operator_count);
    host->nodes = allocate(host, (size_t)model->operator_count, sizeof *host->nodes);
    host->kernels = allocate(host, (size_t)model->operator_count, sizeof *host->kernels);
    for (int i = 0; i < model->operator_count; i++) {
        lap_npu_operator *op = &model->operators[i];
        const lap_npu_op_info *info = &lap_npu_ops[op->op];
        host->plan->items[i] = i;
        host->nodes[i] = node_of(host, integers(host, op->inputs, op->input_count),
                                 integers(host, &op->output, 1), &op->settings);
        host->kernels[i].code = info->code;
        host->kernels[i].version = model->is_unsigned ? info->unsigned_version : info->signed_version;
    }
}

// Prints a delegate's error report, so that the parent process can quote it after a failure.
static void say(const char *message) {
    dprintf(STDERR_FILENO, "%s\n", message);
}

static void report(lap_tf_context *context, const char *format, ...) {
    (void)context;
    char text[sizeof(lap_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say(text);
}

static intptr_t lack(lap_tf_context *context) {
    report(context, "it wants tensors, scratch memory or subgraphs of its own from the interpreter");
    return LAP_TF_ERROR;
}

static intptr_t give_null(lap_tf_context *context) {
    (void)context;
    return 0;
}

static intptr_t find_nothing(lap_tf_context *context) {
    (void)context;
    return LAP_TF_ERROR;
}

static int get_plan(lap_tf_context *context, lap_tf_integers **plan) {
    *plan = ((lap_npu_host *)context)->plan;
    return LAP_TF_OK;
}

static int get_node(lap_tf_context *context, int index, lap_tf_node **node, lap_tf_kernel **kernel) {
    lap_npu_host *host = (lap_npu_host *)context;
    if (index < 0 || index >= host->plan->count) return LAP_TF_ERROR;
    *node = &host->nodes[index];
    *kernel = &host->kernels[index];
    return LAP_TF_OK;
}

static lap_tf_tensor *get_tensor(const lap_tf_context *context, int index) {
    return index >= 0 && (size_t)index < context->tensor_count ? &context->tensors[index] : NULL;
}

// Shapes are fixed. The list becomes the host's.
static int resize_tensor(lap_tf_context *context, lap_tf_tensor *tensor, lap_tf_integers *shape) {
    size_t elements = 1;
    for (int axis = 0; axis < shape->count; axis++) elements *= (size_t)shape->items[axis];
    if (shape != tensor->shape) free(shape);
    if (elements == tensor->bytes) return LAP_TF_OK;
    report(context, "it wants %zu elements in a tensor of %zu", elements, tensor->bytes);
    return LAP_TF_ERROR;
}

// The nodes as one subset, whose inputs and outputs are the whole model's.
static int preview(lap_tf_context *context, const lap_tf_integers *nodes, lap_tf_subset **subsets,
                   int *count) {
    lap_npu_host *host = (lap_npu_host *)context;
    const lap_npu_model *model = host->model;
    lap_tf_subset *subset = *subsets = allocate(host, 1, sizeof *subset);
    *subset =
        (lap_tf_subset){NULL, integers(host, nodes->items, nodes->count),
                        integers(host, NULL, model->tensor_count), integers(host, NULL, model->tensor_count)};
    subset->inputs->count = subset->outputs->count = 0;
    for (int i = 0; i < model->tensor_count; i++) {
        const lap_npu_tensor *tensor = &model->tensors[i];
        lap_tf_integers *list = tensor->is_input || tensor->constant ? subset->inputs : subset->outputs;
        if (list == subset->inputs || tensor->is_output) list->items[list->count++] = i;
    }
    *count = nodes->count > 0;
    return LAP_TF_OK;
}

static int replace_nodes(lap_tf_context *context, lap_tf_kernel kernel, const lap_tf_integers *nodes,
                         lap_tf_delegate *delegate) {
    lap_npu_host *host = (lap_npu_host *)context;
    int count;
    for (int i = 0; i < nodes->count; i++) {
        if (nodes->items[i] < 0 || nodes->items[i] >= host->plan->count) return LAP_TF_ERROR;
        host->taken[nodes->items[i]] = true;
    }
    if (!host->compiles || host->node.delegate || memchr(host->taken, false, (size_t)host->plan->count))
        return LAP_TF_OK;
    lap_tf_subset *subset;
    preview(context, host->plan, &subset, &count);
    subset->delegate = delegate;
    memcpy(&host->kernel, &kernel, offsetof(lap_tf_kernel, describe));
    host->node = node_of(host, subset->inputs, subset->outputs, subset);
    host->node.delegate = delegate;
    if (kernel.init) host->node.user = kernel.init(context, (const char *)subset, 0);
    return LAP_TF_OK;
}

static lap_status load(lap_npu_host *host, const lap_accelerator_name *name) {
    void *library = dlopen(name->path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return LAP_FAIL(host->error, LAP_ERROR_DEVICE, "cannot be loaded: %s", dlerror());
    lap_tf_create *create = (lap_tf_create *)dlsym(library, LAP_TF_CREATE);
    host->destroy = (lap_tf_destroy *)dlsym(library, LAP_TF_DESTROY);
    if (!create || !host->destroy)
        return LAP_FAIL(host->error, LAP_ERROR_DEVICE, "is no TensorFlow Lite external delegate: it lacks %s",
                        create ? LAP_TF_DESTROY : LAP_TF_CREATE);
    host->delegate = create(name->keys, name->values, name->count, say);
    if (!host->delegate)
        return LAP_FAIL(host->error, LAP_ERROR_DEVICE,
                        "did not start, so it has no device or refuses an option");
    if (host->delegate->prepare) return LAP_OK;
    return LAP_FAIL(host->error, LAP_ERROR_UNSUPPORTED,
                    "is an opaque delegate, which needs TensorFlow Lite itself");
}

static lap_status offer(lap_npu_host *host, char *memory) {
    show_model(host);
    if (host->delegate->prepare(&host->context, host->delegate) != LAP_TF_OK)
        return LAP_FAIL(host->error, LAP_ERROR_DEVICE, "failed on the model");
    if (!memory) return LAP_OK;
    if (!host->kernel.invoke)
        return LAP_FAIL(host->error, LAP_ERROR_DEVICE, "has declined operators that it had accepted");
    for (int i = 0; i < host->model->tensor_count; i++) {
        const lap_npu_tensor *tensor = &host->model->tensors[i];
        if (tensor->is_input || tensor->is_output) host->context.tensors[i].data = memory + tensor->offset;
    }
    if (!host->kernel.prepare || host->kernel.prepare(&host->context, &host->node) == LAP_TF_OK)
        return LAP_OK;
    return LAP_FAIL(host->error, LAP_ERROR_DEVICE, "failed to compile operators that it had accepted");
}

lap_npu_host *lap_npu_host_open(const lap_accelerator_name *name, int threads, const lap_npu_model *model,
                                char *memory, uint8_t *taken, lap_error *error) {
    lap_npu_host *host = allocate(&(lap_npu_host){.error = error}, 1, sizeof *host);
    *host = (lap_npu_host){.model = model, .error = error, .taken = taken, .compiles = memory != NULL};
    host->context = (lap_tf_context){
        .get_plan = get_plan,
        .interpreter = allocate(host, INTERPRETER_BYTES, 1),
        .resize_tensor = resize_tensor,
        .report = report,
        .add_tensors = lack,
        .get_node = get_node,
        .replace_nodes = replace_nodes,
        .threads = threads ? threads : -1,
        .get_external_context = give_null,
        .set_external_context = give_null,
        .allocate_persistent = give_null,
        .allocate_for_run = lack,
        .request_scratch = lack,
        .get_scratch = give_null,
        .resize_explicitly = lack,
        .preview = preview,
        .get_tensor = get_tensor,
        .get_light_tensor = give_null,
        .get_metadata = find_nothing,
        .acquire_subgraph = lack,
        .release_subgraph = lack,
    };
    if (load(host, name) == LAP_OK && model->operator_count) (void)offer(host, memory);
    return host;
}

// A delegate may keep a result in its own buffer until it is asked for.
void lap_npu_host_run(lap_npu_host *host) {
    int status = host->kernel.invoke(&host->context, &host->node);
    for (int i = 0; status == LAP_TF_OK && i < host->node.outputs->count; i++) {
        lap_tf_tensor *y = &host->context.tensors[host->node.outputs->items[i]];
        if (y->is_stale && host->delegate->copy_from_handle)
            status = host->delegate->copy_from_handle(&host->context, host->delegate, y->handle, y);
        y->is_stale = false;
    }
    if (status != LAP_TF_OK) lap_error_set(host->error, LAP_ERROR_DEVICE, "failed in a run");
}

void lap_npu_host_close(lap_npu_host *host) {
    if (host->kernel.free && host->node.user) host->kernel.free(&host->context, host->node.user);
    if (host->delegate) host->destroy(host->delegate);
}
