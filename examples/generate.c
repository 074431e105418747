// Streams 32 tokens that continue a prompt: generate MODEL PROMPT
#include <lapilli/lapilli.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: generate MODEL PROMPT\n", stderr), 2;
    lap_span text = {.text = argv[2], .length = strlen(argv[2])};
    lap_generate_options options = {.size = sizeof options, .max_tokens = 32};
    lap_model *model = NULL;
    lap_tokenizer *tokenizer = NULL;
    lap_context *context = NULL;
    lap_generator *generator = NULL;
    lap_tokens prompt = {0};
    const lap_piece *piece;
    lap_error error;

    bool failed =
        lap_model_open(argv[1], &model, &error) || lap_tokenizer_open(argv[1], &tokenizer, &error) ||
        lap_encode(tokenizer, &text, 1, 0, &prompt, &error) ||
        lap_context_create(model, NULL, &context, &error) ||
        lap_generator_create(context, tokenizer, prompt.ids, prompt.count, &options, &generator, &error);
    while (!failed && !(failed = lap_generator_next(generator, &piece, &error))) {
        fwrite(piece->text, 1, piece->length, stdout);
        fflush(stdout);
        if (piece->stop) break;
    }
    if (failed) fprintf(stderr, "%s\n", error.message);

    lap_generator_free(generator);
    lap_context_free(context);
    lap_tokens_free(&prompt);
    lap_tokenizer_close(tokenizer);
    lap_model_close(model);
    return failed;
}
