# Assembles the package in build/python/tilec. The extension keeps to the stable ABI, so one build serves Python 3.10 on.
find_package(Python3 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(SKBUILD AND NOT Python3_FOUND)
    message(FATAL_ERROR "The headers of Python 3.10 or later were not found")
elseif(NOT Python3_FOUND)
    message(STATUS "Skipping the Python package: the headers of Python 3.10 or later were not found")
    return()
elseif(TILEC_SANITIZE)
    message(STATUS "Skipping the Python package: Python cannot load a sanitized extension")
    return()
endif()

# DLPack's makers ship its header in apache-tvm-ffi. That is a wheel's build requirement, and tests/setup.sh installs it.
find_path(TILEC_DLPACK dlpack/dlpack.h HINTS ${TILEC_DEPS}/dlpack ${Python3_SITEARCH} PATH_SUFFIXES tvm_ffi/include
          NO_CMAKE_SYSTEM_PATH)
if(SKBUILD AND NOT TILEC_DLPACK)
    message(FATAL_ERROR "dlpack/dlpack.h was not found. Install apache-tvm-ffi, or set TILEC_DLPACK to its folder.")
elseif(NOT TILEC_DLPACK)
    message(WARNING "Skipping the Python package: dlpack/dlpack.h was not found. Run tests/setup.sh.")
    return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/tilec)
file(GLOB_RECURSE files CONFIGURE_DEPENDS tilec/*.py tilec/*.pyi tilec/py.typed)
foreach(file ${files})
    file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR}/tilec ${file})
    add_custom_command(OUTPUT ${package}/${name} DEPENDS ${file} COMMAND ${CMAKE_COMMAND} -E copy ${file} ${package}/${name})
    list(APPEND copies ${package}/${name})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tilec-python MODULE ${sources} ${copies})
target_compile_definitions(tilec-python PRIVATE Py_LIMITED_API=0x030A0000)
target_compile_options(tilec-python PRIVATE -fno-plt) # a repeated call is mostly short calls into Python
target_include_directories(tilec-python SYSTEM PRIVATE ${TILEC_DLPACK})
target_link_libraries(tilec-python PRIVATE libtilec tilec-runtime tilec-ir Python3::Module)
target_link_options(tilec-python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tilec-python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY ${package})

# The disk cache tells compilers apart by this.
target_link_options(libtilec PRIVATE LINKER:--build-id=sha1)

# A wheel holds this component alone.
if(SKBUILD)
    set_target_properties(tilec-python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
    set_target_properties(tilec PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
    install(TARGETS tilec-python LIBRARY DESTINATION tilec COMPONENT python)
    install(TARGETS tilec libtilec tilec-sim RUNTIME DESTINATION tilec/bin COMPONENT python
            LIBRARY DESTINATION tilec/lib COMPONENT python)
    include(${PROJECT_SOURCE_DIR}/src/packaging/notices.cmake)
    install_notices(${SKBUILD_METADATA_DIR}/licenses python)
endif()
