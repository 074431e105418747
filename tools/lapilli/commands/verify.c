// lapilli verify: checks a device against the CPU reference, on a model or on saved cases.
#include <string.h>

#include "array.h"
#include "base/arith.h"
#include "invocation.h"

static const lap_option options[] = {
    {"--filter", NULL, "TEXT", "check only the nodes with TEXT in their name, operator or kernel",
     LAP_INTO(verify.filter)},
    {"--repeats", "-r", "N", "runs of everything, which must agree", LAP_INTO(verify.repeats), .preset = "3",
     .low = 1, .high = 10000},
    {"--bisect", NULL, NULL, "find the first dispatch that makes the model wrong", LAP_INTO(verify.bisect)},
    {"--prefixes", NULL, NULL, "also check all live tensors after every dispatch", LAP_INTO(verify.prefixes)},
    {"--save", NULL, "FOLDER", "write what --bisect finds, or else all that is checked, for `verify FOLDER`",
     LAP_INTO(verify.save), .remote_use = LAP_REMOTE_RESULTS},
    {"--as-run", NULL, NULL, "leave out the kernels that the self-check sets aside, as `run` does",
     LAP_INTO(as_run)},
    {"--input", "-i", "FILE", "a .npy file for each input of a program (default: seeded values)",
     LAP_INTO(inputs), .remote_use = LAP_REMOTE_FILE},
    {0},
};

static lap_status verify_module(lap_invocation *invocation, lap_error *error) {
    lap_array *inputs;
    if (invocation->arguments.inputs.count)
        LAP_TRY(lap_invocation_read_inputs(invocation, &inputs, error));
    else
        LAP_TRY(lap_inputs_at_random(&invocation->arena, invocation->method, &inputs, error));
    LAP_TRY(lap_invocation_create_executor(invocation, error));
    return lap_executor_verify(invocation->executor, invocation->method->name, inputs,
                               invocation->method->input_count, &invocation->arguments.verify,
                               &invocation->verification, error);
}

static lap_status check(lap_invocation *invocation, lap_error *error) {
    lap_arguments *arguments = &invocation->arguments;
    arguments->verify.progress = lap_progress_show;
    arguments->verify.no_record = arguments->context.no_self_check;
    arguments->context.no_self_check |= !arguments->as_run;
    LAP_TRY(lap_settle_on_gpu(&arguments->context, error));
    if (lap_is_case_folder(arguments->model) && !arguments->inputs.count) {
        LAP_TRY(lap_invocation_open_cases(invocation, error));
        return lap_cases_verify(invocation->cases, &arguments->verify, &invocation->verification, error);
    }
    LAP_TRY((arguments->inputs.count ? lap_invocation_open_module : lap_invocation_open_either)(invocation,
                                                                                                error));
    if (invocation->module) return verify_module(invocation, error);
    LAP_TRY(lap_invocation_create_context(invocation, error));
    return lap_context_verify(invocation->context, &arguments->verify, &invocation->verification, error);
}

static void print_pass(const lap_verify_pass *pass) {
    printf("%-5s %-14s %zu of %zu nodes right", pass->ok ? "ok" : "WRONG", lap_printable(pass->name).text,
           pass->nodes_checked - pass->nodes_wrong, pass->nodes_checked);
    if (pass->tolerance) printf("; whole model off by %.1e of %.1e allowed", pass->error, pass->tolerance);
    if (pass->operator_steps || pass->model_steps)
        printf("; quantization steps off: %g in an operator, %g in the model", pass->operator_steps,
               pass->model_steps);
    if (pass->rows)
        printf("; top-1 %.0f of %zu, KL %.1e", pass->top1 * (double)pass->rows, pass->rows,
               pass->kl_divergence);
    putchar('\n');
}

static void print_mismatch(const char *title, const lap_mismatch *m) {
    static const char *const sentences[][2] = {{"wrong", "gives a wrong result"},
                                               {"unstable", "gives results that change between runs"},
                                               {"overwrites", "writes outside its output"}};
    const char *const *sentence = sentences[0];
    for (size_t i = 0; i < LAP_COUNT(sentences); i++)
        sentence = strcmp(m->flaw, sentences[i][0]) == 0 ? sentences[i] : sentence;
    printf("\n%s: in %s, %s %s\n", title, lap_printable(m->pass).text,
           m->name ? m->operators : "the whole model", sentence[1]);
    for (const lap_mismatch_node *node = m->nodes; node && node < m->nodes + m->node_count; node++)
        printf("  node %-5zu %s in %s: %s\n", node->index, node->op, lap_printable(node->name).text,
               node->shapes);
    if (m->name) printf("  dispatch   %zu\n", m->dispatch);
    if (m->layer >= 0) printf("  layer      %lld\n", (long long)m->layer);
    if (m->name) printf("  kernel     %s on %s: %s\n", m->kernel, m->device, m->variant);
    printf("  error      %.1e of %.1e allowed; worst element %.1e", m->error, m->tolerance, m->worst);
    if (m->steps) printf(", or %g quantization step%s", m->steps, m->steps == 1 ? "" : "s");
    if (m->overwritten) printf("; %zu elements overwritten", m->overwritten);
    putchar('\n');
}

static void print_text(const lap_invocation *invocation) {
    const lap_verification *v = invocation->verification;
    const lap_verification_info *info = lap_verification_describe(v);
    const lap_verify_options *asked = &invocation->arguments.verify;
    const lap_verify_pass *pass;
    const lap_mismatch *m;
    for (size_t i = 0; (pass = lap_verification_pass(v, i)); i++) print_pass(pass);
    for (size_t i = 0; (m = lap_verification_mismatch(v, i)); i++)
        if (i == 0 || m->name) print_mismatch(i ? "also" : "first mismatch", m);
    putchar('\n');
    if (info->bisect_steps)
        printf("bisected %zu dispatches in %zu runs\n", info->bisect_steps, info->bisect_runs);
    if (asked->save)
        printf("saved %zu case%s in %s\n", info->cases_saved, info->cases_saved == 1 ? "" : "s", asked->save);
    if (info->ok)
        printf("ok: %zu nodes agree with the CPU reference\n", info->nodes_checked);
    else
        printf("the device does not agree with the CPU reference%s\n",
               asked->bisect ? "" : "; --bisect --save FOLDER makes a case for a bug report");
}

static void print_pass_json(lap_printer *json, const lap_verify_pass *pass) {
    lap_print_open(json, NULL, '{');
    lap_print_text(json, "name", pass->name);
    lap_print_bool(json, "ok", pass->ok);
    lap_print_count(json, "nodes_checked", pass->nodes_checked);
    lap_print_count(json, "nodes_wrong", pass->nodes_wrong);
    if (pass->tolerance) lap_print_number(json, "error", pass->error);
    if (pass->tolerance) lap_print_number(json, "tolerance", pass->tolerance);
    lap_print_number(json, "operator_steps", pass->operator_steps);
    lap_print_number(json, "model_steps", pass->model_steps);
    if (pass->rows) lap_print_number(json, "top1_agreement", pass->top1);
    if (pass->rows) lap_print_number(json, "kl_divergence", pass->kl_divergence);
    lap_print_close(json, '}');
}

static void print_mismatch_json(lap_printer *json, const char *key, const lap_mismatch *m) {
    const char *texts[][2] = {{"pass", m->pass},     {"found_by", m->found_by},   {"flaw", m->flaw},
                              {"name", m->name},     {"operators", m->operators}, {"device", m->device},
                              {"kernel", m->kernel}, {"variant", m->variant}};
    lap_print_open(json, key, '{');
    for (size_t i = 0; i < LAP_COUNT(texts); i++) lap_print_text(json, texts[i][0], texts[i][1]);
    if (m->name) lap_print_count(json, "dispatch", m->dispatch);
    if (m->layer >= 0) lap_print_count(json, "layer", (uint64_t)m->layer);
    lap_print_number(json, "error", m->error);
    lap_print_number(json, "worst", m->worst);
    lap_print_number(json, "steps", m->steps);
    lap_print_number(json, "tolerance", m->tolerance);
    lap_print_count(json, "overwritten", m->overwritten);
    lap_print_open(json, "nodes", '[');
    for (size_t i = 0; i < m->node_count; i++) {
        lap_print_open(json, NULL, '{');
        lap_print_count(json, "index", m->nodes[i].index);
        lap_print_text(json, "op", m->nodes[i].op);
        lap_print_text(json, "name", m->nodes[i].name);
        lap_print_text(json, "shapes", m->nodes[i].shapes);
        lap_print_close(json, '}');
    }
    lap_print_close(json, ']');
    lap_print_close(json, '}');
}

static void print_json(const lap_invocation *invocation) {
    const lap_verification *v = invocation->verification;
    const lap_verification_info *info = lap_verification_describe(v);
    const lap_verify_pass *pass;
    const lap_mismatch *m = lap_verification_mismatch(v, 0);
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_print_bool(&json, "ok", info->ok);
    lap_print_count(&json, "nodes_checked", info->nodes_checked);
    if (m)
        print_mismatch_json(&json, "first_mismatch", m);
    else
        lap_print_text(&json, "first_mismatch", NULL);
    lap_print_open(&json, "mismatches", '[');
    for (size_t i = 0; (m = lap_verification_mismatch(v, i)); i++) print_mismatch_json(&json, NULL, m);
    lap_print_close(&json, ']');
    lap_print_open(&json, "passes", '[');
    for (size_t i = 0; (pass = lap_verification_pass(v, i)); i++) print_pass_json(&json, pass);
    lap_print_close(&json, ']');
    lap_print_count(&json, "prefixes_checked", info->prefixes_checked);
    lap_print_count(&json, "bisect_runs", info->bisect_runs);
    lap_print_count(&json, "bisect_dispatches", info->bisect_steps);
    lap_print_count(&json, "cases_saved", info->cases_saved);
    lap_print_count(&json, "peak_rss_bytes", lap_peak_rss());
    lap_invocation_print_device(invocation, &json);
    lap_print_close(&json, '}');
}

static lap_status verify(lap_invocation *invocation, lap_error *error) {
    LAP_TRY(check(invocation, error));
    lap_progress_clear();
    invocation->found_mismatch = !lap_verification_describe(invocation->verification)->ok;
    (invocation->arguments.json ? print_json : print_text)(invocation);
    lap_invocation_note_device(invocation);
    return LAP_OK;
}

const lap_command lap_command_verify = {
    .name = "verify",
    .usage = "(MODEL | FOLDER) [OPTIONS]",
    .summary = "Check a device against the CPU reference, and find the kernel that is wrong",
    .takes_model = true,
    .options = {options, lap_program_options, lap_shape_options, lap_device_options,
                lap_context_size_options},
    .run = verify,
};
