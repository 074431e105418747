add_library(custom_operator SHARED custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE executorch_headers "${wheel}/lib/libexecutorch.so")
set_target_properties(custom_operator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# An app on the runtime in ExecuTorch's wheel. It names nothing of ours, so the linker is told to keep the delegate.
add_executable(executorch_app main.cpp)
target_link_libraries(executorch_app PRIVATE executorch_headers ${EXECUTORCH_LIBRARIES} Threads::Threads
                      -Wl,--no-as-needed lapilli_executorch custom_operator)
# Each time that lavapipe is unloaded, it loses 144 bytes, which would hide a leak of ours.
target_sources(executorch_app PRIVATE ${PROJECT_SOURCE_DIR}/tests/keep_loaded.c)
set_target_properties(executorch_app PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                      BUILD_RPATH "${wheel}/lib" OUTPUT_NAME app)
