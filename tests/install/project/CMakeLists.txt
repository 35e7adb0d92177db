# A project of its own, which knows tilec only as it is installed. DRIVER is the library that gives it GPU memory.
cmake_minimum_required(VERSION 3.20)
project(customer C CXX)
find_package(tilec 0.1 REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
link_libraries(${DRIVER})

add_executable(product product.c)
tilec_add_kernel(product matmul.tile DEFINITIONS T=f16 BM=64 BN=64)

add_library(scaling STATIC scaling.cpp)
tilec_add_kernel(scaling scale.tile NAME kernels ARCH sm_80 KERNEL scale OPTIONS --lineinfo)
add_executable(scaled scaled.cpp)
target_link_libraries(scaled scaling)

add_executable(compiling compiling.c)
target_link_libraries(compiling tilec::compiler)
