// Examines one run of a program: each step alone, then the whole, then where the whole first goes wrong.
#include <math.h>
#include <string.h>

#include "backend/gpu/gpu.h"
#include "check/logits.h"
#include "check/prefix.h"
#include "check/probe.h"
#include "check/save.h"

typedef struct exam {
    lap_verification *verification;
    lap_course course;
    lap_prefixes prefixes;
    lap_culprit culprit; // the earliest so far, if it has a flaw
    bool overwrites;     // run in place, some step might damage the weights, and others would get the blame
} exam;

static bool is_picked(const char *filter, const lap_backend *backend, const lap_step *step) {
    const char *kernel = backend->methods->kernel(backend, step);
    bool picked = !filter || (kernel && strstr(kernel, filter));
    for (int role = 0; !picked && role < LAP_ROLE_COUNT; role++) {
        const lap_node *node = step->node[role];
        picked = node && (strstr(node->name, filter) || strstr(lap_node_op_name(node), filter));
    }
    return picked;
}

static lap_probe probe_for(const exam *x, const lap_step *step) {
    lap_verification *v = x->verification;
    lap_backend *backend = lap_course_backend(&x->course, step);
    lap_ledger *ledger = lap_gpu_of(backend) ? &v->gpu_ledger : &v->plugin_ledger;
    if (backend->methods->variant && !v->options.no_record && !ledger->checks)
        lap_ledger_open(ledger, v->choice->options.cache_folder, backend->identity);
    return (lap_probe){backend, ledger, v->pool, v->options.repeats};
}

// Later runs avoid the kernel.
static void record(exam *x, size_t index) {
    const lap_step *step = &x->course.steps[index];
    lap_probe probe = probe_for(x, step);
    const lap_backend *backend = probe.backend;
    lap_ledger *ledger = probe.ledger;
    lap_variant variant =
        backend->methods->variant ? backend->methods->variant(backend, step) : (lap_variant){0};
    if (variant.kernel && ledger->path && !lap_ledger_bars(ledger, variant) &&
        lap_ledger_bar(ledger, variant, LAP_WRONG))
        lap_choice_note(x->verification->choice, "later runs on %s will avoid the kernels found wrong",
                        backend->device.id);
}

static lap_status blame(exam *x, const char *found_by, lap_culprit culprit, lap_error *error) {
    if (!x->culprit.finding.flaw) x->culprit = culprit;
    record(x, culprit.step);
    return lap_verification_add(x->verification, found_by, culprit.finding, &x->course,
                                &x->course.steps[culprit.step], error);
}

static lap_status check_step(exam *x, size_t index, lap_excerpt *excerpt, lap_error *error) {
    lap_verification *v = x->verification;
    lap_verify_pass *pass = lap_current_pass(v);
    lap_probe probe = probe_for(x, &x->course.steps[index]);
    lap_finding finding;
    if (!is_picked(v->options.filter, probe.backend, &excerpt->step)) return LAP_OK;
    LAP_TRY(lap_probe_run(&probe, excerpt, &finding, error));
    x->overwrites |= finding.distance.overwritten > 0;
    pass->operator_steps = fmax(pass->operator_steps, finding.distance.steps);
    if (v->options.save && v->options.filter && !v->options.bisect)
        LAP_TRY(lap_save_excerpt(v, probe.backend, excerpt, finding, error));
    if (!finding.flaw && v->options.prefixes && !x->culprit.finding.flaw) {
        v->info.prefixes_checked++;
        LAP_TRY(lap_prefix_check(&x->prefixes, index + 1, &finding, error));
        return finding.flaw ? blame(x, "prefix", (lap_culprit){index, finding}, error) : LAP_OK;
    }
    pass->nodes_wrong += finding.flaw ? excerpt->node_count : 0;
    return finding.flaw ? blame(x, "operator", (lap_culprit){index, finding}, error) : LAP_OK;
}

// Counts the picked nodes of the graph; a norm that several steps repeat is one.
static void count_nodes(exam *x) {
    lap_verification *v = x->verification;
    const lap_program *program = x->course.program;
    size_t count = v->options.filter ? 0 : program->graph.nodes.count;
    for (const lap_step *step = x->course.steps;
         v->options.filter && step < x->course.steps + x->course.step_count; step++)
        for (int role = 0; role < LAP_ROLE_COUNT; role++)
            count +=
                step->node[role] && is_picked(v->options.filter, lap_course_backend(&x->course, step), step);
    lap_current_pass(v)->nodes_checked += count;
    v->info.nodes_checked += count;
}

static lap_status check_steps(exam *x, lap_error *error) {
    const lap_verify_options *options = &x->verification->options;
    lap_status status = LAP_OK;
    for (size_t i = 0; status == LAP_OK && i < x->course.step_count; i++) {
        if (options->progress)
            options->progress(options->user, lap_current_pass(x->verification)->name, i,
                              x->course.step_count);
        lap_excerpt excerpt;
        status = lap_reference_step(&x->prefixes.plain, &excerpt, error);
        if (status == LAP_OK) status = check_step(x, i, &excerpt, error);
        lap_excerpt_free(&excerpt);
    }
    count_nodes(x);
    return status;
}

static bool has_nan(const float *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (isnan(x[i])) return true;
    return false;
}

static void score_output(const exam *x, const lap_track *track) {
    lap_verification *v = x->verification;
    const float *expected = lap_reference_contents(&x->prefixes.plain, track),
                *actual = x->course.program->host[track->storage->id];
    size_t count = track->storage->bytes / sizeof(float);
    if (has_nan(expected, count)) {
        lap_choice_note(v->choice,
                        "warning: in %s the CPU reference gives NaN, which cannot be compared; the cause is "
                        "in the model or its inputs",
                        lap_current_pass(v)->name);
        return;
    }
    for (size_t at = 0; v->vocabulary && at + v->vocabulary <= count; at += v->vocabulary)
        lap_score_logits(lap_current_pass(v), expected + at, actual + at, v->vocabulary);
}

static lap_status check_whole(exam *x, lap_error *error) {
    lap_verification *v = x->verification;
    lap_verify_pass *pass = lap_current_pass(v);
    lap_finding finding;
    if (v->options.filter) return lap_course_run(&x->course, x->course.step_count, error);
    LAP_TRY(lap_prefix_check(&x->prefixes, x->course.step_count, &finding, error));
    for (const lap_track *track = x->course.tracks; track < x->course.tracks + x->course.track_count; track++)
        if (track->storage && track->storage->is_output && track->type == LAP_F32) score_output(x, track);
    pass->model_steps = fmax(pass->model_steps, finding.distance.steps);
    if (finding.distance.error * pass->tolerance >= pass->error * finding.tolerance) {
        pass->error = finding.distance.error;
        pass->tolerance = finding.tolerance;
    }
    if (!finding.flaw) return LAP_OK;
    if (!x->culprit.finding.flaw) x->culprit = (lap_culprit){x->course.step_count - 1, finding};
    return lap_verification_add(v, "model", finding, &x->course, NULL, error);
}

static lap_status bisect(exam *x, lap_error *error) {
    lap_verification *v = x->verification;
    v->info.bisect_steps = x->course.step_count;
    LAP_TRY(lap_bisect(&x->prefixes, &x->culprit, &v->info.bisect_runs, error));
    LAP_TRY(blame(x, "bisect", x->culprit, error));
    lap_probe probe = probe_for(x, &x->course.steps[x->culprit.step]);
    return v->options.save ? lap_save_culprit(v, &probe, &x->prefixes.plain, x->culprit, error) : LAP_OK;
}

// The next pass, and the caller, go on from the right results.
static lap_status mend(exam *x, lap_error *error) {
    const lap_course *course = &x->course;
    LAP_TRY(lap_reference_seek(&x->prefixes.plain, course->step_count, error));
    for (const lap_track *track = course->tracks; track < course->tracks + course->track_count; track++)
        if (lap_track_is_alive(track, course->step_count))
            LAP_TRY(
                lap_course_store(course, track, lap_reference_contents(&x->prefixes.plain, track), error));
    return LAP_OK;
}

static lap_status examine(exam *x, lap_error *error) {
    lap_verification *v = x->verification;
    const lap_verify_options *options = &v->options;
    if (!x->course.step_count) return LAP_OK;
    LAP_TRY(check_steps(x, error));
    if (!x->overwrites) LAP_TRY(check_whole(x, error));
    if (options->save && !options->filter && !options->bisect)
        LAP_TRY(lap_save_course(v, &x->course, x->culprit.finding, error));
    if (options->bisect && x->culprit.finding.flaw && !v->info.bisect_steps) LAP_TRY(bisect(x, error));
    return x->culprit.finding.flaw || options->filter ? mend(x, error) : LAP_OK;
}

lap_status lap_examine(void *verification, lap_program *program, lap_error *error) {
    lap_verification *v = verification;
    exam x = {.verification = v};
    x.prefixes = (lap_prefixes){{.course = &x.course, .pool = v->pool},
                                {.course = &x.course, .pool = v->pool, .is_shaken = true},
                                v->options.repeats};
    lap_status status = lap_course_open(program, &x.course, error);
    if (status == LAP_OK) status = examine(&x, error);
    lap_reference_rewind(&x.prefixes.plain);
    lap_reference_rewind(&x.prefixes.shaken);
    lap_course_close(&x.course);
    return status;
}
