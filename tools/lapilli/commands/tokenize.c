// lapilli tokenize: prints a text's token ids.
#include "invocation.h"

static const lap_option options[] = {
    {"--no-bos", NULL, NULL, "add no BOS token, even if the tokenizer asks for one", LAP_INTO(no_bos)},
    {0},
};

static lap_status tokenize(lap_invocation *invocation, lap_error *error) {
    LAP_TRY(lap_invocation_read_text(invocation, true, error));
    LAP_TRY(lap_invocation_open_tokenizer(invocation, error));
    LAP_TRY(lap_invocation_encode(invocation, false, error));
    lap_print_ids(&(lap_printer){0}, NULL, invocation->tokens.ids, invocation->tokens.count);
    return LAP_OK;
}

const lap_command lap_command_tokenize = {
    .name = "tokenize",
    .usage = "MODEL_OR_TOKENIZER [-p TEXT] [-f FILE] [OPTIONS]",
    .summary = "Print a text's token ids as a JSON list",
    .takes_model = true,
    .options = {lap_text_options, options, lap_tokenizer_options},
    .run = tokenize,
};
