file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tilec-passes STATIC ${sources})
target_link_libraries(tilec-passes PUBLIC tilec-ir)

# Without these, compilers make no vectors of its comparisons and roots. No result changes.
set_source_files_properties(sizes/evaluate_forecast.c PROPERTIES COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno")
