file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tilec-ir STATIC ${sources})
target_link_libraries(tilec-ir PUBLIC m)

if(TILEC_TESTS)
    add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fuzz ${PROJECT_BINARY_DIR}/tests/fuzz)
endif()
