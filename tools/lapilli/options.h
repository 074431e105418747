// The command line's grammar: tables of options, the parser that reads them, and the help that they give.
#ifndef LAP_CLI_OPTIONS_H
#define LAP_CLI_OPTIONS_H

#include "base/error.h"
#include "base/list.h"
#include "lapilli/lapilli.h"

// The values of an option that may be repeated. A NULL follows the last, if there are any.
typedef LAP_LIST(const char *) lap_texts;

// What --on does with the word that holds an option's value.
typedef enum lap_remote_use {
    LAP_REMOTE_AS_IS,
    LAP_REMOTE_DROPPED,   // with the option's name
    LAP_REMOTE_FILE,      // is copied to the remote device
    LAP_REMOTE_IF_FILE,   // likewise, unless it is the name of a profile
    LAP_REMOTE_MODEL,     // likewise, with the files that belong to it
    LAP_REMOTE_TOKENIZER, //
    LAP_REMOTE_RESULT,    // is copied back
    LAP_REMOTE_RESULTS,   // likewise, and is a folder
    LAP_REMOTE_STATE,     // is copied there if it exists, and back
} lap_remote_use;

typedef struct lap_mention {
    char **word;
    const char *value; // within the word; NULL if that is only the name
    lap_remote_use remote_use;
} lap_mention;

// The value of one -p, or else of one -f.
typedef struct lap_text_part {
    const char *prompt, *file;
} lap_text_part;

typedef struct lap_seed {
    bool given, negative;
    uint64_t bits;
} lap_seed;

// Up to three, as "1,2,3" or "640x480".
typedef struct lap_numbers {
    double items[3];
    size_t count;
} lap_numbers;

typedef struct lap_picture_arguments {
    lap_texts paths;
    const char *labels, *drawing, *fit, *filter, *activation, *layout;
    lap_numbers mean, deviation, size;
    float crop, threshold, overlap; // the last two -1 unless given
    int32_t top, range;
    bool bgr, no_config;
} lap_picture_arguments;

// Everything that a command line can say. What is neither given nor has a default stays zero.
typedef struct lap_arguments {
    const char *model, *tokenizer, *prompt, *file, *output, *method, *weights;
    LAP_LIST(lap_text_part) text; // in their order; `prompt` and `file` are the last of each
    bool text_is_piped;           // there was neither, so the one part is standard input
    lap_texts inputs, data, shapes;
    const char *on, *on_binary, *trace, *state;
    LAP_LIST(lap_mention) mentions;
    bool help, json, no_bos, assembly, dot, as_run, all, against_reference;
    int32_t gpu_mib, submit_ms; // the latter -1 unless given
    lap_seed seed;
    lap_context_options context;
    lap_generate_options generate; // for lap_sampling_settle
    lap_export_options export;
    lap_verify_options verify;
    struct {
        int32_t prefill, decode; // -1 unless given
        int32_t depth, repeats;
        bool profile, sample;
    } bench;
    struct {
        const char *system, *template_file, *variables;
    } chat;
    struct {
        const char *host, *api_key, *name;
        int32_t port, queue, body_kib, timeout;
    } serve;
    lap_picture_arguments pictures;
} lap_arguments;

typedef enum lap_option_kind {
    LAP_OPTION_FLAG,
    LAP_OPTION_TEXT,
    LAP_OPTION_TEXTS,
    LAP_OPTION_INT32,
    LAP_OPTION_SEED,
    LAP_OPTION_FLOAT,
    LAP_OPTION_NUMBERS,
} lap_option_kind;

// A table of options ends with a zeroed one.
typedef struct lap_option {
    const char *name;  // "--prompt"
    const char *alias; // "-p", or NULL
    const char *value; // what the help calls its value; NULL for a flag
    const char *help;
    size_t offset; // this and `kind` come from LAP_INTO
    lap_option_kind kind;
    lap_remote_use remote_use;
    const char *preset;         // the default, spelled as a user would
    double low, high;           // a number's range; without `high`, up to the largest of its type
    const char *const *choices; // if set, the only values of a text, in any case; ends with NULL
} lap_option;

// The field of lap_arguments that an option fills.
#define LAP_INTO(field) \
    .offset = offsetof(lap_arguments, field),                                                             \
    .kind = _Generic(((lap_arguments *)0)->field, bool: LAP_OPTION_FLAG, const char *: LAP_OPTION_TEXT, lap_texts: LAP_OPTION_TEXTS, int32_t: LAP_OPTION_INT32, lap_seed: LAP_OPTION_SEED, float: LAP_OPTION_FLOAT, lap_numbers: LAP_OPTION_NUMBERS)

enum { LAP_MAX_OPTION_TABLES = 8, LAP_MAX_THREADS = 256 };

typedef struct lap_invocation lap_invocation;

typedef struct lap_command {
    const char *name;
    const char *usage; // what follows the name
    const char *summary;
    bool takes_model, model_is_optional;
    size_t most_pictures; // that follow the model; if any may, one must
    const lap_option
        *options[LAP_MAX_OPTION_TABLES]; // besides --json, --on and --help, which all commands have
    lap_status (*check)(const lap_arguments *arguments, lap_error *error); // of its usage; optional
    lap_status (*run)(lap_invocation *invocation, lap_error *error);
} lap_command;

extern const lap_command lap_command_bench, lap_command_chat, lap_command_classify, lap_command_detect,
    lap_command_devices, lap_command_doctor, lap_command_exec, lap_command_export, lap_command_kernels,
    lap_command_perplexity, lap_command_plan, lap_command_report, lap_command_run, lap_command_serve,
    lap_command_tokenize, lap_command_tune, lap_command_verify;

// Tables that several commands share.
extern const lap_option lap_text_options[], lap_sampling_options[], lap_tokenizer_options[],
    lap_program_options[], lap_shape_options[], lap_device_options[], lap_limits_options[],
    lap_checking_options[], lap_context_size_options[];

// Reads the words after the command's name, which end with NULL. Any failure is wrong usage.
lap_status lap_arguments_parse(const lap_command *command, char **words, lap_arguments *arguments,
                               lap_error *error);
// Sets one option, named as on the command line. A text must outlive the arguments.
lap_status lap_arguments_set(const lap_command *command, const char *name, const char *value,
                             lap_arguments *arguments, lap_error *error);
void lap_arguments_free(lap_arguments *arguments); // also after a failure
void lap_command_print_help(const lap_command *command);
// For shells: lists what `word` may be, a line each, with a tab before any description. Nothing means a file.
void lap_command_complete(const lap_command *command, const char *previous, const char *word);

// The place of an option's value among its choices, or `otherwise` if it was not given.
int lap_choice_index(const char *const *choices, const char *value, int otherwise);

// True if `typed` is probably a slip for `name`.
bool lap_resembles(const char *typed, const char *name);

#endif
