# find_package(tilec) gives the targets tilec::tilec, tilec::runtime, tilec::runtime-shared and tilec::compiler, and
#
#   tilec_add_kernel(TARGET SOURCE [NAME name] [ARCH sm_90a] [KERNEL name] [TUNING file] [CUBIN]
#                    [DEFINITIONS KNOB=VALUE...] [OPTIONS flag...])
#
# which compiles SOURCE into NAME.h for TARGET's own sources to include, and links TARGET with the runtime.
if(CMAKE_VERSION VERSION_LESS 3.20)
    set(tilec_FOUND FALSE)
    set(tilec_NOT_FOUND_MESSAGE "tilec needs CMake 3.20 or later")
    return()
endif()
cmake_policy(VERSION 3.20)
include("${CMAKE_CURRENT_LIST_DIR}/tilec-targets.cmake")

function(tilec_add_kernel target source)
    cmake_parse_arguments(PARSE_ARGV 2 arg "CUBIN" "NAME;ARCH;KERNEL;TUNING" "DEFINITIONS;OPTIONS")
    if(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "tilec_add_kernel does not take '${arg_UNPARSED_ARGUMENTS}'")
    elseif(arg_KEYWORDS_MISSING_VALUES MATCHES "NAME|ARCH|KERNEL|TUNING")
        message(FATAL_ERROR "tilec_add_kernel needs a value after ${CMAKE_MATCH_0}")
    endif()
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    if(NOT DEFINED arg_NAME)
        cmake_path(GET source STEM LAST_ONLY arg_NAME)
    endif()
    string(MAKE_C_IDENTIFIER "tilec_${target}_${arg_NAME}" step)
    if(TARGET ${step})
        message(FATAL_ERROR "'${target}' already has a kernel header '${arg_NAME}.h'; give this one another NAME")
    endif()

    list(TRANSFORM arg_DEFINITIONS PREPEND -D OUTPUT_VARIABLE flags)
    if(DEFINED arg_ARCH)
        list(APPEND flags "--arch=${arg_ARCH}")
    endif()
    if(DEFINED arg_KERNEL)
        list(APPEND flags "--kernel=${arg_KERNEL}")
    endif()
    if(DEFINED arg_TUNING)
        cmake_path(ABSOLUTE_PATH arg_TUNING NORMALIZE)
        list(APPEND flags "--tuning=${arg_TUNING}")
    endif()
    if(arg_CUBIN)
        list(APPEND flags --emit-cubin)
    endif()

    set(folder "${CMAKE_CURRENT_BINARY_DIR}/tilec-kernels/${target}")
    set(header "${folder}/${arg_NAME}.h")
    add_custom_command(
        OUTPUT "${header}"
        COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
        COMMAND tilec::tilec "${source}" ${flags} ${arg_OPTIONS} -o "${header}" -MF "${header}.d"
        DEPENDS "${source}" ${arg_TUNING} tilec::tilec tilec::compiler
        DEPFILE "${header}.d"
        COMMENT "Compiling tile kernels into ${arg_NAME}.h"
        VERBATIM)

    # A step of its own lets the target be another folder's. Properties suit either form of target_link_libraries.
    add_custom_target(${step} DEPENDS "${header}")
    add_dependencies(${target} ${step})
    target_include_directories(${target} PRIVATE "${folder}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES tilec::runtime)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "STATIC|OBJECT")
        set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES $<LINK_ONLY:tilec::runtime>)
    endif()
endfunction()
