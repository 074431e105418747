#include "model/blocks/attention.h"

#include <stdlib.h>

static bool slides(const lap_builder *b) {
    return b->model->layers[b->layer].kind == LAP_LAYER_SLIDING;
}

// The local RoPE's table, if there is one, follows the other's.
static int32_t rope_table_count(const lap_config *config) {
    return config->local_rope.size ? 2 : 1;
}

lap_value lap_block_rope(const lap_builder *b, lap_value x) {
    int32_t length = b->transformer->length, size = b->config->rope.size;
    bool local = slides(b) && b->config->local_rope.size;
    lap_value table = lap_slice(b->graph, b->rope_table, 0, local ? length : 0, length);
    lap_value part = lap_slice(b->graph, x, 2, 0, size);
    lap_value rotated = lap_rope(b->graph, part, table, b->position, b->config->rope_pairs);
    if (size == x.shape.size[2]) return rotated;
    lap_copy_into(b->graph, part, rotated); // partial RoPE leaves the rest of each head as it is
    return x;
}

// Appends `x` to a cache, and gives the cache's first kv_length rows. A head's positions lie together in
// memory, which is the order that attention reads them in.
//
// A sliding layer's cache is full too. A ring would be smaller, but to rewind past its oldest row, as reusing
// a prompt's prefix does, the whole context would have to be computed again.
static lap_value cached(const lap_builder *b, int which, lap_value x) {
    lap_shape shape = LAP_SHAPE(x.shape.size[1], b->transformer->length, x.shape.size[2]);
    lap_value state =
        lap_state(b->graph, lap_layer_slot(b, which), LAP_FULL_CACHE, b->transformer->cache_type, shape);
    lap_value cache = lap_transpose(b->graph, state, 0, 1);
    lap_cache_write(b->graph, cache, x, b->position);
    return lap_slice(b->graph, cache, 0, 0, b->batch.kv_length);
}

lap_value lap_block_attention(const lap_builder *b, lap_value query, lap_value key, lap_value value) {
    const lap_config *config = b->config;
    lap_value keys = cached(b, LAP_SLOT_KEYS, key);
    lap_value values = cached(b, LAP_SLOT_VALUES, value);
    int32_t window = slides(b) && config->window < b->batch.kv_length ? config->window : 0;
    lap_mask mask = {LAP_MASK_CAUSAL, b->position, b->pages, .sliding_window = window,
                     .page_size = b->batch.paging.page_size};
    lap_value h = lap_attention(b->graph, query, keys, values, config->attention_scale, mask);
    return lap_reshape(b->graph, h, LAP_SHAPE(b->batch.tokens, query.shape.size[1] * query.shape.size[2]));
}

lap_value lap_block_rope_table(const lap_builder *b) {
    int64_t rows = (int64_t)rope_table_count(b->config) * b->transformer->length;
    lap_tensor table = {"rope_table", LAP_F32, LAP_SHAPE(rows, b->config->rope.size / 2, 2),
                        .data = b->transformer->rope_table};
    return lap_constant(b->graph, &table);
}

float *lap_transformer_rope_table(const lap_transformer *transformer) {
    const lap_config *config = &transformer->model->config;
    size_t floats = (size_t)transformer->length * (size_t)config->rope.size;
    float *table = calloc(floats, (size_t)rope_table_count(config) * sizeof *table);
    if (!table) return NULL;
    lap_rope_fill_table(&config->rope, transformer->length, table);
    lap_rope_fill_table(&config->local_rope, transformer->length, table + floats);
    return table;
}

uint64_t lap_transformer_bytes_per_position(const lap_transformer *transformer) {
    const lap_model *model = transformer->model;
    const lap_config *config = &model->config;
    uint64_t bytes = (uint64_t)rope_table_count(config) * (uint64_t)config->rope.size * sizeof(float);
    size_t cached = LAP_SLOTS_PER_LAYER * (size_t)config->kv_heads * (size_t)config->head_size;
    for (int32_t i = 0; i < config->layers; i++)
        if (model->layers[i].kind != LAP_LAYER_RECURRENT)
            bytes += lap_type_bytes(transformer->cache_type, cached);
    return bytes;
}
