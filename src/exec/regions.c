#include "exec/regions.h"

enum {
    /* Blocks that fill less of their span than one part in so many are no buffer to speak of, and
     * what lies between them is the program's other data. Each is then registered by itself. */
    MOST_SPARSE = 4
};

static struct iovec span_of_uneven(const char *base, const struct tt_blocks *blocks, int count)
{
    uintptr_t start = UINTPTR_MAX;
    uintptr_t end = 0;
    for (int block = 0; block < count; block++) {
        uintptr_t at = (uintptr_t)base + tt_block_offset(blocks, block);
        if (blocks->counts[block] == 0)
            continue;
        start = tt_min(start, at);
        end = tt_max(end, at + tt_block_bytes(blocks, block, 1));
    }
    if (end == 0 || (end - start) / MOST_SPARSE > blocks->total * blocks->unit)
        return (struct iovec){NULL, 0};
    return (struct iovec){tt_pointer(start), end - start};
}

static struct tt_region describe(enum tt_buffer buffer, const struct tt_context *context,
                                 const struct tt_call *call)
{
    enum tt_collective collective = call->problem.collective;
    const struct tt_shape *shape = &tt_shapes[collective];
    bool is_input = buffer == TT_IN;
    const struct tt_blocks *blocks =
        is_input && tt_has_blocks(collective) ? &call->in_blocks : &call->blocks;
    char *base = is_input ? tt_pointer((uintptr_t)call->in) : call->out;
    /* A root may broadcast from read-only memory. */
    bool is_only_read =
        is_input || (collective == TT_BCAST && call->signature.root == context->rank);
    struct tt_region region = {{base, blocks->total * blocks->unit},
                               .is_writable = !is_only_read,
                               .is_shared = true,
                               .may_grow = blocks->counts != NULL};
    int count = context->layout.size;
    if (collective == TT_HALO)
        count = is_input ? context->graph.destinations.degree : context->graph.sources.degree;
    if ((is_input ? shape->in : shape->out) == TT_OWN_BLOCK)
        region.buffer.iov_len = tt_block_bytes(blocks, context->rank, 1);
    else if (blocks->counts)
        region.buffer = span_of_uneven(base, blocks, count);
    return region;
}

struct tt_region *tt_region_of(struct tt_regions *regions, enum tt_buffer buffer,
                               const struct tt_context *context, const struct tt_call *call,
                               struct iovec scratch)
{
    if (buffer == TT_TEMP)
        buffer = TT_WORK;
    if (buffer == TT_IN && call->in == call->out && !tt_has_blocks(call->problem.collective))
        buffer = TT_OUT;
    struct tt_region *region = &regions->of[buffer];
    if (regions->described >> buffer & 1)
        return region;
    regions->described |= 1U << buffer;
    *region = buffer == TT_WORK
                  ? (struct tt_region){scratch, .is_writable = true, .is_shared = true}
                  : describe(buffer, context, call);
    return region;
}

void tt_regions_release(struct tt_regions *regions, struct tt_net *net, bool has_failed)
{
    for (size_t i = 0; i < TT_LENGTH(regions->of); i++)
        if ((regions->described >> i & 1) && regions->of[i].registration)
            tt_net_release(net, &regions->of[i], has_failed);
    regions->described = 0;
}
