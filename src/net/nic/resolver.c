#include "net/nic/resolver.h"

#include <errno.h>

#include "base/thread.h"

enum {
    /* With so many, all pairs of two ranks' rails can wait for ARP at once. */
    MOST_THREADS = 16
};

void tt_resolver_open(struct tt_resolver *resolver)
{
    *resolver =
        (struct tt_resolver){PTHREAD_MUTEX_INITIALIZER, .is_idle = PTHREAD_COND_INITIALIZER};
    tt_list_init(&resolver->waiting);
}

void tt_resolver_close(struct tt_resolver *resolver)
{
    pthread_mutex_lock(&resolver->lock);
    tt_list_init(&resolver->waiting);
    while (resolver->threads > 0)
        pthread_cond_wait(&resolver->is_idle, &resolver->lock);
    pthread_mutex_unlock(&resolver->lock);
}

void tt_resolve_now(struct tt_resolution *resolution)
{
    resolution->ah = tt_ibv.create_ah(resolution->pd, &resolution->route);
    resolution->cause = resolution->ah ? 0 : errno;
    resolution->is_under_way = false;
}

static void *resolve_all(void *argument)
{
    struct tt_resolver *resolver = argument;
    pthread_mutex_lock(&resolver->lock);
    while (!tt_list_is_empty(&resolver->waiting)) {
        struct tt_link *first = tt_list_pop(&resolver->waiting);
        pthread_mutex_unlock(&resolver->lock);
        tt_resolve_now(TT_CONTAINER(first, struct tt_resolution, link));
        pthread_mutex_lock(&resolver->lock);
    }
    resolver->threads--;
    pthread_cond_signal(&resolver->is_idle);
    pthread_mutex_unlock(&resolver->lock);
    return NULL;
}

void tt_resolve_later(struct tt_resolver *resolver, struct tt_resolution *resolution)
{
    pthread_t thread;
    pthread_mutex_lock(&resolver->lock);
    if (resolver->threads < MOST_THREADS &&
        tt_thread_start(&thread, resolve_all, resolver, "tutti-resolve") == 0) {
        pthread_detach(thread);
        resolver->threads++;
    }
    bool has_thread = resolver->threads > 0;
    resolution->is_under_way = true;
    if (has_thread)
        tt_list_append(&resolver->waiting, &resolution->link);
    pthread_mutex_unlock(&resolver->lock);
    if (!has_thread)
        tt_resolve_now(resolution);
}
