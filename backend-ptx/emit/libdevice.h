/* NVIDIA's maths library as LLVM bitcode, embedded so that compiling needs no CUDA toolkit. */
#ifndef TILEC_BACKEND_PTX_EMIT_LIBDEVICE_H
#define TILEC_BACKEND_PTX_EMIT_LIBDEVICE_H

/* The bytes of libdevice.10.bc lie between these two, and a zero follows them. */
extern const char tilec_libdevice[] __attribute__((visibility("hidden")));
extern const char tilec_libdevice_end[] __attribute__((visibility("hidden")));

#endif
