#include "report/device.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/text.h"
#include "lapilli/bench.h"
#include "lapilli/doctor.h"
#include "lapilli/verify.h"

// Small enough for a phone to finish in minutes, and for the page to fit a bug report.
enum { VERIFY_LENGTH = 128, PREFILL = 128, DECODE = 32, REPEATS = 3, MOST_LISTED = 10 };

typedef struct examination {
    lap_page *page;
    const lap_report_options *asked;
    const lap_context_options *place;
    lap_device_findings *findings;
    size_t passed, failed, declined; // kernel cases
} examination;

static void describe(examination *e, const lap_device_info *device) {
    const char *kernels = e->place->kernels;
    for (const char *const *set = device->kernel_sets; !e->place->kernels && *set; set++) kernels = *set;
    lap_page_finding(e->page, "name", "%s (%s)", device->name, device->kind);
    lap_page_finding(e->page, "driver", "%s", device->driver);
    lap_page_finding(e->page, "kernels", "%s", kernels);
    if (device->memory_bytes)
        lap_page_finding(e->page, "memory", "%.0f MiB", (double)device->memory_bytes / LAP_MIB);
    if (device->threads)
        lap_page_finding(e->page, "threads", "%u, and %u in decode (%s)", device->threads,
                         device->decode_threads, device->threads_reason);
    if (device->max_invocations)
        lap_page_finding(e->page, "limits",
                         "binding %.0f MiB, allocation %.0f MiB, shared memory %u bytes, %u invocations, "
                         "subgroups of %u",
                         (double)device->max_binding_bytes / LAP_MIB,
                         (double)device->max_allocation_bytes / LAP_MIB, device->shared_memory_bytes,
                         device->max_invocations, device->subgroup_size);
}

static void read_case(void *user, const lap_kernel_result *result) {
    examination *e = user;
    if (e->asked->progress) e->asked->progress(e->asked->user, "kernel cases", result->index, result->count);
    ++*(result->passed ? &e->passed : result->declined ? &e->declined : &e->failed);
    if (result->passed || result->declined) return;
    *(result->failure ? &e->findings->has_failed : &e->findings->is_wrong) = true;
    if (e->failed > MOST_LISTED) return;
    char kernels[256] = "";
    for (const char *const *kernel = result->kernels; *kernel; kernel++) LAP_APPEND(kernels, " %s", *kernel);
    if (result->failure)
        lap_page_finding(e->page, "PROBLEM", "%s:%s %s", result->name, kernels, result->failure);
    else
        lap_page_finding(e->page, "WRONG", "%s:%s, error %.1e of %.1e allowed, %zu elements overwritten",
                         result->name, kernels, result->error, result->tolerance, result->overwritten);
}

static lap_status check_kernels(examination *e, lap_error *error) {
    lap_verdicts verdicts = {.size = sizeof verdicts};
    LAP_TRY(lap_verdicts_read(e->place, &verdicts, error));
    if (*verdicts.set_aside) lap_page_finding(e->page, "avoided", "%s", verdicts.set_aside);
    LAP_TRY(lap_kernels_check(e->place, e->asked->filter, read_case, e, error));
    LAP_APPEND(e->findings->cases, "%zu passed, %zu failed", e->passed, e->failed);
    if (e->declined) LAP_APPEND(e->findings->cases, ", %zu declined", e->declined);
    lap_page_finding(e->page, "cases", "%s", e->findings->cases);
    return LAP_OK;
}

static lap_status measure_ceilings(examination *e, lap_error *error) {
    lap_ceilings ceilings = {.size = sizeof ceilings};
    LAP_TRY(lap_ceilings_measure(e->place, &ceilings, error));
    if (ceilings.bytes_per_second > 0)
        lap_page_finding(e->page, "ceilings", "%.1f GB and %.1f GFLOP a second",
                         ceilings.bytes_per_second * 1e-9, ceilings.operations_per_second * 1e-9);
    return LAP_OK;
}

// The model or the program on the device.
typedef struct subject {
    lap_context *context;
    lap_executor *executor;
} subject;

static lap_status open_subject(const examination *e, lap_context_options place, int32_t length, subject *s,
                               lap_error *error) {
    if (!e->asked->model) return lap_executor_create(e->asked->module, &place, &s->executor, error);
    const int32_t longest = lap_model_describe(e->asked->model)->longest_context;
    if (!place.length) place.length = longest ? LAP_MIN(length, longest) : length;
    return lap_context_create(e->asked->model, &place, &s->context, error);
}

static void close_subject(subject *s) {
    lap_context_free(s->context);
    lap_executor_free(s->executor);
}

static void write_verification(examination *e, const lap_verification *verification) {
    const lap_verify_pass *pass;
    for (size_t i = 0; (pass = lap_verification_pass(verification, i)); i++)
        lap_page_finding(e->page, pass->ok ? "verify" : "WRONG",
                         "%s: %zu of %zu nodes right; whole model off by %.1e of %.1e allowed", pass->name,
                         pass->nodes_checked - pass->nodes_wrong, pass->nodes_checked, pass->error,
                         pass->tolerance);
    const lap_mismatch *m;
    for (size_t i = 0; i < MOST_LISTED && (m = lap_verification_mismatch(verification, i)); i++)
        if (m->name)
            lap_page_finding(e->page, "mismatch", "%s in %s (%s): %s, %s; error %.1e of %.1e allowed; %s",
                             m->operators, m->pass, m->flaw, m->kernel, m->variant, m->error, m->tolerance,
                             m->node_count ? m->nodes->shapes : "");
    const bool ok = lap_verification_describe(verification)->ok;
    e->findings->is_wrong |= !ok;
    LAP_APPEND(e->findings->verdict, "%s", ok ? "right" : "**wrong**");
}

// As `lapilli verify` does, it checks the kernels that the self-check would set aside too.
static lap_status verify(examination *e, lap_error *error) {
    const lap_report_options *asked = e->asked;
    lap_context_options place = *e->place;
    lap_verify_options options = {sizeof options, .repeats = 2, .no_record = place.no_self_check,
                                  .progress = asked->progress, .user = asked->user};
    place.no_self_check = true;
    subject s = {0};
    lap_verification *verification = NULL;
    lap_status status = open_subject(e, place, VERIFY_LENGTH, &s, error);
    if (status == LAP_OK)
        status = s.context ? lap_context_verify(s.context, &options, &verification, error)
                           : lap_executor_verify(s.executor, asked->method, asked->inputs, asked->input_count,
                                                 &options, &verification, error);
    if (status == LAP_OK) write_verification(e, verification);
    lap_verification_free(verification);
    close_subject(&s);
    return status;
}

static lap_status time_tokens(examination *e, lap_context *context, lap_bench_options options,
                              lap_error *error) {
    lap_throughput speeds[2];
    options.prefill = LAP_MIN(PREFILL, lap_context_describe(context)->length);
    options.decode = LAP_MIN(DECODE, options.prefill);
    LAP_TRY(lap_context_bench(context, &options, &speeds[0], &speeds[1], error));
    for (size_t i = 0; i < LAP_COUNT(speeds); i++)
        lap_page_finding(e->page, i ? "decode" : "prefill", "%.1f ± %.1f tokens a second, over %d tokens",
                         speeds[i].tokens_per_second, speeds[i].deviation, speeds[i].tokens);
    LAP_APPEND(e->findings->speed, "%.1f prefill, %.1f decode", speeds[0].tokens_per_second,
               speeds[1].tokens_per_second);
    return LAP_OK;
}

static lap_status time_method(examination *e, lap_executor *executor, lap_bench_options options,
                              lap_error *error) {
    lap_latency latency;
    LAP_TRY(lap_executor_bench(executor, e->asked->method, e->asked->inputs, e->asked->input_count, &options,
                               &latency, error));
    lap_page_finding(e->page, "latency", "%.3f ± %.3f ms", latency.mean * 1000, latency.deviation * 1000);
    LAP_APPEND(e->findings->speed, "%.3f", latency.mean * 1000);
    return LAP_OK;
}

static lap_status bench(examination *e, lap_error *error) {
    const lap_bench_options options = {sizeof options, REPEATS, e->asked->progress, .user = e->asked->user};
    subject s = {0};
    lap_status status = open_subject(e, *e->place, PREFILL, &s, error);
    if (status == LAP_OK)
        status = s.context ? time_tokens(e, s.context, options, error)
                           : time_method(e, s.executor, options, error);
    if (status == LAP_OK) {
        const lap_context_info *info =
            s.context ? lap_context_describe(s.context) : lap_executor_describe(s.executor);
        if (info->fallback_nodes)
            lap_page_finding(e->page, "note", "%zu of %zu nodes ran on another device", info->fallback_nodes,
                             info->nodes);
        for (const char *const *note = info->notes; *note; note++)
            lap_page_finding(e->page, "note", "%s", *note);
    }
    close_subject(&s);
    return status;
}

lap_status lap_report_device(lap_page *page, const lap_context_options *place, const lap_device_info *device,
                             lap_device_findings *findings, lap_error *error) {
    static lap_status (*const parts[])(examination *, lap_error *) = {check_kernels, measure_ceilings, verify,
                                                                      bench};
    const size_t count = page->options.model || page->options.module ? LAP_COUNT(parts) : 2;
    examination e = {page, &page->options, place, .findings = findings};
    *findings = (lap_device_findings){0};
    // An accelerator's id goes on with a path.
    LAP_APPEND(findings->id, "%.*s", (int)strcspn(device->id, lap_is_accelerator(device->id) ? ":" : ""),
               device->id);
    lap_page_prose(page, "\n## %s\n\n", findings->id);
    describe(&e, device);
    for (size_t i = 0; i < count; i++) {
        lap_error failure;
        lap_status status = parts[i](&e, &failure);
        if (status == LAP_ERROR_CANCELLED) return LAP_FAIL_AS(error, failure);
        if (status != LAP_OK) lap_page_finding(page, "PROBLEM", "%s", failure.message);
        findings->has_failed |= status != LAP_OK;
    }
    return LAP_OK;
}
