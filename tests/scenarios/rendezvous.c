/* Large messages, whose receivers announce their buffers before they have heard from the senders.
 */
#include "job.h"

#define LARGE ((size_t)1 << 20)

static bool is_untouched(const char *data, size_t bytes)
{
    return data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0;
}

/* Only the two ends know a block's size, so the signatures are the same. */
void sizes_differ_across_the_limit(tutti_comm *world)
{
    static const size_t sizes[][2] = {{8, LARGE}, {LARGE, 8}, {LARGE, LARGE - 1}};
    char *in = memset(allocate(LARGE), 1, LARGE);
    char *out = allocate(LARGE);
    size_t *counts = allocate((size_t)tutti_size(world) * sizeof *counts);
    int rank = tutti_rank(world);
    for (size_t i = 0; i < 2 * LENGTH(sizes); i++) {
        tutti_comm *copy = NULL;
        EXPECT_OK(tutti_comm_dup(world, &copy));
        counts[1] = sizes[i / 2][1];
        usleep(rank == (int)(i % 2) ? 20000 : 0);
        tutti_status status = tutti_gatherv(in, rank == 1 ? sizes[i / 2][0] : 0, out, counts, NULL,
                                            TUTTI_U8, 0, copy);
        char words[64];
        snprintf(words, sizeof words, "sent %zu bytes, but rank 0 (", sizes[i / 2][0]);
        if (rank == 0)
            EXPECT_ERROR(status, TUTTI_ERR_MISMATCH, words);
        EXPECT_OK(tutti_barrier(world));
        EXPECT(is_untouched(out, LARGE), "the failed call has written to its buffer");
        tutti_comm_free(copy);
    }
    free(in);
    free(out);
    free(counts);
}

/* The root has the others' keys, and is frozen when they give the call up. Whatever it does with
 * them afterwards, their buffers stay as they are, and the job goes on. */
void sender_comes_after_failure(tutti_comm *world)
{
    char *data = allocate(LARGE);
    bool is_root = tutti_rank(world) == 0;
    tutti_comm *copy = NULL;
    tutti_request *request = NULL;
    EXPECT_OK(tutti_comm_dup(world, &copy));
    if (!is_root)
        EXPECT_OK(tutti_ibcast(data, LARGE, TUTTI_U8, 0, copy, &request));
    EXPECT_OK(tutti_barrier(world));
    if (is_root) {
        freeze(900);
        tutti_bcast(memset(data, 1, LARGE), LARGE, TUTTI_U8, 0, copy);
    } else {
        usleep(100000);
        tutti_comm_abort(copy, "a test");
        EXPECT(tutti_wait(&request) == TUTTI_ERR_ABORTED, "%s", tutti_last_error());
    }
    for (int i = 0; i < 3; i++)
        EXPECT_OK(tutti_barrier(world));
    EXPECT(is_root || is_untouched(data, LARGE), "the failed call has written to its buffer");
    tutti_comm_free(copy);
    free(data);
}

/* Each part lies in a buffer that is registered already, and is written there and nowhere else. */
void parts_of_buffers(tutti_comm *world)
{
    size_t part = 100000;
    char *data = allocate(LARGE);
    EXPECT_OK(tutti_bcast(data, LARGE, TUTTI_U8, 1, world));
    for (size_t start = 1; start + part < LARGE; start += part - 1000) {
        if (tutti_rank(world) == 1)
            memset(data + start, 1, part);
        EXPECT_OK(tutti_bcast(data + start, part, TUTTI_U8, 1, world));
        EXPECT(!memchr(data + start, 0, part), "a part has not arrived");
        memset(data + start, 0, part);
        EXPECT(is_untouched(data, LARGE), "a broadcast has written outside its buffer");
    }
    free(data);
}
