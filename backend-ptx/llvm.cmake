# Defines the target tilec-llvm: the parts of LLVM 22 that make PTX, linked so that nothing but libc and libm is needed
# at run time.

set(wanted 22)
if(NOT TILEC_LLVM_CONFIG)
    foreach(candidate ${TILEC_DEPS}/llvm/bin/llvm-config llvm-config-${wanted} llvm-config)
        execute_process(COMMAND ${candidate} --version OUTPUT_VARIABLE version ERROR_QUIET)
        if(version MATCHES "^${wanted}\\.")
            set(TILEC_LLVM_CONFIG ${candidate} CACHE STRING "The llvm-config of LLVM ${wanted}" FORCE)
            break()
        endif()
    endforeach()
endif()
if(NOT TILEC_LLVM_CONFIG)
    message(FATAL_ERROR "LLVM ${wanted} was not found. Run tests/setup.sh, or pass -DTILEC_LLVM_CONFIG=PATH.")
endif()

function(llvm_config variable)
    execute_process(COMMAND ${TILEC_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE
                    COMMAND_ERROR_IS_FATAL ANY)
    set(${variable} ${answer} PARENT_SCOPE)
endfunction()

llvm_config(include_folder --includedir)
llvm_config(library_folder --libdir)
llvm_config(archives --link-static --libnames nvptx passes irreader linker bitreader)
separate_arguments(archives)
list(TRANSFORM archives PREPEND ${library_folder}/)

add_library(tilec-llvm INTERFACE)
target_include_directories(tilec-llvm SYSTEM INTERFACE ${include_folder})
target_link_libraries(tilec-llvm INTERFACE ${archives})

# llvm-config also names z3 and libxml2, which these components never call. An archive is preferred if it can go into a
# shared library, which depends on how the distribution built it.
include(CheckCSourceCompiles)
function(link_compression name function)
    find_library(TILEC_${name}_ARCHIVE lib${name}.a HINTS ${library_folder})
    if(TILEC_${name}_ARCHIVE)
        set(CMAKE_REQUIRED_LINK_OPTIONS -shared -Wl,--exclude-libs,ALL -Wl,-z,text)
        set(CMAKE_REQUIRED_LIBRARIES ${TILEC_${name}_ARCHIVE})
        check_c_source_compiles("int ${function}(void); int main(void) { return ${function}(); }" TILEC_${name}_STATIC)
    endif()
    if(TILEC_${name}_STATIC)
        target_link_libraries(tilec-llvm INTERFACE ${TILEC_${name}_ARCHIVE})
    else()
        find_library(TILEC_${name}_LIBRARY ${name} HINTS ${library_folder} REQUIRED)
        target_link_libraries(tilec-llvm INTERFACE ${TILEC_${name}_LIBRARY})
    endif()
endfunction()
link_compression(z compress2)
link_compression(zstd ZSTD_compress)

# conda-forge's LLVM needs a newer C++ library than the distribution's, so one that lies beside LLVM comes first.
file(GLOB cxx_archive ${library_folder}/gcc/*/*/libstdc++.a)
if(NOT cxx_archive)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE cxx_archive
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(NOT EXISTS ${cxx_archive})
    set(cxx_archive stdc++)
endif()
find_package(Threads REQUIRED)
target_link_libraries(tilec-llvm INTERFACE ${cxx_archive} m Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tilec-llvm INTERFACE -static-libgcc)
