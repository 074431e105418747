# What goes into the Python wheel, beside python/lapilli. scikit-build-core builds the target `wheel`.
set_property(TARGET lapilli_shared PROPERTY VERSION) # a wheel holds no links
set_property(TARGET lapilli_shared PROPERTY SOVERSION)
set(libraries lapilli_shared)
if(TARGET lapilli_executorch)
  list(APPEND libraries lapilli_executorch)
endif()
add_custom_target(wheel DEPENDS lapilli_cli ${libraries})
install(TARGETS lapilli_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(TARGETS ${libraries} LIBRARY DESTINATION lapilli/lib PUBLIC_HEADER DESTINATION lapilli/include)

# With these, lapilli.executorch can build the delegate if ExecuTorch is installed later.
install(DIRECTORY include/ adapters/executorch/include/ DESTINATION lapilli/include)
file(GLOB delegate_sources adapters/executorch/*.cpp adapters/executorch/*.h)
install(FILES ${delegate_sources} DESTINATION lapilli/executorch/delegate)
