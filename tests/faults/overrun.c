/* A peer that writes past the end of its ring is cut off. Its writes that were still on their way
 * are then dropped unseen, and so cannot replace the thread's error message. */
#include "api/job.h"
#include "crew.h"
#include "net/verbs/state.h"

enum {
    OFFENDER = 1,
    /* Enough for a busy peer to get a connection. */
    CALLS = 2000
};

static void hear_overrun(const struct tt_path *path)
{
    tt_segment_arrived(path->rail, &(struct ibv_wc){.opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                                                    .byte_len = TT_RING_BYTES + 1,
                                                    .qp_num = path->connection->queue.qp->qp_num});
}

static void cut_off_offender(struct tt_net *net)
{
    const struct tt_path *path = tt_verbs_of(tt_net_remote(net))->contacts[OFFENDER].remote->paths;
    EXPECT(path->connection && path->connection->ring_address, "the two have no ring");
    hear_overrun(path);
    const char *loss = tt_net_loss(net, OFFENDER);
    EXPECT(loss && strstr(loss, "overran its credit"), "%s", loss ? loss : "the link stands");

    tt_set_error("what the program has yet to read");
    hear_overrun(path);
    EXPECT(strstr(tutti_last_error(), "yet to read"), "%s", tutti_last_error());
}

static void work(const tutti_options *options, void *argument)
{
    atomic_bool *has_finished = argument;
    tutti_comm *world = NULL;
    EXPECT_OK(tutti_init(options, &world));
    for (int call = 0; call < CALLS; call++)
        EXPECT_OK(tutti_allreduce(&(int32_t){1}, &(int32_t){0}, 1, TUTTI_I32, TUTTI_SUM, world));
    if (tutti_rank(world) == OFFENDER) {
        *has_finished = true;
    } else {
        while (!*has_finished)
            usleep(100);
        tt_engine_lock(world->context.engine);
        cut_off_offender(world->context.engine->net);
        tt_engine_unlock(world->context.engine);
    }
    tutti_finalize(world);
}

int main(void)
{
    struct crew crew = {2, "ab", work, share(sizeof(atomic_bool))};
    crew_start(&crew);
    EXPECT(crew_wait(&crew, 60), "it hung");
    for (int rank = 0; rank < crew.size; rank++)
        EXPECT(crew.statuses[rank] == 0, "rank %d ended with %#x", rank, crew.statuses[rank]);
    return 0;
}
