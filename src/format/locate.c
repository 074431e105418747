#include "format/locate.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "format/gguf.h"
#include "format/programs.h"

#define PART_PATTERN "-#####-of-#####"
#define INDEX_ENDING ".index.json"
#define ANY_PROGRAM(name, ending, ...) {"", ending},
#define OR_ENDING(name, ending, ...) " or a " ending
#define OR_A_PROGRAM LAP_PROGRAM_FORMATS(OR_ENDING)

// Where PART_PATTERN starts, just before the name's last dot; or NULL.
static const char *find_part(const char *path) {
    const char *name = lap_path_name(path), *dot = strrchr(name, '.');
    size_t length = strlen(PART_PATTERN);
    if (!dot || (size_t)(dot - name) < length) return NULL;
    const char *part = dot - length;
    for (size_t i = 0; i < length; i++)
        if (PART_PATTERN[i] != (part[i] >= '0' && part[i] <= '9' ? '#' : part[i])) return NULL;
    return part;
}

lap_file_part lap_part_of(const char *path) {
    const char *part = find_part(path);
    if (!part) return (lap_file_part){0};
    char *end;
    int number = (int)strtol(part + 1, &end, 10);
    return (lap_file_part){number, (int)strtol(end + strlen("-of-"), NULL, 10)};
}

char *lap_part_path(lap_arena *arena, const char *path, int number) {
    const char *part = find_part(path);
    return lap_arena_format(arena, "%.*s-%05d%s", (int)(part - path), path, number, strchr(part + 1, '-'));
}

static lap_status found(lap_arena *arena, lap_source_kind kind, const char *weights, lap_source *source,
                        lap_error *error) {
    if (!weights) return LAP_NO_MEMORY(error);
    *source =
        (lap_source){kind, lap_path_folder(arena, weights), .weights = lap_arena_string(arena, weights)};
    if (!source->folder || !source->weights) return LAP_NO_MEMORY(error);
    return LAP_OK;
}

// A part stands for the whole: a GGUF's first part, or the index of shards.
static lap_status found_part(lap_arena *arena, lap_source_kind kind, const char *path, lap_source *source,
                             lap_error *error) {
    bool gguf = kind == LAP_SOURCE_GGUF;
    if (lap_part_of(path).count <= 1) return found(arena, kind, path, source, error);
    const char *whole = gguf ? lap_part_path(arena, path, 1)
                             : lap_arena_format(arena, "%.*s%s" INDEX_ENDING, (int)(find_part(path) - path),
                                                path, strrchr(path, '.'));
    if (whole && !lap_path_is_file(whole))
        return LAP_FAIL(error, LAP_ERROR_IO, "%s, the %s, is missing; download it into the same folder",
                        whole, gguf ? "first part of the model" : "index of the model's shards");
    return found(arena, kind, whole, source, error);
}

typedef enum file_kind { OTHER, GGUF, OLD_GGML, PROGRAM } file_kind;

static lap_status read_magic(lap_location location, file_kind *kind, lap_error *error) {
    lap_file file;
    LAP_TRY(lap_file_open(location, &file, error));
    char head[4] = "";
    memcpy(head, file.data, LAP_MIN(file.size, sizeof head));
    *kind = lap_is_gguf(file.data, file.size) ? GGUF : OTHER;
    if (memcmp(head, "lmgg", 4) == 0 || memcmp(head, "fmgg", 4) == 0 || memcmp(head, "tjgg", 4) == 0)
        *kind = OLD_GGML;
    if (lap_program_by_magic((lap_region){file.data, file.size}) != LAP_NO_PROGRAM) *kind = PROGRAM;
    lap_file_unmap(&file);
    return LAP_OK;
}

// Other programs' files end in .bin too.
static bool is_from_transformers(const char *name) {
    if (lap_path_ends_with(name, ".bin"))
        return strstr(name, "pytorch_model") || strstr(name, "adapter_model");
    return lap_path_ends_with(name, ".safetensors") ||
           lap_path_ends_with(name, ".safetensors" INDEX_ENDING) ||
           lap_path_ends_with(name, ".bin" INDEX_ENDING);
}

static lap_status locate_weights(lap_arena *arena, const char *path, lap_source *source, lap_error *error) {
    file_kind kind;
    LAP_TRY(read_magic((lap_location){path, NULL}, &kind, error));
    if (kind == GGUF) return found_part(arena, LAP_SOURCE_GGUF, path, source, error);
    if (kind == PROGRAM || lap_program_by_ending(path) != LAP_NO_PROGRAM)
        return found(arena, LAP_SOURCE_PROGRAM, path, source, error);
    if (is_from_transformers(lap_path_name(path)))
        return found_part(arena, LAP_SOURCE_HUGGING_FACE, path, source, error);
    if (lap_path_ends_with(path, ".pth")) return found(arena, LAP_SOURCE_META, path, source, error);
    if (kind == OLD_GGML)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "%s is in the old GGML format; use the model's safetensors or GGUF files", path);
    if (lap_path_ends_with(path, ".gguf"))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s does not begin as a GGUF file does; download it again",
                        path);
    return LAP_FAIL(
        error, LAP_ERROR_FORMAT,
        "%s is not a model; give a GGUF file, a Hugging Face folder, a Meta checkpoint folder" OR_A_PROGRAM
        " file",
        path);
}

// What a folder is searched for, best first. The last is found only to be refused by name.
static const struct {
    const char *start, *ending;
} wanted[] = {
    {"model.safetensors", ".safetensors"},
    {"", ".safetensors" INDEX_ENDING},
    {"consolidated.00", ".pth"},
    {"", ".safetensors"},
    {"", ".gguf"},
    {"", ".pth"},
    {"", ".pte"}, // other programs are often copies of a checkpoint beside them, and no language models
    {"pytorch_model.bin", ".bin"},
    {"", ".bin" INDEX_ENDING},
    {"pytorch_model", ".bin"},
    LAP_PROGRAM_FORMATS(ANY_PROGRAM) // each ends with a comma
    {"adapter_model", ".bin"},
};

static size_t rank_of(const char *name) {
    if (name[0] == '.') return LAP_COUNT(wanted); // such as the "._NAME" files of macOS
    // The Trainer of transformers saves this beside the weights, and it is no checkpoint of Meta's.
    if (strncmp(name, "rng_state", strlen("rng_state")) == 0) return LAP_COUNT(wanted);
    size_t rank = 0;
    for (; rank < LAP_COUNT(wanted); rank++)
        if (strncmp(name, wanted[rank].start, strlen(wanted[rank].start)) == 0 &&
            lap_path_ends_with(name, wanted[rank].ending))
            break;
    return rank;
}

static bool same_model(const char *a, const char *b) {
    const char *a_part = find_part(a), *b_part = find_part(b);
    return a_part && b_part && a_part - a == b_part - b && memcmp(a, b, (size_t)(a_part - a)) == 0;
}

// Gives the best file, and another model's file that is as good if there is one.
static bool scan(lap_arena *arena, DIR *folder, const char **best, const char **rival) {
    size_t best_rank = LAP_COUNT(wanted) - 1;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        size_t rank = rank_of(entry->d_name);
        if (rank > best_rank) continue;
        const char *name = lap_arena_string(arena, entry->d_name);
        if (!name) return false;
        if (!*best || rank < best_rank) {
            best_rank = rank;
            *best = name;
            *rival = NULL;
        } else if (!same_model(*best, name)) {
            *rival = name;
        }
    }
    return true;
}

static lap_status locate_in_folder(lap_arena *arena, const char *path, lap_source *source, lap_error *error) {
    DIR *folder = opendir(path);
    if (!folder) return LAP_FAIL(error, LAP_ERROR_IO, "cannot open %s: %s", path, strerror(errno));
    const char *best = NULL, *rival = NULL;
    bool scanned = scan(arena, folder, &best, &rival);
    closedir(folder);
    if (!scanned) return LAP_NO_MEMORY(error);
    if (!best)
        return LAP_FAIL(error, LAP_ERROR_IO,
                        "%s holds no model weights (model.safetensors, pytorch_model.bin, "
                        "consolidated.00.pth, a .gguf" OR_A_PROGRAM " file)",
                        path);
    if (rival)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "%s holds several models, such as %s and %s; name one file", path, best, rival);
    const char *weights = lap_path_join(arena, path, best);
    return weights ? locate_weights(arena, weights, source, error) : LAP_NO_MEMORY(error);
}

lap_status lap_locate_assets(lap_assets assets, lap_source *source, lap_error *error) {
    file_kind kind;
    LAP_TRY(lap_assets_check(assets, error));
    LAP_TRY(read_magic(lap_location_of(assets.items), &kind, error));
    *source =
        (lap_source){kind == GGUF ? LAP_SOURCE_GGUF : LAP_SOURCE_PROGRAM, NULL, assets.items->name, assets};
    if (kind == GGUF || kind == PROGRAM) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "the asset %s does not begin as a GGUF" OR_A_PROGRAM
                    " file does; check its offset, and that it is stored without compression",
                    source->weights);
}

lap_status lap_locate(lap_arena *arena, const char *path, lap_source *source, lap_error *error) {
    if (lap_path_is_folder(path)) return locate_in_folder(arena, path, source, error);
    const char *name = lap_path_name(path);
    bool is_config = strcmp(name, "config.json") == 0 || strcmp(name, "params.json") == 0;
    if (!is_config || !lap_path_is_file(path)) return locate_weights(arena, path, source, error);
    const char *folder = lap_path_folder(arena, path);
    return folder ? locate_in_folder(arena, folder, source, error) : LAP_NO_MEMORY(error);
}
