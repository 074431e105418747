// Examines one run of a program: each fusion group alone, then the whole program, and then by bisection the
// first group at which that goes wrong.
#include <math.h>
#include <string.h>

#include "backend/gpu/gpu.h"
#include "check/probe.h"
#include "verify/logits.h"
#include "verify/prefix.h"
#include "verify/save.h"

typedef struct examination {
    lap_verification *verification;
    lap_stepped_run run;
    lap_prefixes prefixes;
    lap_culprit culprit; // the earliest so far, if it has a flaw
    bool overwrites;     // some kernel writes out of bounds; in a whole run it might damage the weights
} examination;

static bool is_picked(const char *filter, const lap_backend *backend, const lap_group *group) {
    const char *kernel = backend->methods->kernel(backend, group).name;
    bool picked = !filter || (kernel && strstr(kernel, filter));
    for (const lap_node *const *node = lap_group_nodes(group); !picked && *node; node++)
        picked = strstr((*node)->name, filter) || strstr(lap_node_op_name(*node), filter);
    return picked;
}

static lap_probe probe_for(const examination *x, const lap_group *group) {
    lap_verification *v = x->verification;
    lap_backend *backend = lap_stepped_backend(&x->run, group);
    lap_verdict_cache *verdicts = lap_gpu_of(backend) ? &v->gpu_verdicts : &v->plugin_verdicts;
    if (backend->methods->variant && !v->options.no_record && !verdicts->checks)
        lap_verdicts_open(verdicts, v->policy->options.cache_folder, backend->identity);
    return (lap_probe){backend, verdicts, v->pool, v->options.repeats};
}

// Later runs avoid the kernel.
static void block_kernel(examination *x, size_t index) {
    const lap_group *group = &x->run.groups[index];
    lap_probe probe = probe_for(x, group);
    const lap_backend *backend = probe.backend;
    lap_verdict_cache *verdicts = probe.verdicts;
    lap_variant variant =
        backend->methods->variant ? backend->methods->variant(backend, group) : (lap_variant){0};
    if (variant.kernel && verdicts->path && !lap_verdicts_blocks(verdicts, variant) &&
        lap_verdicts_block(verdicts, variant, LAP_WRONG))
        lap_policy_note(x->verification->policy, "later runs on %s will avoid the kernels found wrong",
                        backend->device.id);
}

static lap_status report_mismatch(examination *x, const char *found_by, lap_culprit culprit,
                                  lap_error *error) {
    if (!x->culprit.finding.flaw) x->culprit = culprit;
    block_kernel(x, culprit.group);
    return lap_verification_add(x->verification, found_by, culprit.finding, &x->run,
                                &x->run.groups[culprit.group], error);
}

static lap_status check_group(examination *x, size_t index, lap_isolated_group *isolated, lap_error *error) {
    lap_verification *v = x->verification;
    lap_verify_pass *pass = lap_current_pass(v);
    lap_probe probe = probe_for(x, &x->run.groups[index]);
    lap_finding finding;
    if (!is_picked(v->options.filter, probe.backend, &isolated->group)) return LAP_OK;
    LAP_TRY(lap_probe_run(&probe, isolated, &finding, error));
    x->overwrites |= finding.distance.overwritten > 0;
    pass->operator_steps = fmax(pass->operator_steps, finding.distance.steps);
    if (v->options.save && v->options.filter && !v->options.bisect)
        LAP_TRY(lap_save_isolated(v, probe.backend, isolated, finding, error));
    if (!finding.flaw && v->options.prefixes && !x->culprit.finding.flaw) {
        v->info.prefixes_checked++;
        LAP_TRY(lap_prefix_check(&x->prefixes, index + 1, &finding, error));
        return finding.flaw ? report_mismatch(x, "prefix", (lap_culprit){index, finding}, error) : LAP_OK;
    }
    pass->nodes_wrong += finding.flaw ? isolated->node_count : 0;
    return finding.flaw ? report_mismatch(x, "operator", (lap_culprit){index, finding}, error) : LAP_OK;
}

// Counts the nodes that the filter picks. Without a filter, a prologue that several groups repeat counts
// once.
static void count_nodes(examination *x) {
    lap_verification *v = x->verification;
    const lap_program *program = x->run.program;
    size_t count = v->options.filter ? 0 : program->graph.nodes.count;
    for (const lap_group *group = x->run.groups;
         v->options.filter && group < x->run.groups + x->run.group_count; group++)
        for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
            count += is_picked(v->options.filter, lap_stepped_backend(&x->run, group), group);
    lap_current_pass(v)->nodes_checked += count;
    v->info.nodes_checked += count;
}

static lap_status check_groups(examination *x, lap_error *error) {
    const lap_verify_options *options = &x->verification->options;
    lap_status status = LAP_OK;
    for (size_t i = 0; status == LAP_OK && i < x->run.group_count; i++) {
        if (options->progress)
            options->progress(options->user, lap_current_pass(x->verification)->name, i, x->run.group_count);
        lap_isolated_group isolated;
        status = lap_reference_advance(&x->prefixes.exact, &isolated, error);
        if (status == LAP_OK) status = check_group(x, i, &isolated, error);
        lap_isolated_free(&isolated);
    }
    count_nodes(x);
    return status;
}

static bool has_nan(const float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (isnan(x[i])) return true;
    return false;
}

static void score_output(const examination *x, const lap_live_range *range) {
    lap_verification *v = x->verification;
    const float *expected = lap_reference_contents(&x->prefixes.exact, range),
                *actual = x->run.program->host[range->storage->id];
    size_t count = range->storage->bytes / sizeof(float);
    if (has_nan(expected, count)) {
        lap_policy_note(v->policy,
                        "warning: in %s the CPU reference gives NaN, which cannot be compared; the cause is "
                        "in the model or its inputs",
                        lap_current_pass(v)->name);
        return;
    }
    for (size_t at = 0; v->vocabulary && at + v->vocabulary <= count; at += v->vocabulary)
        lap_score_logits(lap_current_pass(v), expected + at, actual + at, v->vocabulary);
}

static lap_status check_whole(examination *x, lap_error *error) {
    lap_verification *v = x->verification;
    lap_verify_pass *pass = lap_current_pass(v);
    lap_finding finding;
    if (v->options.filter) return lap_stepped_run_prefix(&x->run, x->run.group_count, error);
    LAP_TRY(lap_prefix_check(&x->prefixes, x->run.group_count, &finding, error));
    for (const lap_live_range *range = x->run.ranges; range < x->run.ranges + x->run.range_count; range++)
        if (range->storage && range->storage->is_output && range->type == LAP_F32) score_output(x, range);
    pass->model_steps = fmax(pass->model_steps, finding.distance.steps);
    if (finding.distance.error * pass->tolerance >= pass->error * finding.tolerance) {
        pass->error = finding.distance.error;
        pass->tolerance = finding.tolerance;
    }
    if (!finding.flaw) return LAP_OK;
    if (!x->culprit.finding.flaw) x->culprit = (lap_culprit){x->run.group_count - 1, finding};
    return lap_verification_add(v, "model", finding, &x->run, NULL, error);
}

static lap_status bisect(examination *x, lap_error *error) {
    lap_verification *v = x->verification;
    v->info.bisect_steps = x->run.group_count;
    LAP_TRY(lap_bisect(&x->prefixes, &x->culprit, &v->info.bisect_runs, error));
    LAP_TRY(report_mismatch(x, "bisect", x->culprit, error));
    lap_probe probe = probe_for(x, &x->run.groups[x->culprit.group]);
    return v->options.save ? lap_save_culprit(v, &probe, &x->prefixes.exact, x->culprit, error) : LAP_OK;
}

// The next pass, and the caller, go on from the right results.
static lap_status restore_reference_results(examination *x, lap_error *error) {
    const lap_stepped_run *run = &x->run;
    LAP_TRY(lap_reference_seek(&x->prefixes.exact, run->group_count, error));
    for (const lap_live_range *range = run->ranges; range < run->ranges + run->range_count; range++)
        if (lap_is_live(range, run->group_count))
            LAP_TRY(lap_stepped_store(run, range, lap_reference_contents(&x->prefixes.exact, range), error));
    return LAP_OK;
}

static lap_status examine(examination *x, lap_error *error) {
    lap_verification *v = x->verification;
    const lap_verify_options *options = &v->options;
    if (!x->run.group_count) return LAP_OK;
    LAP_TRY(check_groups(x, error));
    if (!x->overwrites) LAP_TRY(check_whole(x, error));
    if (options->save && !options->filter && !options->bisect)
        LAP_TRY(lap_save_stepped(v, &x->run, x->culprit.finding, error));
    if (options->bisect && x->culprit.finding.flaw && !v->info.bisect_steps) LAP_TRY(bisect(x, error));
    return x->culprit.finding.flaw || options->filter ? restore_reference_results(x, error) : LAP_OK;
}

lap_status lap_examine(void *verification, lap_program *program, lap_error *error) {
    lap_verification *v = verification;
    examination x = {.verification = v};
    x.prefixes = (lap_prefixes){{.run = &x.run, .pool = v->pool},
                                {.run = &x.run, .pool = v->pool, .is_perturbed = true},
                                v->options.repeats};
    lap_status status = lap_stepped_open(program, &x.run, error);
    if (status == LAP_OK) status = examine(&x, error);
    lap_reference_rewind(&x.prefixes.exact);
    lap_reference_rewind(&x.prefixes.perturbed);
    lap_stepped_close(&x.run);
    return status;
}
