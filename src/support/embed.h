/* Files that are built into the program. */
#ifndef TILEC_SRC_SUPPORT_EMBED_H
#define TILEC_SRC_SUPPORT_EMBED_H

/* Declares a string with a file's text. The build must list the file among the object's dependencies. */
#define EMBED(symbol, path)                                                                                            \
    __asm__(".pushsection .rodata." #symbol ", \"a\"\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol               \
            ":\n.incbin \"" path "\"\n.byte 0\n.popsection\n");                                                        \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

#endif
