#include "trace.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "os/output.h"
#include "os/overwrite.h"
#include "output.h"

typedef enum track { CPU_KERNELS = 1, GPU_KERNELS, GPU_SUBMISSIONS, ACCELERATOR_KERNELS, TRACK_END } track;

static const char *const track_names[] = {
    NULL, "CPU kernels", "GPU kernels", "GPU submissions, as the host timed them", "NPU or plug-in kernels"};

static track track_of(const lap_event *event) {
    if (event->kernel && lap_is_accelerator(event->device)) return ACCELERATOR_KERNELS;
    return !event->kernel ? GPU_SUBMISSIONS : strcmp(event->device, "cpu") == 0 ? CPU_KERNELS : GPU_KERNELS;
}

static void open_event(lap_printer *json, const char *phase, const char *name, track on) {
    lap_print_open(json, NULL, '{');
    lap_print_text(json, "ph", phase);
    lap_print_text(json, "name", name);
    lap_print_count(json, "pid", 1);
    lap_print_count(json, "tid", on);
}

static void print_track(lap_printer *json, track on) {
    open_event(json, "M", "thread_name", on);
    lap_print_open(json, "args", '{');
    lap_print_text(json, "name", track_names[on]);
    lap_print_close(json, '}');
    lap_print_close(json, '}');
}

// Viewers drop a slice that overlaps its neighbour, be it by a nanosecond. `*end` is where the track has got
// to.
static void print_event(lap_printer *json, const lap_event *event, double origin, double *end) {
    double start = fmax(round((event->start - origin) * 1e9), *end),
           length = fmax(floor(event->seconds * 1e9), 0);
    *end = start + length + 1;
    open_event(json, "X", event->kernel ? event->kernel : "submission", track_of(event));
    lap_print_text(json, "cat", event->kernel ? "kernel" : "submission");
    lap_print_number(json, "ts", start / 1e3);
    lap_print_number(json, "dur", length / 1e3);
    lap_print_open(json, "args", '{');
    lap_print_text(json, "device", event->device);
    if (event->kernel) {
        lap_print_text(json, "node", event->name);
        lap_print_text(json, "operators", event->operators);
        lap_print_number(json, "bytes", round(event->bytes));
        lap_print_number(json, "operations", round(event->operations));
    }
    lap_print_close(json, '}');
    lap_print_close(json, '}');
}

static void print_trace(lap_printer *json, const lap_events *events) {
    double ends[TRACK_END] = {0};
    lap_print_open(json, NULL, '{');
    lap_print_text(json, "displayTimeUnit", "ns");
    lap_print_open(json, "traceEvents", '[');
    for (track on = CPU_KERNELS; on < ACCELERATOR_KERNELS; on++) print_track(json, on);
    for (size_t i = 0; i < events->list.count; i++)
        print_event(json, &events->list.items[i], events->list.items[0].start,
                    &ends[track_of(&events->list.items[i])]);
    if (ends[ACCELERATOR_KERNELS]) print_track(json, ACCELERATOR_KERNELS);
    lap_print_close(json, ']');
    lap_print_close(json, '}');
}

lap_status lap_trace_write(const char *path, const lap_events *events, lap_error *error) {
    LAP_TRY(
        lap_overwrite_check(path, LAP_CONTENT_TRACE, NULL, 0, error)); // the run may have put a file there
    char *text = NULL;
    size_t size = 0;
    lap_printer json = {.file = open_memstream(&text, &size)};
    if (!json.file) return LAP_NO_MEMORY(error);
    print_trace(&json, events);
    bool whole = !ferror(json.file);
    whole &= fclose(json.file) == 0;
    lap_status status = whole ? lap_output_whole(path, text, size, error) : LAP_NO_MEMORY(error);
    free(text);
    if (events->dropped)
        lap_note("the trace ends early: it holds %zu events, and %zu more happened", events->list.count,
                 events->dropped);
    return status;
}
