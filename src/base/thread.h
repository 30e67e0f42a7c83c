/* The library's own threads. */
#ifndef TT_BASE_THREAD_H
#define TT_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Returns an errno value. The thread blocks all signals: they are the program's. */
static inline int tt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                                  const char *name)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0)
        pthread_setname_np(*thread, name);
    return error;
}

#endif
