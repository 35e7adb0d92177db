include(llvm.cmake)

find_file(TILEC_LIBDEVICE libdevice.10.bc HINTS ${TILEC_CUDA_ROOTS} PATHS /usr/lib/cuda /usr/lib/nvidia-cuda-toolkit
          PATH_SUFFIXES nvvm/libdevice libdevice)
if(NOT TILEC_LIBDEVICE)
    message(FATAL_ERROR "libdevice.10.bc was not found. Run tests/setup.sh, or pass -DTILEC_LIBDEVICE=PATH.")
endif()
set_source_files_properties(emit/libdevice.c PROPERTIES COMPILE_DEFINITIONS "LIBDEVICE_PATH=\"${TILEC_LIBDEVICE}\""
                                                   OBJECT_DEPENDS ${TILEC_LIBDEVICE})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tilec-backend-ptx STATIC ${sources})
target_link_libraries(tilec-backend-ptx PUBLIC tilec-ir PRIVATE tilec-llvm)
