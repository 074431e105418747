// The copy of copy.c on a Raspberry Pi 4 or 5, with no Vulkan: only the calls of the kernel's V3D driver.
//
// NOT YET EXECUTED on a real Pi. Its job is the one that Mesa's v3dv submits for copy.comp, on a mock kernel.
#include <stdio.h>

#if __has_include(<drm/v3d_drm.h>)
#include <drm/v3d_drm.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COUNT = 32, THREADS = 16, BUFFER_BYTES = 4096, INSTRUCTIONS = 15 };
enum { FOUR_THREADS = 1, PROPAGATE_NANS = 4 }; // flags in the low bits of the code's address

// A QPU runs 16 threads at once. Each `ldunif` takes the next uniform, `tmua` starts a load or, after `tmud`,
// a store, and `thrsw` lets other threads run meanwhile. The last one ends the program, two instructions
// later.
static const uint64_t pi4_code[INSTRUCTIONS] = {
    0x3c403186bb800000, // ldunif
    0x3c403180b582e000, // and r0, rf0, r5; ldunif         the workgroup's index
    0x3c40318138828000, // add r1, r0, r5; ldunif
    0x3de031837c839004, // shl r3, r1, 4
    0x3c4031827d82e080, // shr r2, rf2, r5; ldunif         the thread's index in it
    0x3da1318438813000, // add r4, r3, r2; thrsw; ldunifrf.rf4
    0x3de021837c83c002, // shl rf3, r4, 2                  the word's offset
    0x3c00318c388350c0, // add tmua, r5, rf3               load from a
    0x3cb03186bb800000, // thrsw; ldtmu.r0
    0x3c2032c6bbe00000, // mov tmud, r0; thrsw
    0x3c00318c3883e103, // add tmua, rf4, rf3              store to b
    0x3c203181bb815000, // tmuwt r1; thrsw
    0x3c003186bb800000, // nop
    0x3c003186bb800000, // nop
};

static const uint64_t pi5_code[INSTRUCTIONS] = {
    0x38403186bb03f000, // ldunif
    0x38402184b503f0c0, // and rf4, rf3, rf0; ldunif
    0x384021853803f100, // add rf5, rf4, rf0; ldunif
    0x39e021877c03f144, // shl rf7, rf5, 4
    0x384021867d03f080, // shr rf6, rf2, rf0; ldunif
    0x382021883803f1c6, // add rf8, rf7, rf6; thrsw
    0x39e021897c03f202, // shl rf9, rf8, 2
    0x3840318c3803f009, // add tmua, rf0, rf9; ldunif
    0x38a2b186bb03f000, // thrsw; ldtmu.rf10
    0x382032c6bb283000, // mov tmud, rf10; thrsw
    0x3800318c3803f009, // add tmua, rf0, rf9
    0x3800218bbb03f00f, // tmuwt rf11
    0x38203186bb03f000, // thrsw
    0x38003186bb03f000, // nop
    0x38003186bb03f000, // nop
};

typedef struct buffer {
    uint32_t handle, address; // the latter as the GPU sees it
    uint32_t *words;
} buffer;

// The kernel frees everything when the process ends.
static void require(int good, const char *what) {
    if (good) return;
    perror(what);
    exit(1);
}

static int open_v3d(void) {
    for (int minor = 128; minor < 192; minor++) {
        char path[32], name[8] = "";
        snprintf(path, sizeof path, "/dev/dri/renderD%d", minor);
        int device = open(path, O_RDWR);
        struct drm_version version = {.name = name, .name_len = sizeof name - 1};
        if (device >= 0 && ioctl(device, DRM_IOCTL_VERSION, &version) == 0 && strcmp(name, "v3d") == 0)
            return device;
        if (device >= 0) close(device);
    }
    fputs("copy_v3d: found no V3D in /dev/dri; it needs a Raspberry Pi 4 or 5, and the group render\n",
          stderr);
    exit(1);
}

static uint32_t parameter(int device, uint32_t which) {
    struct drm_v3d_get_param request = {.param = which};
    require(ioctl(device, DRM_IOCTL_V3D_GET_PARAM, &request) == 0, "copy_v3d: identifying the GPU");
    return (uint32_t)request.value;
}

static buffer create_buffer(int device) {
    struct drm_v3d_create_bo create = {.size = BUFFER_BYTES};
    require(ioctl(device, DRM_IOCTL_V3D_CREATE_BO, &create) == 0, "copy_v3d: creating a buffer");
    struct drm_v3d_mmap_bo map = {.handle = create.handle};
    require(ioctl(device, DRM_IOCTL_V3D_MMAP_BO, &map) == 0, "copy_v3d: locating a buffer");
    void *words = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, device, (off_t)map.offset);
    require(words != MAP_FAILED, "copy_v3d: mapping a buffer");
    return (buffer){create.handle, create.offset, words};
}

static void copy(int device, buffer a, buffer b) {
    uint32_t major = parameter(device, DRM_V3D_PARAM_V3D_CORE0_IDENT0) >> 24;
    uint32_t version = major * 10 + (parameter(device, DRM_V3D_PARAM_V3D_CORE0_IDENT1) & 15);
    uint32_t revision = parameter(device, DRM_V3D_PARAM_V3D_HUB_IDENT3) >> 8 & 255;
    if (version != 42 && version != 71) {
        fprintf(stderr, "copy_v3d: there is no code here for V3D %u.%u\n", major, version % 10);
        exit(1);
    }
    buffer code = create_buffer(device), uniforms = create_buffer(device);
    memcpy(code.words, version == 42 ? pi4_code : pi5_code, sizeof pi4_code);
    // A mask for the workgroup's index, the first workgroup, a shift for the thread's index, and the buffers.
    const uint32_t values[] = {0xffff, 0, 26, a.address, b.address};
    memcpy(uniforms.words, values, sizeof values);

    uint32_t groups = COUNT / THREADS, handles[] = {a.handle, b.handle, code.handle, uniforms.handle};
    struct drm_v3d_submit_csd job = {
        .cfg = {groups << 16, 1 << 16, 1 << 16,          // workgroups along each axis
                1 << 8 | THREADS,                        // one at a time, and its size
                groups - (version < 71 || revision < 6), // batches of 16 threads; before V3D 7.1.6, less one
                code.address | FOUR_THREADS | (version < 71 ? PROPAGATE_NANS : 0), uniforms.address},
        .bo_handles = (uintptr_t)handles,
        .bo_handle_count = sizeof handles / sizeof *handles,
    };
    require(ioctl(device, DRM_IOCTL_V3D_SUBMIT_CSD, &job) == 0, "copy_v3d: submitting the job");
    struct drm_v3d_wait_bo wait = {.handle = b.handle, .timeout_ns = UINT64_C(5000000000)};
    require(ioctl(device, DRM_IOCTL_V3D_WAIT_BO, &wait) == 0, "copy_v3d: waiting for the job");
}

static void print(const char *name, buffer of) {
    printf("%s:", name);
    for (int i = 0; i < COUNT; i++) printf(" %u", of.words[i]);
    putchar('\n');
}

int main(void) {
    int device = open_v3d();
    buffer a = create_buffer(device), b = create_buffer(device);
    for (uint32_t i = 0; i < COUNT; i++) a.words[i] = (i + 1) * (i + 1);
    copy(device, a, b);
    print("a", a);
    print("b", b);
    if (memcmp(a.words, b.words, COUNT * sizeof *a.words) == 0) return 0;
    fputs("copy_v3d: b differs from a\n", stderr);
    return 1;
}
#else
int main(void) {
    fputs("copy_v3d: this was built without the kernel's drm/v3d_drm.h\n", stderr);
    return 1;
}
#endif
