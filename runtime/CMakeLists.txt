find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.c)

add_library(tilec-runtime STATIC ${sources})
add_library(tilec-runtime-shared SHARED ${sources})
foreach(target tilec-runtime tilec-runtime-shared)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME tilec-runtime C_VISIBILITY_PRESET hidden)
    target_link_libraries(${target} PUBLIC m Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
