#include "progress/jobs.h"

static struct jobs {
    pthread_rwlock_t lock;
    struct tt_link all;
    atomic_int count;
} jobs;

/* A forked child starts again like this, as it must not touch its parent's jobs. Writers come
 * first, or threads that wait could keep a job from ending for ever. */
static void forget_all(void)
{
    jobs = (struct jobs){.lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    tt_list_init(&jobs.all);
}

static void set_up(void)
{
    forget_all();
    pthread_atfork(NULL, NULL, forget_all);
}

void tt_jobs_add(struct tt_progress *progress)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    pthread_rwlock_wrlock(&jobs.lock);
    tt_list_append(&jobs.all, &progress->link);
    jobs.count++;
    progress->is_listed = true;
    pthread_rwlock_unlock(&jobs.lock);
}

void tt_jobs_remove(struct tt_progress *progress)
{
    if (!progress->is_listed)
        return;
    pthread_rwlock_wrlock(&jobs.lock);
    tt_list_remove(&progress->link);
    jobs.count--;
    progress->is_listed = false;
    pthread_rwlock_unlock(&jobs.lock);
}

/* A job whose lock is taken, or in which a thread waits, is being moved already. */
static bool poll_if_neglected(struct tt_progress *progress)
{
    if (pthread_mutex_trylock(&progress->engine->lock) != 0)
        return false;
    bool has_work = !tt_list_is_empty(&progress->active) || progress->open_messages > 0 ||
                    progress->open_windows > 0;
    bool has_moved = false;
    if (has_work && progress->watchdog->own.waiters == 0) {
        has_moved = tt_progress_poll(progress, NULL).has_moved;
        tt_progress_watch(progress);
    }
    tt_engine_unlock(progress->engine);
    return has_moved;
}

bool tt_other_jobs_poll(const struct tt_progress *own)
{
    if (jobs.count <= own->is_listed || pthread_rwlock_tryrdlock(&jobs.lock) != 0)
        return false;
    bool has_moved = false;
    TT_FOR_EACH (at, &jobs.all)
        if (at != &own->link)
            has_moved |= poll_if_neglected(TT_CONTAINER(at, struct tt_progress, link));
    pthread_rwlock_unlock(&jobs.lock);
    return has_moved;
}
