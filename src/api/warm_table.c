#include "api/warm_table.h"

#include <stdlib.h>

void tt_warm_call_free(struct tt_warm_call *call)
{
    if (call)
        tt_warm_close(&call->schedule);
    free(call);
}

void tt_warm_table_free(struct tt_warm_table *table)
{
    for (size_t i = 0; table && i < TT_LENGTH(table->entries); i++)
        tt_warm_call_free(table->entries[i].call);
    free(table);
}
