// Preloaded, it stands for the kernel's side of the NPU that NPU_KERNEL names, and computes nothing:
//
//   a311d    VeriSilicon's in an Amlogic A311D, under etnaviv
//   imx8mp   VeriSilicon's in an i.MX 8M Plus, under etnaviv
//   rk3588   Rockchip's, under rocket
//   imx93    an Ethos-U65, under ethosu
//
// The file NPU_JOBS gets a line for each submission, with the number of its operations on the convolution
// engine.
#if __has_include(<drm/rocket_accel.h>) // only newer headers have it
#include <dlfcn.h>
#include <drm/ethosu_accel.h>
#include <drm/etnaviv_drm.h>
#include <drm/rocket_accel.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, MEMORY = 1 << 30 };

typedef struct chip {
    const char *name, *driver, *node;
    int (*answer)(unsigned command, void *request);
    uint32_t model, revision, product, customer, change;
} chip;

static const chip *own_chip(void);

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define AT(type, address) ((type *)(uintptr_t)(address))

static int fail(int code) {
    errno = code;
    return -1;
}

// A buffer's handle is its first page in the device's file, and that place is its address too.
static uint32_t allocate(uint64_t bytes) {
    static uint32_t next = 1;
    uint32_t handle = next;
    next += (uint32_t)(bytes / PAGE + 1);
    return handle;
}

static int submit(unsigned operations) {
    const char *path = getenv("NPU_JOBS");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) return 0;
    fprintf(file, "%u\n", operations);
    return fclose(file);
}

static int describe_vivante(struct drm_etnaviv_param *request) {
    const chip *c = own_chip();
    switch (request->param) {
    case ETNAVIV_PARAM_GPU_MODEL: request->value = c->model; break;
    case ETNAVIV_PARAM_GPU_REVISION: request->value = c->revision; break;
    case ETNAVIV_PARAM_GPU_PRODUCT_ID: request->value = c->product; break;
    case ETNAVIV_PARAM_GPU_CUSTOMER_ID: request->value = c->customer; break;
    case ETNAVIV_PARAM_GPU_ECO_ID: request->value = c->change; break;
    case ETNAVIV_PARAM_SOFTPIN_START_ADDR: request->value = 1 << 22; break;
    default: request->value = 0;
    }
    return request->pipe ? fail(ENXIO) : 0;
}

// An operation starts with a write of one word, its address, to the engine's register.
static unsigned count_vivante(const struct drm_etnaviv_gem_submit *request) {
    const uint32_t start = 1U << 27 | 1U << 16 | 0x10a0 / 4, *words = AT(uint32_t, request->stream);
    unsigned count = 0;
    for (uint32_t i = 0; i < request->stream_size / 4; i += 2) count += words[i] == start;
    return count;
}

static int answer_etnaviv(unsigned command, void *request) {
    struct drm_etnaviv_gem_new *made = request;
    struct drm_etnaviv_gem_info *info = request;
    switch (command) {
    case DRM_ETNAVIV_GET_PARAM: return describe_vivante(request);
    case DRM_ETNAVIV_GEM_NEW: made->handle = allocate(made->size); return 0;
    case DRM_ETNAVIV_GEM_INFO: info->offset = (uint64_t)info->handle * PAGE; return 0;
    case DRM_ETNAVIV_PM_QUERY_DOM: return fail(EINVAL);
    case DRM_ETNAVIV_GEM_SUBMIT: return submit(count_vivante(request));
    default: return 0;
    }
}

static int answer_rocket(unsigned command, void *request) {
    struct drm_rocket_create_bo *made = request;
    if (command == DRM_ROCKET_SUBMIT) return submit(((struct drm_rocket_submit *)request)->job_count);
    if (command != DRM_ROCKET_CREATE_BO) return 0;
    made->handle = allocate(made->size);
    made->dma_address = made->offset = (uint64_t)made->handle * PAGE;
    return 0;
}

// A command has 16 bits of code, of which one says that a second word follows.
static unsigned count_ethos(const struct drm_ethosu_cmdstream_bo_create *request) {
    enum { CONVOLUTION = 2, DEPTHWISE, HAS_PAYLOAD = 0x4000 };
    const uint32_t *words = AT(uint32_t, request->data);
    unsigned count = 0;
    for (uint32_t i = 0; i < request->size / 4; i += words[i] & HAS_PAYLOAD ? 2 : 1)
        count += (uint16_t)words[i] == CONVOLUTION || (uint16_t)words[i] == DEPTHWISE;
    return count;
}

// A command stream's handle is one more than its count of operations.
static int answer_ethosu(unsigned command, void *request) {
    const struct drm_ethosu_npu_info npu = {.id = 0x10066001, .config = 0x10003008, .sram_size = 96 << 10};
    struct drm_ethosu_dev_query *query = request;
    struct drm_ethosu_bo_create *made = request;
    struct drm_ethosu_bo_mmap_offset *place = request;
    struct drm_ethosu_cmdstream_bo_create *stream = request;
    switch (command) {
    case DRM_ETHOSU_DEV_QUERY: *AT(struct drm_ethosu_npu_info, query->pointer) = npu; return 0;
    case DRM_ETHOSU_BO_CREATE: made->handle = allocate(made->size); return 0;
    case DRM_ETHOSU_BO_MMAP_OFFSET: place->offset = (uint64_t)place->handle * PAGE; return 0;
    case DRM_ETHOSU_CMDSTREAM_BO_CREATE: stream->handle = 1 + count_ethos(stream); return 0;
    case DRM_ETHOSU_SUBMIT:
        return submit(AT(struct drm_ethosu_job, ((struct drm_ethosu_submit *)request)->jobs)->cmd_bo - 1);
    default: return 0;
    }
}

static const chip *own_chip(void) {
    static const chip chips[] = {
        {"a311d", "etnaviv", "/dev/dri/renderD128", answer_etnaviv, 0x8000, 0x7120, 0x45080009, 0x88, 0},
        {"imx8mp", "etnaviv", "/dev/dri/renderD128", answer_etnaviv, 0x8000, 0x8002, 0x5080009, 0x9f,
         0x6000000},
        {"rk3588", "rocket", "/dev/accel/accel0", .answer = answer_rocket},
        {"imx93", "ethosu", "/dev/accel/accel0", .answer = answer_ethosu},
        {"", "", "", .answer = NULL},
    };
    const char *name = getenv("NPU_KERNEL");
    const chip *c = chips;
    while (*c->name && (!name || strcmp(c->name, name) != 0)) c++;
    return c;
}

static void give_text(char *target, __kernel_size_t *room, const char *text) {
    if (target) memcpy(target, text, *room < strlen(text) ? *room : strlen(text));
    *room = strlen(text);
}

static int give_version(struct drm_version *version) {
    version->version_major = 1;
    version->version_minor = 4;
    give_text(version->name, &version->name_len, own_chip()->driver);
    give_text(version->date, &version->date_len, "0");
    give_text(version->desc, &version->desc_len, "mock");
    return 0;
}

// No real device is reached.
int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    if (strncmp(path, "/dev/dri/", 9) != 0 && strncmp(path, "/dev/accel/", 11) != 0)
        return NEXT(open64)(path, flags, mode);
    int file = strcmp(path, own_chip()->node) == 0 ? memfd_create("npu", MFD_CLOEXEC) : -1;
    return file >= 0 && ftruncate(file, MEMORY) == 0 ? file : fail(ENOENT);
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *data = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != DRM_IOCTL_BASE) return NEXT(ioctl)(fd, request, data);
    if (_IOC_NR(request) == _IOC_NR(DRM_IOCTL_VERSION)) return give_version(data);
    return _IOC_NR(request) < DRM_COMMAND_BASE
               ? 0
               : own_chip()->answer(_IOC_NR(request) - DRM_COMMAND_BASE, data);
}
#endif
