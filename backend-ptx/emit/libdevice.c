#include "backend-ptx/emit/libdevice.h"

__asm__(".pushsection .rodata.tilec_libdevice, \"a\"\n"
        ".globl tilec_libdevice, tilec_libdevice_end\n"
        ".hidden tilec_libdevice, tilec_libdevice_end\n"
        ".balign 16\n"
        "tilec_libdevice:\n"
        ".incbin \"" LIBDEVICE_PATH "\"\n"
        "tilec_libdevice_end:\n"
        ".byte 0\n"
        ".popsection\n");
