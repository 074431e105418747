#include "llm/logits.h"

#include <string.h>

static int64_t elements_of(const lap_value *x) {
    return (int64_t)lap_shape_elements(&x->shape);
}

// Temporaries have elements of 4 bytes.
static int64_t capacity_of(const lap_value *x) {
    return (int64_t)(x->storage->bytes / lap_types[x->type].block_bytes);
}

// Cuts the rows out of the head's input where that is possible, which spares most of a prompt's largest
// product and its result.
static lap_value narrow(lap_graph *graph, lap_value logits, lap_token_rows rows) {
    size_t count = graph->nodes.count;
    while (count && graph->nodes.items[count - 1].output.storage->kind == LAP_STATE) count--;
    const lap_node *head = count ? &graph->nodes.items[count - 1] : NULL;
    if (head && head->op == LAP_OP_LINEAR && lap_value_is_same(&head->output, &logits) &&
        head->inputs[0].storage->kind == LAP_TEMPORARY)
        return lap_linear(graph, lap_slice(graph, head->inputs[0], 0, rows.first, rows.count),
                          head->inputs[1]);
    return lap_slice(graph, logits, 0, rows.first, rows.count);
}

// Whether `x` is the last token's part of a temporary that has one for each token.
static bool is_last_token(const lap_value *x, int64_t tokens) {
    int64_t each = elements_of(x);
    return each * tokens == capacity_of(x) && x->offset == each * (tokens - 1) && lap_value_is_contiguous(x);
}

// Repeats an operand `count` times, `stride` elements apart, along the axis of tokens: a fused operator's
// first, and a new first one for a primitive.
static bool repeat(lap_value *x, bool fused, int64_t count, int64_t stride) {
    if (fused ? x->shape.size[0] != 1 : x->shape.rank == LAP_MAX_RANK) return false;
    if (!fused) {
        memmove(x->shape.size + 1, x->shape.size, (size_t)x->shape.rank * sizeof *x->shape.size);
        memmove(x->stride + 1, x->stride, (size_t)x->shape.rank * sizeof *x->stride);
        x->shape.rank++;
    }
    x->shape.size[0] = count;
    x->stride[0] = stride;
    return true;
}

// `in_head` marks, by storage id, what is computed for the last token alone.
static bool widen_node(lap_node *node, bool *in_head, lap_token_rows rows) {
    bool fused = node->op == LAP_OP_LINEAR || node->op == LAP_OP_RMS_NORM;
    if (!fused && node->op != LAP_OP_MAP && node->op != LAP_OP_REDUCE && node->op != LAP_OP_SOFTMAX &&
        node->op != LAP_OP_MATMUL)
        return false;
    for (int i = 0; i < node->input_count; i++) {
        lap_value *x = &node->inputs[i];
        int64_t stride = 0;
        if (fused && i > 0) continue; // weights
        if (x->storage->kind == LAP_STATE || x->storage->is_input) return false;
        if (x->storage->kind == LAP_TEMPORARY && is_last_token(x, rows.tokens)) {
            stride = elements_of(x);
            x->offset = rows.first * stride;
        } else if (x->storage->kind == LAP_TEMPORARY) {
            stride = capacity_of(x);
            in_head[x->storage->id] = true;
        }
        if (!repeat(x, fused, rows.count, stride)) return false;
    }
    return repeat(&node->output, fused, rows.count, capacity_of(&node->output));
}

// An exporter that keeps only the last logits picks the last token before the head. This moves that pick, and
// runs all that follows it for several tokens, so that scoring a text takes one pass and not one a token.
static lap_status widen(lap_graph *graph, lap_value *logits, lap_token_rows rows, lap_error *error) {
    bool *in_head = LAP_NEW(&graph->arena, bool, graph->storages.count), sound = true;
    if (!in_head) return LAP_NO_MEMORY(error);
    in_head[logits->storage->id] = true;
    for (size_t n = graph->nodes.count; sound && n-- > 0;)
        if (in_head[graph->nodes.items[n].output.storage->id])
            sound = widen_node(&graph->nodes.items[n], in_head, rows);
    if (!sound)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the program gives only its last token's logits, and others are needed; export it "
                        "with --generate_full_logits");
    repeat(logits, true, rows.count, capacity_of(logits));
    for (size_t i = 0; i < graph->storages.count; i++)
        if (in_head[i]) graph->storages.items[i]->bytes *= (size_t)rows.count;
    return LAP_OK;
}

lap_status lap_pick_logits(lap_graph *graph, lap_value *logits, int64_t vocabulary, lap_token_rows rows,
                           const char *advice, lap_error *error) {
    if (logits->storage && logits->type == LAP_F64) *logits = lap_convert(graph, *logits, LAP_F32);
    int64_t given = logits->storage && logits->type == LAP_F32 ? elements_of(logits) : 0;
    if (!given || (given != vocabulary && given != vocabulary * rows.tokens) ||
        logits->storage->kind != LAP_TEMPORARY)
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the program's first output is not the logits of its tokens; %s", advice);
    *logits = lap_reshape(graph, *logits, LAP_SHAPE(given / vocabulary, vocabulary));
    if (graph->error.status != LAP_OK) return LAP_FAIL_AS(error, graph->error);
    if (given > vocabulary)
        *logits = narrow(graph, *logits, rows);
    else if (rows.first < rows.tokens - 1)
        LAP_TRY(widen(graph, logits, rows, error));
    if (logits->storage && (elements_of(logits) != capacity_of(logits) || !lap_value_is_contiguous(logits)))
        *logits = lap_copy(graph, *logits);
    return LAP_OK;
}
