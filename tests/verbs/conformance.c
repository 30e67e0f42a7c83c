/* Uses and misuses RC queue pairs on the first device, and prints what came of each. The model must
 * print what Soft-RoCE does. A misaligned atomic is left out: drivers differ in when they refuse
 * it. */
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <string.h>

#include "../support/expect.h"

enum {
    ALL = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
          IBV_ACCESS_REMOTE_ATOMIC,
    WORDS = 8,
};

struct trial {
    const char *name;
    enum ibv_wr_opcode opcode;
    uint32_t bytes;
    uint32_t offset;
    int rights;  /* of the target's memory */
    int receive; /* bytes, or -1 for none */
    uint32_t key_error;
    uint64_t operand;
};

static const struct trial trials[] = {
    {"send", IBV_WR_SEND, 16, 0, ALL, 64},
    {"send, with no receive", IBV_WR_SEND, 16, 0, ALL, -1},
    {"write", IBV_WR_RDMA_WRITE, 8, 8, ALL, -1},
    {"write with immediate data", IBV_WR_RDMA_WRITE_WITH_IMM, 16, 0, ALL, 0},
    {"write of nothing, with a bad key", IBV_WR_RDMA_WRITE, 0, 0, ALL, -1, 1},
    {"write with a bad key", IBV_WR_RDMA_WRITE, 8, 0, ALL, -1, 1},
    {"write past the end", IBV_WR_RDMA_WRITE, 16, 56, ALL, -1},
    {"write without the right", IBV_WR_RDMA_WRITE, 8, 0, IBV_ACCESS_REMOTE_READ, -1},
    {"read", IBV_WR_RDMA_READ, 8, 8, ALL, -1},
    {"read without the right", IBV_WR_RDMA_READ, 8, 0,
     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, -1},
    {"fetch and add", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 0, ALL, -1, 0, 5},
    {"fetch and add without the right", IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 0,
     ALL & ~IBV_ACCESS_REMOTE_ATOMIC, -1, 0, 5},
    {"compare and swap, equal", IBV_WR_ATOMIC_CMP_AND_SWP, 8, 0, ALL, -1, 0, 200},
    {"compare and swap, unequal", IBV_WR_ATOMIC_CMP_AND_SWP, 8, 0, ALL, -1, 0, 1},
};

static struct ibv_context *device;
static struct ibv_pd *pd;
static struct ibv_ah_attr route = {.is_global = 1, .grh.hop_limit = 1, .port_num = 1};

struct end {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *region;
    uint64_t words[WORDS];
};

static void open_end(struct end *end, uint64_t first, int rights)
{
    for (int i = 0; i < WORDS; i++)
        end->words[i] = first + (uint64_t)i;
    end->cq = ibv_create_cq(device, 16, NULL, NULL, 0);
    end->qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = end->cq,
                                                           .recv_cq = end->cq,
                                                           .cap = {4, 4, 1, 1, 0},
                                                           .qp_type = IBV_QPT_RC,
                                                           .sq_sig_all = 1});
    end->region = ibv_reg_mr(pd, end->words, sizeof end->words, (unsigned)rights);
    EXPECT(end->qp && end->region, "cannot make a queue pair");
}

static void connect_end(const struct end *end, const struct end *other)
{
    static const int masks[] = {
        IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
            IBV_QP_MIN_RNR_TIMER,
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
            IBV_QP_MAX_QP_RD_ATOMIC,
    };
    struct ibv_qp_attr attributes = {.path_mtu = IBV_MTU_1024,
                                     .dest_qp_num = other->qp->qp_num,
                                     .qp_access_flags = ALL,
                                     .ah_attr = route,
                                     .max_rd_atomic = 1,
                                     .max_dest_rd_atomic = 1,
                                     .min_rnr_timer = 1,
                                     .port_num = 1,
                                     .timeout = 18,
                                     .retry_cnt = 7};
    for (int i = 0; i < 3; i++) {
        attributes.qp_state = (enum ibv_qp_state)(IBV_QPS_INIT + i);
        EXPECT(ibv_modify_qp(end->qp, &attributes, IBV_QP_STATE | masks[i]) == 0, "state %d",
               i + 1);
    }
}

static void close_end(const struct end *end)
{
    ibv_destroy_qp(end->qp);
    ibv_destroy_cq(end->cq);
    ibv_dereg_mr(end->region);
}

static int post(const struct trial *trial, const struct end *from, const struct end *to)
{
    struct ibv_sge piece = {(uintptr_t)from->words, trial->bytes, from->region->lkey};
    struct ibv_send_wr request = {
        .sg_list = &piece, .num_sge = trial->bytes > 0, .opcode = trial->opcode, .imm_data = 77};
    uint64_t address = (uintptr_t)to->words + trial->offset;
    uint32_t key = to->region->rkey ^ trial->key_error;
    if (trial->opcode >= IBV_WR_ATOMIC_CMP_AND_SWP)
        request.wr.atomic = (__typeof__(request.wr.atomic)){address, trial->operand, 999, key};
    else
        request.wr.rdma = (__typeof__(request.wr.rdma)){address, key};
    return ibv_post_send(from->qp, &request, &(struct ibv_send_wr *){NULL});
}

static struct ibv_wc await(const struct end *end)
{
    struct ibv_wc completion;
    for (int tries = 0; ibv_poll_cq(end->cq, 1, &completion) == 0; tries++) {
        EXPECT(tries < 20000, "no completion");
        usleep(1000);
    }
    return completion;
}

static void run(const struct trial *trial)
{
    struct end from;
    struct end to;
    open_end(&from, 100, ALL);
    open_end(&to, 200, trial->rights);
    connect_end(&from, &to);
    connect_end(&to, &from);
    struct ibv_sge room = {(uintptr_t)to.words, (uint32_t)trial->receive, to.region->lkey};
    if (trial->receive >= 0)
        ibv_post_recv(to.qp, &(struct ibv_recv_wr){.sg_list = &room, .num_sge = trial->receive > 0},
                      &(struct ibv_recv_wr *){NULL});
    EXPECT(post(trial, &from, &to) == 0, "%s", trial->name);
    struct ibv_wc sent = await(&from);
    printf("%s: status %d", trial->name, sent.status);
    if (sent.status != IBV_WC_SUCCESS) {
        post(&trials[0], &from, &to);
        printf(", then %d", await(&from).status);
    } else if (trial->receive >= 0) {
        struct ibv_wc received = await(&to);
        printf(", received %u bytes as opcode %d with %u", received.byte_len, received.opcode,
               received.wc_flags & IBV_WC_WITH_IMM ? received.imm_data : 0);
    }
    printf("; here %" PRIu64 ", there %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", from.words[0],
           to.words[0], to.words[1], to.words[WORDS - 1]);
    close_end(&from);
    close_end(&to);
}

static void misuse(void)
{
    struct end end;
    open_end(&end, 0, ALL);
    printf("a skipped state: refused %d\n",
           ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE) !=
               0);
    printf("a missing attribute: refused %d\n",
           ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT}, IBV_QP_STATE) !=
               0);
    printf("remote write without local write: refused %d\n",
           !ibv_reg_mr(pd, end.words, 8, IBV_ACCESS_REMOTE_WRITE));
    close_end(&end);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2, "usage: conformance GID-INDEX");
    struct ibv_device **devices = ibv_get_device_list(NULL);
    EXPECT(devices && devices[0], "no device");
    device = ibv_open_device(devices[0]);
    pd = ibv_alloc_pd(device);
    route.grh.sgid_index = (uint8_t)strtol(argv[1], NULL, 10);
    EXPECT(ibv_query_gid(device, 1, route.grh.sgid_index, &route.grh.dgid) == 0, "no such GID");
    for (size_t i = 0; i < LENGTH(trials); i++)
        run(&trials[i]);
    misuse();
    ibv_dealloc_pd(pd);
    ibv_close_device(device);
    ibv_free_device_list(devices);
    return 0;
}
