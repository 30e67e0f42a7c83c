#include "call.h"

enum {
    GUARD = 64,
    FILLER = 0xa5
};

/* A buffer at an odd address between guards, and what the whole must hold after the call. */
struct buffer {
    char *whole;
    char *expected_whole;
    size_t bytes;
    char *data;
    char *expected;
};

static struct buffer buffer_new(size_t bytes, uint64_t *random)
{
    size_t start = GUARD + (size_t)random_below(random, GUARD);
    struct buffer buffer = {.bytes = start + bytes + GUARD};
    buffer.whole = memset(allocate(buffer.bytes), FILLER, buffer.bytes);
    buffer.expected_whole = memset(allocate(buffer.bytes), FILLER, buffer.bytes);
    buffer.data = buffer.whole + start;
    buffer.expected = buffer.expected_whole + start;
    return buffer;
}

static void buffer_check_and_free(struct buffer *buffer, const struct call *call, tutti_comm *comm)
{
    for (size_t i = 0; i < buffer->bytes; i++)
        EXPECT(buffer->whole[i] == buffer->expected_whole[i],
               "rank %d of %d, byte %td: kind %d type %d op %d count %zu root %d in place %d by %s",
               tutti_rank(comm), tutti_size(comm), buffer->whole + i - buffer->data, call->kind,
               call->inputs.type, call->inputs.op, call->count, call->root, call->in_place,
               tutti_last_algorithm(comm));
    free(buffer->whole);
    free(buffer->expected_whole);
}

void check_call(const struct call *call, tutti_comm *comm)
{
    const struct inputs *inputs = &call->inputs;
    int rank = tutti_rank(comm);
    size_t unit = reference_size(inputs->type);
    uint64_t random = inputs->seed + (uint64_t)rank;
    struct buffer in = buffer_new(call->count * unit, &random);
    struct buffer out = buffer_new(call->count * unit, &random);
    const struct buffer *source = call->in_place || call->kind == BCAST ? &out : &in;
    for (size_t i = 0; i < call->count; i++) {
        reference_input(inputs, rank, i, source->data + i * unit);
        reference_input(inputs, rank, i, source->expected + i * unit);
        if (call->kind == BCAST)
            reference_input(inputs, call->root, i, out.expected + i * unit);
        else
            reference_result(inputs, tutti_size(comm), i, out.expected + i * unit);
    }
    if (call->kind == BCAST)
        EXPECT_OK(tutti_bcast(out.data, call->count, inputs->type, call->root, comm));
    else
        EXPECT_OK(
            tutti_allreduce(source->data, out.data, call->count, inputs->type, inputs->op, comm));
    buffer_check_and_free(&in, call, comm);
    buffer_check_and_free(&out, call, comm);
}
