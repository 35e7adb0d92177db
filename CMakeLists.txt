cmake_minimum_required(VERSION 3.20)
# C++ is enabled only to link LLVM.
project(tilec VERSION 0.2.0 DESCRIPTION "A compiler for a GPU tile language" LANGUAGES C CXX)

option(TILEC_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TILEC_WERROR "Treat compiler warnings as errors" ON)
option(TILEC_TESTS "Build the tests" ON)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# build/bin, build/lib and build/python find each other by relative paths, so they can be copied elsewhere together.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# tests/setup.sh puts here what the distribution lacks.
set(TILEC_DEPS ${PROJECT_SOURCE_DIR}/.deps)
set(TILEC_CUDA_ROOTS ${TILEC_DEPS}/cuda $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)

# Assertions guard the compiler's own invariants, and a wrong kernel is worse than a slow compilation.
set(CMAKE_C_FLAGS_RELEASE -O2)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
add_compile_options(-Wall -Wextra $<$<BOOL:${TILEC_WERROR}>:-Werror> -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)

if(TILEC_SANITIZE)
    set(CMAKE_C_FLAGS_RELEASE "-O1 -g1")
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

# Either of these links LLVM several times faster than the default linker.
include(CheckLinkerFlag)
foreach(linker lld gold)
    check_linker_flag(CXX -fuse-ld=${linker} TILEC_HAS_${linker})
    if(TILEC_HAS_${linker})
        add_link_options(-fuse-ld=${linker})
        break()
    endif()
endforeach()

# These are linked statically, so that what is built needs only libc and libm.
foreach(name jansson utf8proc)
    find_library(TILEC_${name}_ARCHIVE lib${name}.a)
    find_path(TILEC_${name}_INCLUDE ${name}.h)
    if(NOT TILEC_${name}_ARCHIVE OR NOT TILEC_${name}_INCLUDE)
        message(FATAL_ERROR "lib${name}.a or ${name}.h was not found. Run tests/setup.sh, or install lib${name}-dev.")
    endif()
    add_library(tilec-${name} INTERFACE)
    target_include_directories(tilec-${name} SYSTEM INTERFACE ${TILEC_${name}_INCLUDE})
    target_link_libraries(tilec-${name} INTERFACE ${TILEC_${name}_ARCHIVE})
endforeach()

enable_testing()
foreach(folder ir frontend passes backend-ptx runtime src)
    add_subdirectory(${folder})
endforeach()
if(NOT SKBUILD)
    add_subdirectory(src/packaging)
endif()
if(TILEC_TESTS)
    add_subdirectory(tests)
endif()
