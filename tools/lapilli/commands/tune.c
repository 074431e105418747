// lapilli tune: finds the fastest kernels and tile sizes for a model on this GPU, and keeps them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "session.h"

static const lap_option options[] = {
    {"--all", NULL, NULL, "show every trial, and not only the winners", LAP_INTO(all)},
    {"--input", "-i", "FILE", "a .npy input of a program that is no language model (default: all ones)",
     LAP_INTO(inputs), .travel = LAP_TRAVEL_FILE},
    {0},
};

typedef struct notebook {
    lap_invocation *session;
    LAP_LIST(lap_tune_trial) trials;
    bool incomplete;
} notebook;

static void note(void *user, const lap_tune_trial *trial) {
    notebook *book = user;
    lap_progress(trial->pass, 0, 1, trial->operators);
    if (!trial->adopted && !book->session->arguments.all) return;
    lap_tune_trial copy = *trial;
    const char **texts[] = {&copy.pass, &copy.operators, &copy.operands, &copy.kernel, &copy.tiling};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        *texts[i] = lap_arena_string(&book->session->arena, *texts[i]);
        book->incomplete |= !*texts[i];
    }
    book->incomplete |= !LAP_PUSH(&book->trials, copy);
}

static void print_text(const notebook *book) {
    const lap_tune_trial *trials = book->trials.items;
    if (!book->trials.count) puts("nothing to tune: each step has only one kernel here");
    for (const lap_tune_trial *t = trials; t < trials + book->trials.count; t++) {
        if (t == trials || t[-1].adopted)
            printf("%s: %s: %s\n", lap_printable(t->pass).text, t->operators, t->operands);
        printf("  %s %9.3f ms %+6.1f%%  %s%s%s\n", t->adopted ? "kept " : "tried", t->seconds * 1e3,
               100 * (t->seconds / t->usual_seconds - 1), t->kernel, *t->tiling ? ": " : "", t->tiling);
    }
}

static void print_json(const notebook *book) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_invocation_print_device(book->session, &json);
    lap_print_open(&json, "trials", '[');
    for (const lap_tune_trial *t = book->trials.items; t < book->trials.items + book->trials.count; t++) {
        lap_print_open(&json, NULL, '{');
        lap_print_text(&json, "pass", t->pass);
        lap_print_text(&json, "operators", t->operators);
        lap_print_text(&json, "operands", t->operands);
        lap_print_text(&json, "kernel", t->kernel);
        lap_print_text(&json, "tiling", t->tiling);
        lap_print_number(&json, "ms", t->seconds * 1e3);
        lap_print_number(&json, "usual_ms", t->usual_seconds * 1e3);
        lap_print_bool(&json, "adopted", t->adopted);
        lap_print_close(&json, '}');
    }
    lap_print_close(&json, ']');
    lap_print_close(&json, '}');
}

static lap_status run_trials(lap_invocation *session, const lap_tune_options *tuning, lap_error *error) {
    lap_arguments *arguments = &session->arguments;
    LAP_TRY(lap_settle_on_gpu(&arguments->context, error));
    if (strcmp(arguments->context.device, "auto") == 0) arguments->context.device = "vulkan";
    if (strcmp(arguments->context.device, "cpu") == 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "only a GPU has kernels to tune; leave out --device cpu");
    LAP_TRY(
        (arguments->inputs.count ? lap_invocation_open_module : lap_invocation_open_either)(session, error));
    if (!session->module) {
        LAP_TRY(lap_invocation_create_context(session, error));
        return lap_context_tune(session->context, tuning, error);
    }
    lap_array *inputs;
    if (arguments->inputs.count)
        LAP_TRY(lap_invocation_read_inputs(session, &inputs, error));
    else
        LAP_TRY(lap_inputs_of_ones(&session->arena, session->method, &inputs, error));
    LAP_TRY(lap_invocation_create_executor(session, error));
    return lap_executor_tune(session->executor, session->method->name, inputs, session->method->input_count,
                             tuning, error);
}

static lap_status tune(lap_invocation *session, lap_error *error) {
    notebook book = {.session = session};
    lap_status status =
        run_trials(session, &(lap_tune_options){sizeof(lap_tune_options), note, &book}, error);
    lap_progress_clear();
    if (status == LAP_OK && book.incomplete) status = LAP_NO_MEMORY(error);
    if (status == LAP_OK) {
        (session->arguments.json ? print_json : print_text)(&book);
        lap_invocation_note_device(session);
    }
    free(book.trials.items);
    return status;
}

const lap_command lap_command_tune = {
    .name = "tune",
    .usage = "MODEL [OPTIONS]",
    .summary = "Find the fastest kernels and tile sizes for this GPU, and keep them",
    .takes_model = true,
    .options = {options, lap_program_options, lap_device_options, lap_context_size_options},
    .run = tune,
};
