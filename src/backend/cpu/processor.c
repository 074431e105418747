#include "backend/cpu/processor.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "backend/backend.h"

static void add_set(lap_processor *processor, const char *name, const lap_cpu_isa *isa) {
    size_t count = 0;
    while (processor->sets[count]) count++;
    processor->sets[count] = name;
    processor->isas[count] = isa;
}

static void find_sets(lap_processor *processor) {
    add_set(processor, LAP_REFERENCE_KERNELS, NULL);
    add_set(processor, "portable", &lap_isa_portable);
#if defined(__x86_64__)
    unsigned a, b, c, d; // Clang 14's __builtin_cpu_supports does not know F16C
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    add_set(processor, "avx2", &lap_isa_avx2);
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
        add_set(processor, "avx512", &lap_isa_avx512);
#elif defined(__aarch64__)
    add_set(processor, "neon", &lap_isa_neon);
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) add_set(processor, "dotprod", &lap_isa_dotprod);
#endif
}

// Arm kernels name the board or the chip, if anything.
static bool read_name(lap_processor *processor) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) return false;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = sscanf(line, "model name : %127[^\n]", processor->name) == 1 ||
                sscanf(line, "Hardware : %127[^\n]", processor->name) == 1 ||
                sscanf(line, "Model : %127[^\n]", processor->name) == 1;
    fclose(file);
    return found;
}

void lap_processor_detect(lap_processor *processor) {
    *processor = (lap_processor){.name = "processor"};
    struct utsname system;
    if (!read_name(processor) && uname(&system) == 0)
        snprintf(processor->name, sizeof processor->name, "%s processor", system.machine);
    long pages = sysconf(_SC_PHYS_PAGES);
    if (pages > 0) processor->memory_bytes = (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE);
    find_sets(processor);
}
