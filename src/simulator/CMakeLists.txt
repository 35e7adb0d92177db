# A stand-in for the CUDA driver. It includes nothing from the other folders, and is optimised in every build type.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tilec-sim SHARED ${sources})
set_target_properties(tilec-sim PROPERTIES C_VISIBILITY_PRESET hidden INCLUDE_DIRECTORIES "")
target_compile_options(tilec-sim PRIVATE -O3 -ffp-contract=off -fno-math-errno)
find_package(Threads REQUIRED)
target_link_libraries(tilec-sim PRIVATE m Threads::Threads)
