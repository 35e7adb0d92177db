file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tilec-passes STATIC ${sources})
target_link_libraries(tilec-passes PUBLIC tilec-ir)
