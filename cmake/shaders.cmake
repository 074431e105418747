# Compiles the shaders to SPIR-V and embeds each as `const lap_shader lap_shader_NAME`, declared in shaders.h.

# The NDK's glslc is too old for some of them, so it is passed over even if it is on the PATH.
function(is_outside_ndk result path)
  if(path MATCHES "/shader-tools/")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(GLSLC glslc REQUIRED NO_CMAKE_FIND_ROOT_PATH VALIDATOR is_outside_ndk)

# The headers are the same for every target, and an NDK's may be too old, so the host's are used.
# Links keep its other headers out of reach.
set(shader_folder ${PROJECT_BINARY_DIR}/shaders)
file(MAKE_DIRECTORY ${shader_folder}/system)
function(link_headers variable header)
  find_path(${variable} ${header} PATHS /usr/include /usr/local/include /opt/homebrew/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  foreach(name ${ARGN})
    if(EXISTS ${${variable}}/${name})
      file(CREATE_LINK ${${variable}}/${name} ${shader_folder}/system/${name} SYMBOLIC)
    endif()
  endforeach()
endfunction()
link_headers(VULKAN_HEADERS vulkan/vulkan_core.h vulkan vk_video)
link_headers(OPENCL_HEADERS CL/cl.h CL)
link_headers(SPIRV_HEADERS spirv/unified1/spirv.h spirv)

set(shader_declarations "")
set(shader_definitions "")
set(shader_list "")

# add_shader(NAME SOURCE [-DOPTION...])
macro(add_shader name source)
  set(words ${shader_folder}/${name}.inc)
  set(path ${PROJECT_SOURCE_DIR}/src/backend/gpu/shaders/${source})
  add_custom_command(
    OUTPUT ${words}
    COMMAND ${GLSLC} --target-env=vulkan1.1 -O -Werror -mfmt=num -I${PROJECT_SOURCE_DIR}/src ${ARGN}
            -MD -MF ${words}.d -o ${words} ${path}
    DEPENDS ${path}
    DEPFILE ${words}.d
    COMMENT "Compiling shader ${name}"
    VERBATIM)
  target_sources(lapilli PRIVATE ${words})
  string(APPEND shader_declarations "extern const lap_shader lap_shader_${name};\n")
  string(APPEND shader_definitions
         "static const uint32_t ${name}[] = {\n#include \"${name}.inc\"\n};\n"
         "const lap_shader lap_shader_${name} = {\"${name}\", ${name}, sizeof ${name}};\n")
  string(APPEND shader_list "&lap_shader_${name}, ")
endmacro()

file(GLOB shader_sources CONFIGURE_DEPENDS src/backend/gpu/shaders/*.comp)
foreach(source ${shader_sources})
  cmake_path(GET source STEM name)
  add_shader(${name} ${name}.comp)
endforeach()
add_shader(matvec_subgroup matvec_fused.comp -DSUBGROUP)
add_shader(matvec_fused_post_norm matvec_fused.comp -DPOST_NORM)
add_shader(matvec_int8_post_norm matvec_int8.comp -DPOST_NORM)
add_shader(matvec_subgroup_post_norm matvec_fused.comp -DSUBGROUP -DPOST_NORM)
add_shader(attention_teams_denormals attention_teams.comp -DKEEPS_DENORMALS)
add_shader(attention_prologue attention_teams.comp -DPROLOGUE)
add_shader(attention_prologue_denormals attention_teams.comp -DPROLOGUE -DKEEPS_DENORMALS)
add_shader(attention_tiled_denormals attention_tiled.comp -DKEEPS_DENORMALS)

# Khronos's cooperative matrices need a newer glslc than Debian 12's.
file(WRITE ${shader_folder}/probe.comp "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${GLSLC} --target-env=vulkan1.1 -o ${shader_folder}/probe.spv ${shader_folder}/probe.comp
                RESULT_VARIABLE lacks_khronos_matrices OUTPUT_QUIET ERROR_QUIET)
if(NOT lacks_khronos_matrices)
  add_shader(matmul_matrix_khr matmul_matrix.comp -DKHR)
  add_shader(attention_matrix_khr attention_matrix.comp -DKHR)
  target_compile_definitions(lapilli PRIVATE LAP_KHRONOS_MATRICES)
endif()

string(APPEND shader_declarations "extern const lap_shader *const lap_shaders[]; // ends with NULL\n")
string(APPEND shader_definitions "const lap_shader *const lap_shaders[] = {${shader_list}NULL};\n")
file(CONFIGURE OUTPUT ${shader_folder}/shaders.h CONTENT "#include \"backend/gpu/device/device.h\"\n${shader_declarations}")
file(CONFIGURE OUTPUT ${shader_folder}/shaders.c CONTENT "#include \"shaders.h\"\n${shader_definitions}")
target_sources(lapilli PRIVATE ${shader_folder}/shaders.c)
target_include_directories(lapilli PRIVATE ${shader_folder})
target_include_directories(lapilli SYSTEM PRIVATE ${shader_folder}/system)
