# The compile driver, and libtilec.so, which holds it with every folder below it.
file(GLOB sources CONFIGURE_DEPENDS support/*.c options/*.c driver/*.c explain/*.c)
set(page ${CMAKE_CURRENT_SOURCE_DIR}/explain/page)
set_source_files_properties(${page}.c PROPERTIES COMPILE_DEFINITIONS "PAGE_PATH=\"${page}\""
                                                 OBJECT_DEPENDS "${page}.html;${page}.css;${page}.js")
add_library(tilec-driver STATIC ${sources})
target_compile_definitions(tilec-driver PRIVATE TILEC_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilec-driver PUBLIC tilec-frontend tilec-passes tilec-backend-ptx tilec-runtime tilec-ir
                                          tilec-jansson)

add_library(libtilec SHARED no_destructors.c)
foreach(part driver frontend passes backend-ptx runtime ir)
    target_sources(libtilec PRIVATE $<TARGET_OBJECTS:tilec-${part}>)
endforeach()
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(libtilec PROPERTIES OUTPUT_NAME tilec LINKER_LANGUAGE C LINK_DEPENDS ${exports})
target_link_libraries(libtilec PRIVATE tilec-llvm tilec-jansson tilec-utf8proc)
target_link_options(libtilec PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic LINKER:--as-needed)
target_link_options(libtilec PRIVATE LINKER:--wrap=__cxa_atexit LINKER:-z,nodelete) # see no_destructors.c
if(NOT TILEC_SANITIZE)
    target_link_options(libtilec PRIVATE LINKER:--no-undefined $<$<CONFIG:Release>:-s>)
endif()

# The command compiles only through the public API. It takes small helpers from the static libraries.
file(GLOB sources CONFIGURE_DEPENDS tensors/*.c command/*.c tune/*.c selftest/*.c)
set(examples ${PROJECT_SOURCE_DIR}/examples)
file(GLOB embedded CONFIGURE_DEPENDS ${examples}/*.tile ${examples}/lib/*.tile)
set_source_files_properties(selftest/examples.c PROPERTIES COMPILE_DEFINITIONS "EXAMPLES_PATH=\"${examples}\""
                                                           OBJECT_DEPENDS "${embedded}")
add_library(tilec-command STATIC ${sources})
target_link_libraries(tilec-command PUBLIC tilec-driver)

add_executable(tilec main.c)
target_link_libraries(tilec PRIVATE libtilec tilec-command)

add_subdirectory(simulator)
add_subdirectory(python)
