/* A table that gives objects small numbers, for handles that are no pointers. Any thread may use
 * it, and finding an object takes no lock. */
#ifndef TT_BASE_HANDLES_H
#define TT_BASE_HANDLES_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

enum {
    TT_HANDLE_BITS = 20,
    TT_MOST_HANDLES = 1 << TT_HANDLE_BITS,
    TT_HANDLES_IN_PAGE = 1024,
};

struct tt_handle {
    void *_Atomic object;
    int next_free;
};

/* Pages never move, so that readers need not stop for a table that grows. */
struct tt_handles {
    pthread_mutex_t lock;
    int count;
    int first_free; /* one more than its number, or 0 */
    struct tt_handle *_Atomic pages[TT_MOST_HANDLES / TT_HANDLES_IN_PAGE];
};

/* `plural` names the objects in an error message. */
tutti_status tt_handle_add(struct tt_handles *table, void *object, const char *plural, int *number);
/* Returns the object, or NULL if none has that number. */
void *tt_handle_remove(struct tt_handles *table, unsigned number);

static inline void *tt_handle_find(const struct tt_handles *table, unsigned number)
{
    if (number >= TT_MOST_HANDLES)
        return NULL;
    const struct tt_handle *page = table->pages[number / TT_HANDLES_IN_PAGE];
    return page ? page[number % TT_HANDLES_IN_PAGE].object : NULL;
}

#endif
