# Each READER.c is a libFuzzer harness. An ordinary build links it with replay.c, so that ctest can run corpus/READER
# through it. With TILEC_FUZZ it links with libFuzzer itself, which run.sh drives.
option(TILEC_FUZZ "Link the harnesses in tests/fuzz with libFuzzer; needs clang" OFF)

function(add_harness reader library)
    add_executable(fuzz-${reader} ${reader}.c ${ARGN})
    target_link_libraries(fuzz-${reader} PRIVATE ${library})
    set_target_properties(fuzz-${reader} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    if(TILEC_FUZZ)
        target_sources(fuzz-${reader} PRIVATE mutator.c)
        target_link_options(fuzz-${reader} PRIVATE -fsanitize=fuzzer)
        foreach(target fuzz-${reader} ${library})
            # The library may not be defined yet.
            cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [[${PROJECT_SOURCE_DIR}]]
                CALL target_compile_options ${target} PRIVATE -fsanitize=fuzzer-no-link)")
        endforeach()
    else()
        target_sources(fuzz-${reader} PRIVATE replay.c)
    endif()
    file(GLOB inputs CONFIGURE_DEPENDS corpus/${reader}/* ../bytecode/*.${reader})
    add_test(NAME fuzz-${reader} COMMAND fuzz-${reader} ${inputs})
    set_tests_properties(fuzz-${reader} PROPERTIES LABELS unit)
endfunction()

add_harness(tile tilec-frontend)
add_harness(tilebc tilec-frontend)
add_harness(tir tilec-ir)
add_harness(description tilec-runtime)
foreach(format npy safetensors)
    add_harness(${format} tilec-ir ${PROJECT_SOURCE_DIR}/src/tensors/${format}.c ${PROJECT_SOURCE_DIR}/src/tensors/stored.c)
endforeach()
target_link_libraries(fuzz-safetensors PRIVATE tilec-jansson)
