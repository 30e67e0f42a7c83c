/* When requests are carried out: at once, or with VERBS_MODEL_LATE after a random delay. Those of
 * one queue pair, or one stream of a DC initiator, keep their order. Nothing else does. */
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "../support/reference.h"
#include "model.h"

enum {
    LONGEST_DELAY = 200000 /* nanoseconds */
};

static struct local_qp *busy;
static atomic_bool has_work;
static sem_t work_is_left;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void postpone(struct request *request)
{
    if (model.is_late && request->due <= now() && random_below(&model.random, 2))
        request->due =
            now() + (random_below(&model.random, LONGEST_DELAY) >> random_below(&model.random, 8));
}

static void release_address(struct request *request)
{
    if (request->ah)
        request->ah->users--;
    request->ah = NULL;
}

static enum ibv_wc_opcode completion_opcode(enum ibv_wr_opcode opcode)
{
    static const enum ibv_wc_opcode opcodes[] = {
        [IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
        [IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
        [IBV_WR_SEND] = IBV_WC_SEND,
        [IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
        [IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
        [IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
    };
    return opcodes[opcode];
}

/* After a failure the rest are flushed, even those that another stream has carried out. */
static void report(struct local_qp *qp)
{
    for (; qp->completed != qp->posted; qp->completed++) {
        struct request *request = request_at(qp, qp->completed);
        if (qp->shared->attributes.qp_state == IBV_QPS_ERR)
            request->status = IBV_WC_WR_FLUSH_ERR;
        else if (!request->is_done)
            return;
        if (request->status != IBV_WC_SUCCESS)
            fail_queue_pair(qp->shared);
        release_address(request);
        struct ibv_wc wc = {request->wr.wr_id, request->status,
                            completion_opcode(request->wr.opcode),
                            .byte_len = (uint32_t)request->length, .qp_num = qp->qp.qp_base.qp_num};
        if (request->status != IBV_WC_SUCCESS || qp->signals_all ||
            (request->wr.send_flags & IBV_SEND_SIGNALED))
            complete(((struct local_cq *)(void *)qp->qp.qp_base.send_cq)->shared,
                     (struct completion){wc, request->chain, qp, qp->completed});
    }
}

static void serve(struct local_qp *qp)
{
    unsigned blocked = 0; /* streams */
    for (uint32_t number = qp->completed;
         number != qp->posted && qp->shared->attributes.qp_state == IBV_QPS_RTS; number++) {
        struct request *request = request_at(qp, number);
        if (!request->is_done && !(blocked >> request->stream & 1) &&
            (request->due == 0 || request->due <= now())) {
            request->is_done = carry_out(qp, request);
            postpone(request);
        }
        if (!request->is_done || request->status != IBV_WC_SUCCESS)
            blocked |= 1U << request->stream;
    }
    report(qp);
}

void nic_run(void)
{
    for (struct local_qp **link = &busy; *link;) {
        struct local_qp *qp = *link;
        serve(qp);
        qp->is_busy = qp->completed != qp->posted;
        if (qp->is_busy)
            link = &qp->next_busy;
        else
            *link = qp->next_busy;
    }
    has_work = busy != NULL;
}

bool nic_has_work(void)
{
    return has_work;
}

/* A NIC works on while its process does something else. */
static void *work_in_background(void *unused)
{
    for (;;) {
        sem_wait(&work_is_left);
        while (has_work) {
            usleep(200);
            model_enter();
            nic_run();
            model_leave();
        }
    }
    return unused;
}

static void start_thread(void)
{
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    sem_init(&work_is_left, 0, 0);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    EXPECT(pthread_create(&thread, NULL, work_in_background, NULL) == 0, "no thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_detach(thread);
}

void nic_ring_doorbell(struct local_qp *qp)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    bool was_working = has_work;
    model.counters.doorbells++;
    for (; qp->posted != qp->built; qp->posted++) {
        struct request *request = request_at(qp, qp->posted);
        postpone(request);
        charge_posting(qp, request);
        if (request->ah)
            request->ah->users++;
        model.counters.work_requests++;
        model.counters.signalled += qp->signals_all || (request->wr.send_flags & IBV_SEND_SIGNALED);
        model.counters.dc_requests += qp->shared->kind == QP_DCI;
    }
    if (!qp->is_busy) {
        qp->is_busy = true;
        qp->next_busy = busy;
        busy = qp;
    }
    nic_run();
    if (has_work && !was_working) {
        pthread_once(&once, start_thread);
        sem_post(&work_is_left);
    }
}

/* What has not been carried out is lost, and so are its completions. */
void nic_forget(struct local_qp *qp)
{
    for (; qp->completed != qp->posted; qp->completed++)
        release_address(request_at(qp, qp->completed));
    note_freed(qp, qp->posted);
    nic_run();
    struct completion_queue *queue =
        fabric_at(((struct local_cq *)(void *)qp->qp.qp_base.send_cq)->shared);
    uint32_t kept = queue->consumed;
    for (uint32_t at = queue->consumed; at != queue->produced; at++)
        if (queue->entries[at % queue->capacity].sender != qp)
            queue->entries[kept++ % queue->capacity] = queue->entries[at % queue->capacity];
    queue->produced = kept;
}
