#include "backend/cpu/processor.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && !defined(__APPLE__)
#include <sys/auxv.h>
#endif

#include "backend/backend.h"
#include "base/arith.h"
#include "os/sysctl.h"

// Older headers lack these bits, or have them wrong.
enum { CPUID_AVX_VNNI = 1 << 4, HWCAP2_INT8_MATRICES = 1 << 13 };
#define HWCAP2_SECOND_SME (1UL << 37)

enum {
    NEEDS_AVX2 = LAP_CPU_VECTORS | LAP_CPU_AVX2,
    NEEDS_AVX512 = NEEDS_AVX2 | LAP_CPU_AVX512,
    NEEDS_NEON = LAP_CPU_VECTORS | LAP_CPU_NEON,
    NEEDS_I8MM = NEEDS_NEON | LAP_CPU_DOTPROD | LAP_CPU_I8MM,
    F16_FEATURES = LAP_CPU_FP16 | LAP_CPU_SME2, // the sets that are named after integers do without them
};

// The microkernels for one instruction set. Its name is also that of the kernel set which allows just its
// needs, 8-bit activations, and any f16 loops where the processor can run them.
typedef struct microkernels {
    const char *name;
    unsigned needs;
    const lap_cpu_isa *floats;
    const lap_integer_loops *integers;
    const lap_f16_loops *f16;
    const lap_integer_loops *outer_products;
} microkernels;

// The fastest last.
static const microkernels all_microkernels[] = {
    {"portable", LAP_CPU_VECTORS, &lap_isa_portable, .integers = &lap_integers_portable},
#if defined(__x86_64__)
    {"avx2", NEEDS_AVX2, &lap_isa_avx2, .integers = &lap_integers_avx2},
    {"avxvnni", NEEDS_AVX2 | LAP_CPU_AVX_VNNI, &lap_isa_avx2, .integers = &lap_integers_avxvnni},
    {"avx512bw", NEEDS_AVX512, &lap_isa_avx512, .integers = &lap_integers_avx512bw},
    {"avx512", NEEDS_AVX512 | LAP_CPU_AVX512_VNNI, &lap_isa_avx512, .integers = &lap_integers_avx512},
#elif defined(__aarch64__)
    {"neon", NEEDS_NEON, &lap_isa_neon, .integers = &lap_integers_neon},
    {"dotprod", NEEDS_NEON | LAP_CPU_DOTPROD, &lap_isa_neon, &lap_integers_dotprod,
     .f16 = &lap_f16_loops_arm},
    {"i8mm", NEEDS_I8MM, &lap_isa_neon, &lap_integers_i8mm, .f16 = &lap_f16_loops_arm},
#ifdef LAP_HAS_SME2
    {"sme2", NEEDS_I8MM | F16_FEATURES, &lap_isa_neon, &lap_integers_i8mm, &lap_f16_loops_arm,
     &lap_outer_products_sme2},
#endif
#endif
};

static unsigned detect_features(void) {
    unsigned features = LAP_CPU_VECTORS;
#if defined(__x86_64__)
    unsigned a, b, c, d; // Clang 14's __builtin_cpu_supports knows neither F16C nor AVX-VNNI
    bool has_f16c = __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
    if (has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) features |= LAP_CPU_AVX2;
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && a & CPUID_AVX_VNNI) features |= LAP_CPU_AVX_VNNI;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        features |= LAP_CPU_AVX512;
    if (__builtin_cpu_supports("avx512vnni")) features |= LAP_CPU_AVX512_VNNI;
#elif defined(__aarch64__) && defined(__APPLE__)
    features |= LAP_CPU_NEON;
    if (lap_sysctl_number("hw.optional.arm.FEAT_DotProd")) features |= LAP_CPU_DOTPROD;
    if (lap_sysctl_number("hw.optional.arm.FEAT_FP16")) features |= LAP_CPU_FP16;
    if (lap_sysctl_number("hw.optional.arm.FEAT_I8MM")) features |= LAP_CPU_I8MM;
#elif defined(__aarch64__)
    features |= LAP_CPU_NEON;
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) features |= LAP_CPU_DOTPROD;
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) features |= LAP_CPU_FP16;
    if (getauxval(AT_HWCAP2) & HWCAP2_INT8_MATRICES) features |= LAP_CPU_I8MM;
    if (getauxval(AT_HWCAP2) & HWCAP2_SECOND_SME) features |= LAP_CPU_SME2;
#endif
    return features;
}

// Gives the set the fastest microkernels that its mask allows, if any.
static void add_set(lap_processor *processor, size_t index, const char *name, unsigned allowed) {
    lap_cpu_isa *isa = &processor->isas[index];
    processor->sets[index] = name;
    for (const microkernels *m = all_microkernels; m < all_microkernels + LAP_COUNT(all_microkernels); m++) {
        if (m->needs & ~allowed) continue;
        *isa = *m->floats;
        isa->integers = m->integers;
        isa->f16 = m->f16;
        isa->outer_products = m->outer_products;
    }
    isa->features = allowed;
}

static void find_sets(lap_processor *processor) {
    unsigned features = detect_features(), fp16 = features & LAP_CPU_FP16;
    size_t count = 0;
    add_set(processor, count++, LAP_REFERENCE_KERNELS, 0);
    add_set(processor, count++, "int16", features & ~F16_FEATURES);
    add_set(processor, count++, LAP_INT8_KERNELS, (features & ~F16_FEATURES) | LAP_CPU_INT8_ACTIVATIONS);
    for (const microkernels *m = all_microkernels; m < all_microkernels + LAP_COUNT(all_microkernels); m++)
        if (!(m->needs & ~features))
            add_set(processor, count++, m->name, m->needs | LAP_CPU_INT8_ACTIVATIONS | (m->f16 ? fp16 : 0));
}

// Arm kernels name the board or the chip, if anything.
static bool read_name(lap_processor *processor) {
#ifdef __APPLE__
    return lap_sysctl_text("machdep.cpu.brand_string", processor->name, sizeof processor->name);
#else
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
#endif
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
