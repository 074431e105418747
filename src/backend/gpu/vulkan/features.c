// The optional features that faster kernels use: finding them, and asking for them.
#include <stdlib.h>

#include "backend/gpu/vulkan/internal.h"

#define PORTABILITY_SUBSET "VK_KHR_portability_subset" // provisional, so only in the beta header

// VK_KHR_cooperative_matrix is newer than Debian 12's headers. Its features and properties are laid out like
// NVIDIA's, and its shapes have one more member before the scope.
#define KHRONOS_MATRIX_EXTENSION "VK_KHR_cooperative_matrix"
#define KHRONOS_MATRIX_FEATURES ((VkStructureType)1000506000)
#define KHRONOS_MATRIX_SHAPE ((VkStructureType)1000506001)
#define KHRONOS_MATRIX_PROPERTIES ((VkStructureType)1000506002)

typedef struct khronos_shape { // NOLINT(clang-analyzer-optin.performance.Padding): the order is Vulkan's
    VkStructureType sType;
    void *pNext;
    uint32_t MSize, NSize, KSize;
    VkComponentTypeNV AType, BType, CType, DType;
    VkBool32 saturates;
    VkScopeNV scope;
} khronos_shape;

typedef VkResult(VKAPI_PTR *list_khronos_shapes)(VkPhysicalDevice, uint32_t *, khronos_shape *);

enum { MOST_SHAPES = 64 };

#ifdef LAP_KHRONOS_MATRICES
enum { HAS_KHRONOS_SHADERS = true };
#else
enum { HAS_KHRONOS_SHADERS = false };
#endif

// The side of a shape of either extension, if the shaders can use it, and otherwise 0.
#define USABLE_SIDE(s)                                                                                 \
    ((s).MSize == (s).NSize && (s).MSize == (s).KSize && ((s).MSize == 8 || (s).MSize == 16) &&        \
             (s).scope == VK_SCOPE_SUBGROUP_NV && (s).AType == VK_COMPONENT_TYPE_FLOAT16_NV &&         \
             (s).BType == VK_COMPONENT_TYPE_FLOAT16_NV && (s).CType == VK_COMPONENT_TYPE_FLOAT32_NV && \
             (s).DType == VK_COMPONENT_TYPE_FLOAT32_NV                                                 \
         ? (s).MSize                                                                                   \
         : 0)

bool lap_vk_has_extension(const lap_vk_instance *vk, VkPhysicalDevice device, const char *name) {
    uint32_t count = 0;
    if (vk->EnumerateDeviceExtensionProperties(device, NULL, &count, NULL) != VK_SUCCESS || !count)
        return false;
    VkExtensionProperties *extensions = calloc(count, sizeof *extensions);
    bool found = false;
    if (extensions && vk->EnumerateDeviceExtensionProperties(device, NULL, &count, extensions) == VK_SUCCESS)
        for (uint32_t i = 0; i < count; i++) found |= strcmp(extensions[i].extensionName, name) == 0;
    free(extensions);
    return found;
}

static uint32_t nvidia_side(const lap_vk_instance *vk, VkPhysicalDevice device) {
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesNV list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesNV)vk->GetInstanceProcAddr(
            vk->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesNV");
    VkCooperativeMatrixPropertiesNV shapes[MOST_SHAPES] = {0};
    uint32_t count = MOST_SHAPES;
    for (uint32_t i = 0; i < count; i++) shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_NV;
    if (!list || list(device, &count, shapes) < 0) return 0;
    for (uint32_t i = 0; i < count; i++)
        if (USABLE_SIDE(shapes[i]) == 16) return 16;
    return 0;
}

static uint32_t khronos_side(const lap_vk_instance *vk, VkPhysicalDevice device) {
    list_khronos_shapes list = (list_khronos_shapes)vk->GetInstanceProcAddr(
        vk->handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    khronos_shape shapes[MOST_SHAPES] = {0};
    uint32_t count = MOST_SHAPES, side = 0;
    for (uint32_t i = 0; i < count; i++) shapes[i].sType = KHRONOS_MATRIX_SHAPE;
    if (!list || list(device, &count, shapes) < 0) return 0;
    for (uint32_t i = 0; i < count; i++) side = LAP_MAX(side, USABLE_SIDE(shapes[i]));
    return side;
}

static void link_to(lap_vk_features *features, void *structure, VkStructureType type, const char *extension) {
    VkBaseOutStructure head = {type, features->chain};
    features->chain = memcpy(structure, &head, sizeof head);
    if (extension) features->extensions[features->extension_count++] = extension;
}

void lap_vk_request_features(const lap_vk_instance *vk, VkPhysicalDevice device, const lap_gpu_limits *limits,
                             bool inspect, lap_vk_features *f) {
    *f = (lap_vk_features){.half.shaderFloat16 = VK_TRUE,
                           .subgroups.computeFullSubgroups = VK_TRUE,
                           .dots.shaderIntegerDotProduct = VK_TRUE,
                           .memory_model.vulkanMemoryModel = VK_TRUE,
                           .matrix.cooperativeMatrix = VK_TRUE,
                           .inspection.pipelineExecutableInfo = VK_TRUE};
    // Vulkan 1.2 includes these two, and then need not list them.
    const char *half = VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME,
               *controls = VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME;
    if ((limits->halves || limits->denormals || limits->matrix_side) &&
        lap_vk_has_extension(vk, device, controls))
        f->extensions[f->extension_count++] = controls;
    if (lap_vk_has_extension(vk, device, PORTABILITY_SUBSET)) // whoever has it must enable it
        f->extensions[f->extension_count++] = PORTABILITY_SUBSET;
    if (limits->subgroups)
        link_to(f, &f->subgroups, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
                VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    if (limits->halves || limits->matrix_side)
        link_to(f, &f->half, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
                lap_vk_has_extension(vk, device, half) ? half : NULL);
    if (limits->signed_dots || limits->mixed_dots)
        link_to(f, &f->dots, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
                VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    if (limits->matrix_side) {
        link_to(f, &f->memory_model, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, NULL);
        if (limits->khronos_matrices)
            link_to(f, &f->matrix, KHRONOS_MATRIX_FEATURES, KHRONOS_MATRIX_EXTENSION);
        else
            link_to(f, &f->matrix, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_NV,
                    VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME);
    }
    if (inspect)
        link_to(f, &f->inspection,
                VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
                VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
}

static void get_properties(const lap_vk_instance *vk, VkPhysicalDevice device, void *wanted) {
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = wanted};
    vk->GetPhysicalDeviceProperties2(device, &all);
}

// A subgroup must have a lane for each row, and must not be narrower than it says.
static uint32_t find_matrix_side(const lap_vk_instance *vk, VkPhysicalDevice device, lap_gpu_limits *limits) {
    uint32_t side = 0, lanes = limits->subgroup_size;
    if (lap_vk_has_extension(vk, device, VK_NV_COOPERATIVE_MATRIX_EXTENSION_NAME))
        side = nvidia_side(vk, device);
    limits->khronos_matrices =
        !side && HAS_KHRONOS_SHADERS && lap_vk_has_extension(vk, device, KHRONOS_MATRIX_EXTENSION);
    if (limits->khronos_matrices) side = khronos_side(vk, device);
    VkPhysicalDeviceCooperativeMatrixPropertiesNV matrices = {
        .sType = limits->khronos_matrices
                     ? KHRONOS_MATRIX_PROPERTIES
                     : VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_PROPERTIES_NV};
    if (side) get_properties(vk, device, &matrices);
    if (!(matrices.cooperativeMatrixSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT)) return 0;
    return side <= lanes && lanes <= 4 * side && (!limits->lanes || limits->lanes == lanes) ? side : 0;
}

// Any driver may offer the dot products, but one that emulates them is slower with them than without. A
// software device is there for testing, so it gets them all the same.
static void find_dots(const lap_vk_instance *vk, VkPhysicalDevice device, bool software,
                      lap_gpu_limits *limits) {
    VkPhysicalDeviceShaderIntegerDotProductProperties dots = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES};
    if (!lap_vk_has_extension(vk, device, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) return;
    get_properties(vk, device, &dots);
    limits->signed_dots = software || dots.integerDotProduct4x8BitPackedSignedAccelerated;
    limits->mixed_dots = software || dots.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
}

void lap_vk_find_features(const lap_vk_instance *vk, VkPhysicalDevice device, bool modern,
                          lap_gpu_description *description) {
    lap_gpu_limits *limits = &description->limits;
    find_dots(vk, device, description->software, limits);
    VkPhysicalDeviceFloatControlsProperties controls = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES};
    if (modern || lap_vk_has_extension(vk, device, VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME))
        get_properties(vk, device, &controls);
    limits->denormals = controls.shaderDenormPreserveFloat16;
    limits->halves = controls.shaderRoundingModeRTEFloat16 &&
                     (modern || lap_vk_has_extension(vk, device, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME));
    limits->subgroups &= lap_vk_has_extension(vk, device, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    limits->matrix_side = modern ? find_matrix_side(vk, device, limits) : 0;

    // The structures that would ask for all of that now receive what the device has.
    lap_vk_features has;
    lap_vk_request_features(vk, device, limits, false, &has);
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = has.chain};
    vk->GetPhysicalDeviceFeatures2(device, &all);
    limits->halves &= has.half.shaderFloat16;
    limits->subgroups &= has.subgroups.computeFullSubgroups;
    if (!has.dots.shaderIntegerDotProduct) limits->signed_dots = limits->mixed_dots = false;
    if (!limits->halves || !limits->denormals || !limits->subgroups || !has.memory_model.vulkanMemoryModel ||
        !has.matrix.cooperativeMatrix)
        limits->matrix_side = 0;
}
