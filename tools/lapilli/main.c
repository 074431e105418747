// The `lapilli` program: picks a command, runs it, and turns its result into an exit status.
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "input.h"
#include "interrupt.h"
#include "invocation.h"
#include "output.h"
#include "remote/remote.h"
#include "signals.h"
#include "trace.h"

static const lap_command *const commands[] = {
    &lap_command_chat,       &lap_command_run,     &lap_command_serve,    &lap_command_tokenize,
    &lap_command_perplexity, &lap_command_export,  &lap_command_classify, &lap_command_detect,
    &lap_command_exec,       &lap_command_plan,    &lap_command_verify,   &lap_command_bench,
    &lap_command_tune,       &lap_command_devices, &lap_command_doctor,   &lap_command_report,
    &lap_command_kernels,
};

static void print_help(FILE *out) {
    fputs("usage: lapilli COMMAND [MODEL] [OPTIONS]\n\n", out);
    for (size_t i = 0; i < LAP_COUNT(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nMODEL is a GGUF file, a program (", out);
    for (size_t i = 0; lap_module_ending(i); i++) fprintf(out, "%s%s", i ? ", " : "", lap_module_ending(i));
    fputs(
        "), a Hugging Face or Meta folder, or hf:ORG/REPO[/FILE].\n"
        "`lapilli COMMAND --help` lists a command's options, and `lapilli --version` describes this build.\n",
        out);
}

static void print_version(void) {
    printf("lapilli %s\nGPU kernels:", lap_version());
    for (size_t i = 0; lap_gpu_kernel_name(i); i++) printf(" %s", lap_gpu_kernel_name(i));
    const char *optional = lap_gpu_optional_kernels();
    printf("\nOptional GPU kernels: %s\n", *optional ? optional : "none");
}

static const lap_command *find_command(const char *name, lap_error *error) {
    lap_error_set(error, LAP_ERROR_ARGUMENT, "there is no command '%s'", name);
    for (size_t i = 0; i < LAP_COUNT(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0) return commands[i];
        if (lap_resembles(name, commands[i]->name))
            lap_error_set(error, LAP_ERROR_ARGUMENT, "there is no command '%s'; the nearest is %s", name,
                          commands[i]->name);
    }
    return NULL;
}

static int wrong_usage(const lap_command *command, const lap_error *error) {
    fprintf(stderr, "lapilli: %s (see `lapilli %s%s--help`)\n", error->message, command ? command->name : "",
            command ? " " : "");
    return LAP_EXIT_WRONG_USAGE;
}

// Notes wait for success, so that a failure is one sentence and nothing else.
static int finish(lap_status status, lap_error *error) {
    lap_progress_clear();
    if (status == LAP_OK) status = lap_output_flush(error);
    if (status != LAP_OK) fprintf(stderr, "lapilli: %s\n", error->message);
    lap_notes_end(status == LAP_OK);
    return status == LAP_OK ? LAP_EXIT_SUCCESS : LAP_EXIT_FAILURE;
}

// Asked last, so that a slow writer has had all the time there is.
static int finish_command(const lap_invocation *invocation, lap_status status, lap_error *error) {
    if (invocation->arguments.text.count) lap_note_unread_input("-f - adds it to the text");
    return finish(status, error);
}

// Before any work, be it here or on another device.
static lap_status check_outputs(const lap_command *command, const lap_invocation *invocation,
                                lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    if (arguments->trace)
        LAP_TRY(lap_invocation_check_output(invocation, arguments->trace, LAP_CONTENT_TRACE, error));
    if (arguments->state)
        LAP_TRY(lap_invocation_check_output(invocation, arguments->state, LAP_CONTENT_STATE, error));
    if (arguments->pictures.drawing)
        LAP_TRY(lap_invocation_check_output(invocation, arguments->pictures.drawing, LAP_CONTENT_PNG, error));
    if (command != &lap_command_export) return LAP_OK;
    return lap_invocation_check_output(invocation, arguments->output, LAP_CONTENT_GGUF, error);
}

static lap_status run_here(const lap_command *command, lap_invocation *invocation, lap_error *error) {
    const char *trace = invocation->arguments.trace;
    LAP_TRY(command->run(invocation, error));
    return trace ? lap_trace_write(trace, &invocation->events, error) : LAP_OK;
}

static int run_command(const char *name, char **words, lap_invocation *invocation) {
    lap_error error;
    const lap_command *command = find_command(name, &error);
    if (!command || lap_arguments_parse(command, words, &invocation->arguments, &error) != LAP_OK)
        return wrong_usage(command, &error);
    if (invocation->arguments.help) {
        lap_command_print_help(command);
        return finish(LAP_OK, &error);
    }
    if (check_outputs(command, invocation, &error) != LAP_OK) return finish(error.status, &error);
    if (!invocation->arguments.on) {
        int status = finish_command(invocation, run_here(command, invocation, &error), &error);
        return status == LAP_EXIT_SUCCESS && invocation->found_mismatch ? LAP_EXIT_MISMATCH : status;
    }
    lap_link link;
    if (lap_link_parse(invocation->arguments.on, &link, &error) != LAP_OK)
        return wrong_usage(command, &error);
    int theirs = LAP_EXIT_SUCCESS,
        ours = finish_command(invocation, lap_remote_run(invocation, &link, command, words, &theirs, &error),
                              &error);
    return ours ? ours : theirs;
}

// `words` are what a shell has after the program's name, up to the one that is being typed.
static void complete(char **words) {
    size_t count = 0;
    while (words[count]) count++;
    const lap_command *command = count > 1 ? find_command(words[0], NULL) : NULL;
    if (command) lap_command_complete(command, words[count - 2], words[count - 1]);
    for (size_t i = 0; count <= 1 && i < LAP_COUNT(commands); i++)
        printf("%s\t%s\n", commands[i]->name, commands[i]->summary);
}

static int dispatch(const char *name, char **words) {
    lap_error error;
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_help(stdout);
        return finish(LAP_OK, &error);
    }
    if (strcmp(name, "--version") == 0) {
        print_version();
        return finish(LAP_OK, &error);
    }
    if (strcmp(name, "--complete") == 0) {
        complete(words);
        return finish(LAP_OK, &error);
    }
    lap_invocation invocation = {0};
    int exit_status = run_command(name, words, &invocation);
    lap_invocation_close(&invocation);
    return exit_status;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return LAP_EXIT_WRONG_USAGE;
    }
    lap_signals_set_up("lapilli");
    int exit_status = dispatch(argv[1], argv + 2);
    lap_interrupt_pass_on();
    return exit_status;
}
