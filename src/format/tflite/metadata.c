#include "format/tflite/metadata.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "format/checks.h"
#include "format/zip.h"

// The fields, unions and enumerations of the schema.
enum { MODEL_SUBGRAPHS = 3 };
enum { SUBGRAPH_INPUTS = 2, SUBGRAPH_OUTPUTS };
enum { TENSOR_NAME, TENSOR_STEPS = 4, TENSOR_FILES = 6 };
enum { STEP_KIND, STEP_OPTIONS };
enum { NORMALIZATION = 1 };
enum { MEAN, DEVIATION };
enum { FILE_NAME, FILE_KIND = 2 };
enum { AXIS_LABELS = 2, VALUE_LABELS };

#define MAX_LABEL_BYTES (64 * LAP_MIB)

typedef struct reader {
    lap_arena *arena;
    lap_error *error;
    lap_zip files;
    size_t labels, label_bytes; // so far
} reader;

static lap_status read_normalization(reader *r, lap_flat_table options, lap_annotation *annotation) {
    lap_flat_vector means = lap_flat_numbers(options, MEAN, sizeof(float));
    lap_flat_vector deviations = lap_flat_numbers(options, DEVIATION, sizeof(float));
    size_t count = LAP_MAX(means.count, deviations.count);
    float *mean = LAP_NEW(r->arena, float, 2 * count);
    if (!mean) return LAP_NO_MEMORY(r->error);
    float *deviation = mean + count;
    for (size_t i = 0; i < count; i++) {
        mean[i] = (float)lap_flat_real_at(means, means.count == 1 ? 0 : i);
        deviation[i] = (float)lap_flat_real_at(deviations, deviations.count == 1 ? 0 : i);
        if (!isfinite(mean[i]) || !isnormal(deviation[i]))
            return LAP_DAMAGED(r->error, "the normalization in its metadata is invalid");
    }
    annotation->mean = mean;
    annotation->deviation = deviation;
    annotation->channels = count;
    return LAP_OK;
}

// One a line. An empty line keeps its index.
static lap_status read_labels(reader *r, const lap_zip_entry *file, lap_annotation *annotation) {
    size_t count = 0;
    r->label_bytes += file->size;
    for (size_t i = 0; i < file->size && r->label_bytes <= MAX_LABEL_BYTES; i++)
        count += file->data[i] == '\n' || i + 1 == file->size;
    r->labels += count;
    if (r->labels > LAP_TFLITE_MAX_LABELS || r->label_bytes > MAX_LABEL_BYTES)
        return LAP_FAIL(r->error, LAP_ERROR_FORMAT, "it has more than %d labels, or 64 MiB of them",
                        LAP_TFLITE_MAX_LABELS);
    char *line = lap_arena_text(r->arena, (const char *)file->data, file->size);
    const char **labels = LAP_NEW(r->arena, const char *, count);
    if (!line || !labels) return LAP_NO_MEMORY(r->error);
    char *last = line + file->size;
    for (size_t i = 0; i < count; i++) {
        char *end = memchr(line, '\n', (size_t)(last - line));
        if (!end) end = last;
        end[end > line && end[-1] == '\r' ? -1 : 0] = '\0';
        labels[i] = line;
        line = end + 1;
    }
    annotation->labels = labels;
    annotation->label_count = count;
    return LAP_OK;
}

// Of several files of labels, the first is the default language's.
static lap_status read_tensor(reader *r, lap_flat_table table, lap_annotation *annotation) {
    const char *name = lap_flat_text(table, TENSOR_NAME);
    if (*name) annotation->name = name;
    lap_flat_vector steps = lap_flat_tables(table, TENSOR_STEPS),
                    files = lap_flat_tables(table, TENSOR_FILES);
    for (size_t i = 0; i < steps.count && !annotation->channels; i++) {
        lap_flat_table step = lap_flat_table_at(steps, i);
        if (lap_flat_unsigned(step, STEP_KIND, 1) == NORMALIZATION)
            LAP_TRY(read_normalization(r, lap_flat_child(step, STEP_OPTIONS), annotation));
    }
    for (size_t i = 0; i < files.count && r->files.count; i++) {
        lap_flat_table file = lap_flat_table_at(files, i);
        uint64_t kind = lap_flat_unsigned(file, FILE_KIND, 1);
        const lap_zip_entry *entry = lap_zip_find(&r->files, lap_flat_text(file, FILE_NAME));
        if (entry && (kind == AXIS_LABELS || kind == VALUE_LABELS)) return read_labels(r, entry, annotation);
    }
    return LAP_OK;
}

// A list of another length is an earlier version's of the model, and cannot be matched with its tensors.
static lap_status read_tensors(reader *r, lap_flat_vector list, size_t count, lap_annotation *annotations) {
    for (size_t i = 0; i < count && list.count == count; i++)
        LAP_TRY(read_tensor(r, lap_flat_table_at(list, i), &annotations[i]));
    return LAP_OK;
}

lap_status lap_tflite_annotate(lap_arena *arena, const lap_tflite *model, lap_annotation *annotations,
                               lap_error *error) {
    if (model->metadata.size == 0) return LAP_OK;
    reader r = {arena, .error = error};
    // A model computes the same without its archive, and many have none.
    if (lap_zip_parse(arena, model->file.data, model->file.size, &r.files, NULL) == LAP_ERROR_MEMORY)
        return LAP_NO_MEMORY(error);
    lap_flat flat;
    lap_flat_table root = lap_flat_root(&flat, model->metadata.data, model->metadata.size);
    lap_flat_vector subgraphs = lap_flat_tables(root, MODEL_SUBGRAPHS);
    if (subgraphs.count) {
        lap_flat_table first = lap_flat_table_at(subgraphs, 0);
        size_t inputs = model->subgraphs->inputs.count, outputs = model->subgraphs->outputs.count;
        LAP_TRY(read_tensors(&r, lap_flat_tables(first, SUBGRAPH_INPUTS), inputs, annotations));
        LAP_TRY(read_tensors(&r, lap_flat_tables(first, SUBGRAPH_OUTPUTS), outputs, annotations + inputs));
    }
    return flat.failed ? LAP_DAMAGED(error, "its metadata is invalid") : LAP_OK;
}
