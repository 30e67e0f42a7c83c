#include "exec/history.h"

/* The oldest entry is left out, since the next call may be writing over it. */
static bool is_recent(const struct tt_history *history, uint32_t call)
{
    return tt_history_calls(history) - call < TT_HISTORY - 1;
}

bool tt_history_find(const struct tt_history *history, uint32_t call, struct tt_signature *found)
{
    uint64_t words[TT_SIGNATURE_WORDS];
    if (!is_recent(history, call))
        return false;
    for (int i = 0; i < TT_SIGNATURE_WORDS; i++)
        words[i] = atomic_load_explicit(&history->ring[call % TT_HISTORY][i], memory_order_acquire);
    *found = tt_signature_unpack((struct tt_signature_words){words[0], words[1], words[2]});
    bool was_written = words[0] || words[1] || words[2];
    return is_recent(history, call) && was_written && found->call == call;
}

size_t tt_history_list(const struct tt_history *history, struct tt_signature calls[TT_HISTORY])
{
    uint32_t latest = tt_history_calls(history);
    size_t count = 0;
    for (uint32_t ago = TT_HISTORY; ago-- > 0;)
        count += tt_history_find(history, latest - ago, &calls[count]);
    return count;
}
