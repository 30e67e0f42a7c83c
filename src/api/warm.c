#include "api/warm.h"

#include <stdlib.h>

/* Types and ops that a program has made may be freed, and their numbers used again. Calls that are
 * timed or traced need the general path's clocks. */
static bool may_get_warm(const struct tt_arguments *arguments, const tutti_comm *comm,
                         const struct tt_request *request)
{
    const struct tt_call *call = &request->collective.execution.call;
    return comm->context.layout.nodes > 1 &&
           tt_shapes[arguments->collective].counts == TT_EVEN_COUNTS && !arguments->call &&
           (unsigned)arguments->type < TT_TYPES && (unsigned)arguments->op < TT_OPS &&
           call->problem.bytes <= TT_WARM_MAX && !request->collective.gpu_call &&
           !tt_may_use_ipc(&comm->gpu, call) && !comm->is_timed && !comm->job->trace;
}

void tt_note_for_warmth(const struct tt_arguments *arguments, tutti_comm *comm,
                        const struct tt_request *request)
{
    /* A short-lived communicator is spared the table. */
    enum {
        FIRST_CALLS = 8
    };
    if (!may_get_warm(arguments, comm, request))
        return;
    if (!comm->warm && tt_history_calls(&comm->context.history) > FIRST_CALLS)
        comm->warm = calloc(1, sizeof *comm->warm);
    if (!comm->warm)
        return;
    struct tt_warm_key key = tt_warm_key_of(arguments);
    struct tt_warm_entry *entry = tt_warm_entry_of(comm->warm, key);
    if (!tt_is_same_key(&entry->key, key)) {
        tt_warm_call_free(entry->call);
        *entry = (struct tt_warm_entry){.key = key};
    } else if (!entry->is_unfit && !(entry->call && tt_warm_call_is_current(entry->call))) {
        tt_warm_call_free(entry->call);
        entry->call = tt_warm_call_make(request);
        entry->is_unfit = !entry->call;
    }
}

void tt_warm_table_free(struct tt_warm_table *table)
{
    for (size_t i = 0; table && i < TT_LENGTH(table->entries); i++)
        tt_warm_call_free(table->entries[i].call);
    free(table);
}
