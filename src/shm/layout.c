#include "shm/layout.h"

/* On shared cores, a one-way payload may go past TT_BULK_PAYLOAD, up to this. */
#define STRETCHED_PAYLOAD (3 * (size_t)TT_BULK_PAYLOAD / 2)

/* Short pieces let the readers start early. On shared cores, though, a writer that runs out of
 * slots has to wait for readers that have no core. So there the pieces are few enough to fit the
 * slots. */
static size_t longest_one_way(const struct tt_channel *channel, struct tt_demand demand)
{
    size_t shares = (size_t)demand.shares;
    size_t room = TT_BULK_PAYLOAD / shares;
    if (!channel->node.is_any_oversubscribed)
        return tt_min(tt_max(demand.bytes / TT_SLOTS, TT_LONG_PIECE), room);
    size_t to_fit_slots = tt_round_up(tt_divide_up(demand.bytes, TT_STEPS_AHEAD), TT_PREFETCH_SPAN);
    if (to_fit_slots > room && to_fit_slots <= STRETCHED_PAYLOAD / shares)
        return to_fit_slots;
    return tt_min(tt_max(demand.bytes / 2, TT_LONG_PIECE), room);
}

static size_t longest_piece(const struct tt_channel *channel, enum tt_area area,
                            struct tt_demand demand)
{
    if (area == TT_IN_SWAP_BUFFERS)
        return channel->swap_buffer_bytes;
    /* A reply's pieces are quicker to write, so its reader can start as early on longer ones. */
    if (area == TT_IN_REPLY_BUFFER)
        return tt_min(2 * longest_one_way(channel, demand), TT_BULK_PAYLOAD);
    if (demand.traffic == TT_ONE_WAY)
        return longest_one_way(channel, demand);
    /* On shared cores each step costs a turn of every rank, so there the steps are longer. But
     * ranks that share a core share its part of the L3 too. */
    if (channel->node.is_any_oversubscribed)
        return tt_max(channel->widest / 2, TT_BULK_PAYLOAD) / (size_t)demand.shares;
    return tt_min(TT_BULK_PAYLOAD, channel->widest / (size_t)demand.shares);
}

size_t tt_choose_piece(const struct tt_channel *channel, enum tt_area area, struct tt_demand demand)
{
    size_t unit = demand.unit;
    size_t room = tt_max(longest_piece(channel, area, demand), unit);
    size_t whole = tt_round_up(demand.bytes, TT_CACHE_LINE);
    if (whole <= room)
        return whole;
    /* A piece has whole elements, and whole cache lines where there is room for both. */
    size_t grain = room >= unit * TT_CACHE_LINE ? unit * TT_CACHE_LINE : unit;
    size_t piece = room / grain * grain;
    if (area != TT_IN_SWAP_BUFFERS)
        return piece;
    /* After a short piece, the rest of a swap buffer would be in the wrong core's cache for a long
     * one. So these pieces all have one length. */
    return tt_round_up(tt_divide_up(demand.bytes, tt_divide_up(demand.bytes, piece)), grain);
}
