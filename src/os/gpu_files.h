// The files in /dev through which Linux's GPU drivers reach their hardware.
#ifndef LAP_OS_GPU_FILES_H
#define LAP_OS_GPU_FILES_H

#include <stdbool.h>
#include <stddef.h>

// Gives their number. `visit` may be NULL.
size_t lap_gpu_files_visit(void (*visit)(void *user, const char *path), void *user);

// False where they tell nothing: macOS has none, and Android hides them from apps.
#if defined(__ANDROID__) || defined(__APPLE__)
#define LAP_HAS_GPU_FILES false
#else
#define LAP_HAS_GPU_FILES true
#endif

#endif
