// A first GPU program: fills buffer a, has copy.comp copy it to buffer b, and prints both.
//
//     copy [DEVICE]
#include <stdio.h>
#include <string.h>

#include <lapilli/lapilli.h>

enum { COUNT = 32, THREADS = 16 };

// What `glslc -mfmt=c copy.comp` writes.
static const uint32_t spirv[] =
#include "copy.inc"
    ;

static void print(const char *name, const uint32_t *words) {
    printf("%s:", name);
    for (int i = 0; i < COUNT; i++) printf(" %u", words[i]);
    putchar('\n');
}

static lap_status copy(const lap_kernel *kernel, lap_buffer *const buffers[2], bool *same, lap_error *error) {
    uint32_t *a = lap_buffer_data(buffers[0]), *b = lap_buffer_data(buffers[1]);
    for (uint32_t i = 0; i < COUNT; i++) a[i] = (i + 1) * (i + 1);
    lap_dispatch_options job = {
        .size = sizeof job, .buffers = buffers, .buffer_count = 2, .groups = {COUNT / THREADS}};
    lap_status status = lap_kernel_dispatch(kernel, &job, error);
    if (status != LAP_OK) return status;
    print("a", a);
    print("b", b);
    *same = memcmp(a, b, COUNT * sizeof *a) == 0;
    return LAP_OK;
}

int main(int argc, char **argv) {
    lap_context_options options = {.size = sizeof options, .device = argc > 1 ? argv[1] : "vulkan"};
    lap_compute *gpu;
    lap_buffer *buffers[2] = {NULL, NULL};
    lap_kernel *kernel = NULL;
    lap_error error;
    bool same = false;

    lap_status status = lap_compute_open(&options, &gpu, &error);
    if (status == LAP_OK)
        fprintf(stderr, "on %s (%s)\n", lap_compute_describe(gpu)->name, lap_compute_describe(gpu)->kind);
    for (int i = 0; i < 2 && status == LAP_OK; i++)
        status = lap_buffer_create(gpu, COUNT * sizeof(uint32_t), &buffers[i], &error);
    if (status == LAP_OK) status = lap_kernel_create(gpu, spirv, sizeof spirv, &kernel, &error);
    if (status == LAP_OK) status = copy(kernel, buffers, &same, &error);
    if (!same) fprintf(stderr, "copy: %s\n", status == LAP_OK ? "b differs from a" : error.message);

    lap_kernel_free(kernel);
    lap_buffer_free(buffers[0]);
    lap_buffer_free(buffers[1]);
    lap_compute_close(gpu);
    return !same;
}
