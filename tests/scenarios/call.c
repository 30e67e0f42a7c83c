#include "call.h"

enum {
    GUARD = 64,
    FILLER = 0xa5,
    BLOCK_STRIDE = 1 << 26, /* between the inputs' indexes of one block and the next */
};

static enum kind even_kind(enum kind kind)
{
    return kind >= ALLGATHERV && kind <= REDUCE_SCATTER ? kind - ALLGATHERV + ALLGATHER : kind;
}

/* Of what rank `from` has for rank `to`. */
static size_t count_between(const struct call *call, int from, int to)
{
    enum kind kind = even_kind(call->kind);
    if (kind == call->kind)
        return call->count;
    uint64_t pair = kind == ALLGATHER || kind == GATHER ? (uint64_t)from
                    : kind != ALLTOALL                  ? (uint64_t)to
                    : call->in_place                    ? (uint64_t)(from + 1) * (uint64_t)(to + 1)
                                                        : (uint64_t)from * 1000 + (uint64_t)to;
    uint64_t random = (call->count << 20) + pair + (uint64_t)call->root;
    return random_below(&random, 4) == 0 ? 0 : (size_t)random_below(&random, (int)call->count + 1);
}

/* In FROM_TUTTI percent of cases, as each rank draws for itself. */
static char *allocate_somehow(struct buffer *buffer, const struct trial *trial, uint64_t *random)
{
    const char *share = getenv("FROM_TUTTI");
    uint64_t own = next_random(random) + (uint64_t)trial->rank;
    void *memory = NULL;
    if (!share || random_below(&own, 100) >= strtol(share, NULL, 10))
        return allocate(buffer->bytes);
    buffer->allocator = the_world;
    EXPECT_OK(tutti_alloc(buffer->bytes, the_world, &memory));
    return memory;
}

static void allocate_buffer(struct buffer *buffer, const struct trial *trial, size_t bytes,
                            uint64_t *random)
{
    size_t start = GUARD + (size_t)random_below(random, GUARD);
    /* Kernels take vectors only if the buffers of all ranks are aligned. */
    if (getenv("ON_GPU") && trial->call.inputs.seed % 2)
        start = GUARD;
    buffer->bytes = start + bytes + GUARD;
    buffer->whole = memset(allocate_somehow(buffer, trial, random), FILLER, buffer->bytes);
    buffer->expected_whole = memset(allocate(buffer->bytes), FILLER, buffer->bytes);
    uint64_t own = *random + (uint64_t)trial->rank;
    buffer->twin = twin_of(buffer->whole, buffer->bytes, next_random(&own));
    buffer->data = buffer->whole + start;
    buffer->expected = buffer->expected_whole + start;
}

/* Returns the elements that the buffer spans. Uneven blocks may lie backwards, with gaps. */
static size_t lay_out_blocks(const struct trial *trial, struct buffer *buffer, uint64_t *random)
{
    const struct call *call = &trial->call;
    buffer->counts = allocate(2 * (size_t)trial->size * sizeof(size_t));
    buffer->offsets = buffer->counts + trial->size;
    buffer->is_packed =
        call->kind < ALLGATHERV || call->kind == REDUCE_SCATTER || random_below(random, 3) == 0;
    size_t end = 0;
    for (int i = 0; i < trial->size; i++) {
        int rank = buffer->is_packed ? i : trial->size - 1 - i;
        buffer->counts[rank] = buffer == &trial->in ? count_between(call, trial->rank, rank)
                                                    : count_between(call, rank, trial->rank);
        buffer->offsets[rank] = end + (buffer->is_packed ? 0 : (size_t)random_below(random, 3));
        end = buffer->offsets[rank] + buffer->counts[rank];
    }
    return end;
}

static bool is_in_place(const struct trial *trial)
{
    enum kind kind = even_kind(trial->call.kind);
    bool has_both =
        (kind != REDUCE && kind != GATHER && kind != SCATTER) || trial->rank == trial->call.root;
    return kind == BCAST || (trial->call.in_place && has_both);
}

static void make_buffers(struct trial *trial)
{
    enum kind kind = even_kind(trial->call.kind);
    bool is_root = trial->rank == trial->call.root;
    uint64_t random = trial->call.inputs.seed + (uint64_t)trial->rank;
    size_t unit = reference_size(trial->call.inputs.type);
    size_t in_count = trial->own_count = count_between(&trial->call, trial->rank, trial->rank);
    size_t out_count = in_count;
    if (kind == REDUCE_SCATTER_BLOCK || (kind == SCATTER && is_root) ||
        (kind == ALLTOALL && !is_in_place(trial)))
        in_count = lay_out_blocks(trial, &trial->in, &random);
    if (kind == ALLGATHER || kind == ALLTOALL || (kind == GATHER && is_root))
        out_count = lay_out_blocks(trial, &trial->out, &random);
    allocate_buffer(&trial->in, trial, in_count * unit, &random);
    allocate_buffer(&trial->out, trial, out_count * unit, &random);

    /* What a call must ignore is null. */
    trial->in_argument = kind == SCATTER && !is_root ? NULL : trial->in.data;
    trial->out_argument = (kind == GATHER || kind == REDUCE) && !is_root ? NULL : trial->out.data;
    if (!is_in_place(trial))
        return;
    /* There are two ways to say that a rank's own block is in place. */
    bool points_at_block = kind != ALLTOALL && random_below(&random, 2);
    if (trial->in.counts)
        trial->out_argument =
            trial->in.data + (points_at_block ? trial->in.offsets[trial->rank] * unit : 0);
    else
        trial->in_argument =
            trial->out.data +
            (points_at_block && trial->out.counts ? trial->out.offsets[trial->rank] * unit : 0);
}

/* Writes block `block` of rank `rank`'s input; or for a negative rank, the reduction of so many. */
static void write_block(const struct trial *trial, char *place, size_t count, int rank, int block)
{
    const struct inputs *inputs = &trial->call.inputs;
    for (size_t i = 0; i < count; i++, place += reference_size(inputs->type))
        (rank < 0 ? reference_result : reference_input)(inputs, abs(rank),
                                                        (size_t)block * BLOCK_STRIDE + i, place);
}

static size_t place_of(const struct trial *trial, const struct buffer *buffer, int rank)
{
    return buffer->counts ? buffer->offsets[rank] * reference_size(trial->call.inputs.type) : 0;
}

static void write_inputs(struct trial *trial)
{
    struct buffer *source = is_in_place(trial) && !trial->in.counts ? &trial->out : &trial->in;
    if (source->counts && (trial->in.counts || even_kind(trial->call.kind) == ALLTOALL))
        for (int rank = 0; rank < trial->size; rank++)
            write_block(trial, source->data + place_of(trial, source, rank), source->counts[rank],
                        trial->rank, rank);
    else
        write_block(trial, source->data + place_of(trial, source, trial->rank), trial->own_count,
                    trial->rank, 0);
    memcpy(trial->in.expected_whole, trial->in.whole, trial->in.bytes);
    memcpy(trial->out.expected_whole, trial->out.whole, trial->out.bytes);
    twin_upload(&trial->in.twin);
    twin_upload(&trial->out.twin);
}

static void expect_own_block(struct trial *trial, int source)
{
    struct buffer *in = &trial->in;
    if (!is_in_place(trial)) {
        write_block(trial, trial->out.expected, trial->own_count, source, trial->rank);
        return;
    }
    write_block(trial, in->expected + place_of(trial, in, trial->rank), trial->own_count, source,
                trial->rank);
    if (source < 0)
        write_block(trial, in->expected + (trial->out_argument - in->data), trial->own_count,
                    source, trial->rank);
}

static void write_expected(struct trial *trial)
{
    enum kind kind = even_kind(trial->call.kind);
    struct buffer *out = &trial->out;
    int ranks = kind == SCAN ? trial->rank + 1 : kind == EXSCAN ? trial->rank : trial->size;
    if (kind == SCATTER || kind == REDUCE_SCATTER_BLOCK)
        expect_own_block(trial, kind == SCATTER ? trial->call.root : -ranks);
    else if (out->counts)
        for (int rank = 0; rank < trial->size; rank++)
            write_block(trial, out->expected + place_of(trial, out, rank), out->counts[rank], rank,
                        kind == ALLTOALL ? trial->rank : 0);
    else if (trial->out_argument && ranks > 0 && kind != BARRIER)
        write_block(trial, out->expected, trial->own_count,
                    kind == BCAST ? trial->call.root : -ranks, 0);
}

static void check_buffer(const struct trial *trial, const struct buffer *buffer)
{
    const struct call *call = &trial->call;
    twin_download(&buffer->twin);
    if (memcmp(buffer->whole, buffer->expected_whole, buffer->bytes) == 0)
        return;
    size_t i = 0;
    while (i < buffer->bytes && buffer->whole[i] == buffer->expected_whole[i])
        i++;
    EXPECT(
        i == buffer->bytes,
        "rank %d of %d, %s byte %td: kind %d form %d type %d op %d count %zu root %d in place %d",
        trial->rank, trial->size, buffer == &trial->in ? "input" : "output",
        buffer->whole + i - buffer->data, call->kind, call->form, call->inputs.type,
        call->inputs.op, call->count, call->root, call->in_place);
}

static void wait_and_check(struct trial *trial)
{
    EXPECT_OK(tutti_wait(&trial->request));
    write_expected(trial);
    check_buffer(trial, &trial->in);
    check_buffer(trial, &trial->out);
}

void trial_start(struct trial *trial, const struct call *call, tutti_comm *comm)
{
    *trial = (struct trial){*call, comm, tutti_rank(comm), tutti_size(comm)};
    make_buffers(trial);
    write_inputs(trial);
    trial_call(trial);
    if (call->form == PERSISTENT)
        EXPECT_OK(tutti_start(trial->request));
}

void trial_finish(struct trial *trial, bool again)
{
    wait_and_check(trial);
    if (again && trial->call.form == PERSISTENT) {
        trial->call.inputs.seed++;
        write_inputs(trial);
        EXPECT_OK(tutti_start(trial->request));
        wait_and_check(trial);
    }
    EXPECT((trial->request != NULL) == (trial->call.form == PERSISTENT),
           "only a persistent request lasts");
    EXPECT_OK(tutti_request_free(&trial->request));
    for (struct buffer *buffer = &trial->in; buffer;
         buffer = buffer == &trial->in ? &trial->out : NULL) {
        if (buffer->allocator)
            EXPECT_OK(tutti_free(buffer->whole, buffer->allocator));
        else
            free(buffer->whole);
        twin_free(&buffer->twin);
        free(buffer->expected_whole);
        free(buffer->counts);
    }
}

void check_call(const struct call *call, tutti_comm *comm)
{
    struct trial trial;
    trial_start(&trial, call, comm);
    trial_finish(&trial, true);
}
