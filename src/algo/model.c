#include "algo/model.h"

#include <math.h>

#define MICROSECONDS 1e-6
#define GB_PER_SECOND 1e9

struct tt_model tt_model_default(enum tt_transport_id network)
{
    /* 100 Gb/s InfiniBand or RoCE, and 25 Gb/s Ethernet through the kernel. */
    static const struct tt_link_model verbs = {1.0 * MICROSECONDS, 0.15 * MICROSECONDS,
                                               1 / (12 * GB_PER_SECOND), 64 * TT_KIB};
    static const struct tt_link_model tcp = {10 * MICROSECONDS, 4 * MICROSECONDS,
                                             1 / (3 * GB_PER_SECOND), 64 * TT_KIB};
    return (struct tt_model){
        .network = network == TT_TRANSPORT_TCP ? tcp : verbs,
        .local = {0.15 * MICROSECONDS, 0.1 * MICROSECONDS, 1 / (8 * GB_PER_SECOND), 32 * TT_KIB},
        .node_step = 0.2 * MICROSECONDS,
        .copy_per_byte = 1 / (16 * GB_PER_SECOND),
        .reduce_per_byte = 1 / (12 * GB_PER_SECOND),
    };
}

struct tt_estimate tt_cost_fresh(const struct tt_estimate *like)
{
    return (struct tt_estimate){like->model, like->link, like->size, like->radix,
                                .bytes = like->bytes};
}

void tt_cost_repeat(struct tt_estimate *whole, const struct tt_estimate *part, double in_a_row,
                    double per_member)
{
    whole->path += in_a_row * part->path;
    whole->wire += per_member * part->wire;
    whole->cpu += per_member * part->cpu;
}

/* Returns when the last message has been received, if its receiver has nothing else to do. */
static double add_messages(struct tt_estimate *estimate, int messages, double bytes)
{
    const struct tt_link_model *link = &estimate->link;
    double on_wire = bytes * link->per_byte;
    double flight = link->latency + 2 * link->overhead;
    bool has_handshake = bytes > link->eager_limit;
    double overheads = has_handshake ? 3 * link->overhead : link->overhead;
    estimate->wire += messages * on_wire;
    estimate->cpu += messages * overheads;
    return (has_handshake ? 3 : 1) * flight + on_wire + (messages - 1) * fmax(overheads, on_wire);
}

void tt_cost_exchange(struct tt_estimate *estimate, int messages, double bytes)
{
    if (messages == 0)
        return;
    double before = estimate->cpu;
    double until_last = add_messages(estimate, messages, bytes);
    double sending = estimate->cpu - before;
    estimate->cpu += sending;
    estimate->path += fmax(until_last, 2 * sending);
}

void tt_cost_fan(struct tt_estimate *estimate, int messages, double bytes)
{
    if (messages > 0)
        estimate->path += add_messages(estimate, messages, bytes);
}

static void add_work(struct tt_estimate *estimate, double seconds)
{
    estimate->path += seconds;
    estimate->cpu += seconds;
}

void tt_cost_reduce(struct tt_estimate *estimate, int operands, double bytes)
{
    add_work(estimate, (operands - 1) * bytes * estimate->model->reduce_per_byte);
}

void tt_cost_copy(struct tt_estimate *estimate, double bytes)
{
    add_work(estimate, bytes * estimate->model->copy_per_byte);
}

void tt_cost_node_reduce(struct tt_estimate *estimate, int ranks, int owners, double bytes)
{
    add_work(estimate, estimate->model->node_step);
    tt_cost_copy(estimate, owners == ranks ? bytes - bytes / owners : bytes);
    tt_cost_reduce(estimate, ranks, bytes / owners);
}

void tt_cost_node_share(struct tt_estimate *estimate, int owners, double bytes)
{
    add_work(estimate, estimate->model->node_step);
    /* A lone owner's copying in overlaps the others' copying out. */
    tt_cost_copy(estimate, owners == 1 ? bytes : bytes + bytes / owners);
}
