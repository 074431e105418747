#include "options.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "input.h"
#include "sampling.h"

#define WRONG(error, ...) LAP_FAIL(error, LAP_ERROR_ARGUMENT, __VA_ARGS__)

enum { MAX_NAME = 96, HELP_COLUMN = 26 };

const lap_option lap_text_options[] = {
    {"--prompt", "-p", "TEXT", "the text; several of -p and -f are joined in their order", LAP_INTO(prompt)},
    {"--file", "-f", "FILE", "read the text from FILE, or from standard input for -", LAP_INTO(file),
     .remote_use = LAP_REMOTE_FILE},
    {0},
};

const lap_option lap_sampling_options[] = {
    {"--temp", NULL, "T", "temperature; 0 takes the likeliest token (default: the model's, or 0.6)",
     LAP_INTO(generate.temperature), .high = 100},
    {"--top-k", NULL, "K", "keep the K likeliest tokens; 0 keeps all (default: the model's, or 40)",
     LAP_INTO(generate.top_k)},
    {"--top-p", NULL, "P", "keep the likeliest tokens that add up to P (default: the model's, or 0.9)",
     LAP_INTO(generate.top_p), .high = 1},
    {"--min-p", NULL, "P",
     "keep tokens at least P times as likely as the best (default: the model's, or 0.05)",
     LAP_INTO(generate.min_p), .high = 1},
    {"--repeat-penalty", NULL, "R", "above 1, weakens tokens in the context (default: the model's, or 1)",
     LAP_INTO(generate.repeat_penalty), .high = 100},
    {0},
};

const lap_option lap_tokenizer_options[] = {
    {"--tokenizer", NULL, "FILE", "use this tokenizer in place of the model's own", LAP_INTO(tokenizer),
     .remote_use = LAP_REMOTE_TOKENIZER},
    {0},
};

static const char *const weight_types[] = {"f16", "q8_0", "q4_0", NULL};

const lap_option lap_program_options[] = {
    {"--method", NULL, "NAME", "the method of a program (default: forward, or else the first)",
     LAP_INTO(method)},
    {"--data", NULL, "FILE", "weights that a program lacks: a .ptd, or external data; may be repeated",
     LAP_INTO(data), .remote_use = LAP_REMOTE_FILE},
    {"--weights", NULL, "TYPE", "store the float matrices of a program as", LAP_INTO(weights),
     .choices = weight_types},
    {0},
};

const lap_option lap_shape_options[] = {
    {"--shape", NULL, "SHAPE", "of inputs with open sizes, as 1x3x640x640 or NAME=1x64; may be repeated",
     LAP_INTO(shapes)},
    {0},
};

#define LIMITS_OPTION                                                                                 \
    {                                                                                                 \
        "--limits", NULL, "NAME",                                                                     \
            "keep within the limits of floor, pi4, pi5, mali-g72, mali-g610, mali-g715, adreno-610, " \
            "adreno-740, adreno-750, adreno-830 or a vulkaninfo --json file",                         \
            LAP_INTO(context.limits), .remote_use = LAP_REMOTE_IF_FILE                                \
    }

#define KERNELS_OPTION                                                                                     \
    {                                                                                                      \
        "--kernels", NULL, "SET", "precise, or a set that `lapilli devices` lists (default: the fastest)", \
            LAP_INTO(context.kernels)                                                                      \
    }
static const char *const precisions[] = {"f32", "f16", NULL};
#define PRECISION_OPTION                                                          \
    {                                                                             \
        "--precision", NULL, "TYPE", "of float models' products, by default f32", \
            LAP_INTO(context.precision), .choices = precisions                    \
    }
#define THREADS_OPTION                                                              \
    {                                                                               \
        "--threads", NULL, "N", "CPU threads (default: as many as suit the cores)", \
            LAP_INTO(context.threads), .low = 1, .high = LAP_MAX_THREADS            \
    }

const lap_option lap_limits_options[] = {LIMITS_OPTION, {0}};
const lap_option lap_checking_options[] = {
    KERNELS_OPTION, PRECISION_OPTION, THREADS_OPTION, LIMITS_OPTION, {0}};

const lap_option lap_device_options[] = {
    {"--device", NULL, "ID", LAP_DEVICE_NAMES, LAP_INTO(context.device), .preset = "auto"},
    {"--strict", NULL, NULL, "fail rather than run any node on another device", LAP_INTO(context.strict)},
    KERNELS_OPTION,
    PRECISION_OPTION,
    THREADS_OPTION,
    LIMITS_OPTION,
    {"--gpu-memory", NULL, "MIB", "treat the GPU's heap as this small", LAP_INTO(gpu_mib), .low = 1},
    {"--submit-ms", NULL, "MS", "bound on one GPU submission; 0 for none (default: 100, or none if discrete)",
     LAP_INTO(submit_ms), .high = 60000},
    {"--no-self-check", NULL, NULL, "check no GPU kernel, and neither read nor write verdicts",
     LAP_INTO(context.no_self_check)},
    {"--trace", NULL, "FILE", "write the time of every kernel, for Perfetto or chrome://tracing",
     LAP_INTO(trace), .remote_use = LAP_REMOTE_RESULT},
    {0},
};

static const char *const cache_types[] = {"f32", "f16", "q8", NULL};

const lap_option lap_context_size_options[] = {
    {"--ctx", NULL, "N", "tokens that the context holds (usually as trained, up to 4096 or what fits)",
     LAP_INTO(context.length), .low = 1},
    {"--batch", NULL, "N", "most prompt tokens computed in one step (default: 512)", LAP_INTO(context.batch),
     .low = 1},
    {"--kv-cache", NULL, "TYPE", "the KV cache's type, by default f16", LAP_INTO(context.kv_cache),
     .choices = cache_types},
    {0},
};

static const lap_option common_options[] = {
    {"--json", NULL, NULL, "print the result as JSON", LAP_INTO(json)},
    {"--on", NULL, "WHERE", "run on adb, adb:SERIAL or ssh:HOST, copying the files that it needs",
     LAP_INTO(on), .remote_use = LAP_REMOTE_DROPPED},
    {"--on-binary", NULL, "FILE", "the lapilli to run there (default: the one built for that device)",
     LAP_INTO(on_binary), .remote_use = LAP_REMOTE_DROPPED},
    {"--help", "-h", NULL, "show this help", LAP_INTO(help)},
    {0},
};

// The command's options in the order of its help; NULL past the last.
static const lap_option *option_at(const lap_command *command, size_t index) {
    for (size_t t = 0; t <= LAP_MAX_OPTION_TABLES; t++) {
        const lap_option *option = t < LAP_MAX_OPTION_TABLES ? command->options[t] : common_options;
        for (; option && option->name; option++)
            if (index-- == 0) return option;
    }
    return NULL;
}

static const char *list_choices(const lap_option *option, char list[MAX_NAME]) {
    list[0] = '\0';
    for (const char *const *choice = option->choices; *choice; choice++) {
        size_t used = strlen(list);
        snprintf(list + used, MAX_NAME - used, "%s%s", !used ? "" : choice[1] ? ", " : " or ", *choice);
    }
    return list;
}

static lap_status read_text(const lap_option *option, const char *text, const char **field,
                            lap_error *error) {
    *field = text;
    if (!option->choices) return LAP_OK;
    for (const char *const *choice = option->choices; *choice; choice++) {
        *field = *choice;
        if (strcasecmp(text, *choice) == 0) return LAP_OK;
    }
    char list[MAX_NAME];
    return WRONG(error, "%s takes %s, not '%s'", option->name, list_choices(option, list), text);
}

int lap_choice_index(const char *const *choices, const char *value, int otherwise) {
    for (int i = 0; value && choices[i]; i++)
        if (strcmp(choices[i], value) == 0) return i;
    return otherwise;
}

static lap_status add_text(const char *text, lap_texts *field, lap_error *error) {
    if (!LAP_RESERVE(field, 2)) return LAP_NO_MEMORY(error);
    field->items[field->count++] = text;
    field->items[field->count] = NULL;
    return LAP_OK;
}

static bool made_of(const char *text, const char *characters) {
    return *text && !text[strspn(text, characters)];
}

static lap_status read_integer(const lap_option *option, const char *text, int32_t *field, lap_error *error) {
    long long low = (long long)option->low, high = option->high ? (long long)option->high : INT32_MAX;
    errno = 0;
    long long number = strtoll(text, NULL, 10);
    if (!made_of(text, "0123456789") || errno || number < low || number > high)
        return WRONG(error, "%s takes a whole number from %lld to %lld, not '%s'", option->name, low, high,
                     text);
    *field = (int32_t)number;
    return LAP_OK;
}

static lap_status read_seed(const lap_option *option, const char *text, lap_seed *field, lap_error *error) {
    uint64_t bits;
    if (!lap_seed_parse(text, &bits))
        return WRONG(error, "%s takes a whole number of up to 64 bits, not '%s'", option->name, text);
    *field = (lap_seed){.given = true, .negative = *text == '-', .bits = bits};
    return LAP_OK;
}

static lap_status read_float(const lap_option *option, const char *text, float *field, lap_error *error) {
    char *end;
    double number = strtod(text, &end), high = option->high ? option->high : FLT_MAX;
    if (!made_of(text, "0123456789.eE+-") || *end || number < option->low || number > high)
        return WRONG(error, "%s takes a number from %g to %g, not '%s'", option->name, option->low, high,
                     text);
    *field = (float)number;
    return LAP_OK;
}

// Brackets and spaces pass, so that a list can be pasted from Python.
static lap_status read_numbers(const lap_option *option, const char *text, lap_numbers *field,
                               lap_error *error) {
    const char *between = ",xX []()", *at = text + strspn(text, between);
    for (field->count = 0; *at && field->count < LAP_COUNT(field->items); at += strspn(at, between)) {
        char word[MAX_NAME], *end;
        snprintf(word, sizeof word, "%.*s", (int)strcspn(at, between), at);
        const double number = field->items[field->count++] = strtod(word, &end);
        if (!made_of(word, "0123456789.eE+-") || *end || fabs(number) > FLT_MAX) break;
        at += strlen(word);
    }
    if (field->count && !*at) return LAP_OK;
    return WRONG(error, "%s takes numbers as %s, not '%s'", option->name, option->value, text);
}

static lap_status set_option(const lap_option *option, const char *text, lap_arguments *arguments,
                             lap_error *error) {
    void *field = (char *)arguments + option->offset;
    if (option->kind == LAP_OPTION_FLAG) {
        *(bool *)field = true;
        return text ? WRONG(error, "%s takes no value", option->name) : LAP_OK;
    }
    if (!text) return WRONG(error, "%s needs a value", option->name);
    if (option->kind == LAP_OPTION_TEXT) return read_text(option, text, field, error);
    if (option->kind == LAP_OPTION_TEXTS) return add_text(text, field, error);
    if (option->kind == LAP_OPTION_FLOAT) return read_float(option, text, field, error);
    if (option->kind == LAP_OPTION_NUMBERS) return read_numbers(option, text, field, error);
    if (option->kind == LAP_OPTION_SEED) return read_seed(option, text, field, error);
    return read_integer(option, text, field, error);
}

static size_t edit_distance(const char *a, const char *b) {
    size_t row[MAX_NAME], length = strnlen(b, MAX_NAME - 1);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = LAP_MIN(replaced, LAP_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

bool lap_resembles(const char *typed, const char *name) {
    typed += strspn(typed, "-");
    name += strspn(name, "-");
    size_t shorter = LAP_MIN(strlen(typed), strlen(name));
    return shorter >= 3 &&
           (strncmp(typed, name, shorter) == 0 || edit_distance(typed, name) <= (shorter > 3 ? 2 : 1));
}

static lap_status find_option(const lap_command *command, const char *name, const lap_option **found,
                              lap_error *error) {
    const lap_option *option, *near = NULL;
    for (size_t i = 0; (option = option_at(command, i)); i++) {
        *found = option;
        if (strcmp(name, option->name) == 0 || (option->alias && strcmp(name, option->alias) == 0))
            return LAP_OK;
        if (lap_resembles(name, option->name) &&
            (!near || edit_distance(name, option->name) < edit_distance(name, near->name)))
            near = option;
    }
    if (near) return WRONG(error, "%s has no option %s; the nearest is %s", command->name, name, near->name);
    return WRONG(error, "%s has no option %s", command->name, name);
}

lap_status lap_arguments_set(const lap_command *command, const char *name, const char *value,
                             lap_arguments *arguments, lap_error *error) {
    const lap_option *option;
    LAP_TRY(find_option(command, name, &option, error));
    return set_option(option, value, arguments, error);
}

static lap_status mention(lap_arguments *arguments, char **word, const char *value, lap_remote_use travel,
                          lap_error *error) {
    return !travel || LAP_PUSH(&arguments->mentions, (lap_mention){word, value, travel})
               ? LAP_OK
               : LAP_NO_MEMORY(error);
}

// Reads the option at `*words`, and moves to its value if that is the next word.
static lap_status read_option(const lap_command *command, char ***words, lap_arguments *arguments,
                              lap_error *error) {
    const char *word = **words, *equals = strchr(word, '=');
    char name[MAX_NAME];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    const lap_option *option;
    LAP_TRY(find_option(command, name, &option, error));
    if (!equals && option->remote_use == LAP_REMOTE_DROPPED)
        LAP_TRY(mention(arguments, *words, NULL, option->remote_use, error));
    const char *value = equals ? equals + 1 : option->kind == LAP_OPTION_FLAG ? NULL : *++*words;
    LAP_TRY(set_option(option, value, arguments, error));
    const lap_text_part part = {option->offset == offsetof(lap_arguments, prompt) ? value : NULL,
                                option->offset == offsetof(lap_arguments, file) ? value : NULL};
    if ((part.prompt || part.file) && !LAP_PUSH(&arguments->text, part)) return LAP_NO_MEMORY(error);
    return mention(arguments, *words, value, option->remote_use, error);
}

static lap_status add_picture(char **word, lap_arguments *arguments, lap_error *error) {
    LAP_TRY(add_text(*word, &arguments->pictures.paths, error));
    return mention(arguments, word, *word, LAP_REMOTE_FILE, error);
}

static lap_status take_piped_text(const lap_command *command, lap_arguments *arguments, lap_error *error) {
    if (!lap_input_is_piped())
        return WRONG(error, "%s needs either -p TEXT or -f FILE, or text through a pipe", command->name);
    arguments->text_is_piped = true;
    arguments->file = "-";
    return LAP_PUSH(&arguments->text, (lap_text_part){.file = "-"}) ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status check_complete(const lap_command *command, lap_arguments *arguments, lap_error *error) {
    if (command->takes_model && !command->model_is_optional && !arguments->model)
        return WRONG(error, "%s needs a model: a file, a folder or hf:ORG/REPO", command->name);
    if (command->most_pictures && !arguments->pictures.paths.count)
        return WRONG(error, "%s needs a picture after the model", command->name);
    if (command->check) LAP_TRY(command->check(arguments, error));
    if (arguments->dot && arguments->json) return WRONG(error, "give either --dot or --json");
    const lap_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++) {
        if (option == lap_text_options && !arguments->text.count)
            LAP_TRY(take_piped_text(command, arguments, error));
        if (option->offset == offsetof(lap_arguments, output) && !arguments->output)
            return WRONG(error, "%s needs %s %s", command->name, option->alias, option->value);
    }
    return LAP_OK;
}

lap_status lap_arguments_parse(const lap_command *command, char **words, lap_arguments *arguments,
                               lap_error *error) {
    *arguments = (lap_arguments){.submit_ms = -1,
                                 .bench = {.prefill = -1, .decode = -1},
                                 .pictures = {.threshold = -1, .overlap = -1},
                                 .context.size = sizeof arguments->context,
                                 .generate = {.size = sizeof arguments->generate,
                                              .temperature = LAP_NOT_GIVEN,
                                              .top_k = LAP_NOT_GIVEN,
                                              .top_p = LAP_NOT_GIVEN,
                                              .min_p = LAP_NOT_GIVEN,
                                              .repeat_penalty = LAP_NOT_GIVEN},
                                 .export.size = sizeof arguments->export,
                                 .verify.size = sizeof arguments->verify};
    const lap_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++)
        if (option->preset) LAP_TRY(set_option(option, option->preset, arguments, error));

    for (bool options_ended = false; *words && !arguments->help; words++) {
        if (!options_ended && strcmp(*words, "--") == 0)
            options_ended = true;
        else if (!options_ended && **words == '-')
            LAP_TRY(read_option(command, &words, arguments, error));
        else if (command->takes_model && !arguments->model)
            LAP_TRY(mention(arguments, words, arguments->model = *words, LAP_REMOTE_MODEL, error));
        else if (arguments->pictures.paths.count < command->most_pictures)
            LAP_TRY(add_picture(words, arguments, error));
        else
            return WRONG(error, "unexpected argument '%s'", *words);
    }
    arguments->context.gpu_memory = (uint64_t)arguments->gpu_mib * LAP_MIB;
    arguments->context.submit_ms = arguments->submit_ms ? LAP_MAX(arguments->submit_ms, 0) : -1;
    return arguments->help ? LAP_OK : check_complete(command, arguments, error);
}

void lap_arguments_free(lap_arguments *arguments) {
    free(arguments->text.items);
    free(arguments->inputs.items);
    free(arguments->data.items);
    free(arguments->shapes.items);
    free(arguments->pictures.paths.items);
    free(arguments->mentions.items);
}

void lap_command_print_help(const lap_command *command) {
    printf("usage: lapilli %s %s\n\n%s.\n\n", command->name, command->usage, command->summary);
    const lap_option *option;
    for (size_t i = 0; (option = option_at(command, i)); i++) {
        char list[MAX_NAME];
        int width = printf("  %2s%c %s %s", option->alias ? option->alias : "", option->alias ? ',' : ' ',
                           option->name, option->value ? option->value : "");
        printf("%*s%s", LAP_MAX(HELP_COLUMN - width, 2), "", option->help);
        if (option->choices) printf(": %s", list_choices(option, list));
        if (option->preset) printf(" (default: %s)", option->preset);
        putchar('\n');
    }
}

// Prints the name that starts each item of "a, b[:N] or c:PATH".
static void complete_from(const char *list) {
    for (; *list; list += strspn(list, " ")) {
        if (strncmp(list, "or ", strlen("or ")) != 0) printf("%.*s\n", (int)strcspn(list, ",[: "), list);
        list += strcspn(list, " ");
    }
}

void lap_command_complete(const lap_command *command, const char *previous, const char *word) {
    const lap_option *option;
    if (find_option(command, previous, &option, NULL) == LAP_OK && option->value) {
        for (const char *const *choice = option->choices; choice && *choice; choice++)
            printf("%s\n", *choice);
        if (option->offset == offsetof(lap_arguments, context.device)) complete_from(LAP_DEVICE_NAMES);
        return;
    }
    for (size_t i = 0; *word == '-' && (option = option_at(command, i)); i++)
        printf("%s\t%s\n", option->name, option->help);
}
