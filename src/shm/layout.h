/* Says where in a channel the payloads of a call's steps lie.
 *
 * A rank's *payload* is what it publishes in one step. If its readers need different data, it has a
 * *share* for each of them. A block that is too long for one step goes in *pieces*.
 *
 * All ranks of a call must come to the same layout. The inlined small call and the general patterns
 * both get it from here, so the ranks of one call may differ in which of the two they use. */
#ifndef TT_SHM_LAYOUT_H
#define TT_SHM_LAYOUT_H

#include "reduce/reduce.h"
#include "shm/channel.h"

enum tt_area {
    /* A small payload lies in the slot itself. */
    TT_IN_SLOT,
    /* The writer places the payload itself, and puts its address in the slot. Mostly that is in the
     * writer's bulk memory; slot.h lists the other homes. */
    TT_PLACED,
    /* A line that has been read must be taken back from its reader before it is written again. So
     * if each share has one reader, each pair of ranks swaps two buffers: a rank writes into the
     * one that it has just read, and a line crosses between cores once a step and not twice. */
    TT_IN_SWAP_BUFFERS,
    /* The same saving is there for two ranks if data goes back the way the last came, as it does
     * after a reduce or with a root that moves on. Its writer then uses the buffer that it has
     * read.
     */
    TT_IN_REPLY_BUFFER,
};

enum tt_traffic {
    TT_ONE_WAY,      /* some ranks only write, and may run ahead of those that read */
    TT_LOCKSTEP,     /* every rank waits for every other in each step */
    TT_LOCKSTEP_NOW, /* the same, and a payload is read in its own step only */
};

/* What a call needs of the channel. */
struct tt_demand {
    enum tt_traffic traffic;
    size_t bytes; /* of its longest block */
    size_t unit;
    int shares;
    int lone_writer; /* if on two ranks only one writes and only the other reads; else -1 */
    bool outgrows_cache;
};

struct tt_payloads {
    enum tt_area area;
    size_t piece;   /* bytes of a block that one step takes, and from one share to the next */
    size_t in_slot; /* bytes of the slot's own payload that are used */
};

enum {
    /* Five lines with the slot's head. Any more for one reader is quicker in a swapped buffer. */
    TT_SLOT_SHARE = 288,
    /* No block is cut into shorter pieces than this, unless its payload has too many shares. */
    TT_LONG_PIECE = 16 * 1024,
};

TT_FOLDED bool tt_has_swap_buffers(struct tt_channel *channel)
{
    return channel->swap_buffers ||
           (TT_UNLIKELY(!channel->has_asked_for_swap_set) && tt_channel_ask_for_swap_set(channel));
}

TT_FOLDED enum tt_area tt_choose_area(struct tt_channel *channel, struct tt_demand demand)
{
    size_t shares = (size_t)demand.shares;
    bool fits_slot = demand.bytes <= TT_SLOT_PAYLOAD && demand.bytes * shares <= TT_SLOT_PAYLOAD;
    if (fits_slot && demand.bytes <= TT_SLOT_SHARE)
        return TT_IN_SLOT;

    bool is_pair = channel->size == 2;
    if (is_pair && demand.lone_writer == channel->replier && demand.bytes <= TT_REPLY_PAYLOAD &&
        tt_has_swap_buffers(channel))
        return TT_IN_REPLY_BUFFER;
    /* Swapping saves only as long as the lines stay in the caches. */
    if (demand.traffic == TT_LOCKSTEP_NOW && (shares > 1 || is_pair) &&
        (!demand.outgrows_cache || (is_pair && channel->node.processor->swaps_past_cache)) &&
        tt_has_swap_buffers(channel))
        return TT_IN_SWAP_BUFFERS;
    return fits_slot ? TT_IN_SLOT : TT_PLACED;
}

/* The length of the pieces of a block that may be too long for one step. */
size_t tt_choose_piece(const struct tt_channel *channel, enum tt_area area,
                       struct tt_demand demand);

TT_FOLDED struct tt_payloads tt_lay_out(struct tt_channel *channel, struct tt_demand demand)
{
    size_t shares = (size_t)demand.shares;
    enum tt_area area = tt_choose_area(channel, demand);
    if (area == TT_IN_SLOT)
        return (struct tt_payloads){area, demand.bytes, demand.bytes * shares};
    size_t piece = tt_round_up(demand.bytes, TT_CACHE_LINE);
    if (piece > TT_LONG_PIECE || piece * shares > TT_BULK_PAYLOAD)
        piece = tt_choose_piece(channel, area, demand);
    return (struct tt_payloads){area, piece, 0};
}

static inline char *tt_swap_buffer(const struct tt_channel *channel, int writer, int reader)
{
    size_t row = (size_t)(channel->swaps % 2 ? writer : reader);
    size_t column = (size_t)(channel->swaps % 2 ? reader : writer);
    return channel->swap_buffers +
           (row * (size_t)channel->size + column) * channel->swap_buffer_bytes;
}

/* Which of a call's payloads is meant. */
struct tt_payload_time {
    size_t piece;       /* counted from the call's first */
    unsigned steps_ago; /* 0, or 1 if the traffic allows that */
};

/* Where the payload of `writer` starts. In swap buffers it must have only one share. */
TT_FOLDED char *tt_payload_at(const struct tt_channel *channel, struct tt_payloads payloads,
                              int writer, struct tt_payload_time when)
{
    struct tt_slot *slot = tt_channel_slot(channel, writer, channel->step - when.steps_ago);
    switch (payloads.area) {
    case TT_IN_SLOT:
        return slot->payload;
    case TT_IN_SWAP_BUFFERS:
        return tt_swap_buffer(channel, writer, !writer);
    case TT_IN_REPLY_BUFFER:
        return channel->reply_buffer + when.piece * payloads.piece;
    default:
        return channel->homes[slot->address % TT_HOMES] + slot->address / TT_HOMES;
    }
}

/* Where one share of that payload starts. In swap buffers, shares are numbered by their readers. */
TT_FOLDED char *tt_share_at(const struct tt_channel *channel, struct tt_payloads payloads,
                            int writer, int share, struct tt_payload_time when)
{
    if (payloads.area == TT_IN_SWAP_BUFFERS)
        return tt_swap_buffer(channel, writer, share);
    return tt_payload_at(channel, payloads, writer, when) + (size_t)share * payloads.piece;
}

/* Describes what all ranks have published for this one, from `offset` in their payloads on, as the
 * operands of a reduction. `own` stands for this rank's. The payloads must not be placed. */
TT_FOLDED struct tt_operands tt_operands_at(const struct tt_channel *channel,
                                            struct tt_payloads payloads, size_t offset,
                                            const char *own, struct tt_payload_time when)
{
    bool swaps = payloads.area == TT_IN_SWAP_BUFFERS;
    const char *first = swaps ? tt_swap_buffer(channel, 0, channel->rank)
                              : tt_payload_at(channel, payloads, 0, when) + offset;
    const char *second = swaps ? tt_swap_buffer(channel, 1, channel->rank)
                               : tt_payload_at(channel, payloads, 1, when) + offset;
    return (struct tt_operands){channel->size, channel->rank, own, first,
                                .stride = (size_t)(second - first)};
}

TT_FOLDED void tt_end_step(struct tt_channel *channel, struct tt_payloads payloads, bool is_last)
{
    if (payloads.area == TT_IN_SWAP_BUFFERS)
        channel->swaps++;
    else if (payloads.area == TT_IN_REPLY_BUFFER && is_last)
        channel->replier = !channel->replier;
    tt_channel_end_step(channel, payloads.in_slot);
}

#endif
