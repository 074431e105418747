// Loaded before Mesa's mock of the V3D kernel driver, and adds what v3dv needs of it:
//
//   - V3D_GPU_ID=71 is a Pi 5, and anything else a Pi 4. MACHINE_MIB is the board's RAM.
//   - A job signals its sync objects, and a wait waits for them.
//   - The render node is the primary one too.
//
// V3D_JOBS names a file that gets each compute job as a line of JSON: its configuration, code and uniforms,
// and the addresses of its buffers.
#if __has_include(<drm/v3d_drm.h>) // only arm64's headers have it
#include <dlfcn.h>
#include <drm/v3d_drm.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

enum { HANDLES = 1 << 16, UNANSWERED = 1, DUMPED_WORDS = 64 };
enum { UNUSED, WAITING, SIGNALLED };
enum { SUBMIT_CPU = 0x0b, CPU_QUEUE = 12, PERF_COUNTERS = 13, LAST_PARAMETER = 14 }; // newer than the header

typedef struct buffer {
    uint32_t address, size;
} buffer;

typedef struct drm_device {
    char **nodes;
    int available_nodes;
} drm_device;

static atomic_char syncs[HANDLES];
static buffer buffers[HANDLES];

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define AT(type, address) ((type *)(uintptr_t)(address))

int drmGetDevices2(uint32_t flags, drm_device **devices, int most);

static int fail(int code) {
    errno = code;
    return -1;
}

static int signal_job(uint64_t extensions) {
    for (struct drm_v3d_extension *e = AT(struct drm_v3d_extension, extensions); e;
         e = AT(struct drm_v3d_extension, e->next)) {
        const struct drm_v3d_multi_sync *list = (void *)e;
        for (uint32_t i = 0; e->id == DRM_V3D_EXT_ID_MULTI_SYNC && i < list->out_sync_count; i++)
            syncs[AT(struct drm_v3d_sem, list->out_syncs)[i].handle] = SIGNALLED;
    }
    return 0;
}

static int create_sync(struct drm_syncobj_create *request) {
    char state = request->flags & DRM_SYNCOBJ_CREATE_SIGNALED ? SIGNALLED : WAITING;
    for (request->handle = 1; request->handle < HANDLES; request->handle++)
        if (atomic_compare_exchange_strong(&syncs[request->handle], &(char){UNUSED}, state)) return 0;
    return fail(ENOMEM);
}

static int set_syncs(const struct drm_syncobj_array *request, char state) {
    for (uint32_t i = 0; i < request->count_handles; i++) syncs[AT(uint32_t, request->handles)[i]] = state;
    return 0;
}

static int wait_for_syncs(uint64_t handles, uint32_t count, uint32_t flags, int64_t deadline) {
    for (struct timespec now = {0}; now.tv_sec * INT64_C(1000000000) + now.tv_nsec <= deadline; usleep(50)) {
        uint32_t done = 0;
        for (uint32_t i = 0; i < count; i++) done += syncs[AT(uint32_t, handles)[i]] == SIGNALLED;
        if (done >= (flags & DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL ? count : 1)) return 0;
        clock_gettime(CLOCK_MONOTONIC, &now);
    }
    return fail(ETIME);
}

static int answer_parameter(struct drm_v3d_get_param *request) {
    const char *id = getenv("V3D_GPU_ID");
    bool pi5 = id && strcmp(id, "71") == 0;
    switch (request->param) {
    case DRM_V3D_PARAM_SUPPORTS_MULTISYNC_EXT:
    case CPU_QUEUE: request->value = 1; return 0;
    case DRM_V3D_PARAM_SUPPORTS_PERFMON:
    case PERF_COUNTERS: request->value = 0; return 0;
    case DRM_V3D_PARAM_V3D_HUB_IDENT3: request->value = 0x00020a10; return pi5 ? 0 : UNANSWERED;
    case DRM_V3D_PARAM_V3D_CORE0_IDENT0: request->value = 0x07443356; return pi5 ? 0 : UNANSWERED;
    case DRM_V3D_PARAM_V3D_CORE0_IDENT1: request->value = 0x81001431; return pi5 ? 0 : UNANSWERED;
    default: return request->param > LAST_PARAMETER ? fail(EINVAL) : UNANSWERED;
    }
}

// The words at a GPU address, which must lie in one of the job's buffers.
static void dump_words(FILE *file, int device, const struct drm_v3d_submit_csd *job, const char *name,
                       uint32_t address) {
    fprintf(file, ", \"%s\": [", name);
    for (uint32_t i = 0; i < job->bo_handle_count; i++) {
        struct drm_v3d_mmap_bo map = {.handle = AT(uint32_t, job->bo_handles)[i]};
        buffer b = buffers[map.handle];
        if (address - b.address >= b.size || NEXT(ioctl)(device, DRM_IOCTL_V3D_MMAP_BO, &map)) continue;
        uint32_t *words = mmap(NULL, b.size, PROT_READ, MAP_SHARED, device, (off_t)map.offset),
                 first = (address - b.address) / 4;
        for (uint32_t at = first; words != MAP_FAILED && at < b.size / 4 && at < first + DUMPED_WORDS; at++)
            fprintf(file, "%s%u", at > first ? ", " : "", words[at]);
        break;
    }
    fputs("]", file);
}

static void dump_job(int device, const struct drm_v3d_submit_csd *job) {
    const char *path = getenv("V3D_JOBS");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) return;
    for (int i = 0; i < 7; i++) fprintf(file, "%s%u", i ? ", " : "{\"config\": [", job->cfg[i]);
    fputs("], \"buffers\": [", file);
    for (uint32_t i = 0; i < job->bo_handle_count; i++)
        fprintf(file, "%s%u", i ? ", " : "", buffers[AT(uint32_t, job->bo_handles)[i]].address);
    fputs("]", file);
    dump_words(file, device, job, "code", job->cfg[5] & ~7U);
    dump_words(file, device, job, "uniforms", job->cfg[6]);
    fputs("}\n", file);
    fclose(file);
}

static int answer(int device, unsigned number, void *request) {
    const struct drm_syncobj_wait *wait = request;
    const struct drm_syncobj_timeline_wait *timeline = request;
    switch (number) {
    case DRM_COMMAND_BASE + DRM_V3D_GET_PARAM: return answer_parameter(request);
    case DRM_COMMAND_BASE + DRM_V3D_SUBMIT_CL:
        return signal_job(((struct drm_v3d_submit_cl *)request)->extensions);
    case DRM_COMMAND_BASE + DRM_V3D_SUBMIT_TFU:
        return signal_job(((struct drm_v3d_submit_tfu *)request)->extensions);
    case DRM_COMMAND_BASE + SUBMIT_CPU: return signal_job(((uint64_t *)request)[2]);
    case DRM_COMMAND_BASE + DRM_V3D_SUBMIT_CSD:
        dump_job(device, request);
        return signal_job(((struct drm_v3d_submit_csd *)request)->extensions);
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE): return create_sync(request);
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_DESTROY):
        return syncs[((struct drm_syncobj_destroy *)request)->handle] = UNUSED;
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_RESET): return set_syncs(request, WAITING);
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_SIGNAL): return set_syncs(request, SIGNALLED);
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_WAIT):
        return wait_for_syncs(wait->handles, wait->count_handles, wait->flags, wait->timeout_nsec);
    case _IOC_NR(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT):
        return wait_for_syncs(timeline->handles, timeline->count_handles, timeline->flags,
                              timeline->timeout_nsec);
    default: return UNANSWERED;
    }
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *data = va_arg(arguments, void *);
    va_end(arguments);
    int result = _IOC_TYPE(request) == DRM_IOCTL_BASE ? answer(fd, _IOC_NR(request), data) : UNANSWERED;
    if (result == UNANSWERED) result = NEXT(ioctl)(fd, request, data);
    const struct drm_v3d_create_bo *made = data;
    if (result == 0 && (uint32_t)request == DRM_IOCTL_V3D_CREATE_BO && made->handle < HANDLES)
        buffers[made->handle] = (buffer){made->offset, made->size};
    return result;
}

int drmGetDevices2(uint32_t flags, drm_device **devices, int most) {
    enum { PRIMARY = 0, RENDER = 2 };
    int count = ((__typeof__(&drmGetDevices2))dlsym(dlopen("libdrm.so.2", RTLD_NOW), "drmGetDevices2"))(
        flags, devices, most);
    for (int i = 0; devices && i < count; i++)
        if (devices[i]->available_nodes == 1 << RENDER)
            devices[i]->nodes[PRIMARY] = devices[i]->nodes[RENDER];
    return count;
}

int sysinfo(struct sysinfo *info) {
    int result = NEXT(sysinfo)(info);
    const char *mib = getenv("MACHINE_MIB");
    if (result == 0 && mib) info->totalram = (strtoul(mib, NULL, 10) << 20) / info->mem_unit;
    return result;
}
#endif
