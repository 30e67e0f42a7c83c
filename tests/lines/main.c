/* usage: lines SHAPE block|scattered
 *
 * Counts the cache lines that the node's collectives move, on a machine of two sockets that hwloc
 * makes up from SHAPE, with a rank on every core. It runs the real patterns, prints a row for each,
 * and fails if one moves more than its limit. */
#include "../support/expect.h"
#include "../support/node_program.h"
#include "observer.h"
#include "topo/places.h"

enum {
    WARM_CALLS = 16,
    LONG_VECTOR = 1 << 17, /* elements: 1 MiB */
};

/* The limits are in lines for one call: for the average rank, for the busiest, and between the
 * sockets. A limit for each rank of the node is added to the fixed one. */
struct limit {
    double fixed;
    double for_each_rank;
};

struct row {
    const char *name;
    void (*starts[2])(struct tt_node_op *op); /* the second follows the first, if it is set */
    bool has_blocks;
    bool has_root; /* which moves on with each call */
    struct limit limits[3];
};

struct player {
    struct tt_node_op op;
    struct tt_signature signature;
    int64_t *in;
    int64_t *out;
    int ops_done;
    bool is_started;
};

static struct tt_reduction sum;

static void start_barrier(struct tt_node_op *op)
{
    op->blocks = tt_one_block(0, 1);
    tt_node_start_allreduce(op);
}

static void start_scan(struct tt_node_op *op)
{
    tt_node_start_scan(op, true);
}

/* A node level gives each rank a part of the vector to take across the network, and back. */
static void reduce_to_all(struct tt_node_op *op)
{
    op->owners = op->channel->size;
    op->blocks.each = tt_divide_up(op->blocks.total, (size_t)op->owners);
    op->out += tt_block_offset(&op->blocks, op->channel->rank);
    tt_node_start_reduce(op);
}

static void gather_from_all(struct tt_node_op *op)
{
    op->owners = op->channel->size;
    op->blocks.each = tt_divide_up(op->blocks.total, (size_t)op->owners);
    op->in = op->out + tt_block_offset(&op->blocks, op->channel->rank);
    tt_node_start_allgather(op);
}

static void start_op(const struct row *row, struct tt_channel *channel, struct player *player,
                     size_t count)
{
    int ops = row->starts[1] ? 2 : 1;
    /* The stride is a prime, so that the root visits all parts of the machine. */
    int root = row->has_root ? player->ops_done / ops * 37 % channel->size : -1;
    player->signature.call++;
    player->op = (struct tt_node_op){
        channel,
        &player->signature,
        &sum,
        .divisor = 1,
        .in = (char *)player->in,
        .out = (char *)player->out,
        .blocks = tt_even_blocks(row->has_blocks ? channel->size : 1, count, sizeof(int64_t)),
        .first_owner = row->has_blocks ? 0 : tt_max_int(root, 0),
        .owners = row->has_blocks ? channel->size : 1,
        .root = root,
    };
    row->starts[player->ops_done % ops](&player->op);
}

/* The ranks take turns, and each goes on for as long as it can. */
static void play(const struct row *row, struct node_rank *ranks, struct player *players, int calls,
                 size_t count)
{
    int size = ranks->channel.size;
    int end = players->ops_done + calls * (row->starts[1] ? 2 : 1);
    for (int finished = 0; finished < size;) {
        finished = 0;
        for (observer.rank = 0; observer.rank < size; observer.rank++) {
            struct player *player = &players[observer.rank];
            while (player->ops_done < end) {
                if (!player->is_started)
                    start_op(row, &ranks[observer.rank].channel, player, count);
                player->is_started = tt_node_advance(&player->op) != TT_NODE_DONE;
                if (player->is_started)
                    break;
                player->ops_done++;
            }
            finished += player->ops_done == end;
        }
    }
    observer.rank = -1;
}

/* Returns the players, whose outputs the caller may check. */
static struct player *count_lines(const struct row *row, struct test_node *node, int warm,
                                  int calls, size_t count)
{
    struct node_rank *ranks = node_ranks_new(node, 0, 0, 0);
    struct player *players = allocate((size_t)node->size * sizeof *players);
    size_t elements = count * (row->has_blocks ? (size_t)node->size : 1);
    for (int rank = 0; rank < node->size; rank++) {
        players[rank].in = allocate(elements * sizeof(int64_t));
        players[rank].out = allocate(elements * sizeof(int64_t));
        players[rank].in[elements - 1] = rank;
    }
    observe(node->pool.bulk, node->pool.bulk_bytes * (size_t)node->size,
            (char *)ranks->channel.header, ranks->channel.room.bytes);
    play(row, ranks, players, warm, count);
    memset(observer.moved_to, 0, sizeof observer.moved_to);
    memset(observer.moved_to_socket, 0, sizeof observer.moved_to_socket);
    play(row, ranks, players, calls, count);
    node_ranks_free(ranks);
    return players;
}

static void free_players(struct player *players, int size)
{
    for (int rank = 0; rank < size; rank++) {
        free(players[rank].in);
        free(players[rank].out);
    }
    free(players);
}

static bool check_short(const struct row *row, struct test_node *node)
{
    int calls = node->size;
    free_players(count_lines(row, node, WARM_CALLS, calls, 1), node->size);
    double figures[3] = {0, 0, (double)(observer.moved_to_socket[0] + observer.moved_to_socket[1])};
    for (int rank = 0; rank < node->size; rank++) {
        double moved = (double)observer.moved_to[rank];
        figures[0] += moved / node->size;
        figures[1] = moved > figures[1] ? moved : figures[1];
    }
    printf("%-22s", row->name);
    bool is_within = true;
    for (int i = 0; i < 3; i++) {
        double lines = figures[i] / calls;
        printf(" %8.1f", lines);
        /* Fewer than one line would mean that the observer is blind. */
        is_within &= lines >= 0.9 &&
                     lines <= row->limits[i].fixed + row->limits[i].for_each_rank * node->size;
    }
    puts(is_within ? "" : "  past the limit");
    return is_within;
}

/* The least is the vector once each way. A tenth more leaves room for the slots. */
static bool check_long(const struct row *row, struct test_node *node)
{
    struct player *players = count_lines(row, node, 0, 1, LONG_VECTOR);
    for (int rank = 0; rank < node->size; rank++)
        EXPECT(players[rank].out[LONG_VECTOR - 1] == node->size * (node->size - 1) / 2, "the sum");
    free_players(players, node->size);
    printf("%-22s", row->name);
    bool is_within = true;
    for (int socket = 0; socket < 2; socket++) {
        double mebibytes = (double)observer.moved_to_socket[socket] * TT_CACHE_LINE / TT_MIB;
        printf(" %.2f MiB to socket %d", mebibytes, socket);
        is_within &= mebibytes >= 0.9 && mebibytes <= 1.1;
    }
    puts(is_within ? "" : "  past the limit");
    return is_within;
}

static struct test_node *make_node(const char *shape, bool is_scattered)
{
    hwloc_topology_t topology = NULL;
    EXPECT(hwloc_topology_init(&topology) == 0 &&
               hwloc_topology_set_synthetic(topology, shape) == 0 &&
               hwloc_topology_load(topology) == 0,
           "no machine like %s", shape);
    int size = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    EXPECT(size <= MOST_RANKS, "%d ranks are too many", size);
    unsigned cpus[MOST_RANKS] = {0};
    uint64_t random = 1;
    for (int rank = 0; rank < size; rank++) {
        int other = is_scattered ? random_below(&random, rank + 1) : rank;
        cpus[rank] = cpus[other];
        cpus[other] = (unsigned)rank;
    }
    uint32_t places[MOST_RANKS];
    for (int rank = 0; rank < size; rank++) {
        places[rank] = tt_place_of(topology, cpus[rank], cpus[rank]);
        hwloc_obj_t cpu = hwloc_get_pu_obj_by_os_index(topology, cpus[rank]);
        observer.sockets[rank] =
            (int)hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, cpu)->logical_index;
    }
    hwloc_topology_destroy(topology);
    return test_node_new(size, places, 0);
}

#define FEW_LINES .limits = {{4, 0}, {32, 0}, {16, 0}}

int main(int argc, char **argv)
{
    /* A gather's 8 bytes for each rank fill an eighth of a line. Reading them flat would move a
     * line for each rank, and in an allgather or an alltoall one for each pair. */
    static const struct row short_calls[] = {
        {"barrier", {start_barrier}, FEW_LINES},
        {"allreduce", {tt_node_start_allreduce}, FEW_LINES},
        {"bcast", {tt_node_start_allgather}, .has_root = true, FEW_LINES},
        {"reduce", {tt_node_start_rooted_reduce}, .has_root = true, FEW_LINES},
        {"node level",
         {tt_node_start_rooted_reduce, tt_node_start_allgather},
         .has_root = true,
         FEW_LINES},
        {"gather", {tt_node_start_gather}, true, true, {{4, 0}, {32, 0}, {8, 0.125}}},
        {"scatter", {tt_node_start_scatter}, true, true, {{4, 0}, {32, 0}, {8, 0.125}}},
        {"allgather", {tt_node_start_allgather}, true, false, {{8, 0.125}, {32, 0.5}, {8, 0.25}}},
        {"alltoall", {tt_node_start_alltoall}, true, false, {{24, 0.5}, {24, 0.5}, {0, 40}}},
        /* A scan's tree follows the ranks' order, wherever they run, and a subtree's total is read
         * by all later ranks of its group. Reading flat would move half a line for each pair. */
        {"scan", {start_scan}, .limits = {{16, 0}, {0, 0.75}, {0, 8}}},
    };
    static const struct row long_calls[] = {
        {"allreduce of 1 MiB", .starts = {tt_node_start_allreduce}},
        {"node level of 1 MiB", .starts = {reduce_to_all, gather_from_all}},
    };
    static struct tt_reduction_scratch scratch;
    EXPECT(argc == 3, "a shape, and block or scattered");
    tt_reduction_init(&sum, &tt_kernels_portable, TUTTI_I64, TUTTI_SUM);
    sum.scratch = &scratch;
    struct test_node *node = make_node(argv[1], strcmp(argv[2], "scattered") == 0);
    printf("%-22s %8s %8s %8s\n", "lines in a call", "average", "busiest", "sockets");
    bool is_within = true;
    for (size_t i = 0; i < TT_LENGTH(short_calls); i++)
        is_within &= check_short(&short_calls[i], node);
    for (size_t i = 0; i < TT_LENGTH(long_calls); i++)
        is_within &= check_long(&long_calls[i], node);
    test_node_free(node);
    return !is_within;
}
