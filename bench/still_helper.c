/* Preloaded, this keeps Tutti's helper thread from looking around between calls. It would take the
 * next call's message, and a count of that call's instructions would miss the receiving. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                           const struct timespec *abstime)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    if (strcmp(name, "tutti") == 0)
        return pthread_cond_wait(cond, mutex);
    int (*real)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_cond_timedwait");
    return real(cond, mutex, abstime);
}
