find_program(RE2C re2c REQUIRED)
add_custom_command(
    OUTPUT lexer.c
    COMMAND ${RE2C} -W -Werror --no-generation-date --no-version -o lexer.c ${CMAKE_CURRENT_SOURCE_DIR}/tile/lexer.re
    DEPENDS tile/lexer.re
    VERBATIM)

# The library's text becomes an array of bytes.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS check/library.tile check/sorting.tile)
file(READ check/library.tile bytes HEX)
file(READ check/sorting.tile more HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}${more}")
file(CONFIGURE OUTPUT library.c CONTENT [[
#include "frontend/tile/program.h"
const unsigned char library_text[] = {${bytes}};
const size_t library_length = sizeof library_text;
]])

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tilec-frontend STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/lexer.c ${CMAKE_CURRENT_BINARY_DIR}/library.c)
target_link_libraries(tilec-frontend PUBLIC tilec-ir tilec-utf8proc)
