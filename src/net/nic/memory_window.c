/* Memory windows of type 1, which serve all queue pairs of their domain, a DC target too.
 *
 * Making one is a command to the NIC's firmware, and slow. Binding it to another range is only a
 * work request, so a registration keeps a few and moves them. */
#include <stdlib.h>

#include "net/nic/registry.h"

enum {
    MOST_IDLE = 8
};

struct tt_memory_window {
    struct tt_link link; /* in its registration's, the least recently used first */
    const struct tt_registration *registration;
    struct tt_range range;
    int users;
    unsigned bound; /* the rails on which it has that range, as bits */
    struct ibv_mw *windows[TT_MAX_RAILS];
};

static struct tt_memory_window *find_or_reuse(struct tt_registration *registration,
                                              struct tt_range range)
{
    struct tt_memory_window *oldest_idle = NULL;
    int idle = 0;
    TT_FOR_EACH (at, &registration->windows) {
        struct tt_memory_window *window = TT_CONTAINER(at, struct tt_memory_window, link);
        if (window->range.start == range.start && window->range.end == range.end)
            return window;
        if (window->users == 0 && idle++ == 0)
            oldest_idle = window;
    }
    if (idle < MOST_IDLE)
        return NULL;
    oldest_idle->bound = 0;
    return oldest_idle;
}

struct tt_memory_window *tt_memory_window_take(struct tt_registration *registration,
                                               struct tt_range range)
{
    struct tt_memory_window *window = find_or_reuse(registration, range);
    if (window)
        tt_list_remove(&window->link);
    else
        window = calloc(1, sizeof *window);
    if (!window)
        return NULL;
    window->registration = registration;
    window->range = range;
    window->users++;
    tt_list_append(&registration->windows, &window->link);
    return window;
}

bool tt_memory_window_key(struct tt_registry *registry, struct tt_memory_window *window, int rail,
                          uint32_t *key)
{
    struct ibv_mw **own = &window->windows[rail];
    if (!*own)
        *own = ibv_alloc_mw(registry->rails[rail].pd, IBV_MW_TYPE_1);
    struct ibv_mw_bind_info range = {window->registration->regions[rail], window->range.start,
                                     window->range.end - window->range.start,
                                     IBV_ACCESS_REMOTE_WRITE};
    bool is_bound = window->bound >> rail & 1;
    if (!*own || !(is_bound || tt_loopback_bind(&registry->rails[rail], *own, range)))
        return false;
    registry->binds += !is_bound;
    window->bound |= 1U << rail;
    *key = (*own)->rkey;
    return true;
}

static void destroy(struct tt_memory_window *window)
{
    for (int i = 0; i < TT_MAX_RAILS; i++)
        if (window->windows[i])
            ibv_dealloc_mw(window->windows[i]);
    tt_list_remove(&window->link);
    free(window);
}

void tt_memory_window_put(struct tt_memory_window *window, bool may_keep)
{
    if (--window->users == 0 && !may_keep)
        destroy(window);
}

void tt_memory_windows_close(struct tt_registration *registration)
{
    TT_FOR_EACH (at, &registration->windows)
        destroy(TT_CONTAINER(at, struct tt_memory_window, link));
}
