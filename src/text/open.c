// Finds the tokenizer that a path stands for, and the files that go with it.
#include <malloc.h>

#include "base/arith.h"
#include "base/file.h"
#include "format/gguf.h"
#include "format/locate.h"
#include "text/read.h"

typedef struct opener {
    lap_tokenizer *tokenizer;
    lap_arena arena;
    lap_error *error;
    bool from_json;
} opener;

static const char *const tokenizer_names[] = {"tokenizer.json", "tokenizer.model", "tokenizer.bin"};
// Later files have the last word, but stop tokens add up.
static const char *const config_names[] = {"special_tokens_map.json", "tokenizer_config.json",
                                           "generation_config.json"};

static bool is_json(const uint8_t *data, size_t size) {
    const lap_text text = lap_skip_byte_order_mark(data, size);
    size_t at = 0;
    while (at < text.length && text.data[at] && strchr(" \t\r\n", text.data[at])) at++;
    return at < text.length && text.data[at] == '{';
}

static lap_tokenizer_reader *reader_for(const char *path, lap_file file) {
    if (lap_is_gguf(file.data, file.size)) return lap_read_gguf_vocabulary;
    if (lap_is_llama2c(file.data, file.size)) return lap_read_llama2c;
    if (is_json(file.data, file.size) || lap_path_ends_with(path, ".json")) return lap_read_tokenizer_json;
    if (lap_is_tiktoken(file.data, file.size)) return lap_read_tiktoken;
    return lap_is_sentencepiece(file.data, file.size) ? lap_read_sentencepiece : NULL;
}

static lap_status read_file(opener *o, const char *path) {
    lap_file file;
    LAP_TRY(lap_file_map(path, &file, o->error));
    lap_tokenizer_reader *reader = reader_for(path, file);
    o->from_json = reader == lap_read_tokenizer_json;
    const lap_status status = reader ? reader(o->tokenizer, file.data, file.size, o->error)
                                     : LAP_FAIL(o->error, LAP_ERROR_FORMAT,
                                                "this is not a tokenizer.json, a tiktoken or SentencePiece "
                                                "tokenizer.model, a llama2.c tokenizer.bin, or a model");
    lap_file_unmap(&file);
    if (status != LAP_OK) lap_error_prefix(o->error, "%s", path);
    return status;
}

// The path of a file in a folder, or NULL if there is none.
static lap_status find(opener *o, const char *folder, const char *name, const char **path) {
    *path = lap_path_join(&o->arena, folder, name);
    if (!*path) return LAP_NO_MEMORY(o->error);
    if (!lap_path_is_file(*path)) *path = NULL;
    return LAP_OK;
}

static lap_status read_config(opener *o, const char *path) {
    const lap_json *config;
    LAP_TRY(lap_json_read(&o->arena, path, &config, o->error));
    const lap_status status = lap_read_tokenizer_config(o->tokenizer, config, o->from_json, o->error);
    if (status != LAP_OK) lap_error_prefix(o->error, "%s", path);
    return status;
}

static lap_status read_template(opener *o, const char *path) {
    lap_file file;
    LAP_TRY(lap_file_map(path, &file, o->error));
    const lap_status status =
        lap_set_chat_template(o->tokenizer, lap_skip_byte_order_mark(file.data, file.size), o->error);
    lap_file_unmap(&file);
    return status;
}

static lap_status read_companions(opener *o, const char *folder) {
    const char *path;
    for (size_t i = 0; i < LAP_COUNT(config_names); i++) {
        LAP_TRY(find(o, folder, config_names[i], &path));
        if (path) LAP_TRY(read_config(o, path));
    }
    // As in transformers, the model's configuration stands in for a missing generation_config.json.
    const bool stands_in = !path;
    LAP_TRY(find(o, folder, "config.json", &path));
    if (path && stands_in) LAP_TRY(read_config(o, path));
    LAP_TRY(find(o, folder, "chat_template.jinja", &path));
    return path ? read_template(o, path) : LAP_OK;
}

// A file of another name may lie in a folder of unrelated things, so it is read alone.
static lap_status open_file(opener *o, const char *path) {
    LAP_TRY(read_file(o, path));
    const char *folder = lap_path_folder(&o->arena, path);
    if (!folder) return LAP_NO_MEMORY(o->error);
    for (size_t i = 0; i < LAP_COUNT(tokenizer_names); i++)
        if (strcmp(lap_path_name(path), tokenizer_names[i]) == 0) return read_companions(o, folder);
    return LAP_OK;
}

// The path is a model, or a folder that holds only a tokenizer.
static lap_status open_model(opener *o, const char *path) {
    lap_source source = {.kind = LAP_SOURCE_HUGGING_FACE, .folder = path};
    const lap_status located = lap_locate(&o->arena, path, &source, o->error);
    if (located != LAP_OK && !lap_path_is_folder(path)) return located;
    if (located == LAP_OK && source.kind == LAP_SOURCE_GGUF) return read_file(o, source.weights);

    const char *file = NULL;
    for (size_t i = 0; !file && i < LAP_COUNT(tokenizer_names); i++)
        LAP_TRY(find(o, source.folder, tokenizer_names[i], &file));
    // Meta's download of Llama 2 has one tokenizer above the folders of the models.
    if (!file && source.kind == LAP_SOURCE_META) LAP_TRY(find(o, source.folder, "../tokenizer.model", &file));
    if (file) return open_file(o, file);
    if (located != LAP_OK && located != LAP_ERROR_IO) return located;
    return LAP_FAIL(o->error, LAP_ERROR_NO_TOKENIZER,
                    "%s has no tokenizer (tokenizer.json or tokenizer.model); give one with --tokenizer",
                    source.folder);
}

static bool names_a_model(const char *path) {
    static const char *const endings[] = {".gguf", ".safetensors", ".index.json", ".pth", ".pte"};
    for (size_t i = 0; i < LAP_COUNT(endings); i++)
        if (lap_path_ends_with(path, endings[i])) return true;
    const char *name = lap_path_name(path);
    return lap_path_is_folder(path) || strcmp(name, "config.json") == 0 || strcmp(name, "params.json") == 0;
}

static lap_status open_path(opener *o, const char *path) {
    LAP_TRY(names_a_model(path) ? open_model(o, path) : open_file(o, path));
    const lap_status status = lap_tokenizer_finish(o->tokenizer, o->error);
    if (status != LAP_OK) lap_error_prefix(o->error, "%s", path);
    return status;
}

// glibc keeps freed memory that lies below any in use, and the tree of a large tokenizer.json is 30 MiB of
// it.
static void return_freed_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

lap_status lap_tokenizer_open(const char *path, lap_tokenizer **tokenizer, lap_error *error) {
    opener o = {.tokenizer = lap_tokenizer_create(), .error = error};
    const lap_status status = o.tokenizer ? open_path(&o, path) : LAP_NO_MEMORY(error);
    lap_arena_free(&o.arena);
    if (status != LAP_OK) lap_tokenizer_close(o.tokenizer);
    return_freed_memory();
    *tokenizer = status == LAP_OK ? o.tokenizer : NULL;
    return status;
}
