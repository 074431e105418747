#include "backend/cpu/ops/int8/layer.h"

#include <math.h>
#include <string.h>

#include "backend/cpu/ops/share.h"
#include "backend/quantized.h"
#include "base/arith.h"

_Static_assert(LAP_INT8_TILE_ROWS *LAP_INT8_TILE_COLUMNS <= LAP_TILE_ELEMENTS, "a chain takes a whole tile");

bool lap_is_dense_image(const lap_value *x) {
    static const int order[] = {LAP_CHANNEL, LAP_WIDTH, LAP_HEIGHT, LAP_DEPTH, LAP_BATCH};
    int64_t stride = 1;
    for (size_t i = 0; i < LAP_COUNT(order); stride *= x->shape.size[order[i++]])
        if (x->shape.size[order[i]] > 1 && x->stride[order[i]] != stride) return false;
    return true;
}

static bool has_few_planes(const lap_value *x) {
    return !lap_cpu_is_dense(x, LAP_CHANNEL) && x->shape.size[LAP_CHANNEL] <= LAP_QUAD &&
           x->stride[LAP_WIDTH] == 1;
}

int64_t lap_pixel_bytes(const lap_value *x) {
    return has_few_planes(x) ? LAP_QUAD : x->shape.size[LAP_CHANNEL];
}

static bool is_read_in_place(const lap_value *x, const lap_cpu_frame *frame) {
    return x->storage->codes && lap_is_dense_image(x) && !has_few_planes(x) && !lap_frame_is_padded(x, frame);
}

static size_t frame_rows(const lap_value *x, const lap_cpu_frame *frame) {
    return lap_cpu_size(x, LAP_BATCH) * (size_t)frame->size[0] * (size_t)frame->size[1];
}

size_t lap_code_image_bytes(const lap_value *x, const lap_cpu_frame *frame) {
    size_t bytes = frame_rows(x, frame) * (size_t)frame->size[2] * (size_t)lap_pixel_bytes(x);
    return is_read_in_place(x, frame) ? 0 : lap_round_up(bytes + LAP_CODES_SLACK, LAP_CACHE_LINE);
}

typedef struct copy_job {
    const lap_cpu_isa *isa;
    const lap_value *x;
    const lap_cpu_frame *frame;
    lap_elements from;
    lap_code_image to;
} copy_job;

// Writes a tile of the input as dense codes.
static void copy_tile(const copy_job *job, uint8_t *y, int64_t down, lap_tile tile) {
    if (job->from.coding.scale && tile.across == 1) {
        if (tile.down == down) tile.columns *= tile.rows, tile.rows = 1;
        lap_copy_codes((lap_plane){y, down, 1}, lap_plane_of(job->from, tile), tile.rows, tile.columns);
        return;
    }
    lap_tile_buffer buffer;
    lap_plane x = lap_load_tile(job->isa, job->from, tile, buffer.data);
    if (x.across != 1) {
        lap_plane dense = {buffer.data, (int64_t)tile.columns, 1};
        job->isa->copy(dense, LAP_F32, x, tile.rows, tile.columns);
        x = dense;
    }
    job->isa->integers->int8->encode((lap_plane){y, down, 1}, job->to.coding, x, tile.rows, tile.columns);
}

static void interleave_planes(const copy_job *job, uint8_t *y, int64_t at) {
    enum { PIXELS = 256 };
    size_t width = lap_cpu_size(job->x, LAP_WIDTH), channels = lap_cpu_size(job->x, LAP_CHANNEL);
    uint8_t planes[LAP_QUAD][PIXELS] = {0}, quads[LAP_QUAD * PIXELS];
    const uint8_t *const rows[] = {planes[0], planes[1], planes[2], planes[3]};
    for (size_t left = 0; left < width; left += PIXELS) {
        size_t count = LAP_MIN(width - left, PIXELS);
        for (size_t c = 0; c < channels; c++)
            copy_tile(
                job, planes[c], 0,
                (lap_tile){at + (int64_t)left + (int64_t)c * job->x->stride[LAP_CHANNEL], 0, 1, 1, count});
        job->isa->integers->int8->interleave(quads, rows, count);
        memcpy(y + left * LAP_QUAD, quads, count * LAP_QUAD);
    }
}

static void copy_pixels(const copy_job *job, uint8_t *y, int64_t at) {
    const lap_value *x = job->x;
    size_t width = lap_cpu_size(x, LAP_WIDTH), channels = lap_cpu_size(x, LAP_CHANNEL);
    size_t columns = LAP_MIN(channels, LAP_TILE_ELEMENTS), rows = LAP_TILE_ELEMENTS / columns;
    int64_t down = x->stride[LAP_WIDTH], across = channels > 1 ? x->stride[LAP_CHANNEL] : 1;
    for (size_t top = 0; top < width; top += rows)
        for (size_t left = 0; left < channels; left += columns)
            copy_tile(job, y + top * channels + left, (int64_t)channels,
                      (lap_tile){at + (int64_t)top * down + (int64_t)left * across, down, across,
                                 LAP_MIN(width - top, rows), LAP_MIN(channels - left, columns)});
}

static void copy_rows(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const copy_job *job = argument;
    const lap_value *x = job->x;
    const int64_t *size = job->frame->size, *before = job->frame->before;
    size_t row_bytes = (size_t)job->to.stride[LAP_HEIGHT], pixel = (size_t)job->to.stride[LAP_WIDTH];
    size_t left = (size_t)before[2] * pixel, right = left + lap_cpu_size(x, LAP_WIDTH) * pixel;
    for (int64_t row = (int64_t)first; row < (int64_t)end; row++) {
        int64_t h = row % size[1] - before[1], d = row / size[1] % size[0] - before[0],
                n = row / size[1] / size[0];
        uint8_t *y = (uint8_t *)job->to.data + (size_t)row * row_bytes;
        bool is_inside = h >= 0 && h < x->shape.size[LAP_HEIGHT] && d >= 0 && d < x->shape.size[LAP_DEPTH];
        memset(y, job->to.coding.zero, is_inside ? left : row_bytes);
        if (!is_inside) continue;
        int64_t at = n * x->stride[LAP_BATCH] + d * x->stride[LAP_DEPTH] + h * x->stride[LAP_HEIGHT];
        (has_few_planes(x) ? interleave_planes : copy_pixels)(job, y + left, at);
        memset(y + right, job->to.coding.zero, row_bytes - right);
    }
}

lap_code_image lap_code_image_of(const lap_cpu_call *call, const lap_value *x, const lap_cpu_frame *frame,
                                 uint8_t *memory) {
    copy_job job = {call->isa, x, frame, lap_elements_of(call, x),
                    .to = {.data = memory, .coding = lap_coding_of(call->isa, &x->storage->quant)}};
    int64_t stride = lap_pixel_bytes(x);
    for (int i = LAP_SPATIAL_AXES - 1; i >= 0; stride *= frame->size[i--])
        job.to.stride[LAP_FIRST_SPATIAL + i] = stride;
    job.to.stride[LAP_BATCH] = stride;
    job.to.stride[LAP_CHANNEL] = 1;
    if (is_read_in_place(x, frame))
        job.to.data = (const uint8_t *)job.from.data;
    else
        lap_cpu_share(call, copy_rows, &job, frame_rows(x, frame),
                      (size_t)job.to.stride[LAP_HEIGHT] / LAP_QUAD);
    return job.to;
}

lap_int8_ending lap_int8_ending_of(const lap_cpu_call *call) {
    const lap_node *node = call->node;
    lap_int8_ending end = {.bias = lap_linear_bias(call->group), .low = -INFINITY, .high = INFINITY};
    if (end.bias) {
        end.bias_stride = end.bias->stride[1];
        end.epilogues = 1;
    } else if (node->op == LAP_OP_CONVOLUTION) {
        end = (lap_int8_ending){&node->inputs[2], node->inputs[2].stride[0], node->convolution.low,
                                .high = node->convolution.high};
    }
    lap_requantization first =
        lap_find_requantization(call->group->epilogues + end.epilogues, end.low, end.high);
    if (!first.count) return end;
    end.coding = lap_coding_of(call->isa, &first.quant);
    end.coding.low += first.low - first.quant.low;
    end.coding.high += first.high - first.quant.high;
    end.epilogues += first.count;
    return end;
}

lap_int8_product lap_int8_product_of(const lap_cpu_call *call, void (*multiply)(const lap_int8_tile *)) {
    lap_int8_ending end = lap_int8_ending_of(call);
    const lap_node *const *rest = call->group->slots + LAP_MAX_PROLOGUES + 1 + end.epilogues;
    lap_int8_product product = {multiply,
                                {.y_stride = lap_cpu_size(&call->node->output, 1),
                                 .coding = end.coding,
                                 .low = end.low,
                                 .high = end.high},
                                .lookup = lap_lookup_of(call, rest, rest[-1]->output.storage, end.coding)};
    product.chain = lap_chain_of(call, end.epilogues + product.lookup.count);
    product.is_direct = !*rest && product.chain.y.coding.scale == end.coding.scale;
    return product;
}

void lap_int8_multiply(const lap_int8_product *product, lap_int8_tile *tile, int64_t at) {
    const lap_chain *chain = &product->chain;
    lap_tile place = {at, (int64_t)product->common.y_stride, 1, tile->rows, tile->columns};
    if (product->is_direct) {
        tile->y = lap_plane_of(chain->y, place).data;
        product->multiply(tile);
        return;
    }
    lap_tile_buffer floats;
    alignas(LAP_CACHE_LINE) uint8_t codes[LAP_TILE_ELEMENTS + LAP_CODES_SLACK];
    lap_elements sums = {tile->coding.scale ? (char *)codes : (char *)floats.data, tile->coding};
    tile->y = sums.data;
    tile->y_stride = tile->columns;
    product->multiply(tile);
    lap_tile dense = {0, (int64_t)tile->columns, 1, tile->rows, tile->columns};
    if (product->lookup.count)
        lap_lookup_run(&product->lookup, chain, lap_plane_of(sums, dense), place);
    else
        lap_chain_run_from(chain, sums, place, floats.data);
}
