#include "vision.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/text.h"
#include "hub/model_files.h"

#define WRONG(error, ...) LAP_FAIL(error, LAP_ERROR_ARGUMENT, __VA_ARGS__)

const lap_option lap_picture_options[] = {
    {"--labels", NULL, "FILE", "the classes' names, a line each or as JSON (default: the model's)",
     LAP_INTO(pictures.labels), .remote_use = LAP_REMOTE_FILE},
    {"--mean", NULL, "R,G,B", "what is subtracted from the pixels: one number, or one for each channel",
     LAP_INTO(pictures.mean)},
    {"--std", NULL, "R,G,B", "what they are then divided by", LAP_INTO(pictures.deviation)},
    {"--range", NULL, "N", "white, in the units of those two (default: 255 if either is above 1, or else 1)",
     LAP_INTO(pictures.range), .low = 1, .high = UINT16_MAX},
    {"--bgr", NULL, NULL, "give the model blue first, as OpenCV does", LAP_INTO(pictures.bgr)},
    {"--size", NULL, "W[xH]", "the input's size, for a model with dynamic sizes", LAP_INTO(pictures.size)},
    {"--resize", NULL, "HOW", "how a picture gets that size", LAP_INTO(pictures.fit),
     .choices = lap_fit_names},
    {"--crop", NULL, "F", "keep this fraction of the resized picture, from its middle",
     LAP_INTO(pictures.crop), .low = 0.1, .high = 1},
    {"--filter", NULL, "NAME", "what resizes it", LAP_INTO(pictures.filter), .choices = lap_filter_names},
    {"--no-config", NULL, NULL, "ignore config.json and preprocessor_config.json beside the model",
     LAP_INTO(pictures.no_config)},
    {0},
};

lap_status lap_picture_options_check(const lap_arguments *arguments, lap_error *error) {
    const lap_numbers *mean = &arguments->pictures.mean, *deviation = &arguments->pictures.deviation,
                      *size = &arguments->pictures.size;
    if (strncmp(arguments->model, "hf:", strlen("hf:")) == 0 && !lap_is_program_name(arguments->model))
        return WRONG(error, "weights alone are not enough: name a .onnx, .tflite or .pte file, as "
                            "hf:ORG/REPO/onnx/model.onnx, or export the model to one");
    if (!mean->count != !deviation->count || (arguments->pictures.range && !mean->count))
        return WRONG(error, "give both --mean and --std");
    if (mean->count == 2 || deviation->count == 2)
        return WRONG(error, "--mean and --std take one number or three, as 0.485,0.456,0.406");
    for (size_t i = 0; i < deviation->count; i++)
        if (deviation->items[i] <= 0) return WRONG(error, "--std takes numbers above 0");
    for (size_t i = 0; i < size->count; i++)
        if (i > 1 || size->items[i] < 1 || size->items[i] > LAP_MAX_INPUT_SIDE ||
            size->items[i] != floor(size->items[i]))
            return WRONG(error, "--size takes a side, or WIDTHxHEIGHT, from 1 to %d pixels",
                         LAP_MAX_INPUT_SIDE);
    return LAP_OK;
}

static lap_status read_config(lap_vision *v, lap_error *error) {
    lap_error cause;
    const lap_status status =
        lap_picture_config_read(&v->invocation->arena, v->invocation->model_path, &v->config, &cause);
    if (status == LAP_OK) return LAP_OK;
    return LAP_FAIL(error, status, "%.*s; give --no-config, and its settings as options",
                    lap_error_cause_length(&cause), cause.message);
}

static lap_status find_labels(lap_vision *v, lap_error *error) {
    const lap_method_info *method = v->invocation->method;
    const char *path = v->invocation->arguments.pictures.labels;
    if (path) return lap_labels_read(&v->invocation->arena, path, &v->labels, error);
    v->labels = v->config.labels;
    for (size_t i = method->output_count; i--;) {
        const lap_annotation *a = &method->output_annotations[i];
        size_t count = a->label_count;
        while (count && !*a->labels[count - 1]) count--; // empty lines at the end of its file
        if (count) v->labels = (lap_labels){NULL, a->labels, count, 0};
    }
    return LAP_OK;
}

lap_status lap_vision_open(lap_invocation *invocation, lap_vision *vision, lap_error *error) {
    const lap_texts *paths = &invocation->arguments.pictures.paths;
    *vision = (lap_vision){.invocation = invocation};
    // A slip in the last name should not cost the work on all before it.
    for (size_t i = 0; i < paths->count; i++) {
        lap_picture_reader reader;
        const lap_status status = lap_picture_open(paths->items[i], &reader, error);
        lap_picture_close(&reader);
        LAP_TRY(status);
    }
    LAP_TRY(lap_invocation_open_module(invocation, error));
    LAP_TRY(lap_picture_input_of(invocation->method, &vision->input, error));
    vision->size_is_fixed = !vision->input.may_be_bounds;
    if (!invocation->arguments.pictures.no_config) LAP_TRY(read_config(vision, error));
    LAP_TRY(find_labels(vision, error));
    return lap_invocation_create_executor(invocation, error);
}

static void settle_resizing(const lap_vision *v, lap_preprocessing *p) {
    const lap_picture_arguments *given = &v->invocation->arguments.pictures;
    const lap_preprocessing *config = &v->config.preprocessing;
    lap_resizing *r = &p->resizing;
    if (config->resizing_source) {
        const lap_resizing usual = *r;
        *r = config->resizing;
        r->padding = usual.padding;
        if (!r->width || !r->height) r->width = usual.width, r->height = usual.height;
        p->resizing_source = config->resizing_source;
    }
    const lap_resize_fit fit = (lap_resize_fit)lap_choice_index(lap_fit_names, given->fit, (int)r->fit);
    if (given->fit && (fit != r->fit || fit != LAP_FIT_CROP)) r->crop = 1;
    if (given->crop) r->crop = given->crop;
    r->fit = given->crop && !given->fit ? LAP_FIT_CROP : fit;
    r->filter = (lap_resize_filter)lap_choice_index(lap_filter_names, given->filter, (int)r->filter);
    if (given->fit || given->crop || given->filter) p->resizing_source = "the options";
    if (given->size.count)
        r->width = (int)given->size.items[0], r->height = (int)given->size.items[given->size.count - 1];
}

static void settle_normalization(const lap_vision *v, lap_preprocessing *p) {
    const lap_picture_arguments *given = &v->invocation->arguments.pictures;
    const lap_annotation *own = v->input.annotation;
    lap_normalization *n = &p->normalization;
    p->bgr = given->bgr || v->config.preprocessing.bgr;
    if (given->mean.count) {
        double white = 1;
        for (size_t c = 0; c < LAP_RGB; c++) {
            n->mean[c] = given->mean.items[c % given->mean.count];
            n->deviation[c] = given->deviation.items[c % given->deviation.count];
            if (fabs(n->mean[c]) > 1 || n->deviation[c] > 1) white = UINT8_MAX;
        }
        const double unit = UINT8_MAX / (given->range ? given->range : white);
        for (size_t c = 0; c < LAP_RGB; c++) n->mean[c] *= unit, n->deviation[c] *= unit;
        p->normalization_source = "the options";
    } else if (own->channels) {
        for (size_t c = 0; c < LAP_RGB; c++)
            n->mean[c] = own->mean[c % own->channels], n->deviation[c] = own->deviation[c % own->channels];
        p->normalization_source = "the model";
    } else if (lap_integer_normalization(&v->input, n) && !own->scale) {
        p->normalization_source = "the input's type";
    } else if (v->config.preprocessing.normalization_source) {
        *n = v->config.preprocessing.normalization;
        p->normalization_source = v->config.preprocessing.normalization_source;
    }
}

static void forget_run(lap_vision *v) {
    free(v->resized.picture.pixels);
    v->resized.picture.pixels = NULL;
    lap_arena_free(&v->arena);
}

static lap_status run(lap_vision *v, const char *picture, int64_t batch, lap_error *error) {
    const lap_method_info *method = v->invocation->method;
    lap_picture_input input = v->input;
    lap_array array;
    const lap_array *outputs;
    size_t count;
    input.batch = batch;
    forget_run(v);
    LAP_TRY(lap_picture_read_resized(picture, &v->preprocessing.resizing, &v->resized, error));
    LAP_TRY(lap_picture_to_array(&v->arena, &v->resized.picture, &input, &v->preprocessing, &array, error));
    LAP_TRY(lap_executor_run(v->invocation->executor, method->name, &array, 1, &outputs, &count, error));
    return lap_outputs_of(&v->arena, outputs, method->output_annotations, count, batch, &v->outputs, error);
}

static int side_within(int64_t declared, int wanted) {
    return declared ? (int)LAP_MIN(declared, wanted) : wanted;
}

// Only a run can tell whether a shape is an upper bound. So one picture at the usual size is tried first,
// then the declared size, and then the declared batch.
lap_status lap_vision_run(lap_vision *vision, const char *picture, const lap_preprocessing *usual,
                          lap_error *error) {
    const lap_picture_input *input = &vision->input;
    lap_resizing *r = &vision->preprocessing.resizing;
    vision->preprocessing = *usual;
    settle_resizing(vision, &vision->preprocessing);
    settle_normalization(vision, &vision->preprocessing);
    if (!vision->invocation->arguments.pictures.size.count) {
        r->width = side_within(input->width, r->width);
        r->height = side_within(input->height, r->height);
        const bool is_smaller = r->width < input->width || r->height < input->height;
        if (is_smaller && !vision->size_is_fixed && run(vision, picture, 1, error) == LAP_OK) return LAP_OK;
        vision->size_is_fixed = true;
        if (input->width) r->width = side_within(input->width, LAP_MAX_INPUT_SIDE);
        if (input->height) r->height = side_within(input->height, LAP_MAX_INPUT_SIDE);
    }
    if (input->batch > 1 && !vision->batch_is_fixed && run(vision, picture, 1, error) == LAP_OK)
        return LAP_OK;
    vision->batch_is_fixed = true;
    return run(vision, picture, LAP_MAX(input->batch, 1), error);
}

static const char *source_of(const char *source) {
    return source ? source : "the usual for such a model";
}

void lap_vision_note(const lap_vision *vision) {
    const lap_preprocessing *p = &vision->preprocessing;
    const lap_resizing *r = &p->resizing;
    char crop[32] = "", mean[64] = "", deviation[64] = "";
    if (r->crop < 1 || r->fit == LAP_FIT_CROP) LAP_APPEND(crop, " --crop %.4g", r->crop);
    for (int c = 0; c < vision->input.channels; c++) {
        LAP_APPEND(mean, "%s%.6g", c ? "," : "", p->normalization.mean[c]);
        LAP_APPEND(deviation, "%s%.6g", c ? "," : "", p->normalization.deviation[c]);
    }
    lap_note("resized with --size %dx%d --resize %s%s --filter %s (%s)", r->width, r->height,
             lap_fit_names[r->fit], crop, lap_filter_names[r->filter], source_of(p->resizing_source));
    lap_note("normalized with --mean %s --std %s --range 255%s (%s)", mean, deviation, p->bgr ? " --bgr" : "",
             source_of(p->normalization_source));
    if (!vision->labels.count) lap_note("the model has no labels; --labels FILE names the classes");
    lap_invocation_note_device(vision->invocation);
}

void lap_vision_close(lap_vision *vision) {
    forget_run(vision);
}

void lap_vision_print_class(const lap_vision *vision, lap_printer *json, size_t index, double score) {
    lap_print_count(json, "index", index);
    lap_print_text(json, "label", lap_label_of(&vision->labels, index));
    lap_print_number(json, "score", score);
}
