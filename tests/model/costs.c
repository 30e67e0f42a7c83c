/* What hardware makes slow. Each such event is counted, and takes time.
 *
 * The times are round figures, of the order that has been published for ConnectX. They make a
 * mistake show, and predict nothing. */
#include "base/clock.h"
#include "model.h"

#define REGISTRATION (20 * TT_MICROSECOND)
#define PINNING_A_PAGE 100
#define PAGE_FAULT (300 * TT_MICROSECOND)
#define PCIE_READ TT_MICROSECOND
#define DESTINATION_CHANGE (3 * TT_MICROSECOND)
#define ARP_TIMEOUT TT_SECOND

enum {
    BLUE_FLAME = 256, /* bytes of a request that can go with its doorbell */
    SMALL_PAYLOAD = 96,
};

static void spend(int64_t nanoseconds)
{
    model_enter();
    model.counters.charged_nanoseconds += nanoseconds;
    model_leave();
    for (int64_t end = tt_now() + nanoseconds; tt_now() < end;)
        continue;
}

static void hold_up(struct request *request, int64_t nanoseconds)
{
    model.counters.charged_nanoseconds += nanoseconds;
    request->due = tt_now() + nanoseconds;
}

void charge_registration(size_t pinned_bytes)
{
    spend(REGISTRATION + (int64_t)(pinned_bytes / 4096) * PINNING_A_PAGE);
}

/* mlx5 reads device memory 4 bytes at a time. */
void charge_pcie_reads(size_t bytes)
{
    model.counters.pcie_reads += (int64_t)bytes / 4;
    spend((int64_t)bytes / 4 * PCIE_READ);
}

bool resolve_by_arp(struct ibv_context *context, const struct ibv_ah_attr *path)
{
    struct local_device *device = device_of(context);
    bool is_multicast = path->grh.dgid.raw[0] == 0xff;
    if (!port_of(context)->is_roce || is_multicast ||
        is_on_the_way(device->port, path, device->port))
        return true;
    model_enter();
    bool has_answer = false;
    for (int port = 0; port < model.fabric->port_count; port++)
        has_answer |= is_on_the_way(device->port, path, port);
    has_answer = has_answer && device->lost_arps-- <= 0;
    model.counters.arp_waits += !has_answer;
    model.counters.arp_waits_of_main_thread += !has_answer && gettid() == getpid();
    model.counters.charged_nanoseconds += has_answer ? 0 : ARP_TIMEOUT;
    model_leave();
    if (has_answer)
        return true;
    usleep(ARP_TIMEOUT / TT_MICROSECOND);
    refuse(ETIMEDOUT, "ARP has no answer");
    return false;
}

bool charge_page_fault(struct request *request, const struct region *region)
{
    if (!region || !region->is_absent)
        return false;
    region_of(region->key)->is_absent = false;
    model.counters.page_faults++;
    hold_up(request, PAGE_FAULT);
    return true;
}

/* The timer's codes from 2 on go up by a half and a third in turn, from 0.02 ms. */
void charge_missing_receive(struct request *request, const struct queue_pair *target)
{
    int code = target->attributes.min_rnr_timer;
    model.counters.receivers_not_ready += !request->has_met_no_receive;
    request->has_met_no_receive = true;
    hold_up(request, (10 * TT_MICROSECOND << code / 2) * (2 + code % 2) / 2);
}

static bool is_in_flight(const struct local_qp *qp, const struct lane *lane)
{
    return (int32_t)(lane->end - qp->freed) > 0;
}

/* A request is in flight until its completion has been polled. An initiator, or one of its streams,
 * must hear from one target before it can turn to another. */
static void charge_initiator(struct local_qp *qp, struct request *request)
{
    struct lane *lane = &qp->lanes[request->stream];
    if (!is_in_flight(qp, lane)) {
        model.dc_in_flight++;
    } else if (lane->target != request->target) {
        model.counters.destination_changes++;
        hold_up(request, DESTINATION_CHANGE);
    }
    *lane = (struct lane){request->target, qp->posted + 1};
    if (model.dc_in_flight > model.counters.most_dc_in_flight)
        model.counters.most_dc_in_flight = model.dc_in_flight;
}

void note_freed(struct local_qp *qp, uint32_t freed)
{
    for (const struct lane *lane = qp->lanes; lane < qp->lanes + LENGTH(qp->lanes); lane++)
        if (qp->shared->kind == QP_DCI && is_in_flight(qp, lane))
            model.dc_in_flight -= (int32_t)(lane->end - freed) <= 0;
    qp->freed = freed;
}

static void forget_earlier_counts(void)
{
    if (model.chain.count == model.fabric->counts_begun)
        return;
    model.chain = (struct chain){model.fabric->counts_begun, 0};
    model.counters.crossings = 0;
    model.counters.most_dc_in_flight = 0;
    model.counters.widest_key = 0;
}

void charge_posting(struct local_qp *qp, struct request *request)
{
    /* Control, remote address and data segments take 16 bytes each, a DC or UD address 48, and
     * inline data has a header of 4. */
    bool is_inline = request->wr.send_flags & IBV_SEND_INLINE;
    size_t bytes = 16U + (request->wr.opcode == IBV_WR_SEND ? 0U : 16U) + (request->ah ? 48U : 0U) +
                   (is_inline ? 4 + request->length : 16);
    bool is_fetched =
        !is_inline && request->length <= SMALL_PAYLOAD && request->wr.opcode < IBV_WR_RDMA_READ;
    model.counters.fetched_requests += bytes > BLUE_FLAME;
    model.counters.fetched_payloads += is_fetched;
    model.counters.charged_nanoseconds += bytes > BLUE_FLAME || is_fetched ? PCIE_READ : 0;
    forget_earlier_counts();
    request->chain = (struct chain){model.chain.count, model.chain.length + 1};
    if (qp->shared->kind == QP_DCI)
        charge_initiator(qp, request);
}

/* Whatever a process posts is taken to depend on all that it has polled. A request's own completion
 * is one more crossing, which is that of its acknowledgement. */
void note_polled(const struct completion *completion)
{
    forget_earlier_counts();
    if (completion->chain.count != model.chain.count)
        return;
    uint32_t length = completion->chain.length + (completion->sender != NULL);
    if (length > model.chain.length)
        model.chain.length = length;
    if (!completion->sender && length > model.counters.crossings)
        model.counters.crossings = length;
}

EXPORT void verbs_model_begin_count(void)
{
    model_enter();
    model.fabric->counts_begun++;
    forget_earlier_counts();
    model_leave();
}
