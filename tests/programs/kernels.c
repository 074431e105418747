// Runs the table of kernel cases: by default on every kernel set of every device.
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/gpu.h"
#include "backend/gpu/tune.h"
#include "verify/conformance/check.h"

enum { EXIT_USAGE = 2, MAX_GPU_KERNELS = 256 };

typedef struct session {
    const char *device, *kernels, *precision, *filter; // NULL for all
    const char *limits;
    int threads;
    uint32_t tiling;    // of each GPU kernel, from 1; 0 for the usual one
    size_t part, parts; // of the cases, for running several processes at once
    bool quiet;
    size_t passed, failed, declined;
    bool used_gpu, gpu_kernel_ran[MAX_GPU_KERNELS];
} session;

static void note_gpu_kernel(session *s, const char *kernel) {
    for (size_t i = 0; i < MAX_GPU_KERNELS && lap_gpu_kernel_name(i); i++)
        if (strcmp(lap_gpu_kernel_name(i), kernel) == 0) s->gpu_kernel_ran[i] = true;
}

static void print_verdict(const char *name, const lap_case_result *verdict) {
    if (verdict->declined) {
        printf("declined %s: %s\n", name, verdict->reason);
        return;
    }
    printf("%s %s:", verdict->passed ? "ok  " : "FAIL", name);
    for (size_t i = 0; i < verdict->kernel_count; i++) printf(" %s", verdict->kernels[i]);
    printf(", error %.1e of %.1e, worst element %.1e", verdict->error, verdict->tolerance, verdict->worst);
    if (verdict->overwritten) printf(", %zu elements overwritten", verdict->overwritten);
    printf("\n");
}

static void run_case(session *s, lap_checker *checker, size_t index) {
    lap_case_name name = lap_case_print(index);
    if (s->filter && !strstr(name.text, s->filter)) return;
    lap_case_result verdict;
    lap_error error;
    if (lap_check_case(checker, index, &verdict, &error) != LAP_OK)
        printf("FAIL %s: %s\n", name.text, error.message);
    else if (!s->quiet || !(verdict.passed || verdict.declined))
        print_verdict(name.text, &verdict);
    for (size_t i = 0; i < verdict.kernel_count; i++) note_gpu_kernel(s, verdict.kernels[i]);
    ++*(verdict.passed ? &s->passed : verdict.declined ? &s->declined : &s->failed);
}

static void run_set(session *s, const char *device, const char *kernels) {
    lap_context_options options = {.device = device,
                                   .kernels = kernels,
                                   .precision = s->precision,
                                   .threads = s->threads,
                                   .limits = s->limits};
    lap_checker checker;
    lap_error error;
    if (lap_checker_open(&options, &checker, &error) != LAP_OK) {
        printf("FAIL %s: %s\n", device, error.message);
        s->failed++;
        return;
    }
    lap_backend *backend = lap_primary(&checker.subject.targets);
    printf("== %s (%s), kernels %s\n", backend->device.id, backend->device.name, backend->kernels);
    if (lap_gpu_of(backend)) lap_gpu_prefer_tiling(backend, s->tiling);
    s->used_gpu |= lap_gpu_of(backend) != NULL;
    for (size_t i = s->part; i < lap_case_count(); i += s->parts) run_case(s, &checker, i);
    lap_checker_close(&checker);
}

static void run_devices(session *s, const lap_devices *devices) {
    const lap_device_info *device;
    for (size_t i = 0; (device = lap_devices_get(devices, i)); i++) {
        if (s->device && strncmp(device->id, s->device, strlen(s->device)) != 0) continue;
        for (const char *const *set = device->kernel_sets; *set; set++)
            if (!s->kernels || strcmp(*set, s->kernels) == 0 ||
                (!set[1] && strcmp(s->kernels, "default") == 0))
                run_set(s, device->id, *set);
    }
    const char *note = lap_devices_note_for(devices, s->device ? s->device : "vulkan");
    if (note) printf("no GPU was checked: %s\n", note);
    bool all = !s->filter && s->parts == 1;
    for (size_t i = 0; s->used_gpu && all && i < MAX_GPU_KERNELS && lap_gpu_kernel_name(i); i++)
        if (!s->gpu_kernel_ran[i]) printf("never ran: %s\n", lap_gpu_kernel_name(i));
}

// "2/4" is the second of four parts.
static bool read_part(const char *text, session *s) {
    char *end;
    s->part = strtoul(text, &end, 10) - 1;
    s->parts = *end == '/' ? strtoul(end + 1, &end, 10) : 0;
    return !*end && s->part < s->parts && s->parts <= lap_case_count();
}

static bool parse(int argc, char **argv, session *s) {
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'},    {"kernels", required_argument, NULL, 'k'},
        {"precision", required_argument, NULL, 'r'}, {"filter", required_argument, NULL, 'f'},
        {"threads", required_argument, NULL, 't'},   {"limits", required_argument, NULL, 'l'},
        {"quiet", no_argument, NULL, 'q'},           {"part", required_argument, NULL, 'p'},
        {"tiling", required_argument, NULL, 'i'},    {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'd': s->device = optarg; break;
        case 'k': s->kernels = optarg; break;
        case 'r': s->precision = optarg; break;
        case 'f': s->filter = optarg; break;
        case 't': s->threads = (int)strtol(optarg, NULL, 10); break;
        case 'i': s->tiling = (uint32_t)strtoul(optarg, NULL, 10); break;
        case 'l': s->limits = optarg; break;
        case 'q': s->quiet = true; break;
        case 'p':
            if (!read_part(optarg, s)) return false;
            break;
        default: return false;
        }
    }
    return optind == argc;
}

int main(int argc, char **argv) {
    session s = {.parts = 1};
    if (!parse(argc, argv, &s)) {
        fprintf(stderr,
                "usage: kernels [--device ID] [--kernels SET] [--precision f16] [--filter TEXT] [--part I/N] "
                "[--limits NAME] [--tiling N] [--threads N] [--quiet]\n");
        return EXIT_USAGE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    lap_devices *devices;
    lap_error error;
    if (lap_devices_open_within(s.limits, &devices, &error) != LAP_OK) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    if (s.device && lap_is_accelerator(s.device))
        run_set(&s, s.device, s.kernels);
    else
        run_devices(&s, devices);
    lap_devices_close(devices);
    if (s.passed + s.failed + s.declined == 0)
        fprintf(stderr, "no device, kernel set and case match the options\n");
    printf("%zu passed, %zu failed", s.passed, s.failed);
    if (s.declined) printf(", %zu declined", s.declined);
    printf("\n");
    return s.passed > 0 && s.failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
