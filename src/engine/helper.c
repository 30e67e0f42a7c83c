/* The progress thread. It runs only while requests or windows are open, and no other thread drives
 * them. */
#include "base/thread.h"
#include "engine/wait.h"

static bool is_needed(const struct tt_engine *engine)
{
    return engine->waiters == 0 && (engine->open_messages > 0 || engine->open_windows > 0 ||
                                    !tt_list_is_empty(&engine->active));
}

static void *help(void *argument)
{
    struct tt_engine *engine = argument;
    struct tt_waiter waiter = {.is_helper = true};
    tt_engine_lock(engine);
    while (engine->has_helper) {
        if (is_needed(engine)) {
            tt_wait_a_little(engine, &waiter);
        } else {
            pthread_cond_wait(&engine->helper_is_needed, &engine->lock);
            waiter.idle_since = 0;
        }
    }
    tt_engine_unlock(engine);
    return NULL;
}

void tt_helper_wake(struct tt_engine *engine)
{
    if (engine->has_helper && is_needed(engine))
        pthread_cond_signal(&engine->helper_is_needed);
}

tutti_status tt_helper_start(struct tt_engine *engine)
{
    engine->has_helper = true;
    int error = tt_thread_start(&engine->helper, help, engine, "tutti-progress");
    if (error == 0)
        return TUTTI_OK;
    engine->has_helper = false;
    return TT_FAIL(TUTTI_ERR_RESOURCE, "cannot start the progress thread: %s",
                   tt_errno_text(error));
}

void tt_helper_stop(struct tt_engine *engine)
{
    if (!engine->has_helper)
        return;
    tt_engine_lock(engine);
    engine->has_helper = false;
    pthread_cond_signal(&engine->helper_is_needed);
    tt_engine_unlock(engine);
    pthread_join(engine->helper, NULL);
}
