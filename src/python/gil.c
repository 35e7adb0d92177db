#include "src/python/gil.h"

#include <pthread.h>
#include <unistd.h>

static void sleep_for_good(void *Py_UNUSED(argument))
{
    for (;;)
        pause();
}

/* Before 3.14, Python calls pthread_exit instead, and unwinding through a caller such as PyTorch aborts the process. */
void gil_take(PyThreadState *thread)
{
    pthread_cleanup_push(sleep_for_good, NULL);
    PyEval_RestoreThread(thread);
    pthread_cleanup_pop(0);
}

/* Compilations share it, and a fork takes it alone. */
static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_INITIALIZER;

static void before_fork(void)
{
    pthread_rwlock_wrlock(&fork_lock);
}

static void in_child(void)
{
    pthread_rwlock_init(&fork_lock, NULL);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, forks_unblock, in_child);
}

void forks_block(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_rwlock_rdlock(&fork_lock);
}

void forks_unblock(void)
{
    pthread_rwlock_unlock(&fork_lock);
}
