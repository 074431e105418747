#include "import/core/constants.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/cursor.h"
#include "import/core/dtype.h"
#include "os/file.h"

// A few bytes of a file can ask for a constant of any size, so their sums are limited.
#define MAX_COMPUTED_BYTES (1024 * LAP_MIB)
#define MAX_CONVERTED_BYTES LAP_MIN((uint64_t)16 << 30, SIZE_MAX / 2)

enum { WORD_BYTES = 4, FIRST_CAPACITY = 64 };

static const lap_value none;

// The memory of a constant, which the pools of all a module's sessions share. It never changes once it is
// set.
typedef struct shared_constant {
    lap_resource base;
    void *data;
} shared_constant;

// An entry of the pool. The key of a converted constant is its source and dtype, and that of a computed one
// is its data.
typedef struct lap_kept {
    uint64_t hash;
    const void *source;
    lap_dtype dtype;
    size_t bytes;
    const void *data;
    shared_constant *shared; // which has the data
} lap_kept;

static void free_data(lap_resource *resource) {
    free(((shared_constant *)resource)->data);
}

static const lap_resource_kind constant_kind = {sizeof(shared_constant), free_data};

static lap_constants *pool_of(const lap_call *call) {
    return lap_importer_constants(call->importer);
}

void lap_constants_drop_drafts(lap_constants *constants) {
    while (constants->drafts.count) free(constants->drafts.items[--constants->drafts.count]);
}

static void release_entries(const lap_constants *constants, bool with_source) {
    for (size_t i = 0; i < constants->capacity; i++)
        if ((constants->table[i].source != NULL) == with_source)
            lap_resource_release((lap_resource *)constants->table[i].shared);
}

// A source may be a computed constant, whose address must not be reused while it is still part of a key.
void lap_constants_free(lap_constants *constants) {
    release_entries(constants, true);
    release_entries(constants, false);
    lap_constants_drop_drafts(constants);
    free(constants->table);
    free(constants->drafts.items);
    *constants = (lap_constants){0};
}

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static bool is_same(const lap_kept *a, const lap_kept *b) {
    return a->hash == b->hash && a->bytes == b->bytes && a->source == b->source && a->dtype == b->dtype &&
           (!b->data || a->source || memcmp(a->data, b->data, a->bytes) == 0);
}

// The entry that is the same as `key`, or else the free one where it belongs.
static lap_kept *find(lap_kept *table, size_t capacity, const lap_kept *key) {
    size_t i = key->hash & (capacity - 1);
    while (table[i].data && !is_same(&table[i], key)) i = (i + 1) & (capacity - 1);
    return &table[i];
}

// Finds the key's entry in a table that has room for one more.
static lap_kept *look_up(lap_call *call, const lap_kept *key) {
    lap_constants *pool = pool_of(call);
    if (2 * pool->count >= pool->capacity) {
        size_t capacity = LAP_MAX(2 * pool->capacity, FIRST_CAPACITY);
        lap_kept *table = calloc(capacity, sizeof *table);
        if (!table) return (void)LAP_NO_MEMORY(&call->graph->error), NULL;
        for (size_t i = 0; i < pool->capacity; i++)
            if (pool->table[i].data) *find(table, capacity, &pool->table[i]) = pool->table[i];
        free(pool->table);
        pool->table = table;
        pool->capacity = capacity;
    }
    return find(pool->table, pool->capacity, key);
}

// Locks the memory that other pools have for the key, or else some that is new. NULL after a failure.
static shared_constant *lock_shared(lap_call *call, lap_resource *root, const lap_kept *key) {
    uint64_t words[] = {key->hash, (uintptr_t)key->source, key->dtype, key->bytes};
    shared_constant *shared = lap_resource_acquire(root, &constant_kind, words, sizeof words);
    if (!shared) return (void)LAP_NO_MEMORY(&call->graph->error), NULL;
    lap_resource_lock(&shared->base);
    return shared;
}

// Unlocks it, and fills the pool's free entry with it if it has data.
static const void *enter(lap_call *call, lap_kept *entry, lap_kept key, shared_constant *shared) {
    key.data = shared->data;
    key.shared = shared;
    lap_resource_unlock(&shared->base);
    if (!key.data) return lap_resource_release(&shared->base), NULL;
    *entry = key;
    pool_of(call)->count++;
    return key.data;
}

static void *allocate_draft(lap_call *call, size_t bytes) {
    void *draft = calloc(LAP_MAX(bytes, 1), 1);
    if (draft && LAP_PUSH(&pool_of(call)->drafts, draft)) return draft;
    free(draft);
    (void)LAP_NO_MEMORY(&call->graph->error);
    return NULL;
}

static void take_draft(lap_constants *pool, const void *draft) {
    size_t i = pool->drafts.count - 1;
    while (pool->drafts.items[i] != draft) i--;
    pool->drafts.items[i] = pool->drafts.items[--pool->drafts.count];
}

void *lap_draft(lap_call *call, lap_type type, lap_shape shape) {
    size_t bytes = lap_types[type].block_bytes;
    bool fits = true;
    for (int axis = 0; fits && axis < shape.rank; axis++)
        fits = shape.size[axis] >= 0 && LAP_MUL(bytes, shape.size[axis], &bytes);
    fits = fits && bytes <= MAX_COMPUTED_BYTES - pool_of(call)->computed_bytes;
    if (!lap_expect(call, fits, "the constants that the program computes to total at most 1 GiB"))
        return NULL;
    pool_of(call)->computed_bytes += bytes;
    return allocate_draft(call, bytes);
}

// Takes over the draft, unless another pool has the same data.
static const void *share_draft(lap_call *call, lap_kept *entry, lap_kept key, void *draft) {
    shared_constant *shared = lock_shared(call, pool_of(call)->shared, &key);
    if (shared && shared->data && memcmp(shared->data, draft, key.bytes) != 0) { // only the hashes are equal
        lap_resource_unlock(&shared->base);
        lap_resource_release(&shared->base);
        shared = lock_shared(call, NULL, &key);
    }
    if (!shared) return NULL;
    if (!shared->data) shared->data = draft;
    return enter(call, entry, key, shared);
}

lap_value lap_keep(lap_call *call, lap_type type, lap_shape shape, void *draft) {
    if (!draft) return none;
    lap_constants *pool = pool_of(call);
    lap_kept key = {.bytes = lap_type_bytes(type, lap_shape_elements(&shape)), .data = draft};
    key.hash =
        pool->shared ? (uintptr_t)pool->shared : (uintptr_t)pool; // so that a file cannot plan collisions
    for (size_t i = 0; i < key.bytes / WORD_BYTES; i++) key.hash = mix(key.hash, ((uint32_t *)draft)[i]);
    lap_kept *kept = look_up(call, &key);
    if (!kept) return none;
    if (kept->data) pool->computed_bytes -= LAP_MIN(key.bytes, pool->computed_bytes);
    const void *data = kept->data ? kept->data : share_draft(call, kept, key, draft);
    if (!data) return none;
    take_draft(pool, draft);
    if (data != draft) free(draft);
    return lap_constant(call->graph,
                        &(lap_tensor){.name = "constant", .type = type, .shape = shape, .data = data});
}

static lap_value scalar(lap_call *call, lap_type type, lap_scalar x) {
    void *draft = lap_draft(call, type, (lap_shape){0});
    if (draft) lap_element_store(type, draft, 0, x);
    return lap_keep(call, type, (lap_shape){0}, draft);
}

lap_value lap_number(lap_call *call, lap_type type, double number) {
    if (!lap_expect(call, lap_type_is_computed(type), "a tensor that it can compute with")) return none;
    if (!lap_type_is_integer(type)) return scalar(call, type, (lap_scalar){.f = number});
    bool fits =
        type == LAP_I64 ? fabs(number) < 0x1p63 : number > INT32_MIN - 1.0 && number < INT32_MAX + 1.0;
    if (!lap_expect(call, fits, type == LAP_I64 ? "integers that fit 64 bits" : "integers that fit 32 bits"))
        return none;
    return scalar(call, type, (lap_scalar){.i = (int64_t)number});
}

lap_value lap_integer(lap_call *call, int64_t integer) {
    return scalar(call, lap_dtype_fits_i32(LAP_DTYPE_I64, &integer, 1) ? LAP_I32 : LAP_I64,
                  (lap_scalar){.i = integer});
}

lap_value lap_range(lap_call *call, int64_t count) {
    // Ranges of many lengths share a few constants.
    if (!lap_expect(call, count >= 0 && count <= INT32_MAX, "a length that fits 32 bits")) return none;
    lap_shape shape = LAP_SHAPE((int64_t)lap_power_of_two(count));
    int32_t *draft = lap_draft(call, LAP_I32, shape);
    for (int32_t i = 0; draft && i < shape.size[0]; i++) draft[i] = i;
    return lap_slice(call->graph, lap_keep(call, LAP_I32, shape, draft), 0, 0, count);
}

// Fills the entry with what another pool below `root` has made of the key's source, or else has `fill` make
// it. Without `fill`, it stays zeroed.
static const void *derive(lap_call *call, lap_resource *root, lap_kept *entry, lap_kept key,
                          lap_constant_filler *fill, const void *user) {
    shared_constant *shared = lock_shared(call, root, &key);
    if (!shared) return NULL;
    void *draft = shared->data ? NULL : allocate_draft(call, key.bytes);
    if (draft && (!fill || fill(call, user, draft))) {
        take_draft(pool_of(call), draft);
        shared->data = draft;
    }
    return enter(call, entry, key, shared);
}

static const void *memoize(lap_call *call, lap_resource *root, const void *subject, size_t bytes,
                           lap_constant_filler *fill, const void *user) {
    lap_kept key = {.hash = mix((uintptr_t)subject, bytes), .source = subject, .bytes = bytes};
    lap_kept *kept = look_up(call, &key);
    if (!kept || kept->data) return kept ? kept->data : NULL;
    return derive(call, root, kept, key, fill, user);
}

void *lap_memo(lap_call *call, const void *subject, size_t bytes) {
    return (void *)memoize(call, NULL, subject, bytes, NULL, NULL);
}

const void *lap_shared_memo(lap_call *call, const void *subject, size_t bytes, lap_constant_filler *fill) {
    return memoize(call, pool_of(call)->shared, subject, bytes, fill, subject);
}

static bool copy_region(lap_call *call, const void *subject, void *memory) {
    (void)call;
    const lap_region *region = subject;
    memcpy(memory, region->data, region->size);
    return true;
}

const void *lap_aligned_copy(lap_call *call, const lap_stored_tensor *stored) {
    lap_region bytes = {stored->data, lap_shape_elements(&stored->shape) * lap_dtype_bytes(stored->dtype)};
    return memoize(call, pool_of(call)->shared, bytes.data, bytes.size, copy_region, &bytes);
}

typedef struct conversion {
    const lap_stored_tensor *stored;
    lap_type type;
    size_t count;
} conversion;

static bool load(lap_call *call, const void *subject, void *memory) {
    (void)call;
    const conversion *c = subject;
    lap_dtype_load(c->stored->dtype, c->stored->data, c->type, memory, c->count);
    return true;
}

// NULL also for an int64 that does not fit, which is no failure.
static const void *convert(lap_call *call, const lap_stored_tensor *stored, lap_type type, size_t count) {
    lap_constants *pool = pool_of(call);
    lap_kept key = {.source = stored->data, .dtype = stored->dtype, .bytes = count * WORD_BYTES};
    key.hash = mix(mix((uintptr_t)stored->data, count), stored->dtype);
    lap_kept *kept = look_up(call, &key);
    if (!kept || kept->data) return kept ? kept->data : NULL;
    if (!lap_dtype_fits_i32(stored->dtype, stored->data, count)) return NULL;
    if (!lap_expect(call, count <= (MAX_CONVERTED_BYTES - pool->converted_bytes) / WORD_BYTES,
                    "the constants that are widened to 32 bits to total at most 16 GiB"))
        return NULL;
    pool->converted_bytes += key.bytes;
    return derive(call, pool->shared, kept, key, load, &(conversion){stored, type, count});
}

static lap_value stored_as(lap_call *call, const lap_stored_tensor *stored, lap_type type) {
    if (call->graph->error.status != LAP_OK) return none;
    if (lap_shape_elements(&stored->shape) == 0) return lap_temporary(call->graph, type, stored->shape);
    // All permutations of a constant are views of one flat tensor.
    int64_t count = 1;
    for (int axis = 0; axis < stored->shape.rank; axis++)
        count += (stored->shape.size[axis] - 1) * stored->stride[axis];
    bool in_place = stored->dtype == LAP_DTYPE_F32 || stored->dtype == LAP_DTYPE_I32 || type == LAP_F64;
    const void *data = in_place ? stored->data : convert(call, stored, type, count);
    if (!data && stored->dtype == LAP_DTYPE_I64) data = stored->data, type = LAP_I64;
    size_t width = lap_types[type].block_bytes;
    if ((uintptr_t)data % width) {
        data = lap_aligned_copy(call, &(lap_stored_tensor){stored->dtype, LAP_SHAPE(count), .data = data});
        if (lap_stored_is_mapped(call, stored)) lap_file_release(stored->data, (size_t)count * width);
    }
    bool mapped = data == stored->data && lap_stored_is_mapped(call, stored);
    lap_value flat = lap_constant(
        call->graph,
        &(lap_tensor){
            .name = "constant", .type = type, .shape = LAP_SHAPE(count), .data = data, .mapped = mapped});
    return lap_restride(call->graph, flat, stored->shape, stored->stride, 0);
}

lap_value lap_stored_value(lap_call *call, const lap_stored_tensor *stored) {
    return stored_as(call, stored, lap_dtype_type(stored->dtype));
}

lap_value lap_stored_narrow_value(lap_call *call, const lap_stored_tensor *stored) {
    return stored_as(call, stored, stored->dtype == LAP_DTYPE_F64 ? LAP_F32 : lap_dtype_type(stored->dtype));
}
