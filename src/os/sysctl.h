// What macOS tells by name, where Linux has files in /proc and /sys.
#ifndef LAP_OS_SYSCTL_H
#define LAP_OS_SYSCTL_H

#ifdef __APPLE__

#include <stdbool.h>
#include <stdint.h>
#include <sys/sysctl.h>

// 0 if this release does not know the name. Numbers come in either width, and the host is little-endian.
static inline uint64_t lap_sysctl_number(const char *name) {
    uint64_t number = 0;
    return sysctlbyname(name, &number, &(size_t){sizeof number}, NULL, 0) == 0 ? number : 0;
}

static inline bool lap_sysctl_text(const char *name, char *text, size_t capacity) {
    return sysctlbyname(name, text, &capacity, NULL, 0) == 0;
}

#endif

#endif
