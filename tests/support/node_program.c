#include "node_program.h"

#include "expect.h"

enum pattern {
    ALLREDUCE,
    ROOTED_REDUCE,
    REDUCE,
    ALLGATHER,
    ALLTOALL,
    PATTERNS
};

struct node_rank *node_ranks_new(int size, uint64_t seed, int calls, size_t largest)
{
    struct tt_arena arena = {.fd = -1};
    struct tt_channel channel;
    struct tt_node_traits node = {.cores = size, 32 * TT_MIB, tt_processors};
    EXPECT(tt_arena_create(&arena) == TUTTI_OK, "%s", tutti_last_error());
    uint64_t offset = tt_arena_reserve(&arena, tt_channel_bytes(size));
    EXPECT(tt_channel_open(&channel, &arena, offset, node, 0, size) == TUTTI_OK, "%s",
           tutti_last_error());
    tt_copy_on_fork_deregister(&channel.extent.in_children); /* as each rank gets a copy of it */
    tt_arena_close(&arena);
    struct node_rank *ranks = allocate((size_t)size * sizeof *ranks);
    uint32_t *places = allocate((size_t)size * sizeof *places);
    for (uint64_t i = 0, random = seed; i < (uint64_t)size * TT_PLACE_LEVELS; i++)
        places[i / TT_PLACE_LEVELS] =
            places[i / TT_PLACE_LEVELS] << TT_PLACE_BITS | (uint32_t)random_below(&random, 2);
    for (; channel.rank < size; channel.rank++) {
        ranks[channel.rank] = (struct node_rank){channel, seed, largest, .calls_left = calls};
        EXPECT(tt_channel_build_trees(&ranks[channel.rank].channel, places) == TUTTI_OK,
               "no trees");
    }
    free(places);
    return ranks;
}

void node_ranks_free(struct node_rank *ranks)
{
    for (int rank = 1; rank < ranks->channel.size; rank++)
        free(ranks[rank].channel.trees);
    tt_channel_close(&ranks->channel);
    free(ranks);
}

static void choose_call(struct node_rank *rank, enum pattern pattern)
{
    int size = rank->channel.size;
    do {
        /* The reference's floats are exact only for few ranks. */
        rank->inputs.type = 1 + random_below(&rank->random, size > 15 ? TUTTI_U64 : LAST_TYPE);
        rank->inputs.op = 1 + random_below(&rank->random, LAST_OP);
    } while (!reference_fits(rank->inputs.type, rank->inputs.op));
    rank->inputs.seed = next_random(&rank->random);
    tt_reduction_init(&rank->reduction, tt_kernels_for(tt_simd_available(TT_SIMD_AVX512)),
                      rank->inputs.type, rank->inputs.op);
    static _Thread_local struct tt_reduction_scratch scratch;
    rank->reduction.scratch = &scratch;

    size_t count = (size_t)random_below(&rank->random, (int)rank->largest);
    count >>= random_below(&rank->random, 16);
    int owners = pattern <= ROOTED_REDUCE ? 1 : 1 + random_below(&rank->random, size);
    if (pattern == ALLTOALL) {
        owners = size;
        count = tt_round_up(count, (size_t)size);
    }
    rank->op = (struct tt_node_op){
        .channel = &rank->channel,
        .signature = &rank->signature,
        .reduction = &rank->reduction,
        .divisor = size,
        .blocks = {rank->reduction.unit, tt_divide_up(count, (size_t)owners), .total = count},
        .first_owner = random_below(&rank->random, size - owners + 1),
        .owners = owners,
        .keeps_order = random_below(&rank->random, 2),
    };
    rank->op.root = pattern == ROOTED_REDUCE ? rank->op.first_owner : -1;
    rank->channel.node.cores = random_below(&rank->random, 2) ? size : 2;
    /* Every way into a payload, and every size of piece, whatever this machine would choose. */
    struct tt_channel *channel = &rank->channel;
    uint8_t distance = (uint8_t)(3 * random_below(&rank->random, 2));
    for (int other = channel->rank; other < size; other++)
        channel->distances[channel->rank * size + other] = distance;
    channel->node.processor = &tt_processors[random_below(&rank->random, TT_PROCESSORS)];
    channel->node.is_any_oversubscribed = random_below(&rank->random, 2);
    static const size_t caches[] = {TT_MIB / 4, 16 * TT_MIB, 256 * TT_MIB};
    channel->node.cache_bytes = caches[random_below(&rank->random, 3)];
    channel->lap = (size_t)TT_BULK_PAYLOAD << random_below(&rank->random, 3);
}

static void start_call(struct node_rank *rank)
{
    enum pattern pattern = (enum pattern)random_below(&rank->random, PATTERNS);
    choose_call(rank, pattern);
    struct tt_node_op *op = &rank->op;
    size_t unit = op->blocks.unit;
    rank->signature.call++;
    rank->bytes = op->blocks.total * unit;
    op->in = rank->in = allocate(rank->bytes);
    op->out = rank->out = allocate(rank->bytes);
    rank->expected = allocate(rank->bytes);
    for (size_t i = 0; i < op->blocks.total; i++) {
        int owner = op->first_owner + (int)(i / op->blocks.each);
        size_t in_block = i % op->blocks.each;
        reference_input(&rank->inputs, rank->channel.rank, i, rank->in + i * unit);
        if (pattern == ALLGATHER)
            reference_input(&rank->inputs, owner, in_block, rank->expected + i * unit);
        else if (pattern == ALLTOALL)
            reference_input(&rank->inputs, owner,
                            (size_t)rank->channel.rank * op->blocks.each + in_block,
                            rank->expected + i * unit);
        else if (pattern == ALLREDUCE || owner == rank->channel.rank)
            reference_result(&rank->inputs, rank->channel.size, i,
                             rank->expected + in_block * unit);
    }
    static void (*const starts[PATTERNS])(struct tt_node_op *) = {
        tt_node_start_allreduce, tt_node_start_rooted_reduce, tt_node_start_reduce,
        tt_node_start_allgather, tt_node_start_alltoall};
    starts[pattern](op);
    op->outgrows_cache = random_below(&rank->random, 2);
}

void node_rank_advance(struct node_rank *rank)
{
    if (rank->calls_left == 0)
        return;
    if (!rank->is_started)
        start_call(rank);
    enum tt_node_state state = tt_node_advance(&rank->op);
    rank->is_started = state == TT_NODE_WAITING;
    if (rank->is_started)
        return;
    EXPECT(state == TT_NODE_DONE && memcmp(rank->out, rank->expected, rank->bytes) == 0,
           "rank %d of %d, call %u: %s of %zu bytes, type %d, op %d", rank->channel.rank,
           rank->channel.size, rank->signature.call, rank->op.pattern->name, rank->bytes,
           rank->inputs.type, rank->inputs.op);
    free(rank->in);
    free(rank->out);
    free(rank->expected);
    rank->calls_left--;
}
