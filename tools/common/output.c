#include "output.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/text.h"

#define CLEAR_LINE "\r\033[K"
#define REDRAW_SECONDS 0.1

static lap_bytes notes;
static char placement[1024];  // the last note
static double progress_drawn; // when; zero while there is no bar

static void begin_value(lap_printer *json, const char *key) {
    if (!json->file) json->file = stdout;
    if (json->after_value) fputs(", ", json->file);
    if (key) fprintf(json->file, "\"%s\": ", key);
    json->after_value = true;
}

void lap_print_open(lap_printer *json, const char *key, char bracket) {
    begin_value(json, key);
    fputc(bracket, json->file);
    json->depth++;
    json->after_value = false;
}

void lap_print_close(lap_printer *json, char bracket) {
    fputc(bracket, json->file);
    json->after_value = true;
    if (--json->depth == 0) fputc('\n', json->file);
}

void lap_print_bytes(lap_printer *json, const char *key, const char *text, size_t length) {
    begin_value(json, key);
    fputc('"', json->file);
    for (size_t at = 0; at < length;) {
        int32_t code;
        ptrdiff_t size = utf8proc_iterate((const uint8_t *)text + at, (ptrdiff_t)(length - at), &code);
        if (size < 1)
            fputs("\\ufffd", json->file);
        else if (code == '"' || code == '\\')
            fprintf(json->file, "\\%c", code);
        else if (code == '\n')
            fputs("\\n", json->file);
        else if (code < ' ')
            fprintf(json->file, "\\u%04x", (unsigned)code);
        else
            fwrite(text + at, 1, (size_t)size, json->file);
        at += size < 1 ? 1 : (size_t)size;
    }
    fputc('"', json->file);
}

void lap_print_text(lap_printer *json, const char *key, const char *text) {
    if (text)
        lap_print_bytes(json, key, text, strlen(text));
    else
        lap_print_number(json, key, NAN);
}

void lap_print_number(lap_printer *json, const char *key, double number) {
    begin_value(json, key);
    if (isfinite(number))
        fprintf(json->file, "%.12g", number);
    else
        fputs("null", json->file);
}

void lap_print_bool(lap_printer *json, const char *key, bool value) {
    begin_value(json, key);
    fputs(value ? "true" : "false", json->file);
}

void lap_print_count(lap_printer *json, const char *key, uint64_t count) {
    begin_value(json, key);
    fprintf(json->file, "%" PRIu64, count);
}

void lap_print_digits(lap_printer *json, const char *key, const char *number) {
    begin_value(json, key);
    fputs(number, json->file);
}

void lap_print_texts(lap_printer *json, const char *key, const char *const *texts) {
    lap_print_open(json, key, '[');
    for (; *texts; texts++) lap_print_text(json, NULL, *texts);
    lap_print_close(json, ']');
}

void lap_print_ids(lap_printer *json, const char *key, const int32_t *ids, size_t count) {
    lap_print_open(json, key, '[');
    for (size_t i = 0; i < count; i++) lap_print_count(json, NULL, (uint64_t)ids[i]);
    lap_print_close(json, ']');
}

lap_status lap_output_flush(lap_error *error) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_IO, "cannot write to standard output: %s", strerror(errno));
}

void lap_note(const char *format, ...) {
    char line[2 * sizeof(lap_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length++] = '\n';
    if (!lap_bytes_append(&notes, line, length)) fwrite(line, 1, length, stderr);
}

void lap_note_all(const char *const *sentences) {
    for (; *sentences; sentences++) lap_note("%s", *sentences);
}

lap_shares lap_shares_of(const lap_context_info *info) {
    const lap_tally *t = info->tally;
    lap_shares gpu = {(double)t->gpu_nodes / (double)t->nodes, t->gpu_operations / t->operations};
    return strcmp(info->device->kind, "cpu") == 0 ? (lap_shares){1 - gpu.nodes, 1 - gpu.arithmetic} : gpu;
}

// Rounded down, so that 100 means all.
static double percent(double share) {
    return floor(share * 1000) / 10;
}

void lap_note_device(const lap_context_info *info) {
    lap_note_all(info->notes);
    const lap_device_info *device = info->device;
    lap_shares shares = lap_shares_of(info);
    char work[96] = "no node ran";
    if (info->tally->nodes)
        snprintf(work, sizeof work, "%g%% of nodes and %g%% of arithmetic ran there", percent(shares.nodes),
                 percent(shares.arithmetic));
    snprintf(placement, sizeof placement, "device: %s, %s, %s kernels, driver %s; %s; %s copied across\n",
             device->id, device->name, info->kernels, device->driver, work,
             lap_size(info->tally->copied_bytes).text);
    if (strcmp(device->kind, "software") == 0)
        lap_note("%s is a software device: it computes on the CPU, and --device cpu is faster", device->id);
    bool has_gpu = info->rest && strcmp(info->rest, "cpu") != 0;
    if (info->fallback_nodes)
        lap_note("%zu of %zu nodes fell back to %s%sthe CPU; `lapilli plan` says why", info->fallback_nodes,
                 info->nodes, has_gpu ? info->rest : "", has_gpu ? " or " : "");
}

void lap_notes_end(bool print) {
    if (print && notes.count) fwrite(notes.items, 1, notes.count, stderr);
    if (print) fputs(placement, stderr);
    free(notes.items);
    notes = (lap_bytes){0};
    placement[0] = '\0';
}

void lap_progress(const char *label, uint64_t done, uint64_t total, const char *detail) {
    static const char full[] = "====================";
    const int width = sizeof full - 1;
    double now = lap_seconds();
    if ((done < total && now - progress_drawn < REDRAW_SECONDS) || !isatty(STDERR_FILENO)) return;
    double share = done < total ? (double)done / (double)total : 1;
    fprintf(stderr, CLEAR_LINE "%.26s [%-*.*s] %3d%% %s", label, width, (int)(share * width), full,
            (int)(share * 100), detail);
    progress_drawn = now;
}

void lap_progress_show(void *user, const char *label, size_t done, size_t total) {
    (void)user;
    lap_progress(label, done, total, "");
}

void lap_progress_clear(void) {
    if (progress_drawn) fputs(CLEAR_LINE, stderr);
    progress_drawn = 0;
}

lap_size_text lap_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= LAP_KIB && unit + 1 < LAP_COUNT(units); unit++) size /= LAP_KIB;
    lap_size_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}

lap_printable_text lap_printable(const char *text) {
    lap_printable_text out;
    snprintf(out.text, sizeof out.text, "%s", text);
    for (char *c = out.text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f') *c = '?';
    return out;
}

int lap_short_id_length(const char *device) {
    return (int)strcspn(device, lap_is_accelerator(device) ? ":" : "");
}

void lap_print_limits(const lap_device_info *device, const char *indent) {
    if (device->memory_bytes) printf("%smemory   %s\n", indent, lap_size(device->memory_bytes).text);
    if (device->max_invocations)
        printf("%slimits   binding %s, allocation %s, shared memory %s, %u invocations, subgroups of %u\n",
               indent, lap_size(device->max_binding_bytes).text, lap_size(device->max_allocation_bytes).text,
               lap_size(device->shared_memory_bytes).text, device->max_invocations, device->subgroup_size);
}

lap_printable_text lap_threads_text(const lap_device_info *cpu) {
    lap_printable_text out = {""};
    LAP_APPEND(out.text, "%u", cpu->threads);
    if (cpu->decode_threads != cpu->threads) LAP_APPEND(out.text, ", and %u in decode", cpu->decode_threads);
    LAP_APPEND(out.text, " (%s)", cpu->threads_reason);
    return out;
}

void lap_print_threads(lap_printer *json, const lap_device_info *device) {
    if (!device->threads) return;
    lap_print_count(json, "threads", device->threads);
    lap_print_count(json, "decode_threads", device->decode_threads);
    lap_print_text(json, "threads_reason", device->threads_reason);
}

uint64_t lap_peak_rss(void) {
    static const char key[] = "VmHWM:";
    uint64_t kib = 0;
    char line[128];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0) kib = strtoull(line + strlen(key), NULL, 10);
    if (status) fclose(status);
    struct rusage usage;
    if (kib || getrusage(RUSAGE_SELF, &usage) != 0) return kib * LAP_KIB;
#ifdef __APPLE__ // which counts bytes
    return (uint64_t)usage.ru_maxrss;
#else
    return (uint64_t)usage.ru_maxrss * LAP_KIB;
#endif
}
