#include "node_program.h"

#include "base/place.h"
#include "expect.h"
#include "shm/pattern.h"

enum {
    OWNER_LISTS = TT_SLOTS + 1
};

enum kind {
    ALLREDUCE,
    SCAN,
    EXSCAN,
    ROOTED_REDUCE,
    REDUCE, /* to any number of owners, as in a node level */
    ALLGATHER,
    GATHER,
    SCATTER,
    ALLTOALL,
    /* These have uneven blocks. */
    REDUCE_SCATTER,
    ALLGATHERV,
    GATHERV,
    SCATTERV,
    ALLTOALLV,
    KINDS
};

static struct tt_node_traits traits_of(int size)
{
    return (struct tt_node_traits){.cores = size, 32 * TT_MIB, tt_processors};
}

struct test_node *test_node_new(int size, const uint32_t *places, uint64_t seed)
{
    struct test_node *node = allocate(sizeof *node);
    node->size = size;
    EXPECT(tt_arena_create(&node->arena) == TUTTI_OK &&
               tt_shm_pool_attach(&node->pool, &node->arena, size) == TUTTI_OK,
           "%s", tutti_last_error());
    tt_heap_init(&node->heap, &node->arena);
    node->heap.bytes = tt_min(node->heap.bytes, 16 * 1024 * TT_MIB);
    node->memories = allocate((size_t)size * sizeof *node->memories);
    node->places = allocate((size_t)size * sizeof *node->places);
    int kinds = 1 + random_below(&seed, 3);
    for (int rank = 0; rank < size; rank++) {
        tt_node_memory_init(&node->memories[rank], &node->pool, &node->heap, traits_of(size), rank);
        for (int level = 0; level < TT_PLACE_LEVELS; level++)
            node->places[rank] =
                node->places[rank] << TT_PLACE_BITS | (uint32_t)random_below(&seed, kinds);
        if (places)
            node->places[rank] = places[rank];
    }
    return node;
}

void test_node_free(struct test_node *node)
{
    tt_heap_destroy(&node->heap);
    tt_shm_pool_detach(&node->pool);
    tt_arena_close(&node->arena);
    free(node->memories);
    free(node->places);
    free(node);
}

struct node_rank *node_ranks_new(struct test_node *node, uint64_t seed, int calls, size_t largest)
{
    struct node_rank *ranks = allocate((size_t)node->size * sizeof *ranks);
    node->channels++;
    for (int rank = 0; rank < node->size; rank++) {
        ranks[rank] = (struct node_rank){
            {rank, node->size, .node = traits_of(node->size), .memory = &node->memories[rank]},
            seed,
            largest,
            .calls_left = calls};
        ranks[rank].owner_lists = allocate(OWNER_LISTS * (size_t)node->size * sizeof(int));
        EXPECT(tt_channel_open(&ranks[rank].channel, node->channels, node->places) == TUTTI_OK,
               "%s", tutti_last_error());
    }
    return ranks;
}

void node_ranks_free(struct node_rank *ranks)
{
    for (int rank = 0; rank < ranks->channel.size; rank++) {
        tt_channel_close(&ranks[rank].channel);
        free(ranks[rank].owner_lists);
    }
    free(ranks);
}

static void choose_reduction(struct node_rank *rank, enum kind kind)
{
    int size = rank->channel.size;
    bool reduces = kind <= REDUCE || kind == REDUCE_SCATTER;
    do {
        /* The reference's floats are exact only for few ranks. */
        rank->inputs.type = 1 + random_below(&rank->random, size > 15 ? TUTTI_U64 : LAST_TYPE);
        rank->inputs.op = 1 + random_below(&rank->random, LAST_OP);
    } while (!reference_fits(rank->inputs.type, rank->inputs.op) ||
             (rank->inputs.op == TUTTI_AVG && (!reduces || kind == SCAN || kind == EXSCAN)));
    rank->inputs.seed = next_random(&rank->random);
    tt_reduction_init(&rank->reduction, tt_kernels_for(tt_simd_available(TT_SIMD_AVX512)),
                      rank->inputs.type, rank->inputs.op);
    static _Thread_local struct tt_reduction_scratch scratch;
    rank->reduction.scratch = &scratch;
}

/* Every way into a payload, and every size of piece, whatever this machine would choose. */
static void choose_machine(struct node_rank *rank)
{
    struct tt_channel *channel = &rank->channel;
    int size = channel->size;
    channel->node.cores = random_below(&rank->random, 2) ? size : 2;
    uint8_t distance = (uint8_t)(3 * random_below(&rank->random, 2));
    for (int other = channel->rank; other < size; other++)
        channel->distances[channel->rank * size + other] = distance;
    channel->node.processor = &tt_processors[random_below(&rank->random, TT_PROCESSORS)];
    channel->node.is_any_oversubscribed = random_below(&rank->random, 2);
    static const size_t caches[] = {TT_MIB / 4, 16 * TT_MIB, 256 * TT_MIB};
    channel->node.cache_bytes = caches[random_below(&rank->random, 3)];
}

/* The elements that one rank has for another. A few blocks are long, and many are empty. */
static size_t uneven_count(const struct node_rank *rank, size_t most, int from, int to)
{
    uint64_t random = rank->inputs.seed + (uint64_t)from * 1009 + (uint64_t)to;
    next_random(&random);
    if (random_below(&random, 4) == 0)
        return 0;
    return (size_t)random_below(&random, (int)most + 1) >> random_below(&random, 8);
}

static struct tt_blocks uneven_blocks(struct node_rank *rank, enum kind kind, size_t most,
                                      bool is_input)
{
    int size = rank->channel.size;
    int me = kind == ALLTOALLV ? rank->channel.rank : 0;
    size_t *counts = rank->tables + (is_input ? 2 * size : 0);
    size_t *offsets = counts + size;
    struct tt_blocks blocks = {rank->reduction.unit, .counts = counts, .offsets = offsets};
    for (int other = 0; other < size; other++) {
        bool sends = is_input && kind == ALLTOALLV;
        counts[other] = uneven_count(rank, most, sends ? me : other, sends ? other : me);
        offsets[other] = blocks.total;
        blocks.total += counts[other];
        blocks.each = tt_max(blocks.each, counts[other]);
    }
    return blocks;
}

static void choose_call(struct node_rank *rank, enum kind kind)
{
    int size = rank->channel.size;
    choose_reduction(rank, kind);
    choose_machine(rank);
    size_t count = (size_t)random_below(&rank->random, (int)rank->largest);
    count >>= random_below(&rank->random, 16);
    int owners = kind <= ROOTED_REDUCE ? 1 : size;
    if (kind <= ALLGATHER && owners > 1 && random_below(&rank->random, 3) > 0)
        owners = 1 + (random_below(&rank->random, size) >> random_below(&rank->random, 6));
    if (kind >= GATHER || random_below(&rank->random, 2))
        count = tt_round_up(count, (size_t)owners);
    rank->count = count;
    rank->tables = allocate(4 * (size_t)size * sizeof *rank->tables);
    rank->op = (struct tt_node_op){
        .channel = &rank->channel,
        .signature = &rank->signature,
        .reduction = &rank->reduction,
        .divisor = size,
        .blocks = {rank->reduction.unit, tt_divide_up(count, (size_t)owners), .total = count},
        .in_blocks = &rank->in_blocks,
        .first_owner = random_below(&rank->random, size - owners + 1),
        .owners = owners,
        .root = random_below(&rank->random, size),
        .keeps_order = random_below(&rank->random, 2),
        .heap = rank->channel.memory->heap,
    };
    struct tt_node_op *op = &rank->op;
    if (kind == ROOTED_REDUCE)
        op->first_owner = op->root;
    else if (kind != GATHER && kind != SCATTER && kind != GATHERV && kind != SCATTERV)
        op->root = -1;
    if ((kind == REDUCE || kind == ALLGATHER) && owners < size && random_below(&rank->random, 2)) {
        int *list = rank->owner_lists + (size_t)(rank->calls_left % OWNER_LISTS) * (size_t)size;
        for (int block = 0; block < owners; block++)
            list[block] = (op->first_owner + block * (size / owners)) % size;
        op->owner_list = list;
    }
    rank->in_blocks = op->blocks;
    if (kind >= REDUCE_SCATTER) {
        op->blocks = uneven_blocks(rank, kind, count, false);
        rank->in_blocks = uneven_blocks(rank, kind, count, true);
    }
}

/* Works out what this rank gets of one of the call's blocks. */
static void expect_block(struct node_rank *rank, enum kind kind, int block)
{
    const struct tt_node_op *op = &rank->op;
    int me = rank->channel.rank;
    int owner = op->owner_list ? op->owner_list[block] : op->first_owner + block;
    size_t unit = op->blocks.unit;
    size_t start = tt_block_offset(&op->blocks, block) / unit;
    size_t count = tt_block_bytes(&op->blocks, block, 1) / unit;
    size_t for_me = kind == ALLTOALL ? (size_t)me * count : 0;
    for (int to = 0; kind == ALLTOALLV && to < me; to++)
        for_me += uneven_count(rank, rank->count, owner, to);
    int operands = kind == SCAN ? me + 1 : kind == EXSCAN ? me : rank->channel.size;
    for (size_t i = 0; i < count; i++) {
        char *in_vector = rank->expected + (start + i) * unit;
        if (kind == ALLGATHER || kind == ALLGATHERV || kind == ALLTOALL || kind == ALLTOALLV ||
            ((kind == GATHER || kind == GATHERV) && me == op->root))
            reference_input(&rank->inputs, owner, for_me + i, in_vector);
        else if ((kind == SCATTER || kind == SCATTERV) && owner == me)
            reference_input(&rank->inputs, op->root, start + i, rank->expected + i * unit);
        else if (kind != GATHER && kind != GATHERV && operands > 0 &&
                 (kind <= EXSCAN || owner == me))
            reference_result(&rank->inputs, operands, start + i, rank->expected + i * unit);
    }
}

/* Some ranks' buffers are from the heap, and in some calls all are. */
static char *buffer_for(struct node_rank *rank, size_t bytes, int in_heap_of_8)
{
    void *buffer = NULL;
    uint64_t own = rank->inputs.seed + (uint64_t)rank->channel.rank;
    if (random_below(&own, 8) >= in_heap_of_8)
        return allocate(bytes);
    EXPECT(tt_heap_alloc(rank->op.heap, bytes, &buffer) == TUTTI_OK, "%s", tutti_last_error());
    return memset(buffer, 0, bytes);
}

static void free_buffer(struct node_rank *rank, char *buffer)
{
    if (tt_heap_offset(rank->op.heap, buffer))
        tt_heap_free(rank->op.heap, buffer);
    else
        free(buffer);
}

static void start_scan(struct tt_node_op *op)
{
    tt_node_start_scan(op, true);
}

static void start_exscan(struct tt_node_op *op)
{
    tt_node_start_scan(op, false);
}

static bool lists(struct tt_ranks ranks, int rank)
{
    for (int i = ranks.first; i < ranks.end; i++)
        if (tt_rank_at(ranks, i) == rank)
            return true;
    return false;
}

/* A writer waits only for the readers that it lists. Any other may find the slot overwritten, but
 * only in rare orders of the ranks, so this checks the lists themselves. */
static enum tt_node_state check_readers_and_settle(struct tt_node_op *op)
{
    const struct node_rank *rank = TT_CONTAINER(op, struct node_rank, op);
    int me = rank->channel.rank;
    struct tt_ranks sources = rank->pattern->sources(op);
    for (int i = sources.first; i < sources.end; i++) {
        const struct tt_channel *writer = &(rank - me)[tt_rank_at(sources, i)].channel;
        EXPECT(writer->rank == me ||
                   lists(writer->large->readers[rank->channel.step % TT_SLOTS], me),
               "%s, phase %d: rank %d does not know that rank %d reads it", op->pattern->name,
               op->at.phase, writer->rank, me);
    }
    return rank->pattern->settle ? rank->pattern->settle(op) : TT_NODE_DONE;
}

static void start_call(struct node_rank *rank)
{
    static void (*const starts[KINDS])(struct tt_node_op *) = {tt_node_start_allreduce,
                                                               start_scan,
                                                               start_exscan,
                                                               tt_node_start_rooted_reduce,
                                                               tt_node_start_reduce,
                                                               tt_node_start_allgather,
                                                               tt_node_start_gather,
                                                               tt_node_start_scatter,
                                                               tt_node_start_alltoall,
                                                               tt_node_start_reduce,
                                                               tt_node_start_allgather,
                                                               tt_node_start_gatherv,
                                                               tt_node_start_scatterv,
                                                               tt_node_start_scatterv};
    static const int in_heap_of_8[] = {0, 0, 4, 8};
    enum kind kind = (enum kind)random_below(&rank->random, KINDS);
    choose_call(rank, kind);
    struct tt_node_op *op = &rank->op;
    size_t unit = op->blocks.unit;
    size_t inputs = tt_max(op->blocks.total, rank->in_blocks.total);
    int in_heap = in_heap_of_8[random_below(&rank->random, 4)];
    rank->signature.call++;
    rank->bytes = op->blocks.total * unit;
    rank->in = buffer_for(rank, inputs * unit, in_heap);
    rank->out = buffer_for(rank, rank->bytes, in_heap);
    rank->expected = allocate(rank->bytes);
    op->in = rank->in;
    op->out = rank->out;
    for (size_t i = 0; i < inputs; i++)
        reference_input(&rank->inputs, rank->channel.rank, i, rank->in + i * unit);
    for (int block = 0; block < op->owners; block++)
        expect_block(rank, kind, block);
    starts[kind](op);
    op->outgrows_cache = random_below(&rank->random, 2);
    if (!rank->channel.large)
        return;
    rank->pattern = op->pattern;
    rank->checked = *op->pattern;
    rank->checked.settle = check_readers_and_settle;
    op->pattern = &rank->checked;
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
           "rank %d of %d, call %u: %s of %zu bytes for %d owners, type %d, op %d, state %d",
           rank->channel.rank, rank->channel.size, rank->signature.call, rank->op.pattern->name,
           rank->bytes, rank->op.owners, rank->inputs.type, rank->inputs.op, state);
    free_buffer(rank, rank->in);
    free_buffer(rank, rank->out);
    free(rank->expected);
    free(rank->tables);
    rank->calls_left--;
}
