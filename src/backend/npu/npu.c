#include "backend/npu/npu.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "backend/npu/internal.h"
#include "backend/work.h"
#include "base/arith.h"
#include "base/text.h"
#include "os/file.h"

enum { DEFAULT_TIMEOUT = 300, LISTING_TIMEOUT = 5, LONGEST_TIMEOUT = 1000000 };

static const char *const kernel_sets[] = {"delegate", NULL};

static const char *const kernel_names[LAP_LAYER_KIND_COUNT] = {
    [LAP_LAYER_CONVOLUTION] = "npu_convolution",
    [LAP_LAYER_FULLY_CONNECTED] = "npu_fully_connected",
    [LAP_LAYER_ADD] = "npu_add",
    [LAP_LAYER_MAP] = "npu_map",
    [LAP_LAYER_AVERAGE_POOL] = "npu_average_pool",
    [LAP_LAYER_MEAN] = "npu_mean",
    [LAP_LAYER_BILINEAR] = "npu_resize_bilinear",
    [LAP_LAYER_QUANTIZE] = "npu_round",
    [LAP_LAYER_MAX_POOL] = "npu_max_pool",
    [LAP_LAYER_NEAREST] = "npu_resize_nearest",
    [LAP_LAYER_COPY] = "npu_reorder",
    [LAP_LAYER_PAD] = "npu_pad",
    [LAP_LAYER_CONCATENATION] = "npu_concatenation",
};

static lap_kernel_info find_kernel(const lap_backend *backend, const lap_group *group) {
    (void)backend;
    return (lap_kernel_info){.name = kernel_names[lap_layer_kind_of(group)]};
}

static size_t matrix_bytes(const lap_backend *backend, const lap_tensor *matrix) {
    (void)backend;
    return lap_shape_elements(&matrix->shape);
}

static void release(lap_backend *backend, lap_executable *executable) {
    (void)backend;
    if (executable) lap_segments_close((lap_npu_executable *)executable);
    free(executable);
}

static lap_status prepare(lap_backend *backend, const lap_partition *partition, lap_executable **result,
                          lap_error *error) {
    lap_npu *npu = (lap_npu *)backend;
    if (npu->arena_bytes < partition->arena_bytes) {
        free(npu->arena);
        npu->arena = calloc(1, partition->arena_bytes);
        npu->arena_bytes = npu->arena ? partition->arena_bytes : 0;
    }
    lap_npu_executable *e =
        npu->arena ? calloc(1, sizeof *e + partition->group_count * sizeof(lap_segment)) : NULL;
    if (!e) return LAP_NO_MEMORY(error);
    e->base.partition = partition;
    lap_status status = lap_segments_open(npu, e, error);
    if (status == LAP_OK && npu->checks && !partition->is_probe) status = lap_npu_self_check(npu, e, error);
    if (status == LAP_OK)
        *result = &e->base;
    else
        release(backend, &e->base);
    return status;
}

// A delegate does not time its operators, so an event is a whole segment, with its conversions.
static void report(const lap_backend *backend, const lap_segment *s, double start) {
    char operators[32];
    snprintf(operators, sizeof operators, "%zu layer%s", s->group_count, s->group_count == 1 ? "" : "s");
    lap_event event = {s->has_operators ? "npu_delegate" : "npu_round",
                       backend->device.id,
                       operators,
                       s->groups->main->name,
                       start,
                       lap_seconds() - start,
                       0,
                       0};
    for (const lap_group *group = s->groups; group < s->groups + s->group_count; group++)
        for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
            event.operations += lap_node_operations(*node, -1);
    for (const lap_npu_tensor *tensor = s->tensors; tensor < s->tensors + s->tensor_count; tensor++)
        if (tensor->constant || tensor->is_input || tensor->is_output)
            event.bytes += (double)lap_npu_bytes(tensor);
    backend->observer(backend->observer_user, &event);
}

// A check finds everything in the arena. Any other run works in the host's memory where there is some.
static lap_status run(lap_backend *backend, lap_executable *executable, void *const *host, lap_error *error) {
    lap_npu *npu = (lap_npu *)backend;
    lap_npu_executable *e = (lap_npu_executable *)executable;
    const lap_partition *partition = executable->partition;
    for (size_t i = 0; partition->is_probe && i < partition->import_count; i++) {
        const lap_storage *x = partition->imports[i];
        memcpy(npu->arena + partition->offsets[x->id], host[x->id], x->bytes);
    }
    for (lap_segment *s = e->segments; s < e->segments + e->segment_count; s++) {
        double start = lap_seconds();
        LAP_TRY(lap_go_on(&backend->cancel, error));
        LAP_TRY(lap_segment_run(s, partition, partition->is_probe ? NULL : host, npu->arena, error));
        if (lap_is_observed(partition)) report(backend, s, start);
    }
    return LAP_OK;
}

static lap_status transfer(lap_backend *backend, lap_extent extent, void *host, lap_direction direction,
                           lap_error *error) {
    (void)error;
    char *own = ((lap_npu *)backend)->arena + extent.offset;
    memcpy(direction == LAP_TO_HOST ? host : own, direction == LAP_TO_HOST ? own : host, extent.bytes);
    return LAP_OK;
}

static void close_backend(lap_backend *backend) {
    free(((lap_npu *)backend)->arena);
    free(backend);
}

static lap_status read_count(const char *key, const char *value, int most, int *count, lap_error *error) {
    char *end;
    long number = strtol(value, &end, 10);
    *count = (int)number;
    if (!*end && number >= 1 && number <= most) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "an NPU's option %s is a number from 1 to %d, not '%.80s'",
                    key, most, value);
}

static lap_status read_switch(const char *key, const char *value, const char *off, const char *on,
                              bool *is_on, lap_error *error) {
    *is_on = strcmp(value, on) == 0;
    if (*is_on || strcmp(value, off) == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "an NPU's option %s is %s or %s, not '%.80s'", key, off, on,
                    value);
}

static lap_status read_without(lap_npu *npu, const char *value, lap_error *error) {
    char known[256] = "";
    for (int op = 0; op < LAP_NPU_OP_COUNT; op++) {
        LAP_APPEND(known, "%s%s", op ? ", " : "", lap_npu_ops[op].name);
        if (strcmp(value, lap_npu_ops[op].name) != 0) continue;
        npu->dialect.host_glue = npu->without |= 1U << op;
        return LAP_OK;
    }
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "an NPU has no operator '%.80s'; choose from %s", value,
                    known);
}

// The options that are not ours are the delegate's.
static lap_status read_option(lap_npu *npu, const char *key, const char *value, lap_error *error) {
    lap_npu_library *library = &npu->library;
    if (strcmp(key, "without") == 0) return read_without(npu, value, error);
    if (strcmp(key, "timeout") == 0) return read_count(key, value, LONGEST_TIMEOUT, &library->timeout, error);
    if (strcmp(key, "slack") == 0) return read_count(key, value, INT8_MAX, &npu->base.slack, error);
    if (strcmp(key, "messages") == 0)
        return read_switch(key, value, "hide", "show", &library->shows_messages, error);
    if (strcmp(key, "codes") == 0) {
        npu->is_settled = true;
        return read_switch(key, value, "int8", "uint8", &npu->dialect.is_unsigned, error);
    }
    library->name.keys[library->name.count] = key;
    library->name.values[library->name.count++] = value;
    return LAP_OK;
}

static lap_status try_library(const lap_npu_library *library, lap_error *error) {
    lap_npu_worker worker = {0};
    lap_status status = lap_npu_worker_ask(&worker, library, &(lap_npu_model){0}, error);
    lap_npu_worker_stop(&worker);
    return status;
}

static lap_device_info describe(const lap_accelerator_name *name) {
    return (lap_device_info){.id = name->id,
                             .name = lap_path_name(name->path),
                             .kind = "npu",
                             .driver = "TensorFlow Lite external delegate",
                             .kernel_sets = kernel_sets};
}

lap_status lap_npu_open(const lap_accelerator_name *name, const lap_context_options *options,
                        lap_backend **backend, lap_error *error) {
    static const lap_backend_methods methods = {.kernel = find_kernel,
                                                .matrix_bytes = matrix_bytes,
                                                .prepare = prepare,
                                                .run = run,
                                                .transfer = transfer,
                                                .release = release,
                                                .close = close_backend,
                                                .claim = lap_npu_claim};
    lap_npu *npu = calloc(1, sizeof *npu);
    if (!npu) return LAP_NO_MEMORY(error);
    npu->base = (lap_backend){&methods, describe(name), kernel_sets[0], SIZE_MAX, .slack = 1};
    npu->library =
        (lap_npu_library){{.path = name->path}, options->threads, DEFAULT_TIMEOUT, false, &npu->base.cancel};
    npu->checks = !options->no_self_check;
    lap_status status = LAP_OK;
    for (size_t i = 0; status == LAP_OK && i < name->count; i++)
        status = read_option(npu, name->keys[i], name->values[i], error);
    if (status == LAP_OK) status = try_library(&npu->library, error);
    if (status == LAP_OK)
        *backend = &npu->base;
    else
        free(npu);
    return status;
}

// Runs none of the library's code, which may crash. Told to load nothing, glibc still looks for the file, and
// reports an error only if there is none.
static bool may_be_installed(const char *path) {
#ifdef __GLIBC__
    dlerror();
    void *loaded = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded) dlclose(loaded);
    return loaded || !dlerror();
#else
    return lap_path_is_file(path);
#endif
}

// Tries Teflon on the dynamic loader's search path, and then where Debian and Alpine install it. Asking it
// takes a fork, which a machine without it is spared.
lap_device_info lap_npu_find(void) {
    static const char *const ids[] = {"npu:libteflon.so", "npu:/usr/lib/teflon/libteflon.so",
                                      "npu:/usr/lib/libteflon.so"};
    for (size_t i = 0; i < LAP_COUNT(ids); i++) {
        lap_npu_library library = {
            {.id = ids[i], .path = strchr(ids[i], ':') + 1}, 1, LISTING_TIMEOUT, false, &(lap_cancel){0}};
        if (may_be_installed(library.name.path) && try_library(&library, NULL) == LAP_OK)
            return describe(&library.name);
    }
    return (lap_device_info){0};
}
