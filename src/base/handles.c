#include "base/handles.h"

#include <stdlib.h>

static struct tt_handle *entry_of(const struct tt_handles *table, unsigned number)
{
    return &table->pages[number / TT_HANDLES_IN_PAGE][number % TT_HANDLES_IN_PAGE];
}

static tutti_status take_number(struct tt_handles *table, const char *plural, int *number)
{
    if (table->first_free > 0) {
        *number = table->first_free - 1;
        table->first_free = entry_of(table, (unsigned)*number)->next_free;
        return TUTTI_OK;
    }
    if (table->count == TT_MOST_HANDLES)
        return TT_FAIL(TUTTI_ERR_RESOURCE, "at most %d %s can exist at once", TT_MOST_HANDLES,
                       plural);
    int page = table->count / TT_HANDLES_IN_PAGE;
    if (!table->pages[page])
        table->pages[page] = calloc(TT_HANDLES_IN_PAGE, sizeof(struct tt_handle));
    if (!table->pages[page])
        return TT_NO_MEMORY(plural);
    *number = table->count++;
    return TUTTI_OK;
}

tutti_status tt_handle_add(struct tt_handles *table, void *object, const char *plural, int *number)
{
    pthread_mutex_lock(&table->lock);
    tutti_status status = take_number(table, plural, number);
    if (status == TUTTI_OK)
        entry_of(table, (unsigned)*number)->object = object;
    pthread_mutex_unlock(&table->lock);
    return status;
}

void *tt_handle_remove(struct tt_handles *table, unsigned number)
{
    pthread_mutex_lock(&table->lock);
    void *object = tt_handle_find(table, number);
    if (object) {
        struct tt_handle *entry = entry_of(table, number);
        entry->object = NULL;
        entry->next_free = table->first_free;
        table->first_free = (int)number + 1;
    }
    pthread_mutex_unlock(&table->lock);
    return object;
}
