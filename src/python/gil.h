/* Running without Python's global lock, while other threads may fork or end the process. */
#ifndef TILEC_PYTHON_GIL_H
#define TILEC_PYTHON_GIL_H

#include "src/python/conversions.h"

/* The statement may name `thread`, to pass it to a callback that needs the lock. */
#define WITHOUT_GIL(...)                                                                                               \
    do {                                                                                                               \
        PyThreadState *thread = PyEval_SaveThread();                                                                   \
        __VA_ARGS__;                                                                                                   \
        gil_take(thread);                                                                                              \
    } while (0)

/* As WITHOUT_GIL, for a statement that may run LLVM. A fork waits for it, so no child inherits LLVM's locks. */
#define COMPILING(...) WITHOUT_GIL(forks_block(); __VA_ARGS__; forks_unblock())

/* As PyEval_RestoreThread. Once Python is shutting down, a daemon thread sleeps here until the process ends. */
void gil_take(PyThreadState *thread);

void forks_block(void);
void forks_unblock(void);

#endif
