/* Runs a function on a thread with the smallest stack that the system allows, above a wide guard.
 */
#ifndef TESTS_SMALL_STACK_H
#define TESTS_SMALL_STACK_H

#include <pthread.h>

#include "expect.h"

/* The thread's own record and its thread-local variables come out of it too. The sanitizers make
 * every frame several times as large, so with them it proves nothing. */
static inline void on_small_stack(void *(*run)(void *), void *argument)
{
    const char *sanitizers = getenv("SANITIZERS");
    size_t bytes = (size_t)sysconf(_SC_THREAD_STACK_MIN) * (sanitizers && *sanitizers ? 64 : 1);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, 1 << 20);
    EXPECT(pthread_attr_setstacksize(&attributes, bytes) == 0 &&
               pthread_create(&thread, &attributes, run, argument) == 0,
           "no thread");
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

#endif
