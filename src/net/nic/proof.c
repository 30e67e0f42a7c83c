/* Loopback tests of the features that Tutti has only ever run on a model. Each moves a few bytes
 * the way that a job would, and compares them. A device on which that goes wrong then costs a job
 * the feature, and not its results. */
#include <endian.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "net/nic/rail.h"

#define PATIENCE TT_SECOND

enum {
    PAGE = 4096,
    SAMPLE = 256, /* bytes */
    REMOTE_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
};

/* The page holds a sample, and room for a copy of it. */
struct trial {
    struct tt_rail *rail;
    struct tt_pool page;
    struct ibv_sge sample;
    char *copy;
};

static bool is_sample(const struct trial *trial, const char *data)
{
    return memcmp(data, trial->page.memory, SAMPLE) == 0;
}

static bool write_sample(struct trial *trial, uint64_t address, uint32_t key)
{
    return tt_loopback_run(trial->rail, (struct ibv_send_wr){.sg_list = &trial->sample,
                                                             .num_sge = 1,
                                                             .opcode = IBV_WR_RDMA_WRITE,
                                                             .wr.rdma = {address, key}});
}

/* The memory is fresh, so that on-demand paging has to find it a page. */
static bool takes_a_write(struct trial *trial, int access)
{
    struct ibv_pd *pd = trial->rail->pd;
    char *memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    struct ibv_mr *region = tt_ibv.reg_mr(pd, memory, PAGE, REMOTE_RIGHTS | access);
    bool works = region != NULL;
    if (works && (access & IBV_ACCESS_ON_DEMAND))
        works = ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, IBV_ADVISE_MR_FLAG_FLUSH,
                              &(struct ibv_sge){(uintptr_t)memory, PAGE, region->lkey}, 1) == 0;
    works =
        works && write_sample(trial, (uintptr_t)memory, region->rkey) && is_sample(trial, memory);
    if (region)
        tt_ibv.dereg_mr(region);
    munmap(memory, PAGE);
    return works;
}

static bool has_relaxed_ordering(struct trial *trial)
{
    return takes_a_write(trial, IBV_ACCESS_RELAXED_ORDERING);
}

static bool has_odp(struct trial *trial)
{
    return takes_a_write(trial, IBV_ACCESS_ON_DEMAND);
}

/* The first word of the sample must change as the host's arithmetic would change it, since nothing
 * promises a byte order for atomics in device memory. */
static bool adds_right(struct trial *trial, struct ibv_dm *memory, uint32_t key)
{
    uint64_t addend = UINT64_C(0x01020304050607ff);
    uint64_t before = 0;
    uint64_t after = 0;
    memcpy(&before, trial->page.memory, sizeof before);
    struct ibv_sge fetched = {(uintptr_t)trial->copy, sizeof before, trial->sample.lkey};
    struct ibv_send_wr add = {.sg_list = &fetched,
                              .num_sge = 1,
                              .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                              .wr.atomic = {0, addend, 0, key}};
    return tt_loopback_run(trial->rail, add) && memcmp(trial->copy, &before, sizeof before) == 0 &&
           ibv_memcpy_from_dm(&after, memory, 0, sizeof after) == 0 && after == before + addend;
}

/* If other jobs have taken all of it, there is nothing to test, and this job gets none either. */
static bool has_device_memory(struct trial *trial)
{
    struct tt_rail *rail = trial->rail;
    struct ibv_dm *memory = ibv_alloc_dm(
        rail->device, &(struct ibv_alloc_dm_attr){.length = SAMPLE, .log_align_req = 3});
    if (!memory)
        return errno == ENOMEM;
    bool has_atomics = tt_rail_has(rail, TT_FEATURE_ATOMICS);
    struct ibv_mr *region =
        ibv_reg_dm_mr(rail->pd, memory, 0, SAMPLE,
                      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ZERO_BASED | tt_rail_remote_access(rail));
    bool works = region && write_sample(trial, 0, region->rkey) &&
                 ibv_memcpy_from_dm(trial->copy, memory, 0, SAMPLE) == 0 &&
                 is_sample(trial, trial->copy) &&
                 (!has_atomics || adds_right(trial, memory, region->rkey));
    if (region)
        tt_ibv.dereg_mr(region);
    ibv_free_dm(memory);
    return works;
}

/* The write leaves one completion at the initiator, and one with its immediate at the target. */
static bool await_both_ends(struct tt_rail *rail, uint32_t immediate)
{
    int64_t deadline = tt_now() + PATIENCE;
    for (int left = 2; left > 0;) {
        struct ibv_wc completion = {0};
        bool is_late = tt_now() > deadline;
        int count = tt_rail_poll(rail, &completion);
        if (count < 0 || (count == 0 && is_late) || completion.status != IBV_WC_SUCCESS)
            return false;
        left -= count;
        if ((completion.wr_id & TT_WORK_KIND_MASK) != TT_WORK_SEGMENT)
            continue;
        char *buffer = tt_pointer(completion.wr_id - TT_WORK_SEGMENT);
        if (completion.opcode != IBV_WC_RECV_RDMA_WITH_IMM || completion.byte_len != SAMPLE ||
            be32toh(completion.imm_data) != immediate ||
            tt_rail_post_receive(rail, NULL, &rail->receives, buffer) != TUTTI_OK)
            return false;
    }
    return true;
}

static bool writes_by_dc(struct trial *trial, uint16_t stream)
{
    struct tt_rail *rail = trial->rail;
    struct tt_queue *initiator = rail->initiators;
    struct ibv_ah_attr route = tt_rail_own_route(rail);
    struct ibv_ah *ah = tt_ibv.create_ah(rail->pd, &route);
    if (!ah)
        return false;
    uint32_t immediate = (uint32_t)rail->secret;
    ibv_wr_start(initiator->builder);
    initiator->builder->wr_id = TT_WORK_SEND;
    initiator->builder->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write_imm(initiator->builder, trial->page.region->rkey, (uintptr_t)trial->copy,
                          htobe32(immediate));
    if (rail->streams > 1)
        mlx5dv_wr_set_dc_addr_stream(initiator->dc, ah, rail->address.dc_target, rail->secret,
                                     stream);
    else
        mlx5dv_wr_set_dc_addr(initiator->dc, ah, rail->address.dc_target, rail->secret);
    ibv_wr_set_sge(initiator->builder, trial->sample.lkey, trial->sample.addr, SAMPLE);
    bool works = ibv_wr_complete(initiator->builder) == 0 && await_both_ends(rail, immediate) &&
                 is_sample(trial, trial->copy);
    /* A request that has not ended still uses the address. */
    if (!works)
        tt_dc_close(rail);
    tt_ibv.destroy_ah(ah);
    return works;
}

static bool has_dc(struct trial *trial)
{
    return writes_by_dc(trial, 0);
}

static bool has_streams(struct trial *trial)
{
    return writes_by_dc(trial, (uint16_t)(trial->rail->streams - 1));
}

/* Returns the first of the rail's features that fails, as a bit, or 0. */
static unsigned find_failure(struct tt_rail *rail)
{
    /* Streams come before DC, since an initiator that has them cannot be tested without. */
    static const struct {
        enum tt_feature feature;
        bool (*works)(struct trial *trial);
    } tests[] = {{TT_FEATURE_RELAXED_ORDERING, has_relaxed_ordering},
                 {TT_FEATURE_ODP, has_odp},
                 {TT_FEATURE_DEVICE_MEMORY, has_device_memory},
                 {TT_FEATURE_STREAMS, has_streams},
                 {TT_FEATURE_DC, has_dc}};
    struct trial trial = {.rail = rail};
    bool has_page = tt_pool_open(&trial.page, rail->pd, 1, PAGE, REMOTE_RIGHTS) == TUTTI_OK;
    if (has_page) {
        for (int i = 0; i < SAMPLE; i++)
            trial.page.memory[i] = (char)(i * 7 + 1);
        trial.sample =
            (struct ibv_sge){(uintptr_t)trial.page.memory, SAMPLE, trial.page.region->lkey};
        trial.copy = trial.page.memory + SAMPLE;
    }
    unsigned failed = 0;
    for (size_t i = 0; i < TT_LENGTH(tests) && !failed; i++) {
        if (has_page)
            memset(trial.copy, 0, SAMPLE);
        if (tt_rail_has(rail, tests[i].feature) && !(has_page && tests[i].works(&trial)))
            failed = 1U << tests[i].feature;
    }
    tt_loopback_close(rail);
    tt_pool_close(&trial.page);
    return failed;
}

/* A failed test may leave the rail in any state, so each is followed by a fresh start. */
static tutti_status open_and_test(struct tt_rail *rail, bool is_spare)
{
    TT_TRY(tt_rail_open(rail, is_spare));
    for (unsigned failed = 0; (failed = find_failure(rail));) {
        /* If DC fails too, it was to blame for the streams. */
        if (failed == 1U << TT_FEATURE_DC)
            rail->failed &= ~(1U << TT_FEATURE_STREAMS);
        rail->failed |= failed;
        tt_rail_close(rail);
        TT_TRY(tt_rail_open(rail, is_spare));
    }
    return TUTTI_OK;
}

/* Returns the port's entry or a free one, or NULL if all are taken. */
static struct tt_port_verdict *find_verdict(struct tt_arena_header *header, uint64_t port)
{
    for (size_t i = 0; i < TT_LENGTH(header->port_verdicts); i++)
        if (header->port_verdicts[i].port == port || header->port_verdicts[i].port == 0)
            return &header->port_verdicts[i];
    return NULL;
}

tutti_status tt_rail_open_proven(struct tt_rail *rail, bool is_spare, struct tt_arena *arena)
{
    if (!arena)
        return open_and_test(rail, is_spare);
    uint64_t seed = TT_HASH_SEED + ((uint64_t)rail->settings->features << 8 | rail->nic.number);
    uint64_t port = tt_hash(seed, rail->nic.device, strlen(rail->nic.device)) | 1;
    tt_arena_lock(arena);
    struct tt_port_verdict *verdict = find_verdict(arena->header, port);
    if (verdict && verdict->port == port) {
        rail->failed = verdict->failed;
        tt_arena_unlock(arena);
        return tt_rail_open(rail, is_spare);
    }
    tutti_status status = open_and_test(rail, is_spare);
    if (verdict && status == TUTTI_OK)
        *verdict = (struct tt_port_verdict){port, rail->failed};
    tt_arena_unlock(arena);
    return status;
}
