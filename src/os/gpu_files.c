#include "os/gpu_files.h"

#include <glob.h>

#include "base/arith.h"

size_t lap_gpu_files_visit(void (*visit)(void *user, const char *path), void *user) {
    // Mainline drivers; then Adreno's, Mali's, NVIDIA's, Tegra's, Vivante's, PowerVR's and WSL's own.
    static const char *const patterns[] = {"/dev/dri/renderD*", "/dev/kgsl-3d*",   "/dev/mali[0-9]",
                                           "/dev/nvidia[0-9]*", "/dev/nvhost-gpu", "/dev/galcore",
                                           "/dev/pvr_sync",     "/dev/dxg"};
    size_t count = 0;
    for (size_t i = 0; i < LAP_COUNT(patterns); i++) {
        glob_t found;
        if (glob(patterns[i], 0, NULL, &found) != 0) continue;
        for (size_t j = 0; visit && j < found.gl_pathc; j++) visit(user, found.gl_pathv[j]);
        count += found.gl_pathc;
        globfree(&found);
    }
    return count;
}
