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

enum { REFERENCE_SET, INT8_SET };
// Older headers lack these bits, or have them wrong.
enum { CPUID_AVX_VNNI = 1 << 4, HWCAP2_INT8_MATRICES = 1 << 13 };

static size_t count_sets(const lap_processor *processor) {
    size_t count = 0;
    while (processor->sets[count]) count++;
    return count;
}

// The int8 set is the best of the others, with one digit.
static void add_set(lap_processor *processor, const char *name, const lap_cpu_isa *floats,
                    const lap_integer_loops *integers) {
    size_t count = count_sets(processor);
    lap_cpu_isa isa = *floats;
    isa.integers = integers;
    processor->sets[count] = name;
    processor->isas[count] = processor->isas[INT8_SET] = isa;
    processor->isas[INT8_SET].allows_one_digit = true;
}

static void find_sets(lap_processor *processor) {
    processor->sets[REFERENCE_SET] = LAP_REFERENCE_KERNELS;
    processor->sets[INT8_SET] = "int8";
    add_set(processor, "portable", &lap_isa_portable, &lap_integers_portable);
#if defined(__x86_64__)
    unsigned a, b, c, d; // Clang 14's __builtin_cpu_supports knows neither F16C nor AVX-VNNI
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
    if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    add_set(processor, "avx2", &lap_isa_avx2, &lap_integers_avx2);
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && a & CPUID_AVX_VNNI)
        add_set(processor, "avxvnni", &lap_isa_avx2, &lap_integers_avxvnni);
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl"))
        return;
    add_set(processor, "avx512bw", &lap_isa_avx512, &lap_integers_avx512bw);
    if (__builtin_cpu_supports("avx512vnni"))
        add_set(processor, "avx512", &lap_isa_avx512, &lap_integers_avx512);
#elif defined(__aarch64__)
    add_set(processor, "neon", &lap_isa_neon, &lap_integers_neon);
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return;
    add_set(processor, "dotprod", &lap_isa_neon, &lap_integers_dotprod);
    if (getauxval(AT_HWCAP2) & HWCAP2_INT8_MATRICES)
        add_set(processor, "i8mm", &lap_isa_neon, &lap_integers_i8mm);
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
