/* The inlined small call, for the blocking v calls and alltoallw. */
#ifndef TT_API_SMALL_UNEVEN_H
#define TT_API_SMALL_UNEVEN_H

#include "api/small.h"
#include "shm/small_uneven.h"

/* The tables of blocks are left unset but for the ranks that a collective reads, since clearing
 * them would show in the time of a call. The analyzer cannot tell which those are. */
// NOLINTBEGIN(clang-analyzer-core.*)

/* A buffer's blocks as the program has given them. Offsets count in elements without `types`, and
 * in bytes with them. */
struct tt_small_given {
    const void *base;
    const size_t *counts;
    const size_t *offsets;
    tutti_type type;
    const tutti_type *types;
};

/* Returns where the last block ends, or 0 unless the blocks are small and in the order of their
 * ranks. */
TT_FOLDED uintptr_t tt_small_read_all(struct tt_small_given given, int ranks,
                                      struct tt_small_blocks *blocks)
{
    size_t end = 0;
    if (!given.base || !given.counts)
        return 0;
    for (int rank = 0; rank < ranks; rank++) {
        size_t unit = tt_type_size(given.types ? given.types[rank] : given.type);
        size_t offset = given.offsets ? given.offsets[rank] : 0;
        size_t start = given.offsets ? offset * (given.types ? 1 : unit) : end;
        size_t bytes = given.counts[rank] * unit;
        if (unit == 0 || given.counts[rank] >= TT_ZERO_COPY_FROM || offset > UINT32_MAX ||
            (start < end && bytes > 0))
            return 0;
        blocks->bytes[rank] = bytes;
        blocks->at[rank] = (char *)given.base + start;
        blocks->total += bytes;
        blocks->longest = tt_max(blocks->longest, bytes);
        end = bytes > 0 ? start + bytes : end;
    }
    return (uintptr_t)given.base + end;
}

TT_FOLDED uintptr_t tt_small_read_own(const void *base, const struct tt_arguments *arguments,
                                      int rank, struct tt_small_blocks *blocks)
{
    size_t unit = tt_type_size(arguments->type);
    if (!base || unit == 0 || arguments->count >= TT_ZERO_COPY_FROM)
        return 0;
    blocks->at[rank] = (char *)base;
    blocks->bytes[rank] = arguments->count * unit;
    blocks->total = blocks->bytes[rank];
    blocks->longest = blocks->bytes[rank];
    return (uintptr_t)base + blocks->total;
}

TT_FOLDED bool tt_small_read_buffers(const struct tt_arguments *arguments, const tutti_comm *comm,
                                     struct tt_small_blocks *in, struct tt_small_blocks *out)
{
    const struct tt_shape *shape = &tt_shapes[arguments->collective];
    const tutti_call *call = arguments->call;
    int rank = comm->context.rank;
    int ranks = comm->context.layout.size;
    in->total = 0;
    in->longest = 0;
    out->total = 0;
    out->longest = 0;
    if (shape->has_root && arguments->root != rank)
        return (unsigned)arguments->root < (unsigned)ranks &&
               (shape->in == TT_OWN_BLOCK
                    ? tt_small_read_own(arguments->in, arguments, rank, in)
                    : tt_small_read_own(arguments->out, arguments, rank, out));
    bool scatters = shape->out == TT_OWN_BLOCK;
    struct tt_small_given from = {arguments->in,
                                  scatters ? arguments->counts : arguments->in_counts,
                                  scatters ? arguments->offsets : arguments->in_offsets,
                                  arguments->type, call ? call->in.types : NULL};
    struct tt_small_given to = {arguments->out, arguments->counts, arguments->offsets,
                                arguments->type, call ? call->out.types : NULL};
    uintptr_t in_end = shape->in == TT_OWN_BLOCK ? tt_small_read_own(from.base, arguments, rank, in)
                                                 : tt_small_read_all(from, ranks, in);
    uintptr_t out_end = scatters ? tt_small_read_own(to.base, arguments, rank, out)
                                 : tt_small_read_all(to, ranks, out);
    return in_end && out_end && in->bytes[rank] == out->bytes[rank] && from.base != to.base &&
           (in_end <= (uintptr_t)to.base || out_end <= (uintptr_t)from.base);
}

/* All ranks know an allgatherv's counts, so it is an allgather of the longest block. */
TT_FOLDED bool tt_small_allgatherv(struct tt_signature *signature, tutti_comm *comm,
                                   const struct tt_small_blocks *in,
                                   const struct tt_small_blocks *out)
{
    struct tt_channel *channel = &comm->context.channel;
    struct tt_ranks everyone = {0, channel->size, NULL};
    if (out->longest >= comm->small_limits[TT_ALLGATHERV])
        return false;
    struct tt_payloads payloads =
        tt_lay_out(channel, (struct tt_demand){TT_LOCKSTEP_NOW, out->longest, 1, 1, -1, false});
    if (payloads.area == TT_PLACED)
        return false;
    signature->count = tt_hash_counts(out->bytes, channel->size);
    tt_small_begin(comm, signature);
    tt_copy_small(tt_payload_at(channel, payloads, channel->rank, TT_ONLY_STEP),
                  in->at[channel->rank], in->total);
    tt_channel_publish(channel, signature);
    tt_copy_small(out->at[channel->rank], in->at[channel->rank], in->total);
    channel->is_published = !tt_small_await(signature, channel, everyone, true);
    if (channel->is_published)
        return false;
    for (int writer = 0; writer < channel->size; writer++)
        if (writer != channel->rank)
            tt_copy_small(out->at[writer], tt_payload_at(channel, payloads, writer, TT_ONLY_STEP),
                          out->bytes[writer]);
    tt_small_end_step(channel, everyone, payloads);
    return true;
}

TT_FOLDED bool tt_small_exchange(enum tt_collective collective, struct tt_signature *signature,
                                 tutti_comm *comm, const struct tt_small_blocks *in,
                                 const struct tt_small_blocks *out)
{
    struct tt_channel *channel = &comm->context.channel;
    int rank = channel->rank;
    size_t used = tt_small_uneven_bytes(collective, signature->root, channel, in);
    size_t longest = tt_max(in->longest, out->longest);
    if (used > TT_SLOT_PAYLOAD || longest >= TT_ZERO_COPY_FROM ||
        (tt_small_swaps(collective, longest) && !tt_has_swap_buffers(channel)))
        return false;
    tt_small_begin(comm, signature);
    tt_small_uneven_publish(collective, signature, channel, in);
    if (signature->root < 0 || signature->root == rank)
        tt_copy_small(out->at[rank], in->at[rank], in->bytes[rank]);
    struct tt_ranks sources = tt_small_sources(collective, signature->root, channel);
    channel->is_published = !tt_small_await(signature, channel, sources, true) ||
                            !tt_small_uneven_finish(collective, channel, sources, out, used);
    return !channel->is_published;
}

/* Returns false if the call must take the general path. */
TT_FOLDED bool tt_try_small_uneven(const struct tt_arguments *arguments, tutti_comm *comm)
{
    enum tt_collective collective = arguments->collective;
    const struct tt_shape *shape = &tt_shapes[collective];
    struct tt_small_blocks in;
    struct tt_small_blocks out;
    if (shape->counts == TT_EVEN_COUNTS || tt_small_limit(collective, 2) == 0 || !comm ||
        tt_is_inherited(comm) || comm->small_limits[tt_runs_as(collective)] == 0 ||
        !tt_small_read_buffers(arguments, comm, &in, &out) || !tt_small_may_begin(arguments, comm))
        return false;
    struct tt_signature signature = {
        0, 0, shape->has_root ? arguments->root : -1, (uint8_t)collective, 0, 0, 0};
    if (collective == TT_ALLGATHERV ? !tt_small_allgatherv(&signature, comm, &in, &out)
                                    : !tt_small_exchange(collective, &signature, comm, &in, &out))
        return false;
    /* As in the general path, a rank that knows only its own block counts all as that long. */
    size_t bytes = shape->out == TT_OWN_BLOCK ? in.total : out.total;
    if (shape->has_root && arguments->root != comm->context.rank)
        bytes = (in.total + out.total) * (size_t)comm->context.layout.size;
    tt_small_record(comm, TT_BLOCKING, &signature, bytes);
    tt_small_end(comm, &signature, tt_max(in.longest, out.longest));
    return true;
}

// NOLINTEND(clang-analyzer-core.*)

#endif
