// lapilli detect: finds the objects in a picture, and draws their boxes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "pictures/draw.h"
#include "vision.h"

enum { USUAL_SIDE = 640 };

static const lap_option options[] = {
    {"--output", "-o", "FILE", "write the picture with the boxes drawn on it, as a PNG",
     LAP_INTO(pictures.drawing), .remote_use = LAP_REMOTE_RESULT},
    {"--threshold", NULL, "P", "the least score of an object (default: 0.25, or 0.5 for mediapipe)",
     LAP_INTO(pictures.threshold), .high = 1},
    {"--iou", NULL, "F", "of a class's boxes that overlap by more, keep the best (default: 0.45, or 0.3)",
     LAP_INTO(pictures.overlap), .high = 1},
    {"--top", "-n", "N", "the most objects to list", LAP_INTO(pictures.top), .preset = "300", .low = 1,
     .high = 10000},
    {"--layout", NULL, "NAME", "how to read the outputs", LAP_INTO(pictures.layout),
     .choices = lap_layout_names},
    {0},
};

static lap_status check(const lap_arguments *arguments, lap_error *error) {
    const char *path = arguments->pictures.drawing, *ending = path ? strrchr(lap_path_name(path), '.') : NULL;
    if (ending && strcasecmp(ending, ".png") != 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "-o writes a PNG, so its name cannot end in %s", ending);
    return lap_picture_options_check(arguments, error);
}

// As Ultralytics, TensorFlow's detection API, torchvision, pytorch-ssd, transformers and MediaPipe prepare
// pictures.
static lap_preprocessing usual_for(lap_layout_kind kind, const lap_method_info *method) {
    lap_preprocessing usual = {
        .resizing = {USUAL_SIDE, USUAL_SIDE, LAP_FIT_STRETCH, 1, false, LAP_FILTER_LINEAR, LAP_YOLO_PADDING},
        .normalization = lap_uniform_normalization(0, UINT8_MAX)};
    if (kind <= LAP_LAYOUT_END_TO_END) usual.resizing.fit = LAP_FIT_LETTERBOX;
    if (kind == LAP_LAYOUT_TENSORFLOW || kind == LAP_LAYOUT_MEDIAPIPE)
        usual.normalization = lap_uniform_normalization(127.5, 127.5);
    if (kind == LAP_LAYOUT_MEDIAPIPE) usual.resizing.fit = LAP_FIT_LETTERBOX, usual.resizing.padding = 0;
    if (kind == LAP_LAYOUT_SSD_RAW) usual.normalization = lap_uniform_normalization(127, 128);
    // torchvision's SSDs normalize by themselves, and that of ONNX's model zoo does not.
    const char *first = method->output_count ? method->output_annotations->name : NULL;
    const bool is_from_zoo = kind == LAP_LAYOUT_SSD && first && strcmp(first, "bboxes") == 0;
    if (kind == LAP_LAYOUT_DETR || is_from_zoo) usual.normalization = lap_imagenet_normalization;
    if (kind == LAP_LAYOUT_SSD || kind == LAP_LAYOUT_DETR) usual.resizing.filter = LAP_FILTER_BILINEAR;
    return usual;
}

static lap_detection_limits limits_for(const lap_picture_arguments *given, lap_layout_kind kind) {
    const bool is_mediapipe = kind == LAP_LAYOUT_MEDIAPIPE;
    return (lap_detection_limits){given->threshold >= 0 ? given->threshold
                                  : is_mediapipe        ? 0.5
                                                        : 0.25,
                                  given->overlap >= 0 ? given->overlap
                                  : is_mediapipe      ? 0.3
                                                      : 0.45,
                                  (size_t)given->top};
}

// Only a run shows the outputs' shapes. Their number hints at the layout, and a wrong hint costs a second
// run.
static lap_status run(lap_vision *vision, lap_layout *layout, lap_error *error) {
    static const lap_layout_kind hints[] = {LAP_LAYOUT_YOLOV8, LAP_LAYOUT_YOLOV8, LAP_LAYOUT_SSD_RAW,
                                            LAP_LAYOUT_SSD, LAP_LAYOUT_TENSORFLOW};
    const lap_arguments *arguments = &vision->invocation->arguments;
    lap_layout_kind kind =
        (lap_layout_kind)lap_choice_index(lap_layout_names, arguments->pictures.layout, LAP_LAYOUT_UNKNOWN);
    lap_layout_kind assumed =
        kind != LAP_LAYOUT_UNKNOWN
            ? kind
            : hints[LAP_MIN(vision->invocation->method->output_count, LAP_COUNT(hints) - 1)];
    for (;; assumed = kind = layout->kind) {
        const lap_preprocessing usual = usual_for(assumed, vision->invocation->method);
        LAP_TRY(lap_vision_run(vision, arguments->pictures.paths.items[0], &usual, error));
        LAP_TRY(lap_layout_find(vision->outputs, kind, &vision->resized.picture, vision->labels.count, layout,
                                error));
        if (layout->kind == assumed || LAP_MAX(layout->kind, assumed) <= LAP_LAYOUT_END_TO_END) return LAP_OK;
    }
}

// YOLO and TensorFlow Lite count from the first real class; TensorFlow's own outputs keep 0 for the
// background.
static lap_status fit_labels(lap_labels *labels, const lap_layout *layout, const lap_detections *found,
                             lap_error *error) {
    if (!labels->count) return LAP_OK;
    if (layout->has_background && labels->count + 1 == layout->classes && !lap_labels_have_background(labels))
        return labels->first = 1, LAP_OK;
    if (layout->classes) return lap_labels_fit(labels, layout->classes, error);
    if (lap_output_is_named(layout->class_index.output, "detection_classes"))
        labels->first = !lap_labels_have_background(labels);
    else if (layout->kind != LAP_LAYOUT_SSD)
        lap_labels_drop_background(labels);
    else if (!lap_labels_have_background(labels))
        lap_note(
            "class 0 is taken to be '%s'; if the model counts from 1, start the labels with 'background'",
            lap_printable(labels->names[0]).text);
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].index >= labels->first + labels->count)
            return LAP_FAIL(
                error, LAP_ERROR_FORMAT,
                "the labels of %s end at class %lld, and the model has found class %zu; give the list "
                "that goes with it",
                labels->source ? labels->source : "the model", (long long)(labels->first + labels->count) - 1,
                found->items[i].index);
    return LAP_OK;
}

// The best are drawn last, and so lie on top.
static lap_status draw(const lap_vision *vision, const lap_detections *found, lap_error *error) {
    const lap_arguments *arguments = &vision->invocation->arguments;
    lap_picture picture;
    lap_status status = lap_picture_read(arguments->pictures.paths.items[0], &picture, error);
    for (size_t i = found->count; status == LAP_OK && i--;) {
        const lap_detection *d = &found->items[i];
        const char *label = lap_label_of(&vision->labels, d->index);
        char caption[64];
        if (label && lap_can_draw(label))
            snprintf(caption, sizeof caption, "%.32s %.2f", label, d->score);
        else
            snprintf(caption, sizeof caption, "class %zu %.2f", d->index, d->score);
        lap_draw_detection(&picture, d, caption);
    }
    if (status == LAP_OK) status = lap_picture_write(arguments->pictures.drawing, &picture, error);
    free(picture.pixels);
    return status;
}

static void print_json(const lap_vision *vision, const lap_detections *found) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '[');
    for (size_t i = 0; i < found->count; i++) {
        const lap_detection *d = &found->items[i];
        const double box[] = {d->left, d->top, d->right, d->bottom};
        lap_print_open(&json, NULL, '{');
        lap_vision_print_class(vision, &json, d->index, d->score);
        lap_print_open(&json, "box", '[');
        for (size_t k = 0; k < LAP_COUNT(box); k++) lap_print_number(&json, NULL, box[k]);
        lap_print_close(&json, ']');
        lap_print_close(&json, '}');
    }
    lap_print_close(&json, ']');
}

static void print_text(const lap_vision *vision, const lap_detections *found) {
    if (found->count) puts(" score   left    top  right bottom  class");
    for (size_t i = 0; i < found->count; i++) {
        const lap_detection *d = &found->items[i];
        const char *label = lap_label_of(&vision->labels, d->index);
        printf("%6.3f %6.0f %6.0f %6.0f %6.0f  %5zu%s%s\n", d->score, d->left, d->top, d->right, d->bottom,
               d->index, label ? "  " : "", lap_printable(label ? label : "").text);
    }
}

static lap_status report(lap_vision *vision, lap_detections *found, lap_error *error) {
    const lap_arguments *arguments = &vision->invocation->arguments;
    lap_layout layout;
    LAP_TRY(run(vision, &layout, error));
    const lap_detection_limits limits = limits_for(&arguments->pictures, layout.kind);
    LAP_TRY(lap_detections_find(&layout, &vision->resized, limits, found, error));
    LAP_TRY(fit_labels(&vision->labels, &layout, found, error));
    if (arguments->pictures.drawing) LAP_TRY(draw(vision, found, error));
    (arguments->json ? print_json : print_text)(vision, found);
    if (!found->count) lap_note("no object reaches the --threshold of %g", limits.threshold);
    if (!arguments->pictures.layout)
        lap_note("read the outputs with --layout %s", lap_layout_names[layout.kind]);
    lap_vision_note(vision);
    return LAP_OK;
}

static lap_status detect(lap_invocation *invocation, lap_error *error) {
    lap_vision vision;
    lap_detections found = {0};
    lap_status status = lap_vision_open(invocation, &vision, error);
    if (status == LAP_OK) status = report(&vision, &found, error);
    free(found.items);
    lap_vision_close(&vision);
    return status;
}

const lap_command lap_command_detect = {
    .name = "detect",
    .usage = "MODEL IMAGE [-o OUT.png] [OPTIONS]",
    .summary = "Find the objects in a picture, and draw their boxes",
    .takes_model = true,
    .most_pictures = 1,
    .options = {options, lap_picture_options, lap_program_options, lap_device_options},
    .check = check,
    .run = detect,
};
