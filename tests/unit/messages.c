/* The message layer, between two nets on a transport that takes a few bytes at a time. */
#include <sys/mman.h>

#include "net/peer.h"
#include "unit.h"

struct end {
    struct tt_transport transport;
    struct end *other;
    int rank;
    char queue[4096];
    size_t queued;
};

static struct end ends[2];
static uint64_t random_state;

static size_t send_some(struct tt_transport *self, int peer, const struct iovec parts[2])
{
    (void)self;
    struct end *to = &ends[peer];
    size_t room = (size_t)random_below(&random_state, 1 + (int)(sizeof to->queue - to->queued));
    size_t taken =
        tt_copy_parts(to->queue + to->queued, room >> random_below(&random_state, 8), parts);
    to->queued += taken;
    return taken;
}

static bool deliver(struct tt_transport *self)
{
    struct end *end = TT_CONTAINER(self, struct end, transport);
    tt_stream_deliver(self->net, end->other->rank, end->queue, end->queued);
    end->queued = 0;
    return true;
}

static void close_end(struct tt_transport *self)
{
    (void)self;
}

static struct tt_net *net_of(int rank)
{
    return ends[rank].transport.net;
}

static int connect_ends(void **unused)
{
    (void)unused;
    static const struct tt_transport_ops ops = {
        .eager_limit = 1000, .send = send_some, .poll = deliver, .close = close_end};
    for (int rank = 0; rank < 2; rank++) {
        ends[rank] = (struct end){.transport = {.ops = &ops}, &ends[1 - rank], .rank = rank};
        assert_ok(tt_net_create(rank, 2, 4, &ends[rank].transport.net));
        tt_net_connect(net_of(rank), NULL, NULL, &ends[rank].transport);
    }
    return 0;
}

static int disconnect_ends(void **unused)
{
    (void)unused;
    tt_net_destroy(net_of(0));
    tt_net_destroy(net_of(1));
    return 0;
}

static void progress(int rounds)
{
    for (int i = 0; i < rounds; i++)
        tt_net_progress(net_of(random_below(&random_state, 2)));
}

static void await(const struct tt_transfer *transfer)
{
    for (int i = 0; i < 100000 && !transfer->done; i++)
        progress(1);
    assert_true(transfer->done);
}

static struct tt_transfer transfer_of(int peer, uint64_t tag, char *data, size_t bytes)
{
    return (struct tt_transfer){peer, .strict = peer == 0, .data = data, bytes, {.tag = tag}};
}

TEST(messages_match_by_tag_and_keep_their_order)
{
    enum {
        MESSAGES = 200,
        TAGS = 4,
        LONGEST = 3000
    };
    static char sent[MESSAGES][LONGEST];
    static char received[MESSAGES][LONGEST];
    static struct tt_transfer sends[MESSAGES];
    static struct tt_transfer receives[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        size_t bytes = (size_t)random_below(&random_state, LONGEST);
        for (size_t j = 0; j < bytes; j++)
            sent[i][j] = (char)next_random(&random_state);
        sends[i] = transfer_of(1, (uint64_t)i % TAGS, sent[i], bytes);
        receives[i] = transfer_of(0, (uint64_t)i % TAGS, received[i], bytes);
    }
    /* The receives go tag by tag, so some come before their message and some long after. */
    for (int i = 0; i < MESSAGES; i++) {
        tt_net_send(net_of(0), &sends[i]);
        tt_net_receive(net_of(1), &receives[i % (MESSAGES / TAGS) * TAGS + i / (MESSAGES / TAGS)]);
        progress(random_below(&random_state, 30));
    }
    for (int i = 0; i < MESSAGES; i++) {
        await(&sends[i]);
        await(&receives[i]);
        assert_int_equal(receives[i].status, TUTTI_OK);
    }
    assert_memory_equal(sent, received, sizeof sent);
}

TEST(a_mismatched_message_writes_nothing)
{
    static const char untouched[5000];
    static char sent[5000] = {1};
    static char received[5000];
    for (size_t bytes = 50; bytes <= sizeof sent; bytes *= 100) {
        struct tt_transfer send = transfer_of(1, 0, sent, bytes);
        struct tt_transfer receive = transfer_of(0, 0, received, bytes);
        send.envelope.signature.op = TUTTI_MAX;
        tt_net_send(net_of(0), &send);
        tt_net_receive(net_of(1), &receive);
        await(&send);
        await(&receive);
        assert_int_equal(receive.status, TUTTI_ERR_MISMATCH);
        assert_memory_equal(received, untouched, sizeof received);
    }
}

TEST(cancelling_at_any_moment_leaves_the_stream_whole)
{
    for (int moment = 0; moment < 200; moment++) {
        char *data[2] = {allocate(4000), allocate(4000)};
        struct tt_transfer send = transfer_of(1, (uint64_t)moment + 1, data[0], 4000);
        struct tt_transfer receive = transfer_of(0, (uint64_t)moment + 1, data[1], 4000);
        tt_net_send(net_of(0), &send);
        tt_net_receive(net_of(1), &receive);
        progress(moment / 4);
        tt_net_cancel(net_of(0), &send);
        tt_net_cancel(net_of(1), &receive);
        free(data[0]);
        free(data[1]);

        char word[6] = "";
        send = transfer_of(1, 0, "whole", 5);
        receive = transfer_of(0, 0, word, 5);
        tt_net_send(net_of(0), &send);
        tt_net_receive(net_of(1), &receive);
        await(&receive);
        assert_string_equal(word, "whole");
    }
}

TEST(a_senseless_frame_ends_the_link)
{
    struct tt_transfer receive = transfer_of(0, 1, NULL, 0);
    tt_net_receive(net_of(1), &receive);
    struct tt_frame frame = {.kind = TT_FRAME_EAGER, .bytes = UINT64_MAX};
    tt_stream_deliver(net_of(1), 0, &frame, sizeof frame);
    assert_int_equal(receive.status, TUTTI_ERR_LOST);
    assert_string_equal(tt_net_loss(net_of(1), 0), "it sent too long a message unasked");
}

static void count_control_message(const struct tt_active_message *message, void *count)
{
    (void)message;
    ++*(int *)count;
}

static int control_messages_that_arrive(void)
{
    int count = 0;
    while (!tt_list_is_empty(&net_of(0)->busy) || ends[1].queued > 0)
        progress(1);
    tt_net_handle_control(net_of(1), count_control_message, &count);
    return count;
}

/* Thousands of waiting communicators each send one, so none may cost a walk through the queue. */
TEST(control_messages_pile_up_to_a_limit_without_a_look_at_queued_sends)
{
    enum {
        SENDS = 1000
    };
    static char data[900];
    struct tt_transfer *sends = mmap(NULL, SENDS * sizeof *sends, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(sends, MAP_FAILED);
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < SENDS; i++) {
            sends[i] = transfer_of(1, 0, data, sizeof data);
            tt_net_send(net_of(0), &sends[i]);
        }
        assert_int_equal(mprotect(sends, SENDS / 2 * sizeof *sends, PROT_NONE), 0);
        for (int i = 0; i < 100; i++)
            tt_net_send_control(net_of(0), &(struct tt_active_message){.peer = 1});
        assert_int_equal(mprotect(sends, SENDS * sizeof *sends, PROT_READ | PROT_WRITE), 0);
        assert_int_equal(control_messages_that_arrive(), 16);
    }
    munmap(sends, SENDS * sizeof *sends);
}

#define CONNECTED(test) cmocka_unit_test_setup_teardown(test, connect_ends, disconnect_ends)

/* The most entries that a look-up may have to pass. */
static size_t longest_bucket(const struct tt_index *index)
{
    size_t longest = 0;
    for (size_t i = 0; i < index->bucket_count; i++) {
        size_t length = 0;
        TT_FOR_EACH (at, &index->buckets[i])
            length++;
        longest = tt_max(longest, length);
    }
    return longest;
}

static void finish_both(const struct tt_transfer *one, const struct tt_transfer *other)
{
    while (!one->done || !other->done)
        progress(1);
}

/* Every other message is long enough for a rendezvous. Either side may come first. */
TEST(thousands_of_messages_match_in_reverse_order_in_a_few_steps_each)
{
    enum {
        MESSAGES = 20000,
        LONG = 1001
    };
    static int sent[MESSAGES + LONG];
    char(*received)[LONG] = allocate(MESSAGES * sizeof *received);
    struct tt_transfer(*transfers)[MESSAGES] = allocate(2 * sizeof *transfers);
    for (int i = 0; i < MESSAGES; i++)
        sent[i] = i;
    for (int turn = 0; turn < 4; turn++) {
        bool sends = turn == 1 || turn == 2;
        for (int i = 0; i < MESSAGES; i++) {
            int tag = sends ? i : MESSAGES - 1 - i;
            struct tt_transfer *transfer = &transfers[sends][tag];
            *transfer =
                transfer_of(sends, (uint64_t)tag, sends ? (char *)&sent[tag] : received[tag],
                            tag % 2 ? LONG : sizeof *sent);
            (sends ? tt_net_send : tt_net_receive)(net_of(!sends), transfer);
        }
        while (turn == 2 && net_of(1)->unexpected.entries < MESSAGES)
            progress(1);
        if (turn % 2 == 0) {
            assert_in_range(longest_bucket(turn ? &net_of(1)->unexpected : &net_of(1)->posted), 1,
                            12);
            assert_in_range(longest_bucket(&net_of(0)->awaiting_cts), turn / 2, 12);
            continue;
        }
        for (int tag = 0; tag < MESSAGES; tag++) {
            finish_both(&transfers[0][tag], &transfers[1][tag]);
            assert_memory_equal(received[tag], &sent[tag], transfers[0][tag].bytes);
        }
        memset(received, 0xff, MESSAGES * sizeof *received);
    }
    free(received);
    free(transfers);
}

static void receive_number(int expected)
{
    int numbers[250] = {-1};
    struct tt_transfer receive = transfer_of(0, 0, (char *)numbers, sizeof numbers);
    tt_net_receive(net_of(1), &receive);
    await(&receive);
    assert_int_equal(numbers[0], expected);
}

TEST(a_sender_is_held_back_until_its_receiver_has_caught_up)
{
    int numbers[250] = {0};
    struct tt_transfer send = {.done = true};
    for (numbers[0] = -1; send.done;) {
        assert_true(++numbers[0] < 20000);
        send = transfer_of(1, 0, (char *)numbers, sizeof numbers);
        tt_net_send(net_of(0), &send);
        for (int i = 0; i < 10000 && !send.done; i++)
            progress(1);
    }
    assert_true(numbers[0] > 10000);
    for (int i = 0; i <= numbers[0]; i++)
        receive_number(i);
    await(&send);
    progress(1000);
    tt_net_send(net_of(0), &send);
    await(&send);
    receive_number(numbers[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED(messages_match_by_tag_and_keep_their_order),
        CONNECTED(a_mismatched_message_writes_nothing),
        CONNECTED(cancelling_at_any_moment_leaves_the_stream_whole),
        CONNECTED(a_senseless_frame_ends_the_link),
        CONNECTED(control_messages_pile_up_to_a_limit_without_a_look_at_queued_sends),
        CONNECTED(thousands_of_messages_match_in_reverse_order_in_a_few_steps_each),
        CONNECTED(a_sender_is_held_back_until_its_receiver_has_caught_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
