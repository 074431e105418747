#include "os/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "os/sysctl.h"

#ifdef __APPLE__

uint64_t lap_total_memory(void) {
    const uint64_t bytes = lap_sysctl_number("hw.memsize");
    return bytes ? bytes : UINT64_MAX;
}

// The kernel's own estimate, as a percentage, of what it can give without pressure.
uint64_t lap_available_memory(void) {
    const uint64_t percent = lap_sysctl_number("kern.memorystatus_level");
    return percent ? lap_total_memory() / 100 * percent : lap_total_memory();
}

#else

// The number after `label` on the first line that starts with it, times `unit`.
static uint64_t read_bytes(const char *path, const char *label, uint64_t unit) {
    FILE *file = fopen(path, "re");
    if (!file) return UINT64_MAX;
    char line[128], *end;
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) found = strncmp(line, label, strlen(label)) == 0;
    fclose(file);
    if (!found) return UINT64_MAX;
    const char *digits = line + strlen(label);
    uint64_t bytes = strtoull(digits, &end, 10);
    return end != digits && LAP_MUL(bytes, unit, &bytes) ? bytes : UINT64_MAX;
}

static uint64_t within_container(const char *label) {
    uint64_t machine = read_bytes("/proc/meminfo", label, LAP_KIB);
    uint64_t group = read_bytes("/sys/fs/cgroup/memory.max", "", 1);
    uint64_t old_group = read_bytes("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", 1);
    return LAP_MIN(machine, LAP_MIN(group, old_group));
}

uint64_t lap_available_memory(void) {
    return within_container("MemAvailable:");
}

uint64_t lap_total_memory(void) {
    return within_container("MemTotal:");
}

#endif
