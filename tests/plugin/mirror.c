// A plug-in that takes every node, turns it back into a lap_node and runs the reference kernel. So whatever
// the ABI loses or garbles makes a wrong result. It has every optional method, and buffers that are no
// addresses. Its options:
//
//     fail=METHOD    that method fails, after succeeding `after` times
//     mute=1         failures give no reason; with 2, one that fills the message and has no end
//     wrong=KIND     linear nodes are a little `off`, or `overrun` their output
//     skip=NAME      it refuses that operator
//     rounding=N     what it claims for linear nodes
//     limit=BYTES    its largest storage
//
// The variable TABLE spoils its table: `none`, `version`, `short`, or the name of a method to leave out. With
// `long` the table is that of a later release.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "base/arith.h"
#include "lapilli/plugin.h"

enum { MOST_STORAGES = 1 << 12, DIRT = 0xa5 };

typedef struct mirror {
    lap_pool *pool;
    char fail[16], wrong[16], skip[16];
    long after, mute, rounding;
    long buffers, partitions; // that the host has yet to give back
} mirror;

typedef struct buffer {
    char *memory;
    size_t bytes;
    bool is_packed;
} buffer;

// The inner temporaries, by storage. They are kept out of the host's buffer.
typedef struct inners {
    char *memory[MOST_STORAGES];
} inners;

static void require(bool kept, const char *promise) {
    if (kept) return;
    fprintf(stderr, "the host broke a promise: %s\n", promise);
    abort();
}

static bool works(mirror *m, const char *method, lap_plugin_error *error) {
    if (strcmp(m->fail, method) != 0 || m->after-- > 0) return true;
    if (m->mute == 0) snprintf(error->message, sizeof error->message, "a staged fault in %s", method);
    if (m->mute == 2) memset(error->message, 'x', sizeof error->message);
    return false;
}

static void *allocated(size_t bytes) {
    void *memory = malloc(LAP_MAX(bytes, 1));
    if (!memory) abort();
    return memset(memory, DIRT, bytes);
}

static buffer *new_buffer(mirror *m, size_t bytes) {
    buffer *b = allocated(sizeof *b);
    *b = (buffer){allocated(bytes), bytes, false};
    m->buffers++;
    return b;
}

static bool allocate(void *self, size_t bytes, void **result, lap_plugin_error *error) {
    if (!works(self, "allocate", error)) return false;
    *result = new_buffer(self, bytes);
    return true;
}

static void deallocate(void *self, void *b) {
    ((mirror *)self)->buffers--;
    free(((buffer *)b)->memory);
    free(b);
}

static char *range_of(const buffer *b, size_t offset, size_t bytes) {
    require(offset + bytes <= b->bytes, "a range lies in its buffer");
    return b->memory + offset;
}

static bool write_buffer(void *self, void *b, size_t offset, const void *data, size_t bytes,
                         lap_plugin_error *error) {
    memcpy(range_of(b, offset, bytes), data, bytes);
    return works(self, "write", error);
}

static bool read_buffer(void *self, void *b, size_t offset, void *data, size_t bytes,
                        lap_plugin_error *error) {
    memcpy(data, range_of(b, offset, bytes), bytes);
    return works(self, "read", error);
}

static bool pack(void *self, const lap_plugin_tensor *matrix, const void *rows, void **result,
                 lap_plugin_error *error) {
    if (!works(self, "pack", error)) return false;
    buffer *b = *result = new_buffer(self, matrix->bytes);
    memcpy(b->memory, rows, b->bytes);
    b->is_packed = true;
    return true;
}

static lap_type type_of(uint32_t number) {
    static const lap_type types[] = {LAP_F32,  LAP_F16,  LAP_BF16, LAP_I32,    LAP_Q8_CACHE, LAP_Q4_0,
                                     LAP_Q4_1, LAP_Q5_0, LAP_Q5_1, LAP_Q8_0,   LAP_Q2_K,     LAP_Q3_K,
                                     LAP_Q4_K, LAP_Q5_K, LAP_Q6_K, LAP_IQ4_NL, LAP_IQ4_XS};
    return types[number - 1];
}

static lap_window window_of(const lap_plugin_node *n) {
    lap_window w;
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        w.size[i] = n->taps[i];
        w.stride[i] = n->stride[i];
        w.padding[i] = n->padding[i];
        w.dilation[i] = n->dilation[i];
    }
    return w;
}

// Without its operands.
static lap_node node_of(const lap_plugin_node *n) {
#define LAP_PLUGIN_FN_FAKE_QUANTIZE LAP_PLUGIN_FN_SNAP // the ABI's name for it
#define FUNCTION(function, name, inputs, types) [LAP_PLUGIN_FN_##function] = LAP_FN_##function,
    static const lap_function functions[] = {LAP_FUNCTIONS(FUNCTION)};
    lap_reduction reduction = (lap_reduction)(n->reduction - 1);
    switch (n->op) {
    case LAP_PLUGIN_MAP:
        return (lap_node){LAP_OP_MAP, .function = functions[n->function], .alpha = n->alpha, .beta = n->beta};
    case LAP_PLUGIN_REDUCE: return (lap_node){LAP_OP_REDUCE, .reduction = reduction};
    case LAP_PLUGIN_SCAN: return (lap_node){.op = LAP_OP_SCAN};
    case LAP_PLUGIN_SOFTMAX: return (lap_node){LAP_OP_SOFTMAX, .softmax = (lap_softmax_kind)(n->softmax - 1)};
    case LAP_PLUGIN_ARGSORT: return (lap_node){LAP_OP_ARGSORT, .descending = n->descending};
    case LAP_PLUGIN_GATHER: return (lap_node){.op = LAP_OP_GATHER};
    case LAP_PLUGIN_SCATTER: return (lap_node){LAP_OP_SCATTER, .accumulate = n->accumulate};
    case LAP_PLUGIN_MATMUL: return (lap_node){.op = LAP_OP_MATMUL};
    case LAP_PLUGIN_CONVOLUTION:
        return (lap_node){LAP_OP_CONVOLUTION,
                          .convolution = {window_of(n), n->groups, n->transposed, n->low, n->high}};
    case LAP_PLUGIN_POOL: return (lap_node){LAP_OP_POOL, .reduction = reduction, .window = window_of(n)};
    case LAP_PLUGIN_ARGMAX: return (lap_node){.op = LAP_OP_ARGMAX};
    case LAP_PLUGIN_EMBEDDING: return (lap_node){LAP_OP_EMBEDDING, .first_row = n->first_row};
    case LAP_PLUGIN_RMS_NORM: return (lap_node){LAP_OP_RMS_NORM, .epsilon = n->epsilon};
    case LAP_PLUGIN_LINEAR: return (lap_node){.op = LAP_OP_LINEAR};
    case LAP_PLUGIN_GATED: return (lap_node){.op = LAP_OP_GATED};
    case LAP_PLUGIN_GATED_GELU: return (lap_node){LAP_OP_GATED, .activation = LAP_GATE_GELU_TANH};
    case LAP_PLUGIN_ROPE: return (lap_node){LAP_OP_ROPE, .pairs = (lap_rope_pairs)(n->pairs - 1)};
    case LAP_PLUGIN_CACHE_WRITE: return (lap_node){.op = LAP_OP_CACHE_WRITE};
    default: return (lap_node){LAP_OP_ATTENTION, .scale = n->scale, .sliding_window = (int32_t)n->reach};
    }
}

static char *address_of(inners *own, const lap_plugin_tensor *t) {
    if (t->life != LAP_PLUGIN_INNER) return range_of(t->buffer, t->start, t->bytes) + t->offset;
    if (t->storage >= MOST_STORAGES) abort();
    if (!own->memory[t->storage]) own->memory[t->storage] = allocated(t->bytes);
    return own->memory[t->storage] + t->offset;
}

static void spoil(const mirror *m, const lap_plugin_tensor *y, float *first) {
    float *last = first + (y->shape[0] - 1) * y->stride[0] + y->shape[1] - 1;
    if (strcmp(m->wrong, "overrun") == 0 && y->life != LAP_PLUGIN_INNER &&
        (char *)(last + 2) <= range_of(y->buffer, 0, 0) + ((buffer *)y->buffer)->bytes)
        last[1] = 1;
    for (int64_t row = 0; strcmp(m->wrong, "off") == 0 && row < y->shape[0]; row++)
        for (int64_t i = 0; i < y->shape[1]; i++) first[row * y->stride[0] + i] *= 1.001F;
}

static void compute(const mirror *m, inners *own, const lap_plugin_node *n) {
    lap_node node = node_of(n);
    lap_storage *storages = allocated((n->input_count + 1) * sizeof *storages);
    void *memory[LAP_MAX_INPUTS + 1];
    node.input_count = (int)n->input_count;
    for (size_t i = 0; i <= n->input_count; i++) {
        const lap_plugin_tensor *t = i < n->input_count ? n->inputs[i] : n->output;
        lap_value *x = i < n->input_count ? &node.inputs[i] : &node.output;
        *x = (lap_value){.storage = &storages[i], .type = type_of(t->type), .shape.rank = (int)t->rank};
        memcpy(x->shape.size, t->shape, sizeof t->shape);
        memcpy(x->stride, t->stride, sizeof t->stride);
        memory[i] = address_of(own, t);
        storages[i] =
            (lap_storage){.id = i, .constant = {.type = x->type, .shape = x->shape, .data = memory[i]}};
        require(((buffer *)t->buffer)->is_packed == ((int)i == lap_matrix_input(&node)),
                "just matrices are packed");
    }
    if (lap_cpu_evaluate(&node, memory, m->pool, NULL) != LAP_OK) abort();
    free(storages);
    if (n->op == LAP_PLUGIN_LINEAR) spoil(m, n->output, memory[n->input_count]);
}

static bool prepare(void *self, const lap_plugin_partition *partition, void **prepared,
                    lap_plugin_error *error) {
    (void)partition;
    if (!works(self, "prepare", error)) return false;
    *prepared = memset(allocated(sizeof(inners)), 0, sizeof(inners));
    ((mirror *)self)->partitions++;
    return true;
}

static void release(void *self, void *prepared) {
    inners *own = prepared;
    for (size_t i = 0; i < MOST_STORAGES; i++) free(own->memory[i]);
    free(own);
    ((mirror *)self)->partitions--;
}

static bool run(void *self, const lap_plugin_partition *partition, void *prepared, lap_plugin_error *error) {
    for (size_t i = 0; i < partition->node_count; i++) compute(self, prepared, partition->nodes[i]);
    return works(self, "run", error);
}

static const char *refuses(void *self, const lap_plugin_node *n) {
    const mirror *m = self;
    require(!n->output->buffer, "there are no buffers while it asks");
    if (strcmp(m->fail, "refuses") == 0) return "";
    return strcmp(m->skip, n->op_name) == 0 ? "it was told to" : NULL;
}

static uint32_t rounding(void *self, const lap_plugin_node *n) {
    return n->op == LAP_PLUGIN_LINEAR ? (uint32_t)((mirror *)self)->rounding : LAP_PLUGIN_ROUNDS_NOTHING;
}

static const char *option(const lap_plugin_request *request, const char *key) {
    for (size_t i = 0; i < request->option_count; i++)
        if (strcmp(request->keys[i], key) == 0) return request->values[i];
    return "";
}

static bool open_mirror(const lap_plugin_request *request, lap_plugin_device *device, void **self,
                        lap_plugin_error *error) {
    mirror m = {.after = strtol(option(request, "after"), NULL, 10),
                .mute = strtol(option(request, "mute"), NULL, 10),
                .rounding = strtol(option(request, "rounding"), NULL, 10)};
    snprintf(m.fail, sizeof m.fail, "%s", option(request, "fail"));
    snprintf(m.wrong, sizeof m.wrong, "%s", option(request, "wrong"));
    snprintf(m.skip, sizeof m.skip, "%s", option(request, "skip"));
    if (!works(&m, "open", error) || lap_pool_create(1, &m.pool, NULL) != LAP_OK) return false;
    *self = memcpy(allocated(sizeof m), &m, sizeof m);
    device->name = "Mirror";
    device->max_storage_bytes = strtoull(option(request, "limit"), NULL, 10);
    return true;
}

static void close_mirror(void *self) {
    mirror *m = self;
    require(m->buffers == 0 && m->partitions == 0, "everything is given back before the end");
    lap_pool_free(m->pool);
    free(m);
}

const lap_plugin *lapilli_plugin(uint32_t version) {
    static struct {
        lap_plugin table;
        void *later;
    } all;
    const char *fault = getenv("TABLE");
    if (!fault) fault = "";
#define METHOD(name, function) .name = strcmp(fault, #name) == 0 ? NULL : (function)
    all.table = (lap_plugin){.size = sizeof all.table,
                             .version = version + (strcmp(fault, "version") == 0),
                             METHOD(open, open_mirror),
                             METHOD(close, close_mirror),
                             METHOD(refuses, refuses),
                             METHOD(run, run),
                             METHOD(prepare, prepare),
                             METHOD(release, release),
                             METHOD(allocate, allocate),
                             METHOD(deallocate, deallocate),
                             METHOD(write, write_buffer),
                             METHOD(read, read_buffer),
                             .pack = pack,
                             .rounding = rounding};
    if (strcmp(fault, "short") == 0) all.table.size = offsetof(lap_plugin, prepare);
    if (strcmp(fault, "long") == 0) all.table.size = sizeof all;
    return strcmp(fault, "none") == 0 ? NULL : &all.table;
}
