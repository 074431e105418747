// lapilli report: a page of Markdown on this machine's devices, to paste into a bug report.
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "interrupt.h"
#include "invocation.h"

static const lap_option options[] = {
    {"--device", NULL, "ID", "the one to examine (default: the CPU, and every GPU that is no software)",
     LAP_INTO(context.device)},
    {"--filter", NULL, "TEXT", "run only the kernel cases with TEXT in their name", LAP_INTO(verify.filter)},
    {0},
};

// Only --json collects the page.
typedef struct page {
    lap_bytes text;
    bool is_collected, is_incomplete;
} page;

static void write_lines(void *user, const char *text) {
    page *p = user;
    lap_progress_clear();
    if (p->is_collected) {
        p->is_incomplete |= !lap_bytes_append(&p->text, text, strlen(text));
        return;
    }
    fputs(text, stdout);
    fflush(stdout);
}

static lap_status open_subject(lap_invocation *invocation, lap_report_options *asked, lap_error *error) {
    LAP_TRY(lap_invocation_open_either(invocation, error));
    asked->model = invocation->model;
    asked->module = invocation->module;
    if (!invocation->module) return LAP_OK;
    lap_array *inputs;
    LAP_TRY(lap_inputs_at_random(&invocation->arena, invocation->method, &inputs, error));
    asked->method = invocation->method->name;
    asked->inputs = inputs;
    asked->input_count = invocation->method->input_count;
    return LAP_OK;
}

static lap_status report(lap_invocation *invocation, lap_error *error) {
    lap_arguments *arguments = &invocation->arguments;
    page p = {.is_collected = arguments->json};
    lap_report_options asked = {sizeof asked, write_lines, lap_progress_show, &p,
                                .filter = arguments->verify.filter};
    if (arguments->model) LAP_TRY(open_subject(invocation, &asked, error));
    lap_interrupt_catch();
    arguments->context.cancelled = lap_interrupt_cancels;
    lap_report_summary summary;
    lap_status status = lap_report_write(&arguments->context, &asked, &summary, error);
    if (status == LAP_OK && p.is_incomplete) status = LAP_NO_MEMORY(error);
    invocation->found_mismatch = summary.wrong > 0;
    if (status == LAP_OK && arguments->json) {
        lap_printer json = {0};
        lap_print_open(&json, NULL, '{');
        lap_print_bool(&json, "ok", !summary.wrong && !summary.failed);
        lap_print_bytes(&json, "markdown", p.text.items, p.text.count);
        lap_print_close(&json, '}');
    }
    free(p.text.items);
    return status;
}

const lap_command lap_command_report = {
    .name = "report",
    .usage = "[MODEL] [OPTIONS]",
    .summary = "Check and time every device, as one page of Markdown for a bug report",
    .takes_model = true,
    .model_is_optional = true,
    .options = {options, lap_checking_options, lap_program_options, lap_shape_options},
    .run = report,
};
