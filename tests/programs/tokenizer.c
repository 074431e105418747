// Runs a tokenizer over many cases in one process. Each line of input gives one line of output.
//
//   tokenizer encode PATH [FLAGS]      spans, each "t" or "l" (literal) and hex  ->  ids, or "!" and the
//   error tokenizer decode PATH [CONTINUES]  ids  ->  "t" and hex for each, and for the end of the stream
//   tokenizer describe PATH            prints the lap_tokenizer_info as JSON, with the template in hex
//   tokenizer gguf PATH OUT VOCABULARY [STOP]...  writes a GGUF file that holds only the tokenizer
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text/to_gguf.h"

enum { MAX_SPANS = 16, MAX_STOPS = 16 };

static int number(const char *text) {
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static void print_hex(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) printf("%02x", (unsigned char)text[i]);
}

// Decodes in place.
static lap_span read_span(char *word) {
    lap_span span = {word, strlen(word) / 2, word[0] == 'l'};
    for (size_t i = 0; i < span.length; i++)
        word[i] = (char)strtol((const char[]){word[2 * i + 1], word[2 * i + 2], '\0'}, NULL, 16);
    return span;
}

static void encode_line(const lap_tokenizer *tokenizer, char *line, int flags) {
    lap_span spans[MAX_SPANS];
    size_t count = 0;
    for (char *word; count < MAX_SPANS && (word = strtok_r(line, " \n", &line));)
        spans[count++] = read_span(word);
    lap_tokens tokens;
    lap_error error;
    if (lap_encode(tokenizer, spans, count, (unsigned)flags, &tokens, &error)) printf("!%s", error.message);
    for (size_t i = 0; i < tokens.count; i++) printf("%d ", tokens.ids[i]);
    lap_tokens_free(&tokens);
}

static void decode_line(const lap_tokenizer *tokenizer, char *line, int continues) {
    lap_decoder *decoder;
    if (lap_decoder_create(tokenizer, continues, &decoder, NULL)) abort();
    for (const char *word = ""; word;) {
        size_t length;
        word = strtok_r(line, " \n", &line);
        const char *text =
            word ? lap_decoder_push(decoder, number(word), &length) : lap_decoder_finish(decoder, &length);
        if (text[length] != '\0') abort();
        printf(" t");
        print_hex(text, length);
    }
    lap_decoder_free(decoder);
}

static void each_line(const lap_tokenizer *tokenizer, void (*handle)(const lap_tokenizer *, char *, int),
                      int option) {
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; putchar('\n'))
        handle(tokenizer, line, option);
    free(line);
}

static void describe(const lap_tokenizer_info *info) {
    printf("{\"vocabulary\": %d, \"bos\": %d, \"adds_bos\": %s, \"stops\": [", info->vocabulary, info->bos,
           info->adds_bos ? "true" : "false");
    for (size_t i = 0; i < info->stop_token_count; i++) printf("%s%d", i ? ", " : "", info->stop_tokens[i]);
    printf("], \"template\": \"");
    if (info->chat_template) print_hex(info->chat_template, strlen(info->chat_template));
    puts("\"}");
}

static lap_status write_gguf(const lap_tokenizer *tokenizer, char **arguments, lap_error *error) {
    int32_t stops[MAX_STOPS];
    lap_model_info model = {.vocabulary = number(arguments[1]), .stop_tokens = stops};
    for (char **stop = arguments + 2; *stop && model.stop_token_count < MAX_STOPS; stop++)
        stops[model.stop_token_count++] = number(*stop);
    lap_gguf_writer writer = {0};
    lap_bytes head = {0};
    lap_gguf_put_text(&writer, "general.architecture", "llama");
    lap_status status = lap_tokenizer_to_gguf(tokenizer, &model, &writer, error);
    if (status == LAP_OK) status = lap_gguf_writer_finish(&writer, &head, error);
    if (status == LAP_OK) {
        FILE *file = fopen(arguments[0], "wb");
        if (!file || fwrite(head.items, head.count, 1, file) != 1 || fclose(file)) abort();
    }
    lap_gguf_writer_free(&writer);
    free(head.items);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    lap_tokenizer *tokenizer;
    lap_error error;
    lap_status status = lap_tokenizer_open(argv[2], &tokenizer, &error);
    if (status == LAP_OK) {
        if (strcmp(argv[1], "encode") == 0) each_line(tokenizer, encode_line, number(argv[3]));
        if (strcmp(argv[1], "decode") == 0) each_line(tokenizer, decode_line, number(argv[3]));
        if (strcmp(argv[1], "describe") == 0) describe(lap_tokenizer_describe(tokenizer));
        if (strcmp(argv[1], "gguf") == 0 && argc >= 5) status = write_gguf(tokenizer, argv + 3, &error);
    }
    lap_tokenizer_close(tokenizer);
    if (status != LAP_OK) fprintf(stderr, "%s\n", error.message);
    return status != LAP_OK;
}
