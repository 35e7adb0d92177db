file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tilec-ir STATIC ${sources})
target_link_libraries(tilec-ir PUBLIC m)
