# The runtime's tests link none of the compiler but its IR, and launch on a mock driver that records what it is asked.
find_path(TILEC_CUDA_INCLUDE cuda.h HINTS ${TILEC_CUDA_ROOTS} PATH_SUFFIXES include)

add_library(tilec-mock-driver SHARED mock_driver.c)

file(GLOB tests CONFIGURE_DEPENDS *_test.c)
foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(runtime_${name} ${source})
    target_link_libraries(runtime_${name} PRIVATE tilec-runtime ${TILEC_CMOCKA})
    set_target_properties(runtime_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME runtime_${name} COMMAND runtime_${name})
    set_tests_properties(runtime_${name} PROPERTIES LABELS unit)
endforeach()

target_link_libraries(runtime_number_test PRIVATE tilec-ir)
target_link_libraries(runtime_describe_test PRIVATE tilec-ir)
file(GLOB describers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backend-ptx/describe/*.c)
target_sources(runtime_describe_test PRIVATE ${describers})
target_link_libraries(runtime_launch_test PRIVATE tilec-mock-driver)
target_compile_definitions(runtime_launch_test PRIVATE MOCK_DRIVER="$<TARGET_FILE:tilec-mock-driver>")
if(TILEC_CUDA_INCLUDE)
    target_include_directories(runtime_driver_test SYSTEM PRIVATE ${TILEC_CUDA_INCLUDE})
endif()
