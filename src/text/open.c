// Finds the tokenizer that a path stands for, and the files that go with it.
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/arith.h"
#include "format/gguf.h"
#include "format/locate.h"
#include "format/programs.h"
#include "os/file.h"
#include "text/read.h"

typedef struct opener {
    lap_tokenizer *tokenizer;
    lap_arena arena;
    lap_error *error;
    bool from_json;
    lap_assets assets; // in place of a folder
} opener;

static const char *const tokenizer_names[] = {"tokenizer.json", "tokenizer.model", "tokenizer.bin"};

static bool is_named(const char *path, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(lap_path_name(path), names[i]) == 0) return true;
    return false;
}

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

static lap_status read_file(opener *o, lap_location location) {
    const char *path = location.path;
    o->tokenizer->path = lap_arena_string(&o->tokenizer->arena, path);
    if (!o->tokenizer->path) return LAP_NO_MEMORY(o->error);
    lap_file file;
    LAP_TRY(lap_file_open(location, &file, o->error));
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
static lap_status find(lap_arena *arena, const char *folder, const char *name, const char **path,
                       lap_error *error) {
    *path = lap_path_join(arena, folder, name);
    if (!*path) return LAP_NO_MEMORY(error);
    if (!lap_path_is_file(*path)) *path = NULL;
    return LAP_OK;
}

// The location's path is NULL if there is no such file.
static lap_status find_companion(opener *o, const char *folder, const char *name, lap_location *found) {
    *found = (lap_location){0};
    for (size_t i = 1; i < o->assets.count; i++)
        if (strcmp(lap_path_name(o->assets.items[i].name), name) == 0)
            *found = lap_location_of(&o->assets.items[i]);
    return o->assets.count ? LAP_OK : find(&o->arena, folder, name, &found->path, o->error);
}

static lap_status read_json(opener *o, const char *folder, const char *name, const lap_json **json) {
    lap_location location;
    LAP_TRY(find_companion(o, folder, name, &location));
    return location.path ? lap_json_read_at(&o->arena, location, json, o->error) : LAP_OK;
}

static lap_status read_template(opener *o, const char *folder) {
    lap_location location;
    lap_file file;
    LAP_TRY(find_companion(o, folder, "chat_template.jinja", &location));
    if (!location.path) return LAP_OK;
    LAP_TRY(lap_file_open(location, &file, o->error));
    const lap_status status =
        lap_set_chat_template(o->tokenizer, (lap_text){(const char *)file.data, file.size}, o->error);
    lap_file_unmap(&file);
    return status;
}

static lap_status read_companions(opener *o, const char *folder) {
    lap_companions files = {.beside_json = o->from_json};
    LAP_TRY(read_json(o, folder, "tokenizer_config.json", &files.tokenizer_config));
    LAP_TRY(read_json(o, folder, "special_tokens_map.json", &files.special_tokens_map));
    if (!lap_added_tokens_decoder(&files))
        LAP_TRY(read_json(o, folder, "added_tokens.json", &files.added_tokens));
    LAP_TRY(read_json(o, folder, "generation_config.json", &files.generation_config));
    LAP_TRY(read_json(o, folder, "config.json", &files.config));
    const lap_status status = lap_read_companions(o->tokenizer, &files, o->error);
    if (status != LAP_OK) lap_error_prefix(o->error, "%s", folder);
    return status == LAP_OK ? read_template(o, folder) : status;
}

// A file of another name may lie in a folder of unrelated things, so it is read alone.
static lap_status open_file(opener *o, const char *path) {
    LAP_TRY(read_file(o, (lap_location){path, NULL}));
    const char *folder = lap_path_folder(&o->arena, path);
    if (!folder) return LAP_NO_MEMORY(o->error);
    return is_named(path, tokenizer_names, LAP_COUNT(tokenizer_names)) ? read_companions(o, folder) : LAP_OK;
}

static lap_status open_assets(opener *o) {
    static const char *const companions[] = {"tokenizer_config.json", "special_tokens_map.json",
                                             "added_tokens.json",     "generation_config.json",
                                             "config.json",           "chat_template.jinja"};
    LAP_TRY(lap_assets_check(o->assets, o->error));
    const lap_asset *first = o->assets.items;
    for (const lap_asset *asset = first + 1; asset < first + o->assets.count; asset++)
        if (!is_named(asset->name, companions, LAP_COUNT(companions)))
            return LAP_FAIL(
                o->error, LAP_ERROR_ARGUMENT,
                "the asset %s is none of the files that go with a tokenizer, such as tokenizer_config.json",
                asset->name);
    LAP_TRY(read_file(o, lap_location_of(first)));
    bool has_companions =
        o->assets.count > 1 || is_named(first->name, tokenizer_names, LAP_COUNT(tokenizer_names));
    return has_companions ? read_companions(o, first->name) : LAP_OK;
}

// The path is a model, or a folder that holds only a tokenizer.
static lap_status locate_for_model(lap_arena *arena, const char *path, const char **file, lap_error *error) {
    lap_source source = {.kind = LAP_SOURCE_HUGGING_FACE, .folder = path};
    const lap_status located = lap_locate(arena, path, &source, error);
    if (located != LAP_OK && !lap_path_is_folder(path)) return located;
    *file = located == LAP_OK && source.kind == LAP_SOURCE_GGUF ? source.weights : NULL;
    for (size_t i = 0; !*file && i < LAP_COUNT(tokenizer_names); i++)
        LAP_TRY(find(arena, source.folder, tokenizer_names[i], file, error));
    // Meta's download of Llama 2 has one tokenizer above the folders of the models.
    if (!*file && source.kind == LAP_SOURCE_META)
        LAP_TRY(find(arena, source.folder, "../tokenizer.model", file, error));
    if (*file) return LAP_OK;
    if (located != LAP_OK && located != LAP_ERROR_IO) return located;
    return LAP_FAIL(error, LAP_ERROR_NO_TOKENIZER,
                    "%s has no tokenizer (tokenizer.json or tokenizer.model)" LAP_ADVICE
                    "; give one with --tokenizer",
                    source.folder);
}

static bool names_a_model(const char *path) {
    static const char *const endings[] = {".gguf", ".safetensors", ".index.json", ".pth"};
    for (size_t i = 0; i < LAP_COUNT(endings); i++)
        if (lap_path_ends_with(path, endings[i])) return true;
    const char *name = lap_path_name(path);
    return lap_path_is_folder(path) || strcmp(name, "config.json") == 0 || strcmp(name, "params.json") == 0 ||
           strstr(name, "pytorch_model") || lap_program_by_ending(name) != LAP_NO_PROGRAM;
}

lap_status lap_tokenizer_locate(lap_arena *arena, const char *path, const char **file, lap_error *error) {
    *file = path;
    return names_a_model(path) ? locate_for_model(arena, path, file, error) : LAP_OK;
}

static lap_status open_path(opener *o, const char *path) {
    const char *file;
    LAP_TRY(lap_tokenizer_locate(&o->arena, path, &file, o->error));
    return open_file(o, file);
}

// glibc keeps freed memory that lies below any in use, and the tree of a large tokenizer.json is 30 MiB of
// it.
static void return_freed_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

// `path` is NULL for assets.
static lap_status open_tokenizer(const char *path, lap_assets assets, lap_tokenizer **tokenizer,
                                 lap_error *error) {
    opener o = {.tokenizer = lap_tokenizer_create(), .error = error, .assets = assets};
    lap_status status = !o.tokenizer ? LAP_NO_MEMORY(error) : path ? open_path(&o, path) : open_assets(&o);
    if (status == LAP_OK && (status = lap_tokenizer_finish(o.tokenizer, error)) != LAP_OK)
        lap_error_prefix(error, "%s", path ? path : o.tokenizer->path);
    lap_arena_free(&o.arena);
    if (status != LAP_OK) lap_tokenizer_close(o.tokenizer);
    return_freed_memory();
    *tokenizer = status == LAP_OK ? o.tokenizer : NULL;
    return status;
}

lap_status lap_tokenizer_open(const char *path, lap_tokenizer **tokenizer, lap_error *error) {
    return open_tokenizer(path, (lap_assets){0}, tokenizer, error);
}

lap_status lap_tokenizer_open_assets(const lap_asset *assets, size_t count, lap_tokenizer **tokenizer,
                                     lap_error *error) {
    return open_tokenizer(NULL, (lap_assets){assets, count}, tokenizer, error);
}
