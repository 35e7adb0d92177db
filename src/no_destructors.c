/* LLVM's static objects register destructors, which exit() would run while other threads may still be compiling. The
 * linker sends the registrations of libtilec.so here instead, and the library is never unloaded, so nothing leaks. */

int ignore_destructor(void (*destructor)(void *), void *object, void *library) __asm__("__wrap___cxa_atexit");

int ignore_destructor(void (*destructor)(void *), void *object, void *library)
{
    (void)destructor;
    (void)object;
    (void)library;
    return 0;
}
