find_package(Threads REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

add_library(tilec-runtime STATIC ${sources})
add_library(tilec-runtime-shared SHARED ${sources})
foreach(target tilec-runtime tilec-runtime-shared)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME tilec-runtime C_VISIBILITY_PRESET hidden)
    target_link_libraries(${target} PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# The archive for users. Hidden symbols still meet a program's own when it links statically, so they are made local.
add_custom_command(
    OUTPUT runtime.o
    COMMAND ${CMAKE_LINKER} -r $<TARGET_OBJECTS:tilec-runtime> -o runtime.o
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden runtime.o
    DEPENDS tilec-runtime
    COMMAND_EXPAND_LISTS VERBATIM)
add_library(tilec-runtime-static STATIC runtime.o)
set_target_properties(tilec-runtime-static PROPERTIES OUTPUT_NAME tilec-runtime LINKER_LANGUAGE C
                                                      ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(tilec-runtime-static INTERFACE -lm -lpthread -ldl) # as flags, which no target of a user's can hide
