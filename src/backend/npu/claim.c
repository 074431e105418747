// Asks the delegate which of a graph's layers it takes, as int8 and as uint8.
#include <string.h>

#include "backend/npu/internal.h"
#include "backend/npu/order.h"
#include "backend/work.h"

// The delegate's answers for one dialect.
typedef struct attempt {
    lap_dialect dialect;
    const char **refusals;
    int *ends;         // of their operators in the model
    double operations; // of the layers that are taken
    bool is_whole;     // it takes every heavy layer, so the other dialect could do no better
} attempt;

typedef struct inquiry {
    lap_npu *npu;
    lap_graph *graph;
    lap_layers layers;
    lap_arena arena;
} inquiry;

static const char *unwanted(const inquiry *q, const lap_npu_model *model, int first) {
    for (const lap_npu_operator *op = model->operators + first; op < model->operators + model->operator_count;
         op++)
        if (!op->is_glue && q->npu->without >> op->op & 1) return "the option `without` names its operator";
    return NULL;
}

static void translate_all(const inquiry *q, attempt *a, lap_translation *t) {
    for (size_t i = 0; i < q->layers.count && !t->no_memory; i++) {
        lap_translation longer = *t;
        lap_translate(&longer, &q->layers.items[i].group);
        a->refusals[i] =
            longer.refusal ? longer.refusal : unwanted(q, &longer.model, t->model.operator_count);
        if (!a->refusals[i] || longer.no_memory) *t = longer;
        a->ends[i] = t->model.operator_count;
    }
    for (int i = 0; i < t->result_count; i++) t->model.tensors[t->results[i].tensor].is_output = true;
}

static const char *declined(const inquiry *q, const lap_npu_model *model, const lap_npu_operator *op) {
    bool per_channel = op->input_count > 1 && model->tensors[op->inputs[1]].scales;
    const char *text = lap_arena_format(
        &q->graph->arena, "the delegate declines it as %s %s%s", model->is_unsigned ? "uint8" : "int8",
        lap_npu_ops[op->op].name,
        per_channel ? " with a scale for each channel; a per-tensor export may suit it" : "");
    return text ? text : "the delegate declines it";
}

static void read_verdicts(const inquiry *q, attempt *a, const lap_npu_model *model, const uint8_t *taken) {
    a->operations = 0;
    a->is_whole = true;
    for (int i = 0, k = 0; (size_t)i < q->layers.count; i++) {
        const lap_group *group = &q->layers.items[i].group;
        for (; k < a->ends[i]; k++) {
            const lap_npu_operator *op = &model->operators[k];
            if (taken[k]) continue;
            if (op->is_glue)
                a->dialect.host_glue |= 1U << op->op;
            else
                a->refusals[i] = declined(q, model, op);
        }
        if (!a->refusals[i]) a->operations += lap_node_operations(group->main, -1);
        a->is_whole &= !a->refusals[i] || !lap_layer_is_heavy(group);
    }
}

static lap_status ask_once(const inquiry *q, attempt *a, lap_error *error) {
    lap_arena arena = {0};
    lap_translation t;
    lap_npu_worker worker = {0};
    bool opened = lap_translation_open(&t, a->dialect, q->layers.count, &arena);
    if (opened) translate_all(q, a, &t);
    lap_status status = opened && !t.no_memory
                            ? lap_npu_worker_ask(&worker, &q->npu->library, &t.model, error)
                            : LAP_NO_MEMORY(error);
    if (status == LAP_OK) read_verdicts(q, a, &t.model, worker.taken);
    lap_npu_worker_stop(&worker);
    lap_arena_free(&arena);
    return status;
}

// Glue that the delegate declines is left to the host, which changes the model, so it is asked again.
static lap_status ask(inquiry *q, bool is_unsigned, attempt *a, lap_error *error) {
    *a = (attempt){{is_unsigned, q->npu->dialect.host_glue},
                   LAP_NEW(&q->arena, const char *, q->layers.count),
                   .ends = LAP_NEW(&q->arena, int, q->layers.count)};
    if (!a->refusals || !a->ends) return LAP_NO_MEMORY(error);
    for (uint32_t known = ~a->dialect.host_glue; known != a->dialect.host_glue;) {
        known = a->dialect.host_glue;
        LAP_TRY(ask_once(q, a, error));
    }
    return LAP_OK;
}

// A layer that neither dialect gets through has both reasons.
static const char *both_reasons(const inquiry *q, const char *chosen, const char *other) {
    if (!chosen || !other || strcmp(chosen, other) == 0) return chosen;
    const char *text = lap_arena_format(&q->graph->arena, "%s; and %s", chosen, other);
    return text ? text : chosen;
}

static lap_status choose(inquiry *q, lap_error *error) {
    lap_npu *npu = q->npu;
    attempt attempts[2] = {0};
    LAP_TRY(ask(q, npu->dialect.is_unsigned, &attempts[0], error));
    if (!npu->is_settled && !attempts[0].is_whole)
        LAP_TRY(ask(q, !npu->dialect.is_unsigned, &attempts[1], error));
    bool second = attempts[1].operations > attempts[0].operations;
    const attempt *best = &attempts[second], *other = &attempts[!second];
    for (size_t i = 0; i < q->layers.count; i++) {
        q->layers.items[i].refusal =
            both_reasons(q, best->refusals[i], other->refusals ? other->refusals[i] : NULL);
        if (best->refusals[i] || !lap_layer_is_heavy(&q->layers.items[i].group)) continue;
        npu->is_settled = true;
    }
    npu->dialect = best->dialect;
    return LAP_OK;
}

lap_status lap_npu_claim(lap_backend *backend, lap_graph *graph, const char **refusals, lap_error *error) {
    inquiry q = {.npu = (lap_npu *)backend, .graph = graph};
    for (size_t n = 0; n < graph->nodes.count; n++) {
        graph->nodes.items[n].continues = false;
        refusals[n] = "it is no part of a statically quantized layer that an NPU has";
    }
    lap_status status = lap_find_quantized_layers(graph, &q.arena, &q.layers, error);
    if (status == LAP_OK && q.layers.count) status = choose(&q, error);
    if (status == LAP_OK && q.layers.count)
        status = lap_order_layers(graph, &q.layers, refusals, &q.arena, error);
    lap_arena_free(&q.arena);
    return status;
}
