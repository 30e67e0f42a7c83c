#include "datatype/view.h"

#include <stdlib.h>

/* From one view to another, bytes pass through this much of the stack. */
#define RELAY_BYTES (2 * TT_KIB)
#define MOST_BYTES ((size_t)1 << TT_VIEW_BITS)

static struct tt_handles views = {.lock = PTHREAD_MUTEX_INITIALIZER};

static unsigned number_of(const char *address)
{
    return (unsigned)((uintptr_t)address >> TT_VIEW_BITS) % TT_MOST_HANDLES;
}

tutti_status tt_view_open(struct tt_view *view)
{
    if (view->runs.size >= MOST_BYTES)
        return TT_FAIL(TUTTI_ERR_ARGUMENT, "a buffer with gaps must have less than 8 TiB of data");
    if (view->start)
        return TUTTI_OK;
    int number = 0;
    TT_TRY(tt_handle_add(&views, view, "buffers with gaps", &number));
    view->start = tt_pointer((uint64_t)(TT_MOST_HANDLES + number) << TT_VIEW_BITS);
    return TUTTI_OK;
}

void tt_view_destroy(struct tt_view *view)
{
    if (view->start)
        tt_handle_remove(&views, number_of(view->start));
    tt_runs_clear(&view->runs);
    free(view->runs.list);
}

static void convert(const char *address, char *packed, size_t bytes, bool packs)
{
    const struct tt_view *view = tt_handle_find(&views, number_of(address));
    tt_runs_copy(&view->runs, 0,
                 (struct tt_packing){packed, (uintptr_t)address % MOST_BYTES, bytes, packs});
}

static __attribute__((noinline)) void relay(char *to, const char *from, size_t bytes)
{
    char packed[RELAY_BYTES];
    for (size_t done = 0; done < bytes; done += sizeof packed) {
        size_t part = tt_min(sizeof packed, bytes - done);
        convert(from + done, packed, part, true);
        convert(to + done, packed, part, false);
    }
}

void tt_view_copy(char *to, const char *from, size_t bytes)
{
    if (!tt_is_view(to))
        convert(from, to, bytes, true);
    else if (!tt_is_view(from))
        convert(to, (char *)from, bytes, false);
    else
        relay(to, from, bytes);
}
