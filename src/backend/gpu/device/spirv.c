#include "backend/gpu/device/spirv.h"

#include <string.h>

#include "base/arith.h"

enum { MAGIC = 0x07230203, HEADER_WORDS = 5, VULKAN_1_1_VERSION = 0x10300 };
enum { OP_ENTRY_POINT = 15, OP_EXECUTION_MODE = 16, OP_FUNCTION_END = 56, OP_DECORATE = 71 };
enum { GL_COMPUTE = 5, LOCAL_SIZE = 17, BINDING = 33, DESCRIPTOR_SET = 34 };

#define WRONG(error, why) LAP_FAIL(error, LAP_ERROR_FORMAT, "the shader " why)

static uint64_t bounded(uint32_t size) {
    return LAP_MIN(size, UINT16_MAX);
}

lap_status lap_spirv_read(const uint32_t *words, size_t bytes, lap_spirv_needs *needs, lap_error *error) {
    size_t count = bytes / sizeof *words;
    if (!words || bytes % sizeof *words || count < HEADER_WORDS || words[0] != MAGIC)
        return WRONG(error, "is not SPIR-V; compile it with glslc");
    if (words[1] > VULKAN_1_1_VERSION)
        return WRONG(error, "is too new; compile it with --target-env=vulkan1.1");
    bool has_main = false;
    uint32_t op = 0;
    *needs = (lap_spirv_needs){0};
    for (const uint32_t *at = words + HEADER_WORDS; at < words + count; at += *at >> 16) {
        size_t length = *at >> 16;
        op = *at & UINT16_MAX;
        if (length == 0 || length > (size_t)(words + count - at))
            return WRONG(error, "is damaged or cut short");
        if (op == OP_ENTRY_POINT && length >= 5)
            has_main |= at[1] == GL_COMPUTE && memcmp(at + 3, "main", 5) == 0;
        if (op == OP_EXECUTION_MODE && length == 6 && at[2] == LOCAL_SIZE)
            needs->invocations = bounded(at[3]) * bounded(at[4]) * bounded(at[5]);
        if (op != OP_DECORATE || length != 4) continue;
        if (at[2] == BINDING) needs->bindings = LAP_MAX(needs->bindings, (uint32_t)bounded(at[3]) + 1);
        if (at[2] == DESCRIPTOR_SET && at[3] != 0) return WRONG(error, "uses a descriptor set other than 0");
    }
    if (op != OP_FUNCTION_END) return WRONG(error, "is damaged or cut short");
    return has_main ? LAP_OK : WRONG(error, "has no compute entry point named main");
}
