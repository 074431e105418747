// lapilli tune: finds the fastest kernels and tile sizes for a model on this GPU, and keeps them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "invocation.h"

static const lap_option options[] = {
    {"--all", NULL, NULL, "show every trial, and not only the winners", LAP_INTO(all)},
    {"--input", "-i", "FILE", "a .npy input of a program that is no language model (default: all ones)",
     LAP_INTO(inputs), .remote_use = LAP_REMOTE_FILE},
    {0},
};

typedef struct trial_log {
    lap_invocation *invocation;
    LAP_LIST(lap_tune_trial) trials;
    bool incomplete;
} trial_log;

static void note(void *user, const lap_tune_trial *trial) {
    trial_log *log = user;
    lap_progress(trial->pass, 0, 1, trial->operators);
    if (!trial->adopted && !log->invocation->arguments.all) return;
    lap_tune_trial copy = *trial;
    const char **texts[] = {&copy.pass, &copy.operators, &copy.operands, &copy.kernel, &copy.tiling};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        *texts[i] = lap_arena_string(&log->invocation->arena, *texts[i]);
        log->incomplete |= !*texts[i];
    }
    log->incomplete |= !LAP_PUSH(&log->trials, copy);
}

static void print_text(const trial_log *log) {
    const lap_tune_trial *trials = log->trials.items;
    if (!log->trials.count) puts("nothing to tune: each step has only one kernel here");
    for (const lap_tune_trial *t = trials; t < trials + log->trials.count; t++) {
        if (t == trials || t[-1].adopted)
            printf("%s: %s: %s\n", lap_printable(t->pass).text, t->operators, t->operands);
        printf("  %s %9.3f ms %+6.1f%%  %s%s%s\n", t->adopted ? "kept " : "tried", t->seconds * 1e3,
               100 * (t->seconds / t->usual_seconds - 1), t->kernel, *t->tiling ? ": " : "", t->tiling);
    }
}

static void print_json(const trial_log *log) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_invocation_print_device(log->invocation, &json);
    lap_print_open(&json, "trials", '[');
    for (const lap_tune_trial *t = log->trials.items; t < log->trials.items + log->trials.count; t++) {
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

static lap_status run_trials(lap_invocation *invocation, const lap_tune_options *tuning, lap_error *error) {
    lap_arguments *arguments = &invocation->arguments;
    LAP_TRY(lap_settle_on_gpu(&arguments->context, error));
    if (strcmp(arguments->context.device, "auto") == 0) arguments->context.device = "vulkan";
    if (strcmp(arguments->context.device, "cpu") == 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "only a GPU has kernels to tune; leave out --device cpu");
    LAP_TRY((arguments->inputs.count ? lap_invocation_open_module : lap_invocation_open_either)(invocation,
                                                                                                error));
    if (!invocation->module) {
        LAP_TRY(lap_invocation_create_context(invocation, error));
        return lap_context_tune(invocation->context, tuning, error);
    }
    lap_array *inputs;
    if (arguments->inputs.count)
        LAP_TRY(lap_invocation_read_inputs(invocation, &inputs, error));
    else
        LAP_TRY(lap_inputs_of_ones(&invocation->arena, invocation->method, &inputs, error));
    LAP_TRY(lap_invocation_create_executor(invocation, error));
    return lap_executor_tune(invocation->executor, invocation->method->name, inputs,
                             invocation->method->input_count, tuning, error);
}

static lap_status tune(lap_invocation *invocation, lap_error *error) {
    trial_log log = {.invocation = invocation};
    lap_status status =
        run_trials(invocation, &(lap_tune_options){sizeof(lap_tune_options), note, &log}, error);
    lap_progress_clear();
    if (status == LAP_OK && log.incomplete) status = LAP_NO_MEMORY(error);
    if (status == LAP_OK) {
        (invocation->arguments.json ? print_json : print_text)(&log);
        lap_invocation_note_device(invocation);
    }
    free(log.trials.items);
    return status;
}

const lap_command lap_command_tune = {
    .name = "tune",
    .usage = "MODEL [OPTIONS]",
    .summary = "Find the fastest kernels and tile sizes for this GPU, and keep them",
    .takes_model = true,
    .options = {options, lap_program_options, lap_shape_options, lap_device_options,
                lap_context_size_options},
    .run = tune,
};
