/* Every collective on buffers with gaps. Each rank lays the same records out in a way of its own.
 */
#include "job.h"

enum {
    WORDS = 6, /* in a record */
    MOST_RANKS = 64,
    GAP = -1,
};

struct layout {
    tutti_part parts[2];
    int width;
    int places[WORDS];
};

/* The parts count in bytes, and the rest in words. */
static const struct layout layouts[] = {
    {{{0, 6, 4, TUTTI_I32}, {0, 0, 0, TUTTI_I32}}, 6, {0, 1, 2, 3, 4, 5}},
    {{{4, 6, 4, TUTTI_I32}, {0, 0, 0, TUTTI_I32}}, 8, {1, 2, 3, 4, 5, 6}},
    {{{0, 3, 12, TUTTI_I64}, {0, 0, 0, TUTTI_I32}}, 9, {0, 1, 3, 4, 6, 7}},
    {{{20, 6, -4, TUTTI_I32}, {0, 0, 0, TUTTI_I32}}, 6, {5, 4, 3, 2, 1, 0}},
    {{{20, 2, 8, TUTTI_I32}, {0, 1, 0, TUTTI_COMPLEX_F64}}, 8, {5, 7, 0, 1, 2, 3}},
};

static tutti_type types[LENGTH(layouts)];

struct buffer {
    int blocks;
    int32_t *words;
    int32_t *expected;
    size_t length;
    size_t counts[MOST_RANKS];
    size_t places[MOST_RANKS]; /* in records, if all blocks have one layout */
    ptrdiff_t offsets[MOST_RANKS];
    tutti_type types[MOST_RANKS];
    const struct layout *layouts[MOST_RANKS];
};

/* What all ranks know of a call. */
struct call {
    tutti_collective_kind kind;
    uint64_t seed;
    int root;
    int rank;
    int size;
    size_t most;
    bool is_in_place;
};

static bool is_uneven(const struct call *call)
{
    return call->kind >= TUTTI_ALLGATHERV;
}

static bool transposes(const struct call *call)
{
    return call->kind == TUTTI_ALLTOALL || call->kind == TUTTI_ALLTOALLV ||
           call->kind == TUTTI_ALLTOALLW;
}

static bool scatters(const struct call *call)
{
    return call->kind == TUTTI_SCATTER || call->kind == TUTTI_SCATTERV;
}

/* Between two ranks it is the same both ways, so that a call can be in place. */
static size_t records(const struct call *call, int from, int to)
{
    int pair = transposes(call) ? (from + 1) * (to + 1) : scatters(call) ? to : from;
    return is_uneven(call)
               ? next_random(&(uint64_t){call->seed + (uint64_t)pair}) % (call->most + 1)
               : call->most;
}

static int32_t value(const struct call *call, int from, int to, size_t word)
{
    bool has_one_reader = transposes(call) || scatters(call);
    return (int32_t)((call->seed + word * 7 + (size_t)from * 100003 +
                      (has_one_reader ? (size_t)to * 1009 : 0)) %
                     1000000);
}

static int32_t *word_of(const struct buffer *buffer, int32_t *words, int block, size_t word)
{
    const struct layout *layout = buffer->layouts[block];
    return words + buffer->offsets[block] / 4 + word / WORDS * (size_t)layout->width +
           layout->places[word % WORDS];
}

static void lay_out(struct buffer *buffer, const struct call *call, bool has_gaps, uint64_t *random)
{
    int which = random_below(random, LENGTH(layouts));
    buffer->length = 0;
    for (int block = 0; block < buffer->blocks; block++) {
        if (call->kind == TUTTI_ALLTOALLW)
            which = random_below(random, LENGTH(layouts));
        size_t width = (size_t)layouts[which].width;
        buffer->layouts[block] = &layouts[which];
        buffer->types[block] = types[which];
        buffer->places[block] = buffer->length / width;
        buffer->offsets[block] = 4 * (ptrdiff_t)buffer->length;
        buffer->length += (buffer->counts[block] + has_gaps) * width;
    }
    buffer->words = memset(allocate(4 * buffer->length), GAP, 4 * buffer->length);
    buffer->expected = memset(allocate(4 * buffer->length), GAP, 4 * buffer->length);
}

static void fill(const struct buffer *buffer, int32_t *words, int block, const struct call *call,
                 int from, int to)
{
    for (size_t word = 0; word < buffer->counts[block] * WORDS; word++)
        *word_of(buffer, words, block, word) = value(call, from, to, word);
}

static void check(const struct call *call, const struct buffer *buffer)
{
    for (size_t i = 0; i < buffer->length; i++)
        EXPECT(buffer->words[i] == buffer->expected[i],
               "kind %d of up to %zu, in place %d: word %zu is %d and not %d", call->kind,
               call->most, call->is_in_place, i, buffer->words[i], buffer->expected[i]);
    free(buffer->words);
    free(buffer->expected);
}

static tutti_buffer describe(const struct call *call, struct buffer *buffer, bool has_all)
{
    tutti_buffer described = {buffer->words, *buffer->counts, .type = *buffer->types};
    if (has_all && is_uneven(call)) {
        described.counts = buffer->counts;
        described.offsets = buffer->offsets;
        described.types = call->kind == TUTTI_ALLTOALLW ? buffer->types : NULL;
    }
    return described;
}

static void run(const tutti_call *described, int form, tutti_comm *comm)
{
    tutti_request *request = NULL;
    if (form == 0)
        EXPECT_OK(tutti_collective(described, comm));
    else
        EXPECT_OK(
            (form == 1 ? tutti_icollective : tutti_collective_init)(described, comm, &request));
    if (form == 2)
        EXPECT_OK(tutti_start(request));
    EXPECT_OK(tutti_wait(&request));
    EXPECT_OK(tutti_request_free(&request));
}

/* The named calls have one type for both buffers. */
static void run_by_name(const struct call *call, const struct buffer *in, const struct buffer *out,
                        tutti_comm *comm)
{
    const void *from = call->is_in_place ? out->words : in->words;
    if (call->kind == TUTTI_ALLTOALLW)
        EXPECT_OK(tutti_alltoallw(from, call->is_in_place ? NULL : in->counts, in->offsets,
                                  in->types, out->words, out->counts, out->offsets, out->types,
                                  comm));
    else if (call->kind == TUTTI_ALLTOALLV)
        EXPECT_OK(tutti_alltoallv(from, out->counts, out->places, out->words, out->counts,
                                  out->places, *out->types, comm));
    else if (call->kind == TUTTI_ALLGATHERV)
        EXPECT_OK(tutti_allgatherv(from, *in->counts, out->words, out->counts, out->places,
                                   *out->types, comm));
    else
        EXPECT_OK(tutti_alltoall(from, out->words, call->most, *out->types, comm));
}

static void move(struct call call, uint64_t *random, tutti_comm *comm)
{
    bool has_root = scatters(&call) || call.kind == TUTTI_GATHER || call.kind == TUTTI_GATHERV;
    int all = !has_root || call.rank == call.root ? call.size : 0;
    struct buffer in = {.blocks = transposes(&call) || scatters(&call) ? all : 1};
    struct buffer out = {.blocks = scatters(&call) ? 1 : all};
    call.is_in_place &= !has_root;
    for (int block = 0; block < call.size; block++) {
        in.counts[block] = records(&call, call.rank, block);
        out.counts[block] = records(&call, scatters(&call) ? call.root : block, call.rank);
    }
    lay_out(&in, &call, is_uneven(&call), random);
    lay_out(&out, &call, is_uneven(&call), random);
    for (int block = 0; block < in.blocks; block++) {
        fill(&in, in.words, block, &call, call.rank, block);
        fill(&in, in.expected, block, &call, call.rank, block);
        if (call.is_in_place)
            fill(&out, out.words, transposes(&call) ? block : call.rank, &call, call.rank, block);
    }
    for (int block = 0; block < out.blocks; block++)
        fill(&out, out.expected, block, &call, scatters(&call) ? call.root : block, call.rank);
    bool has_name = (transposes(&call) || call.kind == TUTTI_ALLGATHERV) &&
                    (call.is_in_place || *in.types == *out.types || call.kind == TUTTI_ALLTOALLW);
    if (has_name && random_below(random, 2))
        run_by_name(&call, &in, &out, comm);
    else
        run(&(tutti_call){sizeof(tutti_call), call.kind, call.root, 0, call.is_in_place,
                          describe(&call, &in, transposes(&call) || scatters(&call)),
                          describe(&call, &out, !scatters(&call))},
            random_below(random, 3), comm);
    check(&call, &in);
    check(&call, &out);
}

/* The root's records go to all, and then once more from each rank to the next. */
static void broadcast(const struct call *call, uint64_t *random, tutti_comm *comm)
{
    struct buffer data = {1, .counts = {call->most}};
    struct buffer copy = data;
    tutti_request *request = NULL;
    size_t received = 0;
    lay_out(&data, call, false, random);
    lay_out(&copy, call, false, random);
    fill(&data, data.expected, 0, call, call->root, 0);
    fill(&copy, copy.expected, 0, call, call->root, 0);
    if (call->rank == call->root)
        fill(&data, data.words, 0, call, call->root, 0);
    EXPECT_OK(tutti_bcast(data.words, call->most, *data.types, call->root, comm));
    EXPECT_OK(tutti_isend(data.words, call->most, *data.types, (call->rank + 1) % call->size, 0,
                          comm, &request));
    EXPECT_OK(tutti_recv(copy.words, call->most, *copy.types,
                         (call->rank + call->size - 1) % call->size, 0, comm, &received));
    EXPECT_OK(tutti_wait(&request));
    EXPECT(received == call->most, "%zu records came", received);
    check(call, &data);
    check(call, &copy);
}

static void add_words(void *out, const void *a, const void *b, size_t count, void *unused)
{
    (void)unused;
    for (size_t i = 0; i < count * WORDS; i++)
        ((int32_t *)out)[i] = ((const int32_t *)a)[i] + ((const int32_t *)b)[i];
}

static void reduce(const struct call *call, tutti_op op, uint64_t *random, tutti_comm *comm)
{
    bool has_blocks = call->kind == TUTTI_REDUCE_SCATTER_BLOCK;
    bool is_in_place = call->is_in_place && call->kind == TUTTI_ALLREDUCE;
    struct buffer in = {1, .counts = {call->most * (has_blocks ? (size_t)call->size : 1)}};
    struct buffer out = {1, .counts = {call->most}};
    uint64_t same = next_random(random);
    lay_out(&in, call, false, &(uint64_t){same});
    lay_out(&out, call, false, &(uint64_t){same});
    fill(&in, in.words, 0, call, call->rank, 0);
    fill(&in, in.expected, 0, call, call->rank, 0);
    if (is_in_place)
        fill(&out, out.words, 0, call, call->rank, 0);
    int ranks = call->kind == TUTTI_SCAN     ? call->rank + 1
                : call->kind == TUTTI_EXSCAN ? call->rank
                                             : call->size;
    ranks = call->kind == TUTTI_REDUCE && call->rank != call->root ? 0 : ranks;
    for (size_t word = 0; ranks > 0 && word < call->most * WORDS; word++) {
        int32_t *sum = word_of(&out, out.expected, 0, word);
        *sum = 0;
        for (int from = 0; from < ranks; from++)
            *sum += value(call, from, 0,
                          word + (has_blocks ? (size_t)call->rank * call->most * WORDS : 0));
    }
    run(&(tutti_call){sizeof(tutti_call),
                      call->kind,
                      call->root,
                      op,
                      is_in_place,
                      {in.words, call->most, .type = *in.types},
                      {.base = out.words}},
        random_below(random, 3), comm);
    check(call, &in);
    check(call, &out);
}

void datatypes(tutti_comm *world)
{
    static const size_t sizes[] = {0, 1, 11, 700, 9000, 30000};
    uint64_t shared = 1;
    uint64_t own = 100 + (uint64_t)tutti_rank(world);
    tutti_op op = 0;
    EXPECT_OK(tutti_op_create(add_words, NULL, 1, &op));
    for (size_t i = 0; i < LENGTH(layouts); i++)
        EXPECT_OK(tutti_type_create(layouts[i].parts, 2, 4L * layouts[i].width, &types[i]));
    for (size_t i = 0; i < LENGTH(sizes) - (tutti_size(world) > 3); i++) {
        for (tutti_collective_kind kind = TUTTI_BCAST; kind <= TUTTI_ALLTOALLW; kind++) {
            struct call call = {kind, next_random(&shared) >> 32, .rank = tutti_rank(world),
                                tutti_size(world), sizes[i]};
            call.root = random_below(&shared, call.size);
            call.is_in_place = random_below(&shared, 3) == 0;
            if (kind == TUTTI_BCAST)
                broadcast(&call, &own, world);
            else if (kind <= TUTTI_EXSCAN || kind == TUTTI_REDUCE_SCATTER_BLOCK)
                reduce(&call, op, &own, world);
            else if (kind != TUTTI_REDUCE_SCATTER)
                move(call, &own, world);
        }
    }
    int32_t words[64] = {0};
    EXPECT_REFUSED(tutti_allreduce(words, words, 1, types[2], TUTTI_SUM, world),
                   "does not fit the type");
    EXPECT_REFUSED(tutti_bcast(NULL, 1, types[2], 0, world), "buffer is null");
    EXPECT_REFUSED(tutti_bcast(words, SIZE_MAX / 16, types[2], 0, world), "overflow");
    EXPECT_REFUSED(tutti_alltoallw(words, NULL, NULL, NULL, words + 1, NULL, NULL, NULL, world),
                   "lacks its counts");
    EXPECT_REFUSED(tutti_collective(&(tutti_call){sizeof(tutti_call), .kind = 99}, world),
                   "no collective");
    EXPECT_REFUSED(tutti_collective(&(tutti_call){0}, world), "struct_size");
    for (size_t i = 0; i < LENGTH(layouts); i++)
        EXPECT_OK(tutti_type_free(types[i]));
    EXPECT_OK(tutti_op_free(op));
}
