/* The neighbourhood collectives. */
#include "../support/twins.h"
#include "job.h"

enum {
    MOST_RANKS = 64,
    MOST_NEIGHBORS = 10,
    UNTOUCHED = 0xee,
};

/* One end of an edge. Its sender's block tells it from all others. */
struct end {
    int peer;
    int senders_block;
};

struct ends {
    int count;
    struct end list[MOST_NEIGHBORS];
};

struct graph {
    tutti_comm *comm;
    struct ends sources;
    struct ends destinations;
};

static void make_grid(struct graph *graph, uint64_t *shared)
{
    int rank = tutti_rank(graph->comm);
    int size = tutti_size(graph->comm);
    int rows = size % 2 ? 1 : 2;
    int sides[] = {rows, size / rows};
    int is_periodic[] = {random_below(shared, 2), random_below(shared, 2)};
    EXPECT_OK(tutti_comm_set_grid(graph->comm, 2, sides, is_periodic));
    for (int block = 0; block < 4; block++) {
        int at[] = {rank / sides[1], rank % sides[1]};
        int moved = at[block / 2] + (block % 2 ? 1 : -1);
        at[block / 2] = (moved + sides[block / 2]) % sides[block / 2];
        int peer = moved == at[block / 2] || is_periodic[block / 2] ? at[0] * sides[1] + at[1]
                                                                    : TUTTI_NOBODY;
        graph->sources.list[graph->sources.count++] = (struct end){peer, block ^ 1};
        graph->destinations.list[graph->destinations.count++] = (struct end){peer, block};
    }
}

static void make_graph(struct graph *graph, uint64_t *shared)
{
    int rank = tutti_rank(graph->comm);
    int size = tutti_size(graph->comm);
    int in_degrees[MOST_RANKS] = {0};
    int out_degrees[MOST_RANKS] = {0};
    int sources[MOST_NEIGHBORS];
    int destinations[MOST_NEIGHBORS];
    for (int edges = random_below(shared, size * MOST_NEIGHBORS); edges > 0; edges--) {
        int from = random_below(shared, size);
        int to = (from + random_below(shared, 4)) % size;
        if (out_degrees[from] == MOST_NEIGHBORS || in_degrees[to] == MOST_NEIGHBORS)
            continue;
        if (to == rank) {
            sources[graph->sources.count] = from;
            graph->sources.list[graph->sources.count++] = (struct end){from, out_degrees[from]};
        }
        if (from == rank) {
            destinations[graph->destinations.count] = to;
            graph->destinations.list[graph->destinations.count++] =
                (struct end){to, out_degrees[from]};
        }
        out_degrees[from]++;
        in_degrees[to]++;
    }
    EXPECT_OK(tutti_comm_set_graph(graph->comm, sources, graph->sources.count, destinations,
                                   graph->destinations.count));
}

struct call {
    tutti_collective_kind kind;
    uint64_t seed;
    size_t most; /* bytes of a block */
};

static bool gathers(const struct call *call)
{
    return call->kind <= TUTTI_NEIGHBOR_ALLGATHERV;
}

static uint64_t key_of(const struct call *call, int sender, int block)
{
    return next_random(&(uint64_t){
        call->seed + (uint64_t)(sender * MOST_NEIGHBORS + (gathers(call) ? 0 : block))});
}

struct buffer {
    unsigned char *bytes;
    size_t length;
    size_t counts[MOST_NEIGHBORS];
    size_t offsets[MOST_NEIGHBORS];
    struct twin twin;
};

/* `sender` is TUTTI_NOBODY for the output, which is made as it must come out. */
static struct buffer make_buffer(const struct call *call, struct ends ends, int sender,
                                 uint64_t draw)
{
    bool is_even = call->kind == TUTTI_NEIGHBOR_ALLGATHER || call->kind == TUTTI_NEIGHBOR_ALLTOALL;
    size_t room = (size_t)ends.count * (call->most + 1) + 1;
    struct buffer buffer = {memset(allocate(room), UNTOUCHED, room), .length = room};
    for (size_t block = 0, next = 0; block < (size_t)ends.count; block++) {
        struct end end = ends.list[block];
        uint64_t key = key_of(call, sender == TUTTI_NOBODY ? end.peer : sender, end.senders_block);
        buffer.counts[block] = is_even || key % 2 ? call->most : key / 2 % (call->most + 1);
        buffer.offsets[block] = next;
        for (size_t i = 0; end.peer != TUTTI_NOBODY && i < buffer.counts[block]; i++)
            buffer.bytes[next + i] = (unsigned char)((key + i) % 227);
        next += buffer.counts[block] + !is_even;
    }
    buffer.twin = twin_of(buffer.bytes, room, draw);
    return buffer;
}

#define IN_FORM(name, ...)                                                                         \
    (form == 0   ? tutti_##name(__VA_ARGS__, comm)                                                 \
     : form == 1 ? tutti_i##name(__VA_ARGS__, comm, request)                                       \
                 : tutti_##name##_init(__VA_ARGS__, comm, request))

static tutti_status make_call(const struct call *call, const struct buffer *in,
                              const struct buffer *out, int form, tutti_comm *comm,
                              tutti_request **request)
{
    const void *from = twin_address(&in->twin, in->bytes);
    void *to = twin_address(&out->twin, out->bytes);
    tutti_type types[MOST_NEIGHBORS];
    for (int i = 0; i < MOST_NEIGHBORS; i++)
        types[i] = TUTTI_U8;
    switch (call->kind) {
    case TUTTI_NEIGHBOR_ALLGATHER:
        return IN_FORM(neighbor_allgather, from, to, call->most, TUTTI_U8);
    case TUTTI_NEIGHBOR_ALLGATHERV:
        return IN_FORM(neighbor_allgatherv, from, *in->counts, to, out->counts, out->offsets,
                       TUTTI_U8);
    case TUTTI_NEIGHBOR_ALLTOALL:
        return IN_FORM(neighbor_alltoall, from, to, call->most, TUTTI_U8);
    case TUTTI_NEIGHBOR_ALLTOALLV:
        return IN_FORM(neighbor_alltoallv, from, in->counts, in->offsets, to, out->counts,
                       out->offsets, TUTTI_U8);
    default:
        return IN_FORM(neighbor_alltoallw, from, in->counts, (const ptrdiff_t *)in->offsets, types,
                       to, out->counts, (const ptrdiff_t *)out->offsets, types);
    }
}

static void exchange(const struct call *call, const struct graph *graph, uint64_t *own)
{
    int rank = tutti_rank(graph->comm);
    struct ends one_block = {1, {{rank, 0}}};
    struct buffer in =
        make_buffer(call, gathers(call) ? one_block : graph->destinations, rank, next_random(own));
    struct buffer out = make_buffer(call, graph->sources, TUTTI_NOBODY, next_random(own));
    unsigned char *expected = memcpy(allocate(out.length), out.bytes, out.length);
    memset(out.bytes, UNTOUCHED, out.length);
    twin_upload(&in.twin);
    twin_upload(&out.twin);
    int form = random_below(own, 3);
    tutti_request *request = NULL;
    EXPECT_OK(make_call(call, &in, &out, form, graph->comm, &request));
    if (form == 2)
        EXPECT_OK(tutti_start(request));
    EXPECT_OK(tutti_wait(&request));
    EXPECT_OK(tutti_request_free(&request));
    twin_download(&out.twin);
    EXPECT(memcmp(out.bytes, expected, out.length) == 0, "kind %d of up to %zu bytes", call->kind,
           call->most);
    twin_free(&in.twin);
    twin_free(&out.twin);
    free(in.bytes);
    free(out.bytes);
    free(expected);
}

void neighbors(tutti_comm *world)
{
    static const size_t sizes[] = {0, 8, 300, 16384, 16385, 70000, 300001};
    uint64_t shared = 2;
    uint64_t own = 200 + (uint64_t)tutti_rank(world);
    for (int round = 0; round < 6; round++) {
        struct graph graph = {0};
        EXPECT_OK(tutti_comm_dup(world, &graph.comm));
        (round % 2 ? make_graph : make_grid)(&graph, &shared);
        for (int i = 0; i < 15; i++) {
            struct call call = {(tutti_collective_kind)(TUTTI_NEIGHBOR_ALLGATHER + i % 5),
                                next_random(&shared), sizes[(size_t)(i + round) % LENGTH(sizes)]};
            exchange(&call, &graph, &own);
            /* The exchange shares its channel with the other collectives. */
            if (random_below(&shared, 8) == 0)
                EXPECT_OK(tutti_barrier(graph.comm));
        }
        EXPECT_OK(tutti_comm_free(graph.comm));
    }
}

/* On a line of 3 ranks or more, the last enters only after the first has left. */
void halo_waits_for_neighbors_only(tutti_comm *world)
{
    static char in[2][100000];
    static char out[2][sizeof *in];
    int rank = tutti_rank(world);
    int last = tutti_size(world) - 1;
    EXPECT_OK(tutti_comm_set_grid(world, 1, &(int){last + 1}, &(int){0}));
    if (rank == last)
        EXPECT_OK(tutti_recv(NULL, 0, TUTTI_U8, 0, 0, world, NULL));
    EXPECT_OK(tutti_neighbor_alltoall(in, out, 100, TUTTI_U8, world));
    if (rank == 0)
        EXPECT_OK(tutti_send(NULL, 0, TUTTI_U8, last, 0, world));
    EXPECT_OK(tutti_neighbor_alltoall(in, out, sizeof *in, TUTTI_U8, world));
    EXPECT(strcmp(tutti_last_algorithm(world), "shm-halo") == 0, "%s", tutti_last_algorithm(world));
}

void bad_neighbors(tutti_comm *world)
{
    int rank = tutti_rank(world);
    int size = tutti_size(world);
    char data[64] = "";
    EXPECT_REFUSED(tutti_neighbor_alltoall(data, data + 32, 1, TUTTI_U8, world),
                   "has no neighbours");
    EXPECT_REFUSED(tutti_comm_set_graph(world, &size, 1, NULL, 0), "is not one of the ranks");
    EXPECT_REFUSED(tutti_comm_set_graph(world, NULL, 1, NULL, 0), "sources is null");
    EXPECT_REFUSED(tutti_comm_set_graph(world, &rank, 1, NULL, 0), "its own source 1 times");
    EXPECT_REFUSED(tutti_comm_set_grid(world, 2, (int[]){size, 2}, (int[]){0, 0}),
                   "do not multiply");
    EXPECT_OK(tutti_comm_set_grid(world, 1, &size, &(int){1}));
    EXPECT_REFUSED(tutti_comm_set_grid(world, 1, &size, &(int){1}), "has its neighbours already");
    EXPECT_REFUSED(tutti_neighbor_alltoall(data, data + 1, 4, TUTTI_U8, world), "overlap");
    EXPECT_REFUSED(tutti_neighbor_allgatherv(data, 1, data + 8, NULL, NULL, TUTTI_U8, world),
                   "counts of the output");

    tutti_status status =
        tutti_neighbor_allgather(data, data + 16, rank == 1 ? 3 : 4, TUTTI_U8, world);
    EXPECT_ERROR(status == TUTTI_OK ? tutti_barrier(world) : status, TUTTI_ERR_MISMATCH,
                 "bytes, but rank");
    EXPECT_MESSAGE("neighbor_allgather");
}
