find_library(TILEC_CMOCKA cmocka)
if(NOT TILEC_CMOCKA)
    message(FATAL_ERROR "cmocka was not found. Run tests/setup.sh, or pass -DTILEC_TESTS=OFF.")
endif()

add_subdirectory(fuzz)
add_subdirectory(runtime)

add_executable(resident support/resident.c)
target_link_libraries(resident PRIVATE libtilec tilec-command)
set_target_properties(resident PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Each unit/TOPIC_test.c is one program, which runs in this folder.
file(GLOB units CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${units})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE tilec-command ${TILEC_CMOCKA})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES LABELS unit)
endforeach()

# Each FOLDER/test_TOPIC.py is the test FOLDER.TOPIC, which pytest runs against this build.
find_program(TILEC_PYTHON python3 HINTS ${TILEC_DEPS}/venv/bin REQUIRED)
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(script ${scripts})
    string(REGEX REPLACE "/test_(.*)\\.py" ".\\1" name ${script})
    add_test(NAME ${name} COMMAND ${TILEC_PYTHON} -m pytest -q tests/${script} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    # pytest's status is 5 when the whole file is skipped.
    set_tests_properties(${name} PROPERTIES LABELS pytest SKIP_RETURN_CODE 5 ENVIRONMENT TILEC_BUILD=${PROJECT_BINARY_DIR})
endforeach()
