// What llama_main is asked for, and what it has opened.
#ifndef LAP_LLAMA_MAIN_RUNNER_H
#define LAP_LLAMA_MAIN_RUNNER_H

#include "base/arena.h"
#include "base/error.h"
#include "base/list.h"
#include "lapilli/lapilli.h"

#define LAP_DEFAULT_TOKENIZER "tokenizer.bin"
#define LAP_DEFAULT_METHOD "forward"

// Named as the flags are.
typedef struct lap_runner_request {
    const char *model_path, *data_paths, *tokenizer_path, *method_name, *etdump_path;
    const char *prompt, *prompt_file;
    const char *device, *weights;
    double temperature;
    int32_t seq_len, max_new_tokens, cpu_threads, num_bos, num_eos;
    bool warmup, ignore_eos, strict, no_self_check;
} lap_runner_request;

typedef struct lap_runner {
    lap_runner_request request;
    lap_arena arena;
    lap_bytes text; // the prompt
    LAP_LIST(int32_t) prompt;
    int32_t new_tokens; // the most to generate
    lap_tokenizer *tokenizer;
    lap_model *model;
    lap_context *context;
    uint64_t needed_bytes; // on the device
} lap_runner;

// Fills in all that follows the request. Close the runner also after a failure.
lap_status lap_runner_open(lap_runner *runner, lap_error *error);
void lap_runner_close(lap_runner *runner);

#endif
