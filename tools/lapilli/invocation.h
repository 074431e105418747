// What one command has opened. Each step fills a field, and lap_invocation_close frees them all.
#ifndef LAP_CLI_INVOCATION_H
#define LAP_CLI_INVOCATION_H

#include "base/arena.h"
#include "base/list.h"
#include "events.h"
#include "options.h"
#include "os/overwrite.h"
#include "output.h"

enum { LAP_EXIT_SUCCESS, LAP_EXIT_FAILURE, LAP_EXIT_WRONG_USAGE, LAP_EXIT_MISMATCH };

struct lap_invocation {
    lap_arguments arguments;
    lap_arena arena;
    lap_bytes text;
    const char *model_path; // on this machine, after any download
    lap_model *model;
    lap_tokenizer *tokenizer;
    lap_tokens tokens;
    lap_context *context, *reference;
    lap_saved_state *state;
    lap_module *module;
    const lap_method_info *method;
    lap_executor *executor;
    lap_plan *plan;
    lap_cases *cases;
    lap_verification *verification;
    lap_events events;
    bool found_mismatch;
};

// Fails unless such a file may be written at `path`, where the inputs are all that the command line names.
lap_status lap_invocation_check_output(const lap_invocation *invocation, const char *path,
                                       lap_content content, lap_error *error);
// Joins the texts of -p and -f, with a newline where there would be no white space between two.
lap_status lap_invocation_read_text(lap_invocation *invocation, bool allow_nul, lap_error *error);
// Downloads what is missing of the model. Opening it does so too.
lap_status lap_invocation_find_model(lap_invocation *invocation, lap_error *error);
lap_status lap_invocation_open_model(lap_invocation *invocation, lap_error *error);
// The most tokens that the model allows, and the advice for making room for `tokens`.
int32_t lap_invocation_longest_context(const lap_invocation *invocation);
const char *lap_invocation_more_context(const lap_invocation *invocation, int64_t tokens);
// Opens --tokenizer, or else the model's own.
lap_status lap_invocation_open_tokenizer(lap_invocation *invocation, lap_error *error);
// Parses --template, or else the tokenizer's own. The caller frees it.
lap_status lap_invocation_open_template(lap_invocation *invocation, const char **source,
                                        lap_template **chat_template, lap_error *error);
// With `literal`, special tokens spelled out in the text stay plain text.
lap_status lap_invocation_encode(lap_invocation *invocation, bool literal, lap_error *error);
lap_status lap_invocation_create_context(lap_invocation *invocation, lap_error *error);
// A second context of the same length, on the CPU's reference kernels.
lap_status lap_invocation_create_reference(lap_invocation *invocation, lap_error *error);
// Opens a program, and finds --method in it.
lap_status lap_invocation_open_module(lap_invocation *invocation, lap_error *error);
// Reads the files of -i, one for each input of the method.
lap_status lap_invocation_read_inputs(lap_invocation *invocation, lap_array **inputs, lap_error *error);
lap_status lap_invocation_create_executor(lap_invocation *invocation, lap_error *error);
lap_status lap_invocation_open_cases(lap_invocation *invocation, lap_error *error);
// Opens a module for a program that is no language model, or if --method is given; and otherwise a model.
lap_status lap_invocation_open_either(lap_invocation *invocation, lap_error *error);
// Plans either kind, or without a model the kernels.
lap_status lap_invocation_plan(lap_invocation *invocation, lap_error *error);
void lap_invocation_close(lap_invocation *invocation);

// Say where the context, the executor or the cases ran: as a note, and as members of a JSON object.
void lap_invocation_note_device(const lap_invocation *invocation);
void lap_invocation_print_device(const lap_invocation *invocation, lap_printer *json);

// Turns "auto" into a real GPU if there is one, be it the faster or not.
lap_status lap_settle_on_gpu(lap_context_options *context, lap_error *error);

#endif
