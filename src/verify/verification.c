#include "verify/verification.h"

#include <stdlib.h>
#include <string.h>

#include "backend/gpu/gpu.h"
#include "base/options.h"

enum { DEFAULT_REPEATS = 3 };

static const char *const flaw_names[] = {
    [LAP_FLAW_WRONG] = "wrong", [LAP_FLAW_UNSTABLE] = "unstable", [LAP_FLAW_OVERWRITES] = "overwrites"};

static lap_status run_verification(lap_verification *v, const lap_verify_options *given,
                                   lap_verify_workload *workload, void *subject, lap_error *error) {
    lap_verify_options *options = &v->options;
    LAP_TRY(lap_options_read(given, options, sizeof *options, error));
    if (options->repeats < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the number of repeats must be at least 1, not %d",
                        options->repeats);
    if (!options->repeats) options->repeats = DEFAULT_REPEATS;
    if (options->save) LAP_TRY(lap_case_writer_open(&v->cases, options->save, error));
    LAP_TRY(lap_pool_create(v->policy->options.threads, &v->pool, error));
    LAP_TRY(workload(subject, v, error));
    if (options->filter && !v->info.nodes_checked)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "no node has '%.100s' in its name, operator or kernel; a plan lists them",
                        options->filter);
    v->info.ok = v->mismatches.count == 0;
    v->info.cases_saved = v->cases.count;
    return v->cases.count ? lap_case_writer_finish(&v->cases, error) : LAP_OK;
}

lap_status lap_verify(lap_device_policy *policy, const lap_verify_options *options,
                      lap_verify_workload *workload, void *subject, lap_verification **result,
                      lap_error *error) {
    lap_verification *v = *result = calloc(1, sizeof *v);
    if (!v) return LAP_NO_MEMORY(error);
    v->policy = policy;
    policy->monitor.hook = lap_examine;
    policy->monitor.hook_user = v;
    lap_status status = run_verification(v, options, workload, subject, error);
    policy->monitor.hook = NULL;
    lap_pool_free(v->pool);
    lap_verdicts_close(&v->gpu_verdicts);
    lap_verdicts_close(&v->plugin_verdicts);
    lap_case_writer_close(&v->cases);
    if (status == LAP_OK) return LAP_OK;
    lap_verification_free(v);
    *result = NULL;
    return status;
}

lap_status lap_verification_begin(lap_verification *v, const char *pass, lap_error *error) {
    const char *name = lap_arena_string(&v->arena, pass);
    return name && LAP_PUSH(&v->passes, (lap_verify_pass){.name = name, .ok = true}) ? LAP_OK
                                                                                     : LAP_NO_MEMORY(error);
}

static bool list_nodes(lap_arena *arena, const lap_graph *graph, const lap_group *group, lap_mismatch *m) {
    lap_mismatch_node *nodes = LAP_NEW(arena, lap_mismatch_node, LAP_MAX_GROUP_NODES);
    m->nodes = nodes;
    for (const lap_node *const *next = lap_group_nodes(group); nodes && *next; next++) {
        const lap_node *node = *next;
        lap_mismatch_node *listed = &nodes[m->node_count++];
        *listed = (lap_mismatch_node){(size_t)(node - graph->nodes.items), lap_node_op_name(node),
                                      lap_arena_string(arena, node->name),
                                      lap_arena_string(arena, lap_node_print_operands(node).text)};
        if (node == group->main) m->name = listed->name;
        if (!listed->name || !listed->shapes) return false;
    }
    return nodes != NULL;
}

static lap_status describe_group(lap_arena *arena, const lap_stepped_run *run, const lap_group *group,
                                 lap_mismatch *m, lap_error *error) {
    lap_graph *graph = &run->program->graph;
    lap_layer_start *layers;
    size_t count;
    LAP_TRY(lap_find_layers(graph, &layers, &count, error));
    for (size_t i = 0; i < count; i++) m->layer += graph->nodes.items + layers[i].node <= group->main;
    m->dispatch = (size_t)(group - run->groups);
    m->device = lap_arena_string(arena, lap_stepped_backend(run, group)->device.id);
    m->variant = lap_arena_string(arena, m->variant);
    m->operators = lap_arena_string(arena, lap_group_print(group).text);
    return m->device && m->variant && m->operators && list_nodes(arena, graph, group, m)
               ? LAP_OK
               : LAP_NO_MEMORY(error);
}

// The index of an earlier mismatch of the same variant, or else the count.
static size_t find_like(const lap_verification *v, const lap_mismatch *m) {
    size_t i = 0;
    for (; i < v->mismatches.count; i++) {
        const char *other = v->mismatches.items[i].variant;
        if (other && m->variant ? strcmp(other, m->variant) == 0 : other == m->variant) break;
    }
    return i;
}

lap_status lap_verification_add(lap_verification *v, const char *found_by, lap_finding finding,
                                const lap_stepped_run *run, const lap_group *group, lap_error *error) {
    lap_mismatch m = {
        lap_current_pass(v)->name, found_by,          flaw_names[finding.flaw],     finding.distance.error,
        finding.distance.worst,    finding.tolerance, finding.distance.overwritten, .layer = -1};
    m.steps = finding.distance.steps;
    lap_current_pass(v)->ok = false;
    const lap_backend *backend = group ? lap_stepped_backend(run, group) : NULL;
    lap_variant_text variant = {""};
    if (group && lap_gpu_of(backend)) variant = lap_gpu_print_variant(backend, group);
    if (group) m.kernel = backend->methods->kernel(backend, group).name;
    m.variant = *variant.text ? variant.text : m.kernel;

    size_t index = find_like(v, &m);
    bool goes_first = strcmp(found_by, "bisect") == 0;
    if (index < v->mismatches.count && !goes_first) return LAP_OK;
    if (group) LAP_TRY(describe_group(&v->arena, run, group, &m, error));
    if (index == v->mismatches.count && !LAP_PUSH(&v->mismatches, m)) return LAP_NO_MEMORY(error);
    if (!goes_first) return LAP_OK;
    memmove(v->mismatches.items + 1, v->mismatches.items, index * sizeof m);
    v->mismatches.items[0] = m;
    return LAP_OK;
}

void lap_verification_free(lap_verification *v) {
    if (!v) return;
    free(v->passes.items);
    free(v->mismatches.items);
    lap_arena_free(&v->arena);
    free(v);
}

const lap_verification_info *lap_verification_describe(const lap_verification *v) {
    return &v->info;
}

const lap_verify_pass *lap_verification_pass(const lap_verification *v, size_t index) {
    return index < v->passes.count ? &v->passes.items[index] : NULL;
}

const lap_mismatch *lap_verification_mismatch(const lap_verification *v, size_t index) {
    return index < v->mismatches.count ? &v->mismatches.items[index] : NULL;
}
