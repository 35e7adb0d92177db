# Assembles the package in build/python/tilec. The extension keeps to the stable ABI, so one build serves Python 3.10 on.
find_package(Python3 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python3_FOUND)
    message(STATUS "Skipping the Python package: the headers of Python 3.10 or later were not found")
    return()
elseif(TILEC_SANITIZE)
    message(STATUS "Skipping the Python package: Python cannot load a sanitized extension")
    return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/tilec)
file(GLOB files CONFIGURE_DEPENDS tilec/*.py tilec/*.pyi tilec/py.typed)
foreach(file ${files})
    get_filename_component(name ${file} NAME)
    add_custom_command(OUTPUT ${package}/${name} DEPENDS ${file} COMMAND ${CMAKE_COMMAND} -E copy ${file} ${package}/${name})
    list(APPEND copies ${package}/${name})
endforeach()

add_library(tilec-python MODULE native.c convert.c ${copies})
target_compile_definitions(tilec-python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(tilec-python PRIVATE libtilec tilec-runtime tilec-ir Python3::Module)
target_link_options(tilec-python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tilec-python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY ${package})
